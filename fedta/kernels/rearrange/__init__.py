"""Moving and scaling the time steps and channels of dense frames, for data augmentation."""

from fedta.kernels.dispatch import Operation

rearrange = Operation(__name__, "rearrange")
