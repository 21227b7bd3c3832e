"""`leak` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor

from fedta.kernels.moments.reference import moments

# A kernel need not read the drive again. The derivative of `v[t]` by `α` is `v[t−1] − drive[t]`, which is also
# `(v[t−1] − v[t])/(1 − α)`. That divisor is kept above this.
LEAST_LEAK = torch.finfo(torch.float32).eps


def leak(drive: Tensor, log_rate: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return `v[t] = α·v[t−1] + (1 − α)·drive[t]` from rest, and its mean and variance before the padding.

    `drive` and `v` are [batch, time, neuron], and `α = exp(−exp(log_rate))`. There is one rate for each neuron, or
    for each group of adjacent neurons, such as a channel or the whole layer.
    """
    alpha = torch.exp(-log_rate.exp()).repeat_interleave(drive.shape[2] // len(log_rate))
    voltages = [torch.zeros_like(drive[:, 0])]
    for step in drive.unbind(1):
        voltages.append(alpha * voltages[-1] + (1 - alpha) * step)
    return moments(torch.stack(voltages[1:], dim=1), lengths)
