"""The neuron that is trained as the chip runs it."""

from math import log
from typing import Self

import torch
from torch import Tensor, nn

from fedta.config import Config
from fedta.kernels.lif import HARD_RESET, lif_scan
from fedta.neurons import adaptation
from fedta.neurons.base import Neuron, State, decay_count


class Loihi(Neuron):
    """`v = α·v·(1 − s) + (1 − α)·u`, `s = v > 1`, with `α = exp(−exp(Δ_log + γ_log))`.

    By default the layer has one decay, as a population on the chip has.
    """

    def __init__(self, dt_seconds: float, time_constant_seconds: float, decays: int = 1) -> None:
        super().__init__()
        self.log_step = nn.Parameter(torch.tensor([log(dt_seconds)]))
        self.log_rate = nn.Parameter(torch.full((decays,), -log(time_constant_seconds)))

    @classmethod
    def from_config(cls, size: int, config: Config) -> Self:
        assert config.model.time_constant is not None
        return cls(config.data.dt / 1e9, config.model.time_constant / 1e9, decay_count(size, config))

    def decay(self) -> Tensor:
        return torch.exp(-torch.exp(self.log_step + self.log_rate))

    def forward(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        alpha = self.decay().expand_as(scale)
        spikes: Tensor = lif_scan(drive, alpha, (1 - alpha) * scale, (1 - alpha) * shift, HARD_RESET)
        return spikes

    @staticmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        return state | {"log_step": adaptation.delta(state["log_step"], ratio)}
