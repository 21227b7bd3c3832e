"""Each sample's gradient of dense synapses, as DP-SGD needs it: its squared norm, and weighted sums over samples."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from fedta.kernels.dispatch import Operation


class SampleGradients(NamedTuple):
    """What clipping needs of the samples' gradients, so that they need not all be held at once."""

    squares: Tensor  # [batch]: each gradient's squared norm
    weighted_sum: Callable[[Tensor], Tensor]  # from a factor for each sample to a gradient of the weight's shape


per_sample = Operation(__name__, "per_sample")
