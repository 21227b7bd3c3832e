"""`fused_layer` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor

from fedta.kernels.axon import axon
from fedta.kernels.lif import lif_scan
from fedta.kernels.lif.reference import leaky_input
from fedta.kernels.linear import linear
from fedta.kernels.moments.reference import total_before_padding


def fused_layer(
    drive: Tensor,
    alpha: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mode: int,
    delay: Tensor | None,
    dropout: float,
    weight: Tensor,
    lengths: Tensor,
    measured: bool = True,
    log_rate: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Return the next layer's drive, its mean and variance, the number of spikes before padding, and what arrived.

    Without `alpha`, the neurons keep nothing from step to step, and their dropout is `held`. The last four arguments
    are those of `linear`.
    """
    held = alpha is None
    alpha = torch.zeros_like(scale) if alpha is None else alpha
    spikes = lif_scan(drive, alpha, *leaky_input(alpha, scale, shift), mode)
    received = axon(spikes, delay, dropout, held)
    return *linear(received, weight, lengths, measured, log_rate), total_before_padding(spikes, lengths), received
