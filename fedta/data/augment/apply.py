"""Applying the drawn changes to dense counts, or to a list of events. Both give the same result."""

from typing import NamedTuple

import torch
from torch import Tensor

from fedta.data.augment.draw import Changes
from fedta.data.batches import sparse_counts
from fedta.kernels.rearrange import rearrange


class Augmented(NamedTuple):
    """A batch's counts after augmentation."""

    counts: Tensor
    borrowed_share: Tensor | None  # [batch]: of each sample's events, those from the sample before


def apply_changes(counts: Tensor, changes: Changes) -> Augmented:
    """Return the counts with these changes. Sparse counts stay sparse."""
    return _on_events(counts, changes) if counts.is_sparse else _on_dense(counts, changes)


def _on_dense(counts: Tensor, changes: Changes) -> Augmented:
    (size, steps, channels), share = counts.shape, None
    if changes.borrowed is not None:
        counts = torch.where(changes.borrowed[..., None], counts.roll(1, 0), counts)
        share = _share(counts.sum(2), changes.borrowed)

    def same(places: int) -> Tensor:
        return torch.arange(places, device=counts.device).expand(size, places)

    step = same(steps) if changes.source_step is None else changes.source_step
    channel = same(channels) if changes.source_channel is None else changes.source_channel
    if changes.channel_shift is not None:
        channel = (channel - changes.channel_shift[:, None]).clamp(0, channels - 1)
    counts = rearrange(counts, step, changes.step_kept, channel, changes.channel_gain)
    if changes.new_step is not None:
        # A GPU adds in any order. In float64 these short sums are exact, so the order changes nothing.
        wide, target = counts.double(), changes.new_step[..., None].expand_as(counts)
        counts = torch.zeros_like(wide).scatter_add_(1, target, wide).to(counts.dtype)
    if changes.noise is not None:
        step, channel, added = changes.noise
        counts = counts.flatten(1).scatter_add_(1, step * channels + channel, added.to(counts.dtype)).view_as(counts)
    return Augmented(counts, share)


def _on_events(counts: Tensor, changes: Changes) -> Augmented:
    (size, steps, channels), share = counts.shape, None
    (sample, step, channel), values = counts._indices(), counts._values()
    if changes.borrowed is not None:
        following = (sample + 1) % size
        stay = (~changes.borrowed[sample, step]).nonzero()[:, 0]
        lent = changes.borrowed[following, step].nonzero()[:, 0]
        sample, both = torch.cat([sample[stay], following[lent]]), torch.cat([stay, lent])
        step, channel, values = step[both], channel[both], values[both]
        totals = values.new_zeros(size * steps).scatter_add_(0, sample * steps + step, values)
        share = _share(totals.view(size, steps), changes.borrowed)
    if changes.source_step is not None:
        events, step = _taken(sample, step, changes.source_step)
        sample, channel, values = sample[events], channel[events], values[events]
    if changes.source_channel is not None:
        events, channel = _taken(sample, channel, changes.source_channel)
        sample, step, values = sample[events], step[events], values[events]
    kept = changes.step_kept[sample, step]
    if changes.channel_shift is not None:
        moved = channel + changes.channel_shift[sample]
        channel = moved.clamp(0, channels - 1)
        kept &= moved == channel
    values = values * changes.channel_gain[sample, channel]
    kept &= values != 0
    if changes.new_step is not None:
        step = changes.new_step[sample, step]
    chosen = kept.nonzero()[:, 0]
    indices, values = torch.stack([part[chosen] for part in (sample, step, channel)]), values[chosen]
    if changes.noise is not None:
        step, channel, added = changes.noise
        sample = torch.arange(size, device=step.device)[:, None].expand_as(step)
        indices = torch.cat([indices, torch.stack([sample, step, channel]).flatten(1)], dim=1)
        values = torch.cat([values, added.flatten()])
    return Augmented(sparse_counts(indices, values, counts.shape), share)


def _taken(sample: Tensor, place: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """Return the index of each event, once for each place that `source` [batch, place] copies it to, and that place.

    `source` never falls along a row, so the places that take one event lie side by side.
    """
    edges = torch.arange(source.shape[1] + 1, device=source.device).repeat(len(source), 1)
    starts = torch.searchsorted(source, edges)
    copies = starts.diff()[sample, place]
    events = torch.repeat_interleave(copies)
    first = starts[sample, place] - (copies.cumsum(0) - copies)
    return events, first[events] + torch.arange(len(events), device=source.device)


def _share(events: Tensor, borrowed: Tensor) -> Tensor:
    return (events * borrowed).sum(1) / events.sum(1).clamp(min=1)
