"""Turning three-axis sensors a little, as when a device is worn at another angle."""

from collections.abc import Sequence
from functools import cache
from math import radians

import torch
from torch import Tensor

from fedta.data.batches import Batch
from fedta.support.seeds import thread_generator
from fedta_hardware.inputs import LEVELS, ValueEncoder


def axis_triples(columns: Sequence[str]) -> list[tuple[int, ...]]:
    """Return each three columns whose names differ only in an x, a y and a z, such as ax, ay and az."""
    places = {name.lower(): place for place, name in enumerate(columns)}
    renamed = ([name[:n] + axis + name[n + 1 :] for axis in "xyz"] for name in places for n in range(len(name)))
    triples: list[tuple[int, ...]] = []
    for names in renamed:
        triple = tuple(places[name] for name in names if name in places)
        if len(triple) == 3 and not any(set(triple) & set(other) for other in triples):
            triples.append(triple)
    return triples


def rotated(batch: Batch, encoder: ValueEncoder, degrees: float) -> Tensor:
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
def _constants(encoder: ValueEncoder, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the columns that turn, their offsets and the size of their levels. A CUDA graph could not copy them."""
    columns = [column for triple in axis_triples(encoder.columns) for column in triple]
    offsets, scales = (torch.tensor([x[n] for n in columns], device=device) for x in (encoder.offsets, encoder.scales))
    return torch.tensor(columns, dtype=torch.int64, device=device), offsets, scales / LEVELS
