"""Carrying out a plan, on dense counts or on a list of events. Both give the same result."""

from typing import NamedTuple

import torch
from torch import Tensor

from fedta.data.augment.plan import Changes
from fedta.data.batches import sparse_counts
from fedta.kernels.rearrange import rearrange


class Augmented(NamedTuple):
    counts: Tensor
    borrowed_share: Tensor | None  # [batch]: of each sample's events, those from the sample before


def apply_plan(counts: Tensor, plan: Changes) -> Augmented:
    return _on_events(counts, plan) if counts.is_sparse else _on_dense(counts, plan)


def _on_dense(counts: Tensor, plan: Changes) -> Augmented:
    (size, steps, channels), share = counts.shape, None
    if plan.borrowed is not None:
        counts = torch.where(plan.borrowed[..., None], counts.roll(1, 0), counts)
        share = _share(counts.sum(2), plan.borrowed)
    own_step, own_channel = (torch.arange(n, device=counts.device).expand(size, n) for n in (steps, channels))
    step = own_step if plan.source_step is None else plan.source_step
    channel = own_channel if plan.source_channel is None else plan.source_channel
    if plan.channel_shift is not None:
        channel = channel.gather(1, (own_channel - plan.channel_shift[:, None]).clamp(0, channels - 1))
    counts = rearrange(counts, step, plan.step_kept, channel, plan.channel_gain)
    if plan.new_step is not None:
        # A GPU adds in any order. In float64 these short sums are exact, so the order changes nothing.
        wide, target = counts.double(), plan.new_step[..., None].expand_as(counts)
        counts = torch.zeros_like(wide).scatter_add_(1, target, wide).to(counts.dtype)
    if plan.noise is not None:
        step, channel, added = plan.noise
        counts = counts.flatten(1).scatter_add_(1, step * channels + channel, added.to(counts.dtype)).view_as(counts)
    return Augmented(counts, share)


def _on_events(counts: Tensor, plan: Changes) -> Augmented:
    (size, steps, channels), share = counts.shape, None
    (sample, step, channel), values = counts._indices(), counts._values()
    if plan.borrowed is not None:
        following = (sample + 1) % size
        own, lent = (mask.nonzero()[:, 0] for mask in (~plan.borrowed[sample, step], plan.borrowed[following, step]))
        sample, both = torch.cat([sample[own], following[lent]]), torch.cat([own, lent])
        step, channel, values = step[both], channel[both], values[both]
        totals = values.new_zeros(size * steps).scatter_add_(0, sample * steps + step, values)
        share = _share(totals.view(size, steps), plan.borrowed)
    if plan.source_step is not None:
        events, step = _taken(sample, step, plan.source_step)
        sample, channel, values = sample[events], channel[events], values[events]
    if plan.source_channel is not None:
        events, channel = _taken(sample, channel, plan.source_channel)
        sample, step, values = sample[events], step[events], values[events]
    kept = plan.step_kept[sample, step]
    if plan.channel_shift is not None:
        moved = channel + plan.channel_shift[sample]
        channel = moved.clamp(0, channels - 1)
        kept &= moved == channel
    values = values * plan.channel_gain[sample, channel]
    kept &= values != 0
    if plan.new_step is not None:
        step = plan.new_step[sample, step]
    chosen = kept.nonzero()[:, 0]
    indices, values = torch.stack([part[chosen] for part in (sample, step, channel)]), values[chosen]
    if plan.noise is not None:
        step, channel, added = plan.noise
        sample = torch.arange(size, device=step.device)[:, None].expand_as(step)
        indices = torch.cat([indices, torch.stack([sample, step, channel]).flatten(1)], dim=1)
        values = torch.cat([values, added.flatten()])
    return Augmented(sparse_counts(indices, values, counts.shape), share)


def _taken(sample: Tensor, place: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """The events that `source` [batch, place] takes, each as often as it does, and their new places.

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
