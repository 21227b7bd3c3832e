"""Feature detectors that need no data, and so cost no privacy (after Tramèr and Boneh, 2021)."""

from math import pi

import torch
from torch import Tensor

PHASES = 4  # an edge and a line, each of both signs, since a spike has none
WAVELENGTH, WIDTH = 0.8, 0.22  # as shares of the kernel. Stored models rely on them: the filters are not stored
BAND_WIDTH, BAND_FREQUENCY = 0.043, 1.2  # as a share of the channels, and in radians for each width


def gabor(channels: int, inputs: int, height: int, width: int) -> Tensor:
    """[channel, input channel, y, x], of zero mean and unit length. They see the sum of the input's channels."""
    y, x = ((torch.arange(size) - (size - 1) / 2) / max(height, width) for size in (height, width))
    y, number = y[:, None], torch.arange(channels)[:, None, None]
    angle, phase = pi * (number // PHASES) / -(-channels // PHASES), 2 * pi * number / PHASES
    window = torch.exp(-(x**2 + y**2) / (2 * WIDTH**2))
    wave = torch.cos(2 * pi / WAVELENGTH * (x * angle.cos() + y * angle.sin()) + phase)
    filters = window * (wave - (window * wave).sum((1, 2), keepdim=True) / window.sum())
    filters = filters[:, None].expand(-1, inputs, -1, -1)
    return filters / filters.square().sum((1, 2, 3), keepdim=True).sqrt()


def bands(inputs: int, outputs: int) -> Tensor:
    """[in, out]: for each neuron, a ripple around a random place in a row of channels. Each has unit length."""
    place, width, phase = torch.rand(3, outputs)
    x = (torch.arange(inputs)[:, None] + 0.5 - place * inputs) / (max(1, BAND_WIDTH * inputs) * (0.5 + width))
    filters = torch.exp(-(x**2) / 2) * torch.cos(BAND_FREQUENCY * x + 2 * pi * phase)
    return filters / filters.square().sum(0).sqrt()
