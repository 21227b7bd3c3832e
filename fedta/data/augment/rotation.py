"""Turning three-axis sensors a little, as when a device is worn at another angle."""

from functools import cache
from math import radians

import torch
from torch import Tensor

from fedta.data.batches import Batch
from fedta.encoders.base import Encoder
from fedta.kernels.rotate import rotate
from fedta.support.seeds import thread_generator


def rotated(batch: Batch, encoder: Encoder, degrees: float) -> Tensor:
    """Return the input with each sample turned about a random axis, by up to this angle. All its sensors turn alike."""
    counts, lengths, _ = batch
    columns, offsets, units = _constants(encoder, counts.device)
    if not len(columns):
        return counts
    axes = torch.randn(len(counts), 3, device=counts.device, generator=thread_generator())
    angles = torch.rand(len(counts), device=counts.device, generator=thread_generator()) * radians(degrees)
    turned: Tensor = rotate(counts, lengths, axes, angles, columns, offsets, units)
    return turned


@cache
def _constants(encoder: Encoder, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the columns that turn, their offsets and the size of their levels. A CUDA graph could not copy them."""
    columns, offsets, units = (torch.tensor([axis[n] for axis in encoder.axes], device=device) for n in range(3))
    return columns, offsets, units
