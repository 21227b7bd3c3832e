"""`ssm_scan` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor


def ssm_scan(drive: Tensor, gain: Tensor, bias: Tensor, a: Tensor, weight: Tensor) -> Tensor:
    """Run `z[t] = a·z[t−1] + gain·drive[t] + bias` from rest. Return `Σ Re(weight·z[t])` over a neuron's states.

    `drive` and the result are [batch, time, neuron], and `gain` and `bias` [neuron]. `a` and `weight` are
    [2, state, neuron]: real parts, then imaginary parts.
    """
    a, weight = torch.complex(*a), torch.complex(*weight)
    state, outputs = torch.zeros_like(a), []
    for step in drive.unbind(1):
        state = a * state + (gain * step + bias)[:, None]
        outputs.append((weight * state).real.sum(1))
    return torch.stack(outputs, dim=1)
