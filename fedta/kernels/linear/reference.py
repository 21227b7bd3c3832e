"""The definition that the fast kernel is tested against."""

from torch import Tensor

from fedta.kernels.moments import Drive, moments


def linear(received: Tensor, weight: Tensor, lengths: Tensor) -> Drive:
    """`received` [batch, time, in], dense or sparse, times `weight` [in, out]."""
    return Drive(*moments(received.to_dense() @ weight, lengths))
