"""Turning three-axis sensors a little, as when a device is worn at another angle."""

from functools import cache
from math import radians

import torch
from torch import Tensor

from fedta.data.batches import Batch
from fedta.encoders.base import Encoder
from fedta.support.seeds import thread_generator


def rotated(batch: Batch, encoder: Encoder, degrees: float) -> Tensor:
    """Return the input with each sample turned about a random axis, by up to this angle. All its sensors turn alike."""
    counts, lengths, _ = batch
    columns, offsets, units = _constants(encoder, counts.device)
    if not len(columns):
        return counts
    with counts.device:
        axis = torch.nn.functional.normalize(torch.randn(len(counts), 1, 3, generator=thread_generator()), dim=2)
        angle = torch.rand(len(counts), 1, 1, generator=thread_generator()) * radians(degrees)
        cross = torch.linalg.cross(torch.eye(3)[None], axis)
        turn = angle.sin() * cross + (1 - angle.cos()) * cross @ cross  # Rodrigues's matrix, less the identity
        recorded = torch.arange(counts.shape[1]) < lengths[:, None]
    # The offsets are added back first, since gravity turns too.
    vectors = (counts.index_select(2, columns) * units + offsets).view(len(counts), -1, 3)
    change = (vectors @ turn).view(*counts.shape[:2], -1) / units * recorded[..., None]
    return counts.index_copy(2, columns, counts.index_select(2, columns) + change)


@cache
def _constants(encoder: Encoder, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the columns that turn, their offsets and the size of their levels. A CUDA graph could not copy them."""
    columns, offsets, units = (torch.tensor([axis[n] for axis in encoder.axes], device=device) for n in range(3))
    return columns, offsets, units
