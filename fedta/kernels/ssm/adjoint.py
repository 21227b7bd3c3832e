"""The last step of the backward pass, which the fast kernels share.

The system is linear, so its gradients need no stored states. Run the output's gradient `g` backwards through
`m[t] = g[t] + a·m[t+1]` and its derivative `d[t] = m[t+1] + a·d[t+1]`. The gradient of the input `u[t]` is then
`Σ Re(weight·m[t])`, and those of `weight` and `a` follow from `Σ u·m` and `Σ u·d`.
"""

import torch
from torch import Tensor


def parameter_gradients(sums: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gradients of `a` and `weight`.

    `sums` [batch, 4, state, neuron] holds the real and imaginary parts of `Σ u·m`, and then those of `Σ u·d`.
    """
    m_re, m_im, d_re, d_im = sums.sum(0)
    grad_a = torch.stack([weight[0] * d_re - weight[1] * d_im, -weight[0] * d_im - weight[1] * d_re])
    return grad_a, torch.stack([m_re, -m_im])
