"""`time_shares` in numba. The work is tiny, so what this saves is up to twenty calls of torch."""

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import Array, inner
from fedta.kernels.time_shares.reference import leak_draws


@inner
def _shares(lengths: Array, leaks: Array, steps: int) -> Array:
    shares = np.zeros((len(lengths), steps), np.float32)
    for b in range(len(lengths)):
        length = min(lengths[b], steps)
        decay, power, total = (lengths[b] - 1) / (lengths[b] + 3), 1.0, 0.0
        for age in range(length):
            weight = (age + 1) * power if leaks[b] else 1.0
            shares[b, length - 1 - age], power, total = weight, power * decay, total + weight
        for t in range(length):
            shares[b, t] /= np.float32(total)
    return shares


def time_shares(like: Tensor, lengths: Tensor, leaky: float) -> Tensor:
    """Compute what `reference.time_shares` does."""
    ends = lengths.contiguous().numpy()
    leaks = leak_draws(lengths).numpy() < leaky if leaky else np.zeros(len(ends), bool)
    return torch.from_numpy(_shares(ends, leaks, like.shape[1]))
