"""One client's optimiser and training step."""

from math import cos, pi
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedta.config import Config
from fedta.data.augment import augment
from fedta.data.batches import Batch
from fedta.model.network import Network, is_dynamics
from fedta.neurons.base import State


class Step(NamedTuple):
    loss: Tensor
    events: Tensor  # as in the network's output


class Trainer:
    """Clients in one process share `network`, and each keeps its own AdamW state from round to round."""

    def __init__(self, network: Network, config: Config, shape: tuple[int, ...]) -> None:
        self.network, self.config, self.shape = network, config, shape
        training, named = config.training, dict(network.named_parameters())
        self._rates = training.learning_rate, training.dynamics_learning_rate
        groups = [
            {
                "params": [named[name] for name in named if is_dynamics(name) == dynamics],
                "weight_decay": decay,
            }
            for dynamics, decay in ((False, training.weight_decay), (True, training.dynamics_weight_decay))
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=True)

    def step(self, batch: Batch, progress: float) -> Step:
        """Learn from one batch, `progress` of the way through all rounds."""
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * (1 + cos(pi * progress)) / 2
        counts, borrowed = augment(batch, self.config.augment, self.shape, self.network.dt_ns)
        logits, events = self.network(counts, batch.lengths)
        losses = cross_entropy(logits, batch.labels, reduction="none")
        if borrowed is not None:
            losses = losses.lerp(cross_entropy(logits, batch.labels.roll(1), reduction="none"), borrowed)
        loss = losses.mean()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.network.constrain()
        return Step(loss.detach(), events.detach())

    def state(self) -> State:
        state = self.optimizer.state_dict()["state"]
        return {f"{index}/{key}": value for index, entry in state.items() for key, value in entry.items()}

    def restore(self, tensors: State) -> None:
        state: dict[int, State] = {}
        for name, value in tensors.items():
            index, key = name.split("/")
            state.setdefault(int(index), {})[key] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
