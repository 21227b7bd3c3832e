"""The neuron of the privacy paper's theorem."""

from math import log
from typing import Self

import torch
from torch import Tensor, nn

from fedta.kernels.lif.reference import spike
from fedta.neurons.base import DeltaDecay, NeuronConfig, decay_count, for_each_neuron


class DpLif(DeltaDecay):
    """`V = τ·V + u − S`, `S = V > 1`, with `τ = exp(−exp(Δ_log + γ_log))`. The gradient passes through the reset.

    It is meant for the few steps of a still image, and has no fused kernel.
    """

    def __init__(self, dt_seconds: float, voltage_seconds: float, surrogate_height: float = 1, decays: int = 1) -> None:
        super().__init__()
        self.surrogate_height = surrogate_height
        self.log_step = nn.Parameter(torch.tensor([log(dt_seconds)]))
        self.log_rate = nn.Parameter(torch.full((decays,), -log(voltage_seconds)))

    @classmethod
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        model = config.model
        return cls(config.data.dt / 1e9, model.time_constant / 1e9, model.surrogate_height, decay_count(size, config))

    def gain_over_chip(self) -> Tensor:
        return 1 / (1 - self.decay())

    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return self.scan(scale * drive + shift)[1]

    def scan(self, charge: Tensor) -> tuple[Tensor, Tensor]:
        """The last voltage [batch, neuron], and all spikes."""
        leak, outputs = for_each_neuron(self.decay(), charge), []
        voltage = spikes = torch.zeros_like(charge[:, 0])
        for step in charge.unbind(1):
            voltage = leak * voltage + step - spikes
            spikes = spike(voltage, self.surrogate_height)
            outputs.append(spikes)
        return voltage, torch.stack(outputs, dim=1)
