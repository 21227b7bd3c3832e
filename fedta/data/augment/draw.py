"""Drawing one batch's augmentations. No array's size depends on a draw, so a GPU is never waited for.

Lengths of time are rounded to steps at random, up or down, so that their mean is the same at every resolution.
"""

from dataclasses import dataclass
from math import ceil, prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from fedta.data.batches import Batch
from fedta.support.seeds import thread_generator
from fedta_hardware.inputs import AudioEncoder, ValueEncoder

MIN_AXIS = 5  # a shorter axis of a frame, such as polarity, is no direction to shift or cut along
GAIN_KNOTS = 6  # along a row of channels


@dataclass(frozen=True)
class AugmentSpec:
    """The strength of each augmentation, with durations in nanoseconds. docs/config.md explains them."""

    time_mask: int = 0
    channel_mask: float = 0
    cutmix: float = 0
    cutmix_length: int = 0
    time_jitter: int = 0
    time_stretch: float = 0
    channel_jitter: float = 0
    channel_stretch: float = 0
    gain: float = 0
    channel_gain: float = 0
    drop_time: int = 0
    drop_channels: float = 0
    drop_chance: float = 0
    noise_hz: float = 0
    rotation: float = 0
    encoder: ValueEncoder | AudioEncoder | None = None  # set where the input is graded values, and not counts

    def changes_anything(self) -> bool:
        """Tell whether any augmentation is on."""
        return any(
            value for name, value in vars(self).items() if name not in ("drop_chance", "cutmix_length", "encoder")
        )


class Changes(NamedTuple):
    """The changes that were drawn for one batch, in the order in which they are applied. None changes nothing."""

    borrowed: Tensor | None  # [batch, time]: frames that come from the sample before
    source_step: Tensor | None  # [batch, time]: where each frame is taken from
    source_channel: Tensor | None  # [batch, channel]: likewise
    channel_shift: Tensor | None  # [batch]: how far each channel's number moves
    channel_gain: Tensor  # [batch, channel], after the shift; 0 where it is silenced
    step_kept: Tensor  # [batch, time]
    new_step: Tensor | None  # [batch, time]
    noise: tuple[Tensor, Tensor, Tensor] | None  # steps, channels, and counts of 0 or 1, each [batch, event]


def draw_changes(batch: Batch, spec: AugmentSpec, shape: tuple[int, ...], dt_ns: int) -> Changes:
    """Draw the changes for this batch, whose frames have this shape and this time step."""
    size, steps, channels = batch.counts.shape
    lengths = batch.lengths
    with lengths.device:
        borrowed = None
        if spec.cutmix:
            width = _uniform(size) * spec.cutmix_length / dt_ns * _chance(size, spec.cutmix)
            borrowed = _interval(width, torch.minimum(lengths, lengths.roll(1)), steps)

        shift, channel_kept = _shift(size, shape, spec.channel_jitter)
        in_a_row, source_channel = len(shape) == 1 and channels >= MIN_AXIS, None
        if spec.channel_stretch and in_a_row:
            # This takes in the shift, so that the channels are gathered once.
            moved = torch.arange(channels) - (0 if shift is None else shift[:, None]) + (1 - channels) / 2
            source = (moved * _factors(spec.channel_stretch, size, 1) + channels / 2).floor().long()
            shift, source_channel = None, source.clamp(0, channels - 1)
            channel_kept = channel_kept & (source == source_channel)
        if spec.channel_mask:
            channel_kept = channel_kept & ~_block(_uniform(size) * spec.channel_mask, shape)
        if spec.drop_channels:
            channel_kept = channel_kept & ~_block(spec.drop_channels * _chance(size, spec.drop_chance), shape)

        channel_gain = channel_kept * _factors(spec.gain, size, 1)
        if spec.channel_gain and in_a_row:
            knots = _factors(spec.channel_gain, size, 1, GAIN_KNOTS)
            channel_gain = channel_gain * interpolate(knots, channels, mode="linear", align_corners=True)[:, 0]

        step_kept = ~_interval(_uniform(size) * spec.time_mask / dt_ns, lengths, steps)
        source_step = None
        if spec.time_stretch:
            source = ((torch.arange(steps) + 0.5) * _factors(spec.time_stretch, size, 1)).long()
            source_step = source.clamp(max=steps - 1)
            step_kept &= torch.maximum(source, torch.arange(steps)) < lengths[:, None]
        if spec.drop_time:
            step_kept &= ~_interval(spec.drop_time / dt_ns * _chance(size, spec.drop_chance), lengths, steps)

        new_step = None
        if spec.time_jitter:
            jitter = torch.randn(size, steps, generator=thread_generator())
            moved = torch.arange(steps) + _rounded(jitter * spec.time_jitter / dt_ns)
            new_step = torch.minimum(moved.clamp(min=0), lengths[:, None] - 1)
            if spec.encoder:  # values that met in one step would add up, so each step takes a neighbour's
                source_step, new_step = new_step if source_step is None else source_step.gather(1, new_step), None
                step_kept &= torch.arange(steps) < lengths[:, None]

        noise = _noise(lengths, steps, channels, spec.noise_hz * dt_ns / 1e9) if spec.noise_hz else None
    return Changes(borrowed, source_step, source_channel, shift, channel_gain, step_kept, new_step, noise)


