"""`rearrange` in Triton, in one launch."""

import triton
import triton.language as tl
from torch import Tensor

BLOCK = 256


@triton.jit(do_not_specialize=["steps", "channels"])
def _rearrange(
    counts: tl.tensor,
    source_steps: tl.tensor,
    kept: tl.tensor,
    source_channels: tl.tensor,
    gains: tl.tensor,
    results: tl.tensor,
    steps: tl.tensor,
    channels: tl.tensor,
    block: tl.constexpr,
) -> None:
    row, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    sample, live = row // steps, n < channels
    frame = counts + (sample * steps + tl.load(source_steps + row)) * channels
    moved = tl.load(frame + tl.load(source_channels + sample * channels + n, live, other=0), live)
    factor = tl.load(kept + row).to(tl.float32)
    tl.store(results + row * channels + n, moved * factor * tl.load(gains + sample * channels + n, live), live)


def rearrange(counts: Tensor, step: Tensor, kept: Tensor, channel: Tensor, gain: Tensor) -> Tensor:
    """Compute what `reference.rearrange` does."""
    (batch, steps, channels), result = counts.shape, counts.new_empty(counts.shape)
    tensors = [tensor.contiguous() for tensor in (counts, step, kept, channel, gain)]
    _rearrange[batch * steps, triton.cdiv(channels, BLOCK)](*tensors, result, steps, channels, BLOCK)
    return result
