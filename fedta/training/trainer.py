"""The training step."""

import os
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from fedta.config import Config
from fedta.data.augment import Augmented, augment
from fedta.data.batches import Batch
from fedta.model.fold import train_quantized, training_bits
from fedta.model.network import Network
from fedta.neurons.base import State
from fedta.training.graphs import Capture, Graphs, cuda_capture
from fedta.training.optimizer import Optimizer

MIN_PADDING_STEP = 16


class Step(NamedTuple):
    loss: Tensor
    events: Tensor  # as in the network's output
    steps: Tensor  # of all its samples


class Trainer:
    def __init__(
        self, network: Network, config: Config, shape: tuple[int, ...], capture: Capture | None = None
    ) -> None:
        self.network, self.config, self.shape = network, config, shape
        trained: State = {name: value for name, value in network.named_parameters() if value.requires_grad}
        on_gpu = network.readout.norm.scale.device.type != "cpu"
        if on_gpu and os.environ.get("FEDTA_CUDA_GRAPHS") != "0":
            capture = cuda_capture()
        self.optimizer = Optimizer(trained, config, capturable=on_gpu)
        changing = [*network.parameters(), *network.buffers(), *self.optimizer.state.values()]
        self._graphs = Graphs(self._learn, changing, capture) if capture else None
        # Padding changes the random draws, so a GPU pads with or without graphs, and gives one result.
        self._pads, self._longest = on_gpu or bool(capture), 0

    def start_epoch(self, progress: float, steps: int) -> None:
        """`steps` is the longest sample's."""
        self._longest = steps
        train_quantized(self.network, training_bits(self.config, progress), steps)

    def step(self, batch: Batch, progress: float, factor: int = 1) -> Step:
        """Learn from one batch, `progress` of the way through all rounds, at `factor` times its own step."""
        self.optimizer.advance_to(progress)
        batch = self._padded(batch) if self._pads else batch
        if self._graphs is None or (self.network.readout.grid and factor == 1):  # a graph would keep one epoch's grid
            return self._learn(*batch, factor)
        return Step(*self._graphs(self.network.dt_ns, batch, factor))

    def _padded(self, batch: Batch) -> Batch:
        """Round the steps up to one of four lengths in each octave, so that few graphs serve unequal recordings."""
        steps = batch.counts.shape[1]
        padding = min(-steps % max(MIN_PADDING_STEP, 1 << steps.bit_length() >> 3), self._longest - steps)
        return batch._replace(counts=pad(batch.counts, (0, 0, 0, padding))) if padding > 0 else batch

    def augmented(self, batch: Batch) -> Augmented:
        return augment(batch, self.config.augment, self.shape, self.network.dt_ns)

    def _learn(self, counts: Tensor, lengths: Tensor, labels: Tensor, factor: int) -> Step:
        with self.network.coarser(factor):
            return self._update(*Batch(counts, lengths, labels).coarsened(factor))

    def _update(self, counts: Tensor, lengths: Tensor, labels: Tensor) -> Step:
        self.optimizer.zero_grad()
        counts, borrowed = self.augmented(Batch(counts, lengths, labels))
        logits, events, _ = self.network(counts, lengths)
        losses = cross_entropy(logits, labels, reduction="none")
        if borrowed is not None:
            losses = losses.lerp(cross_entropy(logits, labels.roll(1), reduction="none"), borrowed)
        loss = losses.mean()
        penalty = self.config.training.activity_penalty
        (loss + penalty * self._mean_rate_hz(events, lengths) if penalty else loss).backward()
        self.optimizer.step()
        self.network.constrain()
        return Step(loss.detach(), events.detach(), lengths.sum(dtype=torch.float64))

    def _mean_rate_hz(self, events: Tensor, lengths: Tensor) -> Tensor:
        """Each neuron counts by its outgoing synapses, so this follows the synaptic operations."""
        fed = [block.synapses for block in self.network.blocks[1:]]
        operations = sum(spikes * part.connections / part.inputs for spikes, part in zip(events[1:], fed, strict=True))
        seconds = lengths.sum() * (self.network.dt_ns / 1e9)
        return operations / (seconds * sum(part.connections for part in fed))
