"""`linear` in plain PyTorch: the definition that its faster forms are tested against."""

from torch import Tensor

from fedta.kernels.moments import Drive, as_drive


def linear(received: Tensor, weight: Tensor, lengths: Tensor, measured: bool = True) -> Drive:
    """Multiply `received` [batch, time, in], dense or sparse, by `weight` [in, out], and return `as_drive` of that."""
    return as_drive(received.to_dense() @ weight, lengths, measured)
