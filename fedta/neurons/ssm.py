"""The FedTA paper's two state-space neurons (its section 4.2). They do not spike.

Complex parameters are stored as real arrays [state, neuron, 2], which AdamW, averaging and files all take.
"""

from abc import abstractmethod
from math import log, pi
from typing import Self

import torch
from torch import Tensor, nn, view_as_complex, view_as_real

from fedta.kernels.ssm import ssm_scan
from fedta.neurons import DIRECT, adaptation
from fedta.neurons.base import MAX_DECAY, MIN_DECAY, Neuron, NeuronConfig, State, for_each_neuron


class Ssm(Neuron):
    """`x = A·x + B·u`, `y = GELU(Re(C·x) + Im(C·x))`, with a diagonal complex `A` for each neuron."""

    def __init__(self, size: int, states: int) -> None:
        super().__init__()
        self.macs = (4 + 2 + 4) * states  # complex times complex, times real, times complex
        self.c = nn.Parameter(view_as_real(torch.randn(states, size, dtype=torch.cfloat)).clone())

    @classmethod
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        return cls(size, config.model.states)

    @abstractmethod
    def system(self) -> tuple[Tensor, Tensor, Tensor]:
        """Complex `A`, `B` and `C` [state, neuron]."""

    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        a, b, c = self.system()
        weight = (1 - 1j) * c * b  # Re(z) + Im(z) = Re((1 − j)·z)
        planes = (for_each_neuron(view_as_real(value).movedim(-1, 0), drive) for value in (a, weight))
        return nn.functional.gelu(ssm_scan(drive, scale, shift, *planes))


def s4d_lin(size: int, states: int) -> tuple[Tensor, Tensor]:
    """Gu et al. (2022): `A_c = −1/2 + jπn` [state, neuron], and `Δ_log` [neuron] for a Δ from 0.001 to 0.1."""
    continuous = (-0.5 + 1j * pi * torch.arange(states))[:, None].repeat(1, size)
    return continuous, torch.empty(size).uniform_(log(1e-3), log(1e-1))


class StandardSsm(Ssm):
    """`A`, `B` and `C` are trained directly.

    `phase` is not trained. It follows the angle of `A` past ±π, which a long step can reach, so that the
    Integral rule finds its way back to a short one.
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

    def system(self) -> tuple[Tensor, Tensor, Tensor]:
        return view_as_complex(self.a), view_as_complex(self.b), view_as_complex(self.c)

    def constrain(self) -> None:
        self.a.copy_(_within_unit_circle(self.a))

    @staticmethod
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
    """`A = exp(Δ·A_c)` and `C = C̃·(A − 1)/A_c`, with `Δ = exp(Δ_log)` and `A_c = −exp(A_Re,log) + j·A_Im`."""

    def __init__(self, size: int, states: int) -> None:
        super().__init__(size, states)
        continuous, log_step = s4d_lin(size, states)
        self.log_step = nn.Parameter(log_step)
        self.log_rate = nn.Parameter((-continuous.real).log())
        self.frequency = nn.Parameter(continuous.imag.clone())
        self.b = nn.Parameter(view_as_real(torch.ones_like(continuous)).clone())

    def system(self) -> tuple[Tensor, Tensor, Tensor]:
        continuous = torch.complex(-self.log_rate.exp(), self.frequency)
        a = (continuous * self.log_step.exp()).exp()
        return a, view_as_complex(self.b), view_as_complex(self.c) * (a - 1) / continuous

    @staticmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        return state | {"log_step": adaptation.delta(state["log_step"], ratio)}
