"""The optimiser, its schedules, and its state as plain tensors."""

import warnings
from collections import defaultdict
from math import cos, pi

import torch
from torch import Tensor

from fedta.config import Config
from fedta.model.network import is_dynamics
from fedta.neurons.base import State

RISE, FALL, FLOOR = 0.1, 0.6, 0.05
SGD_MOMENTUM = 0.9


def cosine(progress: float) -> float:
    return (1 + cos(pi * progress)) / 2


def trapezoid(progress: float) -> float:
    """The slow start keeps the clients near enough for their first average to be of use."""
    return min(1, FLOOR + progress / RISE, (1 - progress) / FALL)


SCHEDULES = {"trapezoid": trapezoid, "cosine": cosine}


class Optimizer:
    """Clients in one process take turns at it. Their states are copied in and out, so its tensors never move."""

    def __init__(self, trained: State, config: Config, capturable: bool = False) -> None:
        training, device, groups = config.training, next(iter(trained.values())).device, defaultdict(list)
        for name, parameter in trained.items():
            groups[_rate_and_decay(name, config)].append(parameter)
        self._rates, self._schedule = [rate for rate, _ in groups], SCHEDULES[training.schedule]
        settings = [
            {"params": parameters, "lr": torch.tensor(rate, device=device), "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ]
        warnings.filterwarnings("ignore", ".*capturable=True.*")  # such an optimiser also steps outside graphs
        adam = training.optimizer == "adamw"
        self._torch = (
            torch.optim.AdamW(settings, betas=(0.9, training.beta2), fused=True, capturable=capturable)
            if adam
            else torch.optim.SGD(settings, momentum=SGD_MOMENTUM, fused=True)
        )
        self.state: State = {}
        for name, parameter in trained.items():
            own: dict[str, Tensor] = {"step": torch.zeros((), device=device)} if adam else {}
            for key in ("exp_avg", "exp_avg_sq") if adam else ("momentum_buffer",):
                own[key] = torch.zeros_like(parameter)
            self._torch.state[parameter] = own
            self.state |= {f"{name}/{key}": value for key, value in own.items()}

    def advance_to(self, progress: float) -> None:
        """Set the rates for this share of the way through all rounds."""
        for group, rate in zip(self._torch.param_groups, self._rates, strict=True):
            group["lr"].fill_(rate * self._schedule(progress))

    def step(self) -> None:
        self._torch.step()

    def zero_grad(self) -> None:
        self._torch.zero_grad()

    def moments(self) -> State:
        return {name: value.clone() for name, value in self.state.items()}

    def restore(self, moments: State) -> None:
        """From `moments()`; or, given nothing, afresh."""
        for name, value in self.state.items():
            value.copy_(moments[name]) if moments else value.zero_()


def _rate_and_decay(name: str, config: Config) -> tuple[float, float]:
    training = config.training
    if is_dynamics(name):
        return training.dynamics_learning_rate, training.dynamics_weight_decay
    if name.endswith("delay_seconds"):
        return training.delay_learning_rate * (config.model.max_delay or 0) / 1e9, 0.0
    return training.learning_rate, training.weight_decay
