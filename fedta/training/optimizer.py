"""The optimiser, its schedules, and its state as plain tensors."""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from math import cos, pi
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from fedta.model.network import Network
from fedta.model.roles import Role
from fedta.neurons.base import State
from fedta.support.threads import all_torch_threads

RISE, FALL, FLOOR = 0.1, 0.6, 0.05
SGD_MOMENTUM, ADAM_BETA1, ADAM_EPSILON = 0.9, 0.9, 1e-8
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


class _Group(NamedTuple):
    rate: Tensor
    weight_decay: float
    names: list[str]


class Optimizer:
    """AdamW or SGD with a schedule. A client's state is copied in and out, as a CUDA graph needs fixed tensors.

    It calls torch's fused kernels itself. `torch.optim` would import the compiler, which takes seconds in each process.
    """

    def __init__(self, network: Network, trained: State, spec: OptimizerSpec) -> None:
        device, names = next(iter(trained.values())).device, defaultdict(list)
        for name in trained:
            names[_rate_and_decay(network.tensor_roles[name], spec, network.spec.max_delay_ns)].append(name)
        # The rates lie on the device, where a CUDA graph can read them. One operation sets all, and one counts a step.
        self._peak_rates = torch.tensor([rate for rate, _ in names], device=device)
        self._rates, self._steps = self._peak_rates.clone(), torch.zeros(len(trained), device=device)
        self._groups = [_Group(self._rates[n], decay, own) for n, ((_, decay), own) in enumerate(names.items())]
        self._trained, self._spec = trained, spec
        # The loss's own gradient. Passing it saves a GPU a launch, but makes torch import SymPy, which is slow.
        self._one = None if device.type == "cpu" else torch.ones((), device=device)
        self._keys = ("exp_avg", "exp_avg_sq", "step") if spec.optimizer == "adamw" else ("momentum_buffer",)
        self._large = sum(parameter.numel() for parameter in trained.values()) > MANY_PARAMETERS
        self.state: State = {
            f"{name}/{key}": self._steps[number] if key == "step" else torch.zeros_like(parameter)
            for number, (name, parameter) in enumerate(trained.items())
            for key in self._keys
        }

    def advance_to(self, progress: float) -> None:
        """Set the rates for this share of the way through all rounds."""
        torch.mul(self._peak_rates, SCHEDULES[self._spec.schedule](progress), out=self._rates)

    def backward(self, loss: Tensor) -> None:
        """Set each parameter's `grad`. `loss.backward` would copy a gradient that two parameters share."""
        parameters = list(self._trained.values())
        grads = torch.autograd.grad(loss, parameters, self._one, allow_unused=True)
        for parameter, grad in zip(parameters, grads, strict=True):
            alike = grad is None or grad.stride() == parameter.stride()  # as the fused kernels need
            parameter.grad = grad if alike else torch.empty_like(parameter).copy_(grad)

    @torch.no_grad()
    def step(self) -> None:
        """Update the parameters that have gradients."""
        every = {name: grad for name, parameter in self._trained.items() if (grad := parameter.grad) is not None}
        if self._spec.optimizer == "adamw":
            some = len(every) < len(self._trained)
            for steps in [self.state[f"{name}/step"] for name in every] if some else [self._steps]:
                steps.add_(1)
        with all_torch_threads() if self._large else nullcontext():  # each weight's update is its own
            for group in self._groups:
                if grads := {name: every[name] for name in group.names if name in every}:
                    self._update(group, grads)

    def _update(self, group: _Group, grads: State) -> None:
        tensors = [self._trained[name] for name in grads], list(grads.values())
        moments = [[self.state[f"{name}/{key}"] for name in grads] for key in self._keys]
        shared: dict[str, Any] = {"lr": group.rate, "weight_decay": group.weight_decay, "maximize": False}
        if self._spec.optimizer == "sgd":
            shared |= {"momentum": SGD_MOMENTUM, "dampening": 0.0, "nesterov": False, "is_first_step": False}
            torch._fused_sgd_(*tensors, moments[0], **shared)
        else:
            shared |= {"beta1": ADAM_BETA1, "beta2": self._spec.beta2, "eps": ADAM_EPSILON, "amsgrad": False}
            torch._fused_adamw_(*tensors, moments[0], moments[1], [], moments[2], **shared)

    def zero_grad(self) -> None:
        """Clear the gradients."""
        for parameter in self._trained.values():
            parameter.grad = None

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
