"""`tally` on a GPU, with the Triton kernels of `relay`."""

import torch
from torch import Tensor

from fedta.kernels.lif import HARD_RESET
from fedta.kernels.relay.gpu import fire


def tally(
    values: Tensor, scale: Tensor, shift: Tensor, dropout: float, shares: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Compute what `reference.tally` does."""
    spikes, fired = fire(values, torch.zeros_like(scale), scale, shift, None, lengths, HARD_RESET, dropout)
    return shares[:, None] @ spikes, fired
