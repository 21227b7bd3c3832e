"""`conv` in plain PyTorch: the definition that its faster forms are tested against."""

from torch import Tensor
from torch.nn.functional import conv2d

from fedta_hardware import Geometry


def conv(received: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    """Convolve `received` [batch, time, in], dense or sparse, with `weight` [input channel, y, x, channel].

    Images are flattened from [channel, y, x]. The geometry must have no dilation and no groups.
    """
    images = received.to_dense().reshape(-1, *geometry.input_shape)
    drive = conv2d(images, weight.movedim(-1, 0), stride=geometry.stride, padding=geometry.padding)
    return drive.reshape(*received.shape[:2], -1)
