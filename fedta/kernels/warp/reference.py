"""`warp` in plain PyTorch: the definition that its faster forms are tested against."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

KNOTS = 6  # of the gain along a row of channels
DRAWS = 4 + KNOTS  # for each sample: one for each of the `Strengths` in turn, and one for each knot for the last
MASK_DRAWS = 12  # more, if there are masks: for each of the four, its width, the rounding of that, and its start


class Strengths(NamedTuple):
    """How far each change may go. A factor lies between `e` to the power of minus and plus its strength."""

    time_stretch: float
    shift: int  # in channels
    channel_stretch: float
    gain: float
    channel_gain: float


class Masks(NamedTuple):
    """The widths of the intervals that are silenced. A mask's is drawn up to its limit, and a drop's is fixed."""

    time_mask: float = 0.0  # in time steps
    drop_time: float = 0.0
    channel_mask: float = 0.0  # in channels
    drop_channels: float = 0.0
    drop_chance: float = 0.0

    @property
    def draws(self) -> int:
        """How many random numbers `warp` needs for each sample."""
        return DRAWS + MASK_DRAWS if any(self[:4]) else DRAWS


def interval(width: Tensor, draws: Tensor, within: Tensor | int, size: int) -> Tensor:
    """Return a mask [batch, size] that is true on an interval of `width` [batch], which ends by `within`.

    The uniform `draws` [batch, 2] round the width up or down, and choose the start.
    """
    width = (width + draws[:, 0]).long().clamp(max=within)
    start, at = (draws[:, 1] * (within - width + 1)).floor(), torch.arange(size, device=width.device)
    return (at >= start[:, None]) & (at < (start + width)[:, None])


def warp(
    draws: Tensor, lengths: Tensor, steps: int, channels: int, strengths: Strengths, masks: Masks
) -> tuple[Tensor, ...]:
    """Return the `step`, `kept`, `channel` and `gain` that `rearrange` takes, for uniform `draws` [batch, draw].

    Time is stretched from the start, and the channels about their middle. What comes from outside a sample is silent.
    """
    signed, reach = 2 * draws - 1, strengths.shift
    time, place = (torch.arange(size, device=draws.device) for size in (steps, channels))
    step = ((time + 0.5) * (strengths.time_stretch * signed[:, :1]).exp()).long()
    kept = torch.maximum(step, time) < lengths[:, None]

    moved = place + reach - (draws[:, 1:2] * (2 * reach + 1)).long().clamp(max=2 * reach)
    stretch = (strengths.channel_stretch * signed[:, 2:3]).exp()
    channel = ((moved + (1 - channels) / 2) * stretch + channels / 2).floor().long()
    inside = (torch.minimum(moved, channel) >= 0) & (torch.maximum(moved, channel) < channels)
    knots = (strengths.channel_gain * signed[:, None, 4:DRAWS]).exp()
    along_channels = interpolate(knots, channels, mode="linear", align_corners=True)[:, 0]
    gain = (strengths.gain * signed[:, 3:4]).exp() * along_channels
    for number, width in enumerate(masks[:4]):
        if width:
            drawn = draws[:, DRAWS + 3 * number :]
            widths = width * (drawn[:, 0] < masks.drop_chance if number % 2 else drawn[:, 0])
            if number < 2:
                kept &= ~interval(widths, drawn[:, 1:3], lengths, steps)
            else:
                inside &= ~interval(widths, drawn[:, 1:3], channels, channels)
    return step.clamp(max=steps - 1), kept, channel.clamp(0, channels - 1), gain * inside
