"""`warp` in numba. The work is tiny, so what this saves is over sixty calls of torch."""

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner
from fedta.kernels.warp.reference import DRAWS, KNOTS, Masks, Strengths


@inner
def _warp(
    draws: Array,
    lengths: Array,
    steps: int,
    channels: int,
    time_stretch: float,
    reach: int,
    channel_stretch: float,
    overall_gain: float,
    channel_gain: float,
    masks: tuple[float, ...],
) -> tuple[Array, ...]:
    step, kept = np.empty((len(draws), steps), np.int64), np.empty((len(draws), steps), np.bool_)
    channel, gain = np.empty((len(draws), channels), np.int64), np.empty((len(draws), channels), np.float32)
    knots = np.empty(KNOTS)
    for b in range(len(draws)):
        speed = np.exp(time_stretch * (2 * draws[b, 0] - 1))
        for t in range(steps):
            source = int((t + 0.5) * speed)
            step[b, t], kept[b, t] = min(source, steps - 1), max(source, t) < lengths[b]

        shift = min(int(draws[b, 1] * (2 * reach + 1)), 2 * reach) - reach
        stretch = np.exp(channel_stretch * (2 * draws[b, 2] - 1))
        for k in range(KNOTS):
            knots[k] = np.exp(overall_gain * (2 * draws[b, 3] - 1) + channel_gain * (2 * draws[b, 4 + k] - 1))
        for c in range(channels):
            source = int(np.floor((c - shift + (1 - channels) / 2) * stretch + channels / 2))
            place = c * (KNOTS - 1) / max(channels - 1, 1)
            k, inside = min(int(place), KNOTS - 2), min(c - shift, source) >= 0 and max(c - shift, source) < channels
            channel[b, c] = min(max(source, 0), channels - 1)
            gain[b, c] = inside * (knots[k] + (place - k) * (knots[k + 1] - knots[k]))

        for number in range(4 if draws.shape[1] > DRAWS else 0):
            drawn, within = draws[b, DRAWS + 3 * number :], lengths[b] if number < 2 else channels
            share = np.float32(drawn[0] < masks[4]) if number % 2 else drawn[0]
            width = min(int(masks[number] * share + drawn[1]), within)
            start = int(drawn[2] * (within - width + 1))
            if number < 2:
                kept[b, start : start + width] = False
            else:
                gain[b, start : start + width] = 0
    return step, kept, channel, gain


def warp(
    draws: Tensor, lengths: Tensor, steps: int, channels: int, strengths: Strengths, masks: Masks
) -> tuple[Tensor, ...]:
    """Compute what `reference.warp` does."""
    # Numba is slow to recognise a named tuple.
    return tuple(map(torch.from_numpy, _warp(*arrays(draws, lengths), steps, channels, *strengths, tuple(masks))))
