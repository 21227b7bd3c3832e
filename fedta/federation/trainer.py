"""The training step."""

import os
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from fedta.config import Config
from fedta.data.augment import Augmented, augment
from fedta.data.batches import Batch
from fedta.federation.graphs import Capture, Graphs, cuda_capture
from fedta.federation.optimizer import Optimizer
from fedta.model.fold import train_quantized, training_bits
from fedta.model.network import Network
from fedta.neurons.base import State

GRAPH_STEPS = 16  # batches of unequal recordings are padded to a multiple of this, so that few graphs serve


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
        on_gpu = network.readout.norm.scale.is_cuda
        if on_gpu and os.environ.get("FEDTA_CUDA_GRAPHS") != "0":
            capture = cuda_capture()
        self.optimizer = Optimizer(trained, config, capturable=bool(capture) and on_gpu)
        changing = [*network.parameters(), *network.buffers(), *self.optimizer.state.values()]
        self._graphs, self._longest = capture and Graphs(self._learn, changing, capture), 0

    def start_epoch(self, progress: float, steps: int) -> None:
        """`steps` is the longest sample's."""
        self._longest = steps
        train_quantized(self.network, training_bits(self.config, progress), steps)

    def step(self, batch: Batch, progress: float, factor: int = 1) -> Step:
        """Learn from one batch, `progress` of the way through all rounds, at `factor` times its own step."""
        self.optimizer.advance_to(progress)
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
        logits, events, _ = self.network(counts, lengths)
        losses = cross_entropy(logits, labels, reduction="none")
        if borrowed is not None:
            losses = losses.lerp(cross_entropy(logits, labels.roll(1), reduction="none"), borrowed)
        loss = losses.mean()
        penalty = self.config.training.activity_penalty
        (loss + penalty * self._mean_rate_hz(events, lengths) if penalty else loss).backward()
        self.optimizer.step()
        self.network.constrain()
        return Step(loss.detach(), events.detach(), lengths.double().sum())

    def _mean_rate_hz(self, events: Tensor, lengths: Tensor) -> Tensor:
        """Each neuron counts by its outgoing synapses, so this follows the synaptic operations."""
        fed = [block.synapses for block in self.network.blocks[1:]]
        operations = sum(spikes * part.connections / part.inputs for spikes, part in zip(events[1:], fed, strict=True))
        seconds = lengths.sum() * (self.network.dt_ns / 1e9)
        return operations / (seconds * sum(part.connections for part in fed))
