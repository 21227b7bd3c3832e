"""Augmentation's moves and gains on dense frames."""

from fedta.kernels.dispatch import Operation

rearrange = Operation(__name__, "rearrange")
