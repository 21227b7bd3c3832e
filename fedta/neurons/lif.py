"""The FedTA paper's two leaky integrate-and-fire neurons (its section 4.1)."""

from math import exp, log
from typing import Self

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.lif import SOFT_RESET
from fedta.neurons import DIRECT, adaptation
from fedta.neurons.base import MAX_DECAY, MIN_DECAY, DeltaDecay, Membrane, NeuronConfig, State, decay_count


class Lif(Membrane):
    """A LIF neuron with a soft reset: `v = α·(v − s) + (1 − α)·u` and `s = v > 1`.

    In the mode NO_SPIKES it is the leaky integrator of the readout.
    """

    def __init__(self, decays: int, mode: int = SOFT_RESET) -> None:
        super().__init__()
        self.mode = mode

    @classmethod
    @override
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        return cls(decay_count(size, config))


class StandardLif(Lif):
    """A LIF neuron whose decay `α` is trained directly, and adapted by the Integral or the Euler rule."""

    rules = DIRECT

    def __init__(self, decays: int, mode: int = SOFT_RESET) -> None:
        super().__init__(decays, mode)
        self.alpha = nn.Parameter(torch.empty(decays).uniform_(exp(-1 / 5), exp(-1 / 25)))

    @override
    def decay(self) -> Tensor:
        return self.alpha

    @override
    def constrain(self) -> None:
        self.alpha.clamp_(MIN_DECAY, MAX_DECAY)

    @staticmethod
    @override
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
    """A LIF neuron with `α = exp(−exp(Δ_log + γ_log))`, which starts from the values of Fabre et al. (2026)."""

    def __init__(self, decays: int, mode: int = SOFT_RESET) -> None:
        super().__init__(decays, mode)
        self.log_step = nn.Parameter(torch.full((decays,), log(0.004)))
        self.log_rate = nn.Parameter(torch.empty(decays).uniform_(log(10), log(250)))
