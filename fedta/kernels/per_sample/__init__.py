"""The gradient of dense synapses for each sample on its own: its squared length, and weighted sums of them."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from fedta.kernels.dispatch import Operation


class SampleGradients(NamedTuple):
    squares: Tensor  # [batch]
    weighted_sum: Callable[[Tensor], Tensor]  # from a factor for each sample to a gradient of the weight's shape


per_sample = Operation(__name__, "per_sample")
