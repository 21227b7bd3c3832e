"""`time_shares` in Triton. The work is tiny, so what this saves is up to twenty launches."""

import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.time_shares.reference import leak_draws

BLOCK = 128


@triton.jit
def _weights(step: tl.tensor, length: tl.tensor, leaks: tl.tensor) -> tl.tensor:
    age = tl.maximum(length - 1 - step, 0).to(tl.float32)
    decay = tl.maximum(length - 1, 1) / (length + 3)  # a single step has no age, so any decay will do
    return tl.where(step < length, tl.where(leaks, (age + 1) * tl.exp(age * tl.log(decay)), 1.0), 0.0)


@triton.jit(do_not_specialize=["steps"])
def _shares(
    lengths: tl.tensor, draws: tl.tensor, shares: tl.tensor, leaky: tl.tensor, steps: tl.tensor, block: tl.constexpr
) -> None:
    sample, step = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    length, leaks = tl.load(lengths + sample).to(tl.int32), tl.full([], 0, tl.int1)
    if draws is not None:
        leaks = tl.load(draws + sample) < leaky
    total = tl.zeros([block], tl.float32)
    for start in range(0, steps, block):
        total += _weights(start + step, length, leaks)
    whole = tl.sum(total)
    for start in range(0, steps, block):
        share = _weights(start + step, length, leaks) / whole
        tl.store(shares + sample * steps + start + step, share, start + step < steps)


def time_shares(like: Tensor, lengths: Tensor, leaky: float) -> Tensor:
    """Compute what `reference.time_shares` does."""
    shares, draws = like.new_empty(like.shape[:2]), leak_draws(lengths) if leaky else None
    _shares[(len(shares),)](lengths.contiguous(), draws, shares, float(leaky), shares.shape[1], BLOCK)
    return shares
