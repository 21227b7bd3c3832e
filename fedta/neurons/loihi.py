"""The chip's leaky integrate-and-fire neuron, which follows the same equations in training as on the chip."""

from math import log
from typing import Self

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.lif import HARD_RESET, NO_SPIKES, lif_scan
from fedta.neurons.base import DeltaDecay, Membrane, NeuronConfig, decay_count, for_each_neuron


class Loihi(DeltaDecay, Membrane):
    """SLAYER's CUBA neuron: `v = α·v·(1 − s) + (1 − α)·u`, `s = v > 1`, with `α = exp(−exp(Δ_log + γ_log))`.

    A current stage `i = β·i + (1 − β)·u` may come first, and its `β` shares `Δ_log`. The bias bypasses that stage, as
    on the chip. By default the whole layer has one decay, like a population on the chip.
    """

    mode = HARD_RESET
    initial_scale = 2.0  # at 1, too few neurons fire for a short run to learn quickly
    log_current_rate: Tensor | None

    def __init__(self, dt_seconds: float, voltage_seconds: float, current_seconds: float = 0, decays: int = 1) -> None:
        super().__init__()
        self.log_step = nn.Parameter(torch.tensor([log(dt_seconds)]))
        self.log_rate = nn.Parameter(torch.full((decays,), -log(voltage_seconds)))
        current_rate = nn.Parameter(torch.full((decays,), -log(current_seconds))) if current_seconds else None
        self.register_parameter("log_current_rate", current_rate)
        self.macs = 2 if current_seconds else 1

    @classmethod
    @override
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        model = config.model
        dt, voltage, current = (ns / 1e9 for ns in (config.data.dt, model.time_constant, model.current_time_constant))
        return cls(dt, voltage, current, decay_count(size, config))

    @override
    def current_decay(self) -> Tensor | None:
        return None if self.log_current_rate is None else torch.exp(-torch.exp(self.log_step + self.log_current_rate))

    @override
    def current(self, drive: Tensor) -> Tensor:
        if (beta := self.current_decay()) is not None:
            beta = for_each_neuron(beta, drive)
            drive = lif_scan(drive, beta, 1 - beta, torch.zeros_like(beta), NO_SPIKES)
        return drive
