"""A hidden layer."""

import torch
from torch import Tensor, nn

from fedta.kernels.axon import axon
from fedta.kernels.moments.reference import step_mask
from fedta.model.norm import Norm
from fedta.model.synapses import Dense
from fedta.neurons.base import Neuron
from fedta_hardware.formats import MAX_DELAY_STEPS


class HiddenLayer(nn.Module):
    """Linear, batch norm, neuron, dropout, axonal delay."""

    delay_seconds: Tensor | None

    def __init__(self, inputs: int, size: int, neuron: Neuron, dropout: float, max_delay_ns: int) -> None:
        super().__init__()
        self.synapses, self.norm, self.neuron = Dense(inputs, size), Norm(size), neuron
        self.dropout = dropout
        self.register_buffer("delay_seconds", torch.rand(size) * max_delay_ns / 1e9 if max_delay_ns else None)

    def forward(self, received: Tensor, lengths: Tensor, dt_ns: int) -> tuple[Tensor, Tensor]:
        """What the next layer receives [batch, time, neuron], and the sum of the outputs before padding."""
        output = self.neuron(*self.norm(self.synapses(received), lengths))
        total = (output.detach().sum(2) * step_mask(lengths, output.shape[1])).sum()
        return axon(output, self.delay_steps(dt_ns), self.dropout * self.training), total

    def delay_steps(self, dt_ns: int, limit: int | None = MAX_DELAY_STEPS) -> Tensor | None:
        if self.delay_seconds is None:
            return None
        return (self.delay_seconds.double() * (1e9 / dt_ns)).round().clamp(0, limit).long()
