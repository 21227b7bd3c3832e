"""The LIF neuron for which the privacy paper proves its bound on gradients."""

from math import log
from typing import Self

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.lif.reference import spike
from fedta.neurons.base import DeltaDecay, NeuronConfig, decay_count, for_each_neuron


class DpLif(DeltaDecay):
    """A LIF neuron with `V = τ·V + u − S`, `S = V > 1` and `τ = exp(−exp(Δ_log + γ_log))`.

    The gradient passes through the reset. It is meant for the few time steps of a still image, and has no fused kernel.
    """

    def __init__(self, dt_seconds: float, voltage_seconds: float, surrogate_height: float = 1, decays: int = 1) -> None:
        super().__init__()
        self.surrogate_height = surrogate_height
        self.log_step = nn.Parameter(torch.tensor([log(dt_seconds)]))
        self.log_rate = nn.Parameter(torch.full((decays,), -log(voltage_seconds)))

    @classmethod
    @override
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        model = config.model
        return cls(config.data.dt / 1e9, model.time_constant / 1e9, model.surrogate_height, decay_count(size, config))

    @override
    def gain_over_chip(self) -> Tensor:
        return 1 / (1 - self.decay())

    @override
    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return self.scan(scale * drive + shift)[1]

    def scan(self, charge: Tensor) -> tuple[Tensor, Tensor]:
        """Run over all time steps. Return the last voltage [batch, neuron] and the spikes [batch, time, neuron]."""
        leak, outputs = for_each_neuron(self.decay(), charge), []
        voltage = spikes = torch.zeros_like(charge[:, 0])
        for step in charge.unbind(1):
            voltage = leak * voltage + step - spikes
            spikes = spike(voltage, self.surrogate_height)
            outputs.append(spikes)
        return voltage, torch.stack(outputs, dim=1)
