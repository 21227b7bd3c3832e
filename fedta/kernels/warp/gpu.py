"""`warp` in Triton. The work is tiny, so what this saves is over sixty launches."""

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


@triton.jit
def _silenced(
    n: tl.tensor, drawn: tl.tensor, within: tl.tensor, mask: tl.tensor, drop: tl.tensor, chance: tl.tensor
) -> tl.tensor:
    """Tell which of the places `n` lie in a mask or in a drop. Each has three numbers from `drawn` on."""
    silenced = n < 0
    for dropping in tl.static_range(2):
        own = drawn + 3 * dropping
        width = tl.where(tl.load(own) < chance, drop, 0.0) if dropping else mask * tl.load(own)
        whole = tl.minimum((width + tl.load(own + 1)).to(tl.int32), within)
        start = (tl.load(own + 2) * (within - whole + 1)).to(tl.int32)
        silenced |= (n >= start) & (n < start + whole)
    return silenced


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
    time_mask: tl.tensor,
    drop_time: tl.tensor,
    channel_mask: tl.tensor,
    drop_channels: tl.tensor,
    drop_chance: tl.tensor,
    each: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Fill in one sample's time steps `n`, and its channels `n`. It has `each` draws."""
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    drawn, length = draws + sample * each, tl.load(lengths + sample).to(tl.int32)
    step = ((n + 0.5) * _factor(drawn, time_stretch)).to(tl.int64)
    tl.store(source_steps + sample * steps + n, tl.minimum(step, steps - 1), n < steps)
    recorded = tl.maximum(step, n) < length
    if each > DRAWS:
        recorded &= ~_silenced(n, drawn + DRAWS, length, time_mask, drop_time, drop_chance)
    tl.store(kept + sample * steps + n, recorded, n < steps)

    moved = n + reach - tl.minimum((tl.load(drawn + 1) * (2 * reach + 1)).to(tl.int32), 2 * reach)
    channel = tl.floor((moved + (1 - channels) / 2) * _factor(drawn + 2, channel_stretch) + channels / 2).to(tl.int64)
    inside = (tl.minimum(moved, channel) >= 0) & (tl.maximum(moved, channel) < channels)
    if each > DRAWS:
        inside &= ~_silenced(n, drawn + DRAWS + 6, channels, channel_mask, drop_channels, drop_chance)
    place = n * (KNOTS - 1) / tl.maximum(channels - 1, 1)
    knot = tl.minimum(place.to(tl.int32), KNOTS - 2)
    low, high = _factor(drawn + 4 + knot, channel_gain), _factor(drawn + 5 + knot, channel_gain)
    factor = _factor(drawn + 3, gain) * (low + (place - knot) * (high - low))
    tl.store(source_channels + sample * channels + n, tl.minimum(tl.maximum(channel, 0), channels - 1), n < channels)
    tl.store(gains + sample * channels + n, tl.where(inside, factor, 0.0), n < channels)


def warp(
    draws: Tensor, lengths: Tensor, steps: int, channels: int, strengths: reference.Strengths, masks: reference.Masks
) -> tuple[Tensor, ...]:
    """Compute what `reference.warp` does."""
    kinds = (steps, torch.int64), (steps, torch.bool), (channels, torch.int64), (channels, torch.float32)
    results = tuple(draws.new_empty(len(draws), size, dtype=kind) for size, kind in kinds)
    grid = len(draws), triton.cdiv(max(steps, channels), BLOCK)
    settings = steps, channels, *strengths, *masks, draws.shape[1], BLOCK
    _warp[grid](draws.contiguous(), lengths.contiguous(), *results, *settings)
    return results
