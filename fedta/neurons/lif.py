"""The FedTA paper's two leaky integrate-and-fire neurons (its section 4.1)."""

from math import exp, log
from typing import Self

import torch
from torch import Tensor, nn

from fedta.kernels.lif import SOFT_RESET
from fedta.neurons import DIRECT, adaptation
from fedta.neurons.base import MAX_DECAY, MIN_DECAY, DeltaDecay, Membrane, NeuronConfig, State, decay_count


class Lif(Membrane):
    """`v = α·(v − s) + (1 − α)·u`, `s = v > 1`. In the mode NO_SPIKES it is the readout's leaky integrator."""

    def __init__(self, decays: int, mode: int = SOFT_RESET) -> None:
        super().__init__()
        self.mode = mode

    @classmethod
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        return cls(decay_count(size, config))


class StandardLif(Lif):
    """`α` is trained directly."""

    rules = DIRECT

    def __init__(self, decays: int, mode: int = SOFT_RESET) -> None:
        super().__init__(decays, mode)
        self.alpha = nn.Parameter(torch.empty(decays).uniform_(exp(-1 / 5), exp(-1 / 25)))

    def decay(self) -> Tensor:
        return self.alpha

    def constrain(self) -> None:
        self.alpha.clamp_(MIN_DECAY, MAX_DECAY)

    @staticmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        # Both rules take B = 1 − α to 1 − α', so α is all that there is to store.
        alpha = state["alpha"].double()
        if rule == "integral":
            adapted, _ = adaptation.integral(alpha.log(), 1 - alpha, ratio)
        else:
            adapted, _ = adaptation.euler(alpha, 1 - alpha, ratio)
            if (adapted < 0).any():
                adaptation.warn_of_clamping()
        return {"alpha": adapted.clamp(torch.finfo(torch.float32).tiny, 1).float()}


class DeltaLif(DeltaDecay, Lif):
    """`α = exp(−exp(Δ_log + γ_log))`, with the initial values of Fabre et al. (2026)."""

    def __init__(self, decays: int, mode: int = SOFT_RESET) -> None:
        super().__init__(decays, mode)
        self.log_step = nn.Parameter(torch.full((decays,), log(0.004)))
        self.log_rate = nn.Parameter(torch.empty(decays).uniform_(log(10), log(250)))
