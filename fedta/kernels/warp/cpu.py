"""`warp` in numba. The work is tiny, so what this saves is some sixty calls of torch."""

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner
from fedta.kernels.warp.reference import KNOTS, Strengths


@inner
def _warp(
    draws: Array, lengths: Array, strengths: Strengths, step: Array, kept: Array, channel: Array, gain: Array
) -> None:
    steps, channels, reach, knots = step.shape[1], channel.shape[1], strengths.shift, np.empty(KNOTS)
    for b in range(len(draws)):
        speed = np.exp(strengths.time_stretch * (2 * draws[b, 0] - 1))
        for t in range(steps):
            source = int((t + 0.5) * speed)
            step[b, t], kept[b, t] = min(source, steps - 1), max(source, t) < lengths[b]

        shift = min(int(draws[b, 1] * (2 * reach + 1)), 2 * reach) - reach
        stretch = np.exp(strengths.channel_stretch * (2 * draws[b, 2] - 1))
        for k in range(KNOTS):
            knots[k] = np.exp(
                strengths.gain * (2 * draws[b, 3] - 1) + strengths.channel_gain * (2 * draws[b, 4 + k] - 1)
            )
        for c in range(channels):
            source = int(np.floor((c - shift + (1 - channels) / 2) * stretch + channels / 2))
            place = c * (KNOTS - 1) / max(channels - 1, 1)
            k, inside = min(int(place), KNOTS - 2), min(c - shift, source) >= 0 and max(c - shift, source) < channels
            channel[b, c] = min(max(source, 0), channels - 1)
            gain[b, c] = inside * (knots[k] + (place - k) * (knots[k + 1] - knots[k]))


def warp(draws: Tensor, lengths: Tensor, steps: int, channels: int, strengths: Strengths) -> tuple[Tensor, ...]:
    """Compute what `reference.warp` does."""
    kinds = (steps, np.int64), (steps, np.bool_), (channels, np.int64), (channels, np.float32)
    results = [np.empty((len(draws), size), kind) for size, kind in kinds]
    _warp(*arrays(draws, lengths), strengths, *results)
    return tuple(map(torch.from_numpy, results))
