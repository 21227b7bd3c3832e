"""The optimiser, its schedules, and its state as plain tensors."""

import warnings
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from math import cos, pi
from typing import Literal

import torch
from torch import Tensor

from fedta.model.network import Network
from fedta.model.roles import Role
from fedta.neurons.base import State
from fedta.support.threads import all_torch_threads

RISE, FALL, FLOOR = 0.1, 0.6, 0.05
SGD_MOMENTUM = 0.9
MANY_PARAMETERS = 1 << 21  # whose update is worth several threads


def cosine(progress: float) -> float:
    """Return the learning rate's factor, which falls from 1 to 0 along half a cosine."""
    return (1 + cos(pi * progress)) / 2


def trapezoid(progress: float) -> float:
    """Return a factor that rises, holds and falls. The slow start keeps the clients close for their first average."""
    return min(1, FLOOR + progress / RISE, (1 - progress) / FALL)


SCHEDULES = {"trapezoid": trapezoid, "cosine": cosine}


@dataclass(frozen=True)
class OptimizerSpec:
    """The optimiser and its rates. docs/config.md explains the settings of these names."""

    optimizer: Literal["adamw", "sgd"]
    schedule: Literal["trapezoid", "cosine"]
    beta2: float
    learning_rate: float
    weight_decay: float
    dynamics_learning_rate: float
    dynamics_weight_decay: float
    delay_learning_rate: float  # as a share of the longest delay


class Optimizer:
    """AdamW or SGD with a schedule. A client's state is copied in and out, as a CUDA graph needs fixed tensors."""

    def __init__(self, network: Network, trained: State, spec: OptimizerSpec, capturable: bool = False) -> None:
        device, groups = next(iter(trained.values())).device, defaultdict(list)
        for name, parameter in trained.items():
            groups[_rate_and_decay(network.tensor_roles[name], spec, network.spec.max_delay_ns)].append(parameter)
        self._rates, self._schedule = [rate for rate, _ in groups], SCHEDULES[spec.schedule]
        settings = [
            {"params": parameters, "lr": torch.tensor(rate, device=device), "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ]
        warnings.filterwarnings("ignore", ".*capturable=True.*")  # such an optimiser also steps outside graphs
        adam = spec.optimizer == "adamw"
        self._torch = (
            torch.optim.AdamW(settings, betas=(0.9, spec.beta2), fused=True, capturable=capturable)
            if adam
            else torch.optim.SGD(settings, momentum=SGD_MOMENTUM, fused=True)
        )
        self._large = sum(parameter.numel() for parameter in trained.values()) > MANY_PARAMETERS
        self.state: State = {}
        for name, parameter in trained.items():
            moments: dict[str, Tensor] = {"step": torch.zeros((), device=device)} if adam else {}
            for key in ("exp_avg", "exp_avg_sq") if adam else ("momentum_buffer",):
                moments[key] = torch.zeros_like(parameter)
            self._torch.state[parameter] = moments
            self.state |= {f"{name}/{key}": value for key, value in moments.items()}

    def advance_to(self, progress: float) -> None:
        """Set the rates for this share of the way through all rounds."""
        for group, rate in zip(self._torch.param_groups, self._rates, strict=True):
            group["lr"].fill_(rate * self._schedule(progress))

    def step(self) -> None:
        """Update the parameters from their gradients."""
        with all_torch_threads() if self._large else nullcontext():  # each weight's update is its own
            self._torch.step()

    def zero_grad(self) -> None:
        """Clear the gradients."""
        self._torch.zero_grad()

    def moments(self) -> State:
        """Return a copy of the optimiser's state."""
        return {name: value.clone() for name, value in self.state.items()}

    def restore(self, moments: State) -> None:
        """Load a state that `moments` returned. An empty one starts afresh."""
        for name, value in self.state.items():
            value.copy_(moments[name]) if moments else value.zero_()


def _rate_and_decay(role: Role, spec: OptimizerSpec, max_delay_ns: int) -> tuple[float, float]:
    if role is Role.DYNAMICS:
        return spec.dynamics_learning_rate, spec.dynamics_weight_decay
    if role is Role.DELAY:
        return spec.delay_learning_rate * max_delay_ns / 1e9, 0.0
    return spec.learning_rate, spec.weight_decay
