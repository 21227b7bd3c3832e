"""Dense synapses, whose input is mostly zeros."""

from fedta.kernels.dispatch import Operation

linear = Operation(__name__, "linear")
