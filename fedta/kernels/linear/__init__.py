"""Dense synapses, whose input is mostly zeros, and their batch norm's statistics."""

from fedta.kernels.dispatch import Operation

linear = Operation(__name__, "linear")
