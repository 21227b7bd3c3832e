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
from fedta.kernels.warp import Masks, Strengths, warp
from fedta.kernels.warp.reference import interval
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
    lengths, draw, borrowed = batch.lengths, _Draws(size, batch.lengths.device), None
    if spec.cutmix:
        width = draw.uniform() * spec.cutmix_length / dt_ns * draw.chance(spec.cutmix)
        borrowed = draw.interval(width, torch.minimum(lengths, lengths.roll(1)), steps)

    in_a_row = len(shape) == 1 and channels >= MIN_AXIS
    row = round(spec.channel_jitter * channels), float(spec.channel_stretch), float(spec.channel_gain)
    reach, channel_stretch, along_row = row if in_a_row else (0, 0.0, 0.0)
    strengths = Strengths(float(spec.time_stretch), reach, channel_stretch, float(spec.gain), along_row)
    in_row = float(channels * in_a_row)  # an image's blocks are drawn below
    widths = spec.time_mask / dt_ns, spec.drop_time / dt_ns, spec.channel_mask * in_row, spec.drop_channels * in_row
    masks = Masks(*widths, float(spec.drop_chance))
    warped = warp(draw.uniform(masks.draws), lengths, steps, channels if in_a_row else 1, strengths, masks)
    source_step, step_kept, source_channel, channel_gain = warped
    source_step, shift = source_step if spec.time_stretch else None, None
    if not (reach or channel_stretch):
        source_channel = None
    if not in_a_row:
        shift, filled = draw.shift(shape, spec.channel_jitter)
        channel_gain = channel_gain.view(size, *(1 for _ in shape)) * filled
        if spec.channel_mask:
            channel_gain = channel_gain * draw.outside_block(draw.uniform() * spec.channel_mask, shape)
        if spec.drop_channels:
            share = spec.drop_channels * draw.chance(spec.drop_chance)
            channel_gain = channel_gain * draw.outside_block(share, shape)
        channel_gain = channel_gain.expand(size, *shape).contiguous().flatten(1)

    new_step = None
    if spec.time_jitter:
        jitter = torch.randn(size, steps, device=draw.device, generator=thread_generator())
        moved = draw.places(steps) + draw.rounded(jitter * spec.time_jitter / dt_ns)
        new_step = torch.minimum(moved.clamp(min=0), lengths[:, None] - 1)
        if spec.encoder.graded:  # values that met in one step would add up, so each step takes a neighbour's
            source_step, new_step = new_step if source_step is None else source_step.gather(1, new_step), None

    noise = draw.noise(lengths, steps, channels, spec.noise_hz * dt_ns / 1e9) if spec.noise_hz else None
    return Changes(borrowed, source_step, source_channel, shift, channel_gain, step_kept, new_step, noise)


class _Draws(NamedTuple):
    """Random numbers and masks on a device. Their first axis is the batch."""

    size: int
    device: torch.device

    def places(self, count: int) -> Tensor:
        return torch.arange(count, device=self.device)

    def uniform(self, *each: int) -> Tensor:
        return torch.rand((self.size, *each), device=self.device, generator=thread_generator())

    def whole(self, low: int, high: int, *each: int) -> Tensor:
        return torch.randint(low, high, (self.size, *each), device=self.device, generator=thread_generator())

    def chance(self, probability: float) -> Tensor:
        return (self.uniform() < probability).float()

    def rounded(self, value: Tensor) -> Tensor:
        return (value + self.uniform(*value.shape[1:])).floor().long()

    def interval(self, width: Tensor, within: Tensor | int, count: int) -> Tensor:
        """Return a mask [batch, count] that is true on a random interval of `width` [batch], which ends by `within`."""
        return interval(width, self.uniform(2), within, count)

    def outside_block(self, share: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Return factors that are 0 on a random box, which covers `share` [batch] of the frame, and 1 elsewhere."""
        axes = {axis: extent for axis, extent in enumerate(shape) if extent >= MIN_AXIS}
        inside = {axis: self.interval(share ** (1 / len(axes)) * n, n, n) for axis, n in axes.items()}
        return 1 - self._box(shape, inside) * bool(axes)

    def shift(self, shape: tuple[int, ...], share: float) -> tuple[Tensor | None, Tensor]:
        """Draw each sample's shift in channel numbers. Also return the `_box` of channels that the shift fills."""
        moves, filled = [], {}
        for axis, extent in enumerate(shape):
            if extent >= MIN_AXIS and (reach := round(share * extent)):
                move = self.whole(-reach, reach + 1)
                source = self.places(extent) - move[:, None]
                filled[axis] = (source >= 0) & (source < extent)
                moves.append(move * prod(shape[axis + 1 :]))
        return torch.stack(moves).sum(0) if moves else None, self._box(shape, filled)

    def noise(self, lengths: Tensor, steps: int, channels: int, per_bin: float) -> tuple[Tensor, Tensor, Tensor]:
        most = ceil(per_bin * steps * channels)
        counts = self.places(most) < self.rounded(lengths * per_bin * channels)[:, None]
        step, channel = (self.whole(0, high, most) for high in (2**40, channels))
        return step % lengths[:, None], channel, counts.float()

    def _box(self, shape: tuple[int, ...], inside: dict[int, Tensor]) -> Tensor:
        """Return ones in a box and zeros outside, which broadcast to [batch, *shape]. Booleans would be slower."""
        box = torch.ones(self.size, *(1 for _ in shape), device=self.device)
        for axis, along in inside.items():
            box = box * along.view(self.size, *(extent if n == axis else 1 for n, extent in enumerate(shape)))
        return box
