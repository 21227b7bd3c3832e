"""A convolution of input that is mostly zeros."""

from fedta.kernels.dispatch import Operation

conv = Operation(__name__, "conv")
