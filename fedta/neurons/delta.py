"""The Δ parametrisation of a decay, which several neurons share."""

import torch
from torch import Tensor

from fedta.neurons import adaptation
from fedta.neurons.base import Neuron, State


class DeltaDecay(Neuron):
    """`α = exp(−exp(Δ_log + γ_log))`. Another step changes `Δ_log` alone."""

    log_step: Tensor
    log_rate: Tensor

    def decay(self) -> Tensor:
        return torch.exp(-torch.exp(self.log_step + self.log_rate))

    @staticmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        return state | {"log_step": adaptation.delta(state["log_step"], ratio)}
