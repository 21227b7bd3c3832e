"""The Temporal Amplification Factor: how much longer a sample's gradient is in the SNN than in the same ANN."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fedta.config import Config
from fedta.data.batches import Batch, FrameSamples, ImageSamples
from fedta.data.dataset import Dataset, Recordings
from fedta.data.encoders.images import ImageRecordings
from fedta.model.global_model import CPU, GlobalModel
from fedta.model.network import Network
from fedta.neurons.base import Neuron, State
from fedta.privacy.bound import amplification, stability_of
from fedta.privacy.gradients import gradient_norms, sample_gradients
from fedta.support.seeds import generator
from fedta_hardware import InputError
from fedta_sim.frames import Indices

BATCH_SIZE = 16


class Point(NamedTuple):
    steps: int
    snn_norm: float  # the mean over samples
    ann_norm: float
    taf: float
    bound: float | None  # C*/C_naive; None where β ≥ 1


class _Relu(Neuron):
    @classmethod
    def from_config(cls, size: int, config: Config) -> Self:
        return cls()

    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return (scale * drive + shift).relu()

    @staticmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        return state


def measure_taf(config: Config, dataset: Dataset, step_counts: Sequence[int], samples: int) -> list[Point]:
    """At the initial weights and the leak of resolution 1. The ANN has ReLUs, and sees the mean frame once."""
    if not config.spiking:
        raise InputError(f"the TAF compares a spiking network with an ANN, and {config.model.neuron} does not spike")
    train = dataset.split("train")
    chosen = generator(config.seed, "taf").permutation(len(train))[:samples]
    typical_ns = int(np.median(train.frames(config.data.dt, chosen, config.data.duration).lengths)) * config.data.dt
    # Batch norm leaves no sample a gradient of its own, and an ANN has no delays and no leaky readout.
    plain = config.model.model_copy(update={"batch_norm": False, "max_delay": 0, "readout": "rate"})
    config = config.model_copy(update={"model": plain}).for_duration(typical_ns)
    snn = GlobalModel.initial(config, dataset.shape, dataset.classes, typical_ns).network_at(config.data.dt)
    ann, points = deepcopy(snn), []
    for layer in ann.layers:
        layer.neuron = _Relu()
    for steps in step_counts:
        norms = [(_norms(snn, batch), _norms(ann, _mean(batch))) for batch in _batches(train, config, chosen, steps)]
        snn_norm, ann_norm = (float(torch.cat(own).mean()) for own in zip(*norms, strict=True))
        if not ann_norm:
            raise InputError(f"in {steps} steps the samples of {dataset.name} send no events, so they have no gradient")
        bound = amplification(snn, steps) if stability_of(snn)[0] < 1 else None
        points.append(Point(steps, snn_norm, ann_norm, snn_norm / ann_norm, bound))
    return points


def _norms(network: Network, batch: Batch) -> Tensor:
    return gradient_norms(sample_gradients(network, batch))


def _mean(batch: Batch) -> Batch:
    return Batch(batch.counts.mean(1, keepdim=True), torch.ones_like(batch.lengths), batch.labels)


def _batches(train: Recordings, config: Config, chosen: Indices, steps: int) -> Iterator[Batch]:
    """An image is shown for this many steps. A recording is cut into as many parts, each with its mean frame."""
    dt_ns, labels = config.data.dt, train.labels[chosen]
    if isinstance(train, ImageRecordings):
        yield from ImageSamples(train.pixels[chosen], train.table(dt_ns, steps * dt_ns), labels, CPU).in_order(
            BATCH_SIZE
        )
        return
    samples = FrameSamples(train.frames(dt_ns, chosen, config.data.duration), labels, CPU)
    for counts, lengths, own_labels in samples.in_order(BATCH_SIZE):
        own = (sample[:length].T for sample, length in zip(counts.to_dense(), lengths, strict=True))
        parts = torch.stack([torch.nn.functional.adaptive_avg_pool1d(sample, steps).T for sample in own])
        yield Batch(parts, torch.full_like(lengths, steps), own_labels)
