"""Drawing one batch's augmentations. No array's size depends on a draw, so a GPU is never waited for.

Lengths of time are rounded to steps at random, up or down, so that their mean is the same at every resolution.
"""

from dataclasses import dataclass, field
from math import ceil, prod
from typing import NamedTuple

import torch
from torch import Tensor

from fedta.data.batches import Batch
from fedta.encoders.base import Encoder
from fedta.encoders.events import EventEncoder
from fedta.kernels.warp import DRAWS, Strengths, warp
from fedta.support.seeds import thread_generator

MIN_AXIS = 5  # a shorter axis of a frame, such as polarity, is no direction to shift or cut along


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
    upper_bands: float = 0
    pauses: float = 0
    drop_time: int = 0
    drop_channels: float = 0
    drop_chance: float = 0
    noise_hz: float = 0
    swap_waves: float = 0
    rotation: float = 0
    encoder: Encoder = field(default_factory=EventEncoder)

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
    channel_shift: Tensor | None  # [batch]: for images, how far each channel's number moves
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

        in_a_row = len(shape) == 1 and channels >= MIN_AXIS
        strengths = Strengths(float(spec.time_stretch), 0, 0.0, float(spec.gain), 0.0)
        if in_a_row:
            row = round(spec.channel_jitter * channels), float(spec.channel_stretch), float(spec.channel_gain)
            strengths = strengths._replace(shift=row[0], channel_stretch=row[1], channel_gain=row[2])
        warped = warp(_uniform(size, DRAWS), lengths, steps, channels if in_a_row else 1, strengths)
        source_step, step_kept, source_channel, channel_gain = warped
        source_step, shift = source_step if spec.time_stretch else None, None
        if not (strengths.shift or strengths.channel_stretch):
            source_channel = None
        if not in_a_row:
            shift, filled = _shift(size, shape, spec.channel_jitter)
            channel_gain = channel_gain * filled

        if spec.channel_mask:
            channel_gain = channel_gain * ~_block(_uniform(size) * spec.channel_mask, shape)
        if spec.drop_channels:
            channel_gain = channel_gain * ~_block(spec.drop_channels * _chance(size, spec.drop_chance), shape)
        if spec.time_mask:
            step_kept &= ~_interval(_uniform(size) * spec.time_mask / dt_ns, lengths, steps)
        if spec.drop_time:
            step_kept &= ~_interval(spec.drop_time / dt_ns * _chance(size, spec.drop_chance), lengths, steps)

        new_step = None
        if spec.time_jitter:
            jitter = torch.randn(size, steps, generator=thread_generator())
            moved = torch.arange(steps) + _rounded(jitter * spec.time_jitter / dt_ns)
            new_step = torch.minimum(moved.clamp(min=0), lengths[:, None] - 1)
            if spec.encoder.graded:  # values that met in one step would add up, so each step takes a neighbour's
                source_step, new_step = new_step if source_step is None else source_step.gather(1, new_step), None

        noise = _noise(lengths, steps, channels, spec.noise_hz * dt_ns / 1e9) if spec.noise_hz else None
    return Changes(borrowed, source_step, source_channel, shift, channel_gain, step_kept, new_step, noise)


def _uniform(*size: int) -> Tensor:
    return torch.rand(size, generator=thread_generator())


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
