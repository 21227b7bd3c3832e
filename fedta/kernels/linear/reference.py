"""The definition that the fast kernel is tested against."""

from torch import Tensor


def linear(received: Tensor, weight: Tensor) -> Tensor:
    """`received` [batch, time, in], dense or sparse, times `weight` [in, out]."""
    return received.to_dense() @ weight
