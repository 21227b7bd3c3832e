"""Batch norm's statistics, over the steps that are not padding."""

from typing import NamedTuple

from torch import Tensor

from fedta.kernels.dispatch import Operation


class Drive(NamedTuple):
    """What synapses deliver."""

    values: Tensor  # [batch, time, neuron]
    mean: Tensor  # [neuron]
    variance: Tensor  # [neuron], biased


moments = Operation(__name__, "moments")
