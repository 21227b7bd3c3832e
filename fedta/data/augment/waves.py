"""Giving samples each other's waveform, while they keep the measures of their pulses.

A rare class comes from a few people, and a network would know it by their waveforms, which no new person has. After the
swap, a waveform can still speak for a class, but it can hardly rule one out.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from fedta.data.batches import Batch
from fedta.support.seeds import thread_generator


def with_swapped_waves(batch: Batch, channels: Sequence[int], chance: float) -> Tensor:
    """Return the counts, in which a sample has by this chance these channels of the sample before it."""
    counts = batch.counts.clone()
    swapped = torch.rand(len(counts), 1, device=counts.device, generator=thread_generator()) < chance
    swapped = swapped & (torch.arange(counts.shape[1], device=counts.device) < batch.lengths[:, None])
    for channel in channels:
        wave = counts[..., channel]
        counts[..., channel] = torch.where(swapped, wave.roll(1, 0), wave)
    return counts
