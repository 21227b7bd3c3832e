"""`linear` in plain PyTorch: the definition that its faster forms are tested against."""

from torch import Tensor

from fedta.kernels.moments import Drive, moments


def linear(received: Tensor, weight: Tensor, lengths: Tensor) -> Drive:
    """Multiply `received` [batch, time, in], dense or sparse, by `weight` [in, out], and measure the result."""
    return Drive(*moments(received.to_dense() @ weight, lengths))
