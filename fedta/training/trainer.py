"""The training step."""

import os
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad
from typing_extensions import override

from fedta.data.augment import Augmented, AugmentSpec, augment
from fedta.data.batches import Batch
from fedta.model.fold import train_quantized
from fedta.model.network import Network
from fedta.model.spec import QuantizationSpec
from fedta.neurons.base import State
from fedta.training.balance import logit_offsets
from fedta.training.graphs import Capture, Graphs, cuda_capture
from fedta.training.optimizer import Optimizer, OptimizerSpec

MIN_PADDING_STEP = 16
LABEL_SMOOTHING = 0.1
FLOAT_SHARE = 0.25  # of training comes before the weights are quantized, while their scale still moves


@dataclass(frozen=True)
class TrainingSpec:
    """How a training step is taken. docs/config.md explains the settings behind the fields."""

    batch_size: int
    optimizer: OptimizerSpec
    augment: AugmentSpec
    activity_penalty: float
    quantization: QuantizationSpec | None  # set for quantization-aware training
    freeze_statistics: bool = False
    keeps_zeros: bool = False  # whether the server prunes
    class_weights: tuple[float, ...] = ()  # in the readout's order, if the classes are weighted
    label_smoothing: float | None = None  # None leaves it to the trainer, which knows the network


class Step(NamedTuple):
    """What a step reports. The values stay on the device, so that the host need not wait."""

    loss: Tensor
    events: Tensor  # as in the network's output
    lengths: Tensor  # of its samples, at the time step that it took


@dataclass(eq=False)
class BaseTrainer:
    """A network and its optimiser. Plain and private training differ only in their steps."""

    network: Network
    spec: TrainingSpec
    optimizer: Optimizer

    def __post_init__(self) -> None:
        weights = list(self.network.prunable_weights().values())
        in_bands = weights[:1] if self.network.spec.receptive_field < 1 else []
        self._pruned: list[Tensor] = weights if self.spec.keeps_zeros else in_bands
        self._masks = [torch.ones_like(weight) for weight in self._pruned]

    def start_round(self, state: State, dt_ns: int, moments: State) -> None:
        """Load the server's model at a client's time step, and that client's optimiser state."""
        self.network.load(state, dt_ns)
        self.network.train()
        for block in self.network.blocks if self.spec.freeze_statistics else ():
            block.norm.eval()
        self.optimizer.restore(moments)
        for weight, mask in zip(self._pruned, self._masks, strict=True):
            mask.copy_(weight != 0)

    def apply_gradients(self) -> None:
        """Update the parameters. A weight that is pruned, or outside its receptive field, stays zero."""
        self.optimizer.step()
        if self._pruned:
            with torch.no_grad():
                torch._foreach_mul_(self._pruned, self._masks)

    def start_epoch(self, progress: float, steps: int) -> None:
        """Begin an epoch, `progress` of the way through all rounds, whose longest sample has `steps` time steps."""
        train_quantized(self.network, self.spec.quantization if progress >= FLOAT_SHARE else None, steps)

    def augmented(self, batch: Batch) -> Augmented:
        """Augment a batch that is at the network's present time step."""
        return augment(batch, self.spec.augment, self.network.spec.shape, self.network.dt_ns)

    def augmented_batch(self, batch: Batch) -> Batch:
        """Augment a batch, for measuring what the network meets in training."""
        return batch._replace(counts=self.augmented(batch).counts)


class Trainer(BaseTrainer):
    """Trains a network by plain gradient steps. On a GPU each step is a CUDA graph."""

    def __init__(self, network: Network, spec: TrainingSpec, capture: Capture | None = None) -> None:
        trained: State = {name: value for name, value in network.named_parameters() if value.requires_grad}
        device = network.readout.norm.scale.device
        self._offsets = logit_offsets(spec.class_weights).to(device) if spec.class_weights else None
        # Weights would multiply the share that smoothing gives a rare class in every sample, and so raise false alarms.
        usual = LABEL_SMOOTHING if network.spec.receptive_field < 1 and not spec.class_weights else 0.0
        self._smoothing = usual if spec.label_smoothing is None else spec.label_smoothing
        on_gpu = device.type != "cpu"
        if on_gpu and os.environ.get("FEDTA_CUDA_GRAPHS") != "0":
            capture = cuda_capture()
        super().__init__(network, spec, Optimizer(network, trained, spec.optimizer))
        changing = [*network.parameters(), *network.buffers(), *self.optimizer.state.values()]
        self._graphs = Graphs(self._learn, changing, capture) if capture else None
        # Padding changes the random draws, so a GPU pads with or without graphs, and gives one result.
        self._pads, self._longest = on_gpu or bool(capture), 0

    @override
    def start_epoch(self, progress: float, steps: int) -> None:
        super().start_epoch(progress, steps)
        self._longest = steps

    def step(self, batch: Batch, progress: float, factor: int = 1) -> Step:
        """Learn from one batch, `progress` of the way through all rounds, at `factor` times its own step."""
        self.optimizer.advance_to(progress)
        batch = self._padded(batch) if self._pads else batch
        lengths = batch.lengths if factor == 1 else -(-batch.lengths // factor)
        if self._graphs is None or (self.network.readout.grid and factor == 1):  # a graph would keep one epoch's grid
            loss, events = self._learn(*batch, factor)
        else:
            loss, events = self._graphs(self.network.dt_ns, batch, factor)
        return Step(loss, events, lengths)

    def _padded(self, batch: Batch) -> Batch:
        """Round the steps up to one of four lengths in each octave, so that few graphs serve unequal recordings."""
        steps = batch.counts.shape[1]
        padding = min(-steps % max(MIN_PADDING_STEP, 1 << steps.bit_length() >> 3), self._longest - steps)
        return batch._replace(counts=pad(batch.counts, (0, 0, 0, padding))) if padding > 0 else batch

    def _learn(self, counts: Tensor, lengths: Tensor, labels: Tensor, factor: int) -> tuple[Tensor, Tensor]:
        with self.network.coarser(factor):
            return self._update(*Batch(counts, lengths, labels).coarsened(factor, self.network.spec.graded))

    def _update(self, counts: Tensor, lengths: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        self.optimizer.zero_grad()
        counts, borrowed = self.augmented(Batch(counts, lengths, labels))
        logits, events, _ = self.network(counts, lengths)
        loss = self._loss(logits, labels, borrowed)
        penalty = self.spec.activity_penalty
        self.optimizer.backward(loss + penalty * self._mean_rate_hz(events, lengths) if penalty else loss)
        self.apply_gradients()
        self.network.constrain()
        return loss.detach(), events.detach()

    def _loss(self, logits: Tensor, labels: Tensor, borrowed: Tensor | None) -> Tensor:
        """Return the batch's mean loss. `borrowed` is the share of each sample that came from the one before."""
        if self._offsets is not None:
            logits = logits + self._offsets
        loss = partial(cross_entropy, logits, label_smoothing=self._smoothing)
        if borrowed is None:
            return loss(labels)
        own, lent = (loss(each, reduction="none") for each in (labels, labels.roll(1)))
        return own.lerp(lent, borrowed).mean()

    def _mean_rate_hz(self, events: Tensor, lengths: Tensor) -> Tensor:
        """Return the mean spike rate. Neurons are weighted by their outgoing synapses, since those cost the energy."""
        fed = [block.synapses for block in self.network.blocks[1:]]
        operations = sum(spikes * part.connections / part.inputs for spikes, part in zip(events[1:], fed, strict=True))
        seconds = lengths.sum() * (self.network.dt_ns / 1e9)
        return operations / (seconds * sum(part.connections for part in fed))