def _uniform(*size: int) -> Tensor:
    return torch.rand(size, generator=thread_generator())


def _factors(reach: float, *size: int) -> Tensor:
    return torch.empty(size).uniform_(-reach, reach, generator=thread_generator()).exp()


def _chance(size: int, probability: float) -> Tensor:
    return (_uniform(size) < probability).float()


def _rounded(value: Tensor) -> Tensor:
    return (value + _uniform(*value.shape)).floor().long()


def _interval(width: Tensor, within: Tensor | int, size: int) -> Tensor:
    """Return a mask [batch, size] that is true on a random interval of `width` [batch], which ends by `within`."""
    width = _rounded(width).clamp(max=within)
    start = (_uniform(len(width)) * (within - width + 1)).floor()
    at = torch.arange(size)
    return (at >= start[:, None]) & (at < (start + width)[:, None])


def _block(share: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return a mask [batch, channel] that is true on a random box, which covers `share` [batch] of the frame."""
    axes = [axis for axis, extent in enumerate(shape) if extent >= MIN_AXIS]
    inside = {axis: _interval(share ** (1 / len(axes)) * shape[axis], shape[axis], shape[axis]) for axis in axes}
    return _box(len(share), shape, inside) & bool(axes)


def _shift(size: int, shape: tuple[int, ...], share: float) -> tuple[Tensor | None, Tensor]:
    """Draw each sample's shift in channel numbers. Also return a mask of the channels that the shift fills."""
    moves, filled = [], {}
    for axis, extent in enumerate(shape):
        if extent >= MIN_AXIS and (reach := round(share * extent)):
            move = torch.randint(-reach, reach + 1, (size,), generator=thread_generator())
            source = torch.arange(extent) - move[:, None]
            filled[axis] = (source >= 0) & (source < extent)
            moves.append(move * prod(shape[axis + 1 :]))
    return torch.stack(moves).sum(0) if moves else None, _box(size, shape, filled)


def _box(size: int, shape: tuple[int, ...], inside: dict[int, Tensor]) -> Tensor:
    box = torch.ones(size, *shape, dtype=torch.bool)
    for axis, along in inside.items():
        box &= along.view(size, *(extent if n == axis else 1 for n, extent in enumerate(shape)))
    return box.flatten(1)


def _noise(lengths: Tensor, steps: int, channels: int, per_bin: float) -> tuple[Tensor, Tensor, Tensor]:
    size = len(lengths), ceil(per_bin * steps * channels)
    counts = torch.arange(size[1]) < _rounded(lengths * per_bin * channels)[:, None]
    step, channel = (torch.randint(high, size, generator=thread_generator()) for high in (2**40, channels))
    return step % lengths[:, None], channel, counts.float()
