"""`rearrange` in numba, in one pass."""

import numpy as np
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, parallel


@parallel
def _rearrange(counts: Array, step: Array, kept: Array, channel: Array, gain: Array, result: Array) -> None:
    for b in prange(len(counts)):
        sources, gains = channel[b].astype(np.uint32), gain[b]
        for t in range(counts.shape[1]):
            frame, row, factor = counts[b, step[b, t]], result[b, t], np.float32(kept[b, t])
            for c in range(len(row)):
                row[c] = frame[sources[c]] * factor * gains[c]


def rearrange(counts: Tensor, step: Tensor, kept: Tensor, channel: Tensor, gain: Tensor) -> Tensor:
    """Compute what `reference.rearrange` does, without its intermediate tensors."""
    result = counts.new_empty(counts.shape)
    _rearrange(*arrays(counts, step, kept, channel, gain, result))
    return result
