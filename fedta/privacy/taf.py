"""Measuring the Temporal Amplification Factor (TAF): a gradient's norm in an SNN, over that in the matching ANN."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple, Self

import torch
from torch import Tensor

from fedta.data.batches import Batch, FrameSamples, ImageSamples
from fedta.data.dataset import Dataset
from fedta.data.windows import Windows
from fedta.model.global_model import CPU
from fedta.model.network import Network
from fedta.neurons.base import Neuron, NeuronConfig, State
from fedta.privacy.bound import amplification, stability_of
from fedta.privacy.gradients import gradient_norms, sample_gradients
from fedta_hardware import InputError
from fedta_sim.frames import Indices

BATCH_SIZE = 16


class Point(NamedTuple):
    """The gradient norms, their ratio and its theoretical bound, for one number of time steps."""

    steps: int
    snn_norm: float  # the mean over samples
    ann_norm: float
    taf: float
    bound: float | None  # C*/C_naive; None where β ≥ 1


class _Relu(Neuron):
    @classmethod
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        return cls()

    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return (scale * drive + shift).relu()

    @staticmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        return state


def compare_gradients(
    snn: Network, height: float, dataset: Dataset, chosen: Indices, duration_ns: int | None, step_counts: Sequence[int]
) -> list[Point]:
    """Compare the gradients of the chosen training samples in `snn` and in an ANN, for each number of time steps.

    The ANN has the same weights and ReLUs, and sees the mean frame once. `height` is the surrogate gradient's.
    """
    ann, points = deepcopy(snn), []
    for layer in ann.layers:
        layer.neuron = _Relu()
    for steps in step_counts:
        batches = _batches(dataset.split("train"), chosen, snn.dt_ns, duration_ns, steps)
        norms = [(_norms(snn, batch), _norms(ann, _mean(batch))) for batch in batches]
        snn_norm, ann_norm = (float(torch.cat(column).mean()) for column in zip(*norms, strict=True))
        if not ann_norm:
            raise InputError(f"in {steps} steps the samples of {dataset.name} send no events, so they have no gradient")
        bound = amplification(snn, height, steps) if stability_of(snn, height)[0] < 1 else None
        points.append(Point(steps, snn_norm, ann_norm, snn_norm / ann_norm, bound))
    return points


def _norms(network: Network, batch: Batch) -> Tensor:
    return gradient_norms(sample_gradients(network, batch))


def _mean(batch: Batch) -> Batch:
    return Batch(batch.counts.mean(1, keepdim=True), torch.ones_like(batch.lengths), batch.labels)


def _batches(train: Windows, chosen: Indices, dt_ns: int, duration_ns: int | None, steps: int) -> Iterator[Batch]:
    """Yield batches of `steps` time steps. An image is shown that long; a recording is averaged into as many parts."""
    train = train.select(chosen)
    labels, images = train.labels, train.images
    if images:
        yield from ImageSamples(images.pixels, images.table(dt_ns, steps * dt_ns), labels, CPU).in_order(BATCH_SIZE)
        return
    frames = train.frames(dt_ns, duration_ns)
    samples = FrameSamples(frames, labels, CPU, graded=frames.counts.min() < 0)
    for counts, lengths, batch_labels in samples.in_order(BATCH_SIZE):
        unpadded = (sample[:length].T for sample, length in zip(counts.to_dense(), lengths, strict=True))
        parts = torch.stack([torch.nn.functional.adaptive_avg_pool1d(sample, steps).T for sample in unpadded])
        yield Batch(parts, torch.full_like(lengths, steps), batch_labels)
