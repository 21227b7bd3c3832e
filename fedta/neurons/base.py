"""What the network and the server need from a neuron."""

from abc import ABC, abstractmethod
from typing import Protocol, Self

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.lif import lif_scan
from fedta.kernels.lif.reference import leaky_input
from fedta.neurons import DELTA, adaptation
from fedta_hardware import InputError

State = dict[str, Tensor]

# Trained directly, a decay could pass 1 and grow without bound, or reach 0, where no rule can adapt it.
MIN_DECAY, MAX_DECAY = 1e-6, 1 - 1e-6


class _DataSettings(Protocol):
    dt: int


class _ModelSettings(Protocol):
    decay: str
    states: int
    time_constant: int
    current_time_constant: int
    surrogate_height: float


class NeuronConfig(Protocol):
    """The part of a run's config that fedta's neurons read. Durations are nanoseconds, and defaults are filled in.

    `from_config` is given the whole config, so a user's neuron may read any other key too.
    """

    data: _DataSettings
    model: _ModelSettings


class Neuron(nn.Module, ABC):
    """A layer of stateful neurons. `size` counts its channels. Its initial values are those for resolution 1."""

    rules: tuple[str, ...] = DELTA  # that `adapt` knows; the first is the default
    macs: int = 1  # real multiply-accumulates in one neuron's step
    initial_scale: float = 1.0  # of the norm before it

    @classmethod
    @abstractmethod
    def from_config(cls, size: int, config: NeuronConfig) -> Self: ...

    def forward(self, drive: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
        """From rest. `drive` and the output are [batch, time, neuron]."""
        if drive.ndim != 3:
            raise InputError(f"a neuron takes [batch, time, neuron], and got {list(drive.shape)}")
        scale = drive.new_ones(drive.shape[-1]) if scale is None else scale
        shift = drive.new_zeros(drive.shape[-1]) if shift is None else shift
        return self.respond(drive, scale, shift)

    @abstractmethod
    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """The output for the input `scale·drive + shift`, which is how batch norm reaches the kernel.

        `drive` and the output are [batch, time, neuron]; `scale` and `shift` are [neuron].
        """

    @staticmethod
    @abstractmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        """The parameters for a step `ratio` times as long. A pure function."""

    def constrain(self) -> None:
        """Bring the parameters back into their range. Called after each training step, without gradients."""

    def decay(self) -> Tensor:
        """`α` [1] or [neuron] of the chip's neuron `v = α·v·(1 − s) + (1 − α)·u` that stands for this one."""
        raise NotImplementedError

    def current_decay(self) -> Tensor | None:
        """`β` of that neuron's current stage, if it has one."""
        return None

    def gain_over_chip(self) -> Tensor | float:
        """How much more of its input it takes in than that neuron."""
        return 1.0


class Membrane(Neuron):
    """A neuron that ends in `lif_scan`, which a layer can fuse with the synapses that follow."""

    mode: int

    def current(self, drive: Tensor) -> Tensor:
        return drive

    def scan_arguments(self, drive: Tensor) -> tuple[Tensor, Tensor]:
        """Return the membrane's input, and each neuron's decay."""
        alpha = for_each_neuron(self.decay(), drive)
        return self.current(drive), alpha

    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        current, alpha = self.scan_arguments(drive)
        output: Tensor = lif_scan(current, alpha, *leaky_input(alpha, scale, shift), self.mode)
        return output


class DeltaDecay(Neuron):
    """A neuron whose decay is `α = exp(−exp(Δ_log + γ_log))`, so that another time step changes `Δ_log` alone."""

    log_step: Tensor
    log_rate: Tensor

    @override
    def decay(self) -> Tensor:
        return torch.exp(-torch.exp(self.log_step + self.log_rate))

    @staticmethod
    @override
    def adapt(state: State, rule: str, ratio: float) -> State:
        return state | {"log_step": adaptation.delta(state["log_step"], ratio)}


def all_finite(state: State) -> bool:
    return all(value.isfinite().all() for value in state.values())


def decay_count(size: int, config: NeuronConfig) -> int:
    return size if config.model.decay == "neuron" else 1


def for_each_neuron(values: Tensor, drive: Tensor) -> Tensor:
    """From one value, or one for each channel of a conv layer, along the last axis."""
    channels = values.shape[-1]
    return values[..., None].expand(*values.shape, drive.shape[-1] // channels).flatten(-2)
