"""`linear` in plain PyTorch: the definition that its faster forms are tested against."""

from torch import Tensor

from fedta.kernels.leak import leak
from fedta.kernels.moments import Drive, as_drive


def linear(
    received: Tensor, weight: Tensor, lengths: Tensor, measured: bool = True, log_rate: Tensor | None = None
) -> Drive:
    """Multiply `received` [batch, time, in], dense or sparse, by `weight` [in, out], and return `integrated` of it."""
    return integrated(received.to_dense() @ weight, lengths, measured, log_rate)


def integrated(drive: Tensor, lengths: Tensor, measured: bool, log_rate: Tensor | None) -> Drive:
    """Return `as_drive` of a drive or, with a `log_rate`, of the voltage that `leak` makes of it."""
    return as_drive(drive, lengths, measured) if log_rate is None else Drive(*leak(drive, log_rate, lengths))
