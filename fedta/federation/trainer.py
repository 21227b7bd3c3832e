"""One client's optimiser and training step."""

from collections import defaultdict
from math import cos, pi
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedta.config import Config
from fedta.data.augment import augment
from fedta.data.batches import Batch
from fedta.model.fold import train_quantized
from fedta.model.network import Network, is_dynamics
from fedta.neurons.base import State

FLOAT_SHARE = 0.25  # of training comes before the weights are quantized, while their scale still moves


class Step(NamedTuple):
    loss: Tensor
    events: Tensor  # as in the network's output


class Trainer:
    """Clients in one process share `network`, and each keeps its own AdamW state from round to round."""

    def __init__(self, network: Network, config: Config, shape: tuple[int, ...]) -> None:
        self.network, self.config, self.shape = network, config, shape
        training, groups = config.training, defaultdict(list)
        for name, parameter in network.named_parameters():
            if is_dynamics(name):
                groups[training.dynamics_learning_rate, training.dynamics_weight_decay].append(parameter)
            elif name.endswith("delay_seconds"):
                groups[training.delay_learning_rate * (config.model.max_delay or 0) / 1e9, 0.0].append(parameter)
            else:
                groups[training.learning_rate, training.weight_decay].append(parameter)
        self._rates = [rate for rate, _ in groups]
        settings = [{"params": parameters, "weight_decay": decay} for (_, decay), parameters in groups.items()]
        self.optimizer = torch.optim.AdamW(settings, fused=True)

    def start_epoch(self, progress: float, steps: int) -> None:
        """`steps` is the longest sample's."""
        aware = self.config.quantization_aware and progress >= FLOAT_SHARE
        train_quantized(self.network, self.config.export.weight_bits if aware else None, steps)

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
        penalty = self.config.training.activity_penalty
        (loss + penalty * self._mean_rate_hz(events, batch.lengths) if penalty else loss).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.network.constrain()
        return Step(loss.detach(), events.detach())

    def _mean_rate_hz(self, events: Tensor, lengths: Tensor) -> Tensor:
        """Each neuron counts by its outgoing synapses, so this follows the synaptic operations."""
        fed = [block.synapses for block in self.network.blocks[1:]]
        operations = sum(spikes * part.connections / part.inputs for spikes, part in zip(events[1:], fed, strict=True))
        seconds = lengths.sum() * (self.network.dt_ns / 1e9)
        return operations / (seconds * sum(part.connections for part in fed))

    def state(self) -> State:
        state = self.optimizer.state_dict()["state"]
        return {f"{index}/{key}": value for index, entry in state.items() for key, value in entry.items()}

    def restore(self, tensors: State) -> None:
        state: dict[int, State] = {}
        for name, value in tensors.items():
            index, key = name.split("/")
            state.setdefault(int(index), {})[key] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
