"""Applying the drawn changes to dense counts, or to a list of events. Both give the same result."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedta.data.augment.draw import Changes
from fedta.data.batches import from_spans
from fedta.kernels.arrays import arrays
from fedta.kernels.linear.rows import Rows, from_entries, from_sparse
from fedta.kernels.rearrange import rearrange
from fedta.kernels.rearrange.events import ChannelMoves, moved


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
    """Find where each frame and each channel goes, and let one kernel take the events there."""
    (size, steps, channels), events, share = counts.shape, from_sparse(counts), None
    sources = targets = torch.arange(size * steps).view(size, steps)
    if changes.borrowed is not None:
        sources = torch.where(changes.borrowed, sources.roll(1, 0), sources)
        share = _share(_row_totals(events)[sources], changes.borrowed)
    if changes.source_step is not None:
        sources = sources.gather(1, changes.source_step)
    if changes.new_step is not None:
        targets = targets.gather(1, changes.new_step)

    edges = torch.zeros(size, 0, dtype=torch.int64)
    if changes.source_channel is not None:  # it never falls along a row, so the copies of a channel lie side by side
        edges = torch.searchsorted(changes.source_channel, torch.arange(channels + 1).repeat(size, 1))
    shift = torch.zeros(size, dtype=torch.int64) if changes.channel_shift is None else changes.channel_shift
    moves = ChannelMoves(*arrays(edges, shift, changes.channel_gain.expand(size, channels)))
    taken, reached = arrays(sources[changes.step_kept], targets[changes.step_kept])
    return Augmented(from_spans(moved(events, taken, reached, moves, _noise_events(changes)), size, channels), share)


def _row_totals(events: Rows) -> Tensor:
    totals, filled = np.zeros(len(events.starts) - 1, np.float32), np.flatnonzero(np.diff(events.starts))
    totals[filled] = np.add.reduceat(events.values, events.starts[filled])
    return torch.from_numpy(totals)


def _noise_events(changes: Changes) -> Rows:
    size, steps = changes.step_kept.shape
    if changes.noise is None:
        return Rows(np.zeros(size * steps + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.float32))
    step, channel, added = changes.noise
    rows = step + steps * torch.arange(size)[:, None]
    events: Rows = from_entries(*arrays(rows.flatten(), channel.flatten(), added.flatten()), size * steps)
    return events


def _share(events: Tensor, borrowed: Tensor) -> Tensor:
    return (events * borrowed).sum(1) / events.sum(1).clamp(min=1)
