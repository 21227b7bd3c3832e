"""`fused_layer` in plain PyTorch: the definition that its faster forms are tested against."""

from torch import Tensor

from fedta.kernels.axon import axon
from fedta.kernels.lif import lif_scan
from fedta.kernels.lif.reference import leaky_input
from fedta.kernels.linear import linear
from fedta.kernels.moments.reference import total_before_padding


def fused_layer(
    drive: Tensor,
    alpha: Tensor,
    scale: Tensor,
    shift: Tensor,
    mode: int,
    delay: Tensor | None,
    dropout: float,
    weight: Tensor,
    lengths: Tensor,
    measured: bool = True,
) -> tuple[Tensor, ...]:
    """Return the next layer's drive, its mean and variance, the number of spikes before padding, and what arrived."""
    spikes = lif_scan(drive, alpha, *leaky_input(alpha, scale, shift), mode)
    received = axon(spikes, delay, dropout)
    return *linear(received, weight, lengths, measured), total_before_padding(spikes, lengths), received
