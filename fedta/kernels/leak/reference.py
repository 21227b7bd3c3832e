"""`leak` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor

from fedta.kernels.moments.reference import moments


def leak(drive: Tensor, alpha: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return `v[t] = α·v[t−1] + (1 − α)·drive[t]` from rest, and its mean and variance before the padding.

    `drive` and `v` are [batch, time, neuron], and `alpha` is [neuron].
    """
    voltages = [torch.zeros_like(drive[:, 0])]
    for step in drive.unbind(1):
        voltages.append(alpha * voltages[-1] + (1 - alpha) * step)
    return moments(torch.stack(voltages[1:], dim=1), lengths)


def decay_gradient(falls: Tensor, alpha: Tensor) -> Tensor:
    """Return the gradient of `α` from `falls`, the sum of each `v[t−1] − v[t]` times the gradient of `v[t]`.

    The derivative of `v[t]` is `v[t−1] − drive[t] = (v[t−1] − v[t])/(1 − α)`, so a kernel need not read the drive.
    """
    return falls / (1 - alpha).clamp(min=torch.finfo(alpha.dtype).eps)
