"""Augmenting a batch on its device. Lengths are given in time, so they mean the same at every resolution."""

import torch
from torch import Tensor

from fedta.config.schema import AugmentConfig
from fedta.data.batches import Batch


def augment(batch: Batch, settings: AugmentConfig, shape: tuple[int, ...], dt_ns: int) -> Tensor:
    counts = batch.counts
    size, steps, channels = counts.shape
    with counts.device:
        if reach := int(settings.channel_jitter * channels):
            source = torch.arange(channels) + torch.randint(-reach, reach + 1, (size, 1))
            counts = counts.gather(2, source.clamp(0, channels - 1)[:, None].expand_as(counts))
            counts = counts * ((source >= 0) & (source < channels))[:, None]
        counts = counts * ~_block(torch.rand(size) * (settings.time_mask or 0) / dt_ns, batch.lengths, steps)[..., None]
        return counts * ~_block(torch.rand(size) * settings.channel_mask * channels, channels, channels)[:, None]


def _block(width: Tensor, within: Tensor | int, size: int) -> Tensor:
    width = (width + torch.rand_like(width)).floor()
    start = (torch.rand_like(width) * (within - width + 1)).floor()
    at = torch.arange(size)
    return (at >= start[:, None]) & (at < (start + width)[:, None])
