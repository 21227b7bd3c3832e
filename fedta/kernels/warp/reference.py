"""`warp` in plain PyTorch: the definition that its faster forms are tested against."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

KNOTS = 6  # of the gain along a row of channels
DRAWS = 4 + KNOTS  # for each sample: one for each of the `Strengths` in turn, and one for each knot for the last


class Strengths(NamedTuple):
    """How far each change may go. A factor lies between `e` to the power of minus and plus its strength."""

    time_stretch: float
    shift: int  # in channels
    channel_stretch: float
    gain: float
    channel_gain: float


def warp(draws: Tensor, lengths: Tensor, steps: int, channels: int, strengths: Strengths) -> tuple[Tensor, ...]:
    """Return the `step`, `kept`, `channel` and `gain` that `rearrange` takes, for uniform `draws` [batch, DRAWS].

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
    knots = (strengths.channel_gain * signed[:, None, 4:]).exp()
    along_channels = interpolate(knots, channels, mode="linear", align_corners=True)[:, 0]
    gain = (strengths.gain * signed[:, 3:4]).exp() * along_channels
    return step.clamp(max=steps - 1), kept, channel.clamp(0, channels - 1), gain * inside
