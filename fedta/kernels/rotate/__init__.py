"""Turning the three-axis sensors of each sample about an axis, for data augmentation."""

from fedta.kernels.dispatch import Operation

rotate = Operation(__name__, "rotate")
