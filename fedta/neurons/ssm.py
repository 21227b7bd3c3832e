"""The FedTA paper's two state-space neurons (its section 4.2). They do not spike.

Complex parameters are stored as real arrays [state, neuron, 2], so that the optimiser, the aggregator and the model
file need no support for complex numbers.
"""

from abc import abstractmethod
from math import log, pi
from typing import Self

import torch
from torch import Tensor, nn, view_as_complex, view_as_real
from typing_extensions import override

from fedta.kernels.ssm import ssm_scan
from fedta.neurons import DIRECT, adaptation
from fedta.neurons.base import MAX_DECAY, MIN_DECAY, Neuron, NeuronConfig, State, for_each_neuron


class Ssm(Neuron):
    """A state-space neuron: `x = A·x + B·u` and `y = GELU(Re(C·x) + Im(C·x))`, with a diagonal complex `A`."""

    def __init__(self, size: int, states: int) -> None:
        super().__init__()
        self.macs = (4 + 2 + 4) * states  # A·x, B·u and C·x; only u is real
        self.c = nn.Parameter(view_as_real(torch.randn(states, size, dtype=torch.cfloat)).clone())

    @classmethod
    @override
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        return cls(size, config.model.states)

    @abstractmethod
    def system(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the complex `A`, `B` and `C`, each [state, neuron]."""

    @override
    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        a, b, c = self.system()
        weight = (1 - 1j) * c * b  # Re(z) + Im(z) = Re((1 − j)·z)
        planes = (for_each_neuron(view_as_real(value).movedim(-1, 0), drive) for value in (a, weight))
        return nn.functional.gelu(ssm_scan(drive, scale, shift, *planes))


def s4d_lin(size: int, states: int) -> tuple[Tensor, Tensor]:
    """Return the S4D-Lin initial values of Gu et al. (2022).

    They are `A_c = −1/2 + jπn` [state, neuron], and a random `Δ_log` [neuron] for a Δ from 0.001 to 0.1.
    """
    continuous = (-0.5 + 1j * pi * torch.arange(states))[:, None].repeat(1, size)
    return continuous, torch.empty(size).uniform_(log(1e-3), log(1e-1))


class StandardSsm(Ssm):
    """A state-space neuron whose `A`, `B` and `C` are trained directly.

    The buffer `phase` holds the unwrapped angle of `A`. At a long time step that angle can pass ±π, and the Integral
    rule needs the unwrapped value to adapt back to a short one.
    """

    rules = DIRECT
    phase: Tensor

    def __init__(self, size: int, states: int) -> None:
        super().__init__(size, states)
        continuous, log_step = s4d_lin(size, states)
        log_a = continuous * log_step.exp()
        self.a = nn.Parameter(view_as_real(log_a.exp()).clone())
        self.b = nn.Parameter(view_as_real(log_a.expm1() / continuous).clone())
        self.register_buffer("phase", log_a.imag.clone())

    @override
    def system(self) -> tuple[Tensor, Tensor, Tensor]:
        return view_as_complex(self.a), view_as_complex(self.b), view_as_complex(self.c)

    @override
    def constrain(self) -> None:
        self.a.copy_(_within_unit_circle(self.a))

    @staticmethod
    @override
    def adapt(state: State, rule: str, ratio: float) -> State:
        a, b = (view_as_complex(state[name].double()) for name in "ab")
        phase = state["phase"]
        if rule == "integral":
            phase = phase + (a.angle() - phase + pi) % (2 * pi) - pi
            a, b = adaptation.integral(a.abs().clamp(MIN_DECAY, MAX_DECAY).log() + 1j * phase, b, ratio)
            phase = ratio * phase
        else:
            a, b = adaptation.euler(a, b, ratio)
            if (a.abs() > 1).any():
                adaptation.warn_of_clamping()
        adapted = {"a": _within_unit_circle(view_as_real(a)), "b": view_as_real(b), "phase": phase}
        return state | {name: value.float() for name, value in adapted.items()}


def _within_unit_circle(a: Tensor) -> Tensor:
    return a * (MAX_DECAY / torch.hypot(a[..., :1], a[..., 1:])).clamp(max=1)


class DeltaSsm(Ssm):
    """A state-space neuron that is trained in continuous time, so that adaptation changes `Δ_log` alone.

    `A = exp(Δ·A_c)` and `C = C̃·(A − 1)/A_c`, with `Δ = exp(Δ_log)` and `A_c = −exp(A_Re,log) + j·A_Im`.
    """

    def __init__(self, size: int, states: int) -> None:
        super().__init__(size, states)
        continuous, log_step = s4d_lin(size, states)
        self.log_step = nn.Parameter(log_step)
        self.log_rate = nn.Parameter((-continuous.real).log())
        self.frequency = nn.Parameter(continuous.imag.clone())
        self.b = nn.Parameter(view_as_real(torch.ones_like(continuous)).clone())

    @override
    def system(self) -> tuple[Tensor, Tensor, Tensor]:
        continuous = torch.complex(-self.log_rate.exp(), self.frequency)
        a = (continuous * self.log_step.exp()).exp()
        return a, view_as_complex(self.b), view_as_complex(self.c) * (a - 1) / continuous

    @staticmethod
    @override
    def adapt(state: State, rule: str, ratio: float) -> State:
        return state | {"log_step": adaptation.delta(state["log_step"], ratio)}
