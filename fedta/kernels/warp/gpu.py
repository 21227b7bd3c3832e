"""`warp` in Triton. The work is tiny, so what this saves is some sixty launches."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.warp import reference

BLOCK = 128
KNOTS, DRAWS = tl.constexpr(reference.KNOTS), tl.constexpr(reference.DRAWS)


@triton.jit
def _factor(draw: tl.tensor, strength: tl.tensor) -> tl.tensor:
    return tl.exp(strength * (2 * tl.load(draw) - 1))


@triton.jit(do_not_specialize=["steps", "channels", "reach"])
def _warp(
    draws: tl.tensor,
    lengths: tl.tensor,
    source_steps: tl.tensor,
    kept: tl.tensor,
    source_channels: tl.tensor,
    gains: tl.tensor,
    steps: tl.tensor,
    channels: tl.tensor,
    time_stretch: tl.tensor,
    reach: tl.tensor,
    channel_stretch: tl.tensor,
    gain: tl.tensor,
    channel_gain: tl.tensor,
    block: tl.constexpr,
) -> None:
    """Fill in one sample's time steps `n`, and its channels `n`."""
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    drawn = draws + sample * DRAWS
    step = ((n + 0.5) * _factor(drawn, time_stretch)).to(tl.int64)
    tl.store(source_steps + sample * steps + n, tl.minimum(step, steps - 1), n < steps)
    tl.store(kept + sample * steps + n, tl.maximum(step, n) < tl.load(lengths + sample), n < steps)

    moved = n + reach - tl.minimum((tl.load(drawn + 1) * (2 * reach + 1)).to(tl.int32), 2 * reach)
    channel = tl.floor((moved + (1 - channels) / 2) * _factor(drawn + 2, channel_stretch) + channels / 2).to(tl.int64)
    inside = (tl.minimum(moved, channel) >= 0) & (tl.maximum(moved, channel) < channels)
    place = n * (KNOTS - 1) / tl.maximum(channels - 1, 1)
    knot = tl.minimum(place.to(tl.int32), KNOTS - 2)
    low, high = _factor(drawn + 4 + knot, channel_gain), _factor(drawn + 5 + knot, channel_gain)
    factor = _factor(drawn + 3, gain) * (low + (place - knot) * (high - low))
    tl.store(source_channels + sample * channels + n, tl.minimum(tl.maximum(channel, 0), channels - 1), n < channels)
    tl.store(gains + sample * channels + n, tl.where(inside, factor, 0.0), n < channels)


def warp(
    draws: Tensor, lengths: Tensor, steps: int, channels: int, strengths: reference.Strengths
) -> tuple[Tensor, ...]:
    """Compute what `reference.warp` does."""
    kinds = (steps, torch.int64), (steps, torch.bool), (channels, torch.int64), (channels, torch.float32)
    results = tuple(draws.new_empty(len(draws), size, dtype=kind) for size, kind in kinds)
    grid = len(draws), triton.cdiv(max(steps, channels), BLOCK)
    _warp[grid](draws.contiguous(), lengths.contiguous(), *results, steps, channels, *strengths, BLOCK)
    return results
