"""The base classes of all neurons, which define what the network, the server and the export need from one."""

from abc import ABC, abstractmethod
from typing import Protocol, Self

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.lif import lif_scan
from fedta.kernels.lif.reference import leaky_input
from fedta.kernels.moments import Drive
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
    """A layer of neurons that keep a state over time.

    A subclass implements `from_config`, `respond` and `adapt`, and also `decay` if it is to be exported. Its initial
    parameters are those for resolution 1.
    """

    rules: tuple[str, ...] = DELTA  # the adaptation rules that `adapt` supports; the first is the default
    macs: int = 1  # real multiply-accumulates for one neuron in one time step
    initial_scale: float = 1.0  # the initial scale of the norm that feeds this layer
    resets: bool = True  # if not, the leak comes before the norm, and is exported as the current's decay

    @classmethod
    @abstractmethod
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        """Build a layer of `size` neurons, or of `size` channels in a convolutional layer."""

    def forward(self, drive: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
        """Run the neurons from rest. `drive` is their synaptic input; it and the output are [batch, time, neuron]."""
        if drive.ndim != 3:
            raise InputError(f"a neuron takes [batch, time, neuron], and got {list(drive.shape)}")
        scale = drive.new_ones(drive.shape[-1]) if scale is None else scale
        shift = drive.new_zeros(drive.shape[-1]) if shift is None else shift
        return self.respond(drive, scale, shift)

    @abstractmethod
    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """Return the output for the input `scale·drive + shift`, starting from rest.

        `drive` and the output are [batch, time, neuron]. `scale` and `shift` are [neuron]: they come from the norm, and
        are passed separately so that a fused kernel can apply them.
        """

    def before_norm(self, drive: Drive, lengths: Tensor) -> Drive:
        """Return what a network's norm measures and scales. For most neurons it is the drive itself."""
        return drive

    def after_norm(self, values: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """Return the output for the values of `before_norm`. The two together do what `respond` does."""
        output: Tensor = self(values, scale, shift)
        return output

    @staticmethod
    @abstractmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        """Return the parameters for a time step `ratio` times as long. It must not change `state`."""

    def constrain(self) -> None:
        """Bring the parameters back into their range. Training calls this after each step, without gradients."""

    def decay(self) -> Tensor:
        """Return the voltage decay `α`, of shape [1] or [neuron], with which this neuron is exported.

        The export replaces this neuron by the chip's, which is `v = α·v·(1 − s) + (1 − α)·u`.
        """
        raise NotImplementedError

    def current_decay(self) -> Tensor | None:
        """Return the decay `β` of the chip neuron's current stage, or None to export without that stage."""
        return None

    def gain_over_chip(self) -> Tensor | float:
        """Return this neuron's input gain divided by the chip neuron's. The export folds it into the weights."""
        return 1.0


class Membrane(Neuron):
    """A neuron that ends in the `lif_scan` kernel, so that a layer can fuse it with the next layer's synapses."""

    mode: int  # SOFT_RESET, HARD_RESET or NO_SPIKES

    def current(self, drive: Tensor) -> Tensor:
        """Return the current that enters the membrane. Without a current stage it is the drive itself."""
        return drive

    def scan_arguments(self, drive: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the membrane's input, and each neuron's decay, or None if it keeps nothing from step to step."""
        alpha = for_each_neuron(self.decay(), drive)
        return self.current(drive), alpha

    @override
    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        current, alpha = self.scan_arguments(drive)
        alpha = torch.zeros_like(scale) if alpha is None else alpha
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
    """Tell whether a state is free of NaN and infinity."""
    return all(value.isfinite().all() for value in state.values())


def decay_count(size: int, config: NeuronConfig) -> int:
    """Return how many decays a layer of this size has: one for each neuron, or one that all share."""
    return size if config.model.decay == "neuron" else 1


def for_each_neuron(values: Tensor, drive: Tensor) -> Tensor:
    """Expand the last axis of `values` to the neurons of `drive`, from one value or from one for each channel."""
    channels, neurons = values.shape[-1], drive.shape[-1]
    if channels in (1, neurons):
        return values if channels == neurons else values.expand(*values.shape[:-1], neurons)
    return values[..., None].expand(*values.shape, neurons // channels).flatten(-2)
