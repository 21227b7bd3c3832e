"""`spike_rates` on a GPU, with the Triton kernels of `fused_layer`."""

import torch
from torch import Tensor

from fedta.kernels.fused_layer.gpu import fire
from fedta.kernels.lif import HARD_RESET


def spike_rates(
    values: Tensor, scale: Tensor, shift: Tensor, dropout: float, shares: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Compute what `reference.spike_rates` does."""
    spikes, fired = fire(values, torch.zeros_like(scale), scale, shift, None, lengths, HARD_RESET, dropout, True)
    return shares[:, None] @ spikes, fired
