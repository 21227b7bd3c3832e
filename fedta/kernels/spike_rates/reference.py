"""`spike_rates` in plain PyTorch: the definition that its faster forms are tested against."""

from torch import Tensor

from fedta.kernels.axon import axon
from fedta.kernels.lif.reference import spike
from fedta.kernels.moments.reference import total_before_padding


def spike_rates(
    values: Tensor, scale: Tensor, shift: Tensor, dropout: float, shares: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Fire where `scale·values + shift > 1`, and return the rates [batch, 1, neuron] and the spikes before padding.

    A rate is the sum of a neuron's spikes, each times its time step's entry in `shares` [batch, time]. Dropout is held
    for a whole sample, so it applies to the rates.
    """
    spikes = spike(scale * values + shift)
    return axon(shares[:, None] @ spikes, None, dropout), total_before_padding(spikes, lengths)
