"""The optimiser and the training step."""

import os
from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from fedta.config import Config
from fedta.data.augment import Augmented, augment
from fedta.data.batches import Batch
from fedta.federation.graphs import Capture, Graphs, cuda_capture
from fedta.federation.schedules import SCHEDULES
from fedta.model.fold import train_quantized
from fedta.model.network import Network, is_dynamics
from fedta.neurons.base import State

FLOAT_SHARE = 0.25  # of training comes before the weights are quantized, while their scale still moves
GRAPH_STEPS = 16  # batches of unequal recordings are padded to a multiple of this, so that few graphs serve


class Step(NamedTuple):
    loss: Tensor
    events: Tensor  # as in the network's output
    steps: Tensor  # of all its samples


class Trainer:
    """Clients in one process take turns at it. Their states are copied in and out, so its tensors never move."""

    def __init__(
        self, network: Network, config: Config, shape: tuple[int, ...], capture: Capture | None = None
    ) -> None:
        self.network, self.config, self.shape = network, config, shape
        trained = {name: value for name, value in network.named_parameters() if value.requires_grad}
        device, groups = network.readout.norm.scale.device, defaultdict(list)
        for name, parameter in trained.items():
            groups[_rate_and_decay(name, config)].append(parameter)
        self._rates = [rate for rate, _ in groups]
        settings = [
            {"params": parameters, "lr": torch.tensor(rate, device=device), "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ]
        if device.type == "cuda" and os.environ.get("FEDTA_CUDA_GRAPHS") != "0":
            capture = cuda_capture()
        self.optimizer = torch.optim.AdamW(
            settings, betas=(0.9, config.training.beta2), fused=True, capturable=bool(capture) and device.type == "cuda"
        )
        self._moments: State = {}
        for name, parameter in trained.items():
            own = {"step": torch.zeros((), device=device)}
            own |= {key: torch.zeros_like(parameter) for key in ("exp_avg", "exp_avg_sq")}
            self.optimizer.state[parameter] = own
            self._moments |= {f"{name}/{key}": value for key, value in own.items()}
        changing = [*network.parameters(), *network.buffers(), *self._moments.values()]
        self._graphs, self._longest = capture and Graphs(self._learn, changing, capture), 0

    def start_epoch(self, progress: float, steps: int) -> None:
        """`steps` is the longest sample's."""
        aware, self._longest = self.config.quantization_aware and progress >= FLOAT_SHARE, steps
        train_quantized(self.network, self.config.export.weight_bits if aware else None, steps)

    def step(self, batch: Batch, progress: float, factor: int = 1) -> Step:
        """Learn from one batch, `progress` of the way through all rounds, at `factor` times its own step."""
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"].fill_(rate * SCHEDULES[self.config.training.schedule](progress))
        with self.network.coarser(factor):
            return self._dispatch(batch.coarsened(factor), factor)

    def _dispatch(self, batch: Batch, factor: int) -> Step:
        if self._graphs is None or self.network.readout.grid:  # a graph would hold on to one epoch's grid
            return self._learn(*batch)
        counts, steps = batch.counts.to_dense(), batch.counts.shape[1]
        if steps < (longest := -(-self._longest // factor)):
            counts = pad(counts, (0, 0, 0, min(-steps % GRAPH_STEPS, longest - steps)))
        return Step(*self._graphs((self.network.dt_ns, factor), (counts, batch.lengths, batch.labels)))

    def augmented(self, batch: Batch) -> Augmented:
        return augment(batch, self.config.augment, self.shape, self.network.dt_ns)

    def _learn(self, counts: Tensor, lengths: Tensor, labels: Tensor) -> Step:
        self.optimizer.zero_grad()
        counts, borrowed = self.augmented(Batch(counts, lengths, labels))
        logits, events = self.network(counts, lengths)
        losses = cross_entropy(logits, labels, reduction="none")
        if borrowed is not None:
            losses = losses.lerp(cross_entropy(logits, labels.roll(1), reduction="none"), borrowed)
        loss = losses.mean()
        penalty = self.config.training.activity_penalty
        (loss + penalty * self._mean_rate_hz(events, lengths) if penalty else loss).backward()
        self.optimizer.step()
        self.network.constrain()
        return Step(loss.detach(), events.detach(), lengths.sum())

    def _mean_rate_hz(self, events: Tensor, lengths: Tensor) -> Tensor:
        """Each neuron counts by its outgoing synapses, so this follows the synaptic operations."""
        fed = [block.synapses for block in self.network.blocks[1:]]
        operations = sum(spikes * part.connections / part.inputs for spikes, part in zip(events[1:], fed, strict=True))
        seconds = lengths.sum() * (self.network.dt_ns / 1e9)
        return operations / (seconds * sum(part.connections for part in fed))

    def moments(self) -> State:
        """A copy of AdamW's state."""
        return {name: value.clone() for name, value in self._moments.items()}

    def restore(self, moments: State) -> None:
        """From `moments()`; or, given nothing, afresh."""
        for name, value in self._moments.items():
            value.copy_(moments[name]) if moments else value.zero_()


def _rate_and_decay(name: str, config: Config) -> tuple[float, float]:
    training = config.training
    if is_dynamics(name):
        return training.dynamics_learning_rate, training.dynamics_weight_decay
    if name.endswith("delay_seconds"):
        return training.delay_learning_rate * (config.model.max_delay or 0) / 1e9, 0.0
    return training.learning_rate, training.weight_decay
