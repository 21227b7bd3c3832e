"""Normalising a layer's drive. The scale and shift are handed to the next kernel, which applies them."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.moments import Drive
from fedta.kernels.normalise import normalise
from fedta.kernels.normalise.reference import EPSILON, limited
from fedta.model.roles import Role, part_of, placed_at
from fedta.neurons.base import State

MOMENTUM = 0.05


class Norm(nn.Module):
    """A learned scale and shift without statistics, for networks that have no batch norm."""

    roles: ClassVar[dict[str, Role]] = {"scale": Role.AFFINE, "shift": Role.AFFINE}

    def __init__(self, size: int, neurons: int) -> None:
        """Make a norm for `neurons` neurons in `size` channels. The neurons of a channel are adjacent."""
        super().__init__()
        self.places = neurons // size  # the neurons in each channel
        self.max_shift: float | None = None  # an upper limit on the bias, which is the neuron's input in silence
        self.scale = nn.Parameter(torch.ones(size))
        self.shift = nn.Parameter(torch.zeros(size))

    def forward(self, drive: Drive) -> tuple[Tensor, Tensor, Tensor]:
        """Return the drive's values [batch, time, neuron], and the scale and shift [neuron] that normalise them."""
        affine = self._in_training(drive) if self.training else self.settled()
        scale, shift = (part.repeat_interleave(self.places) if self.places > 1 else part for part in affine)
        return drive.values, scale, shift

    def settled(self) -> tuple[Tensor, Tensor]:
        """Return the scale and shift [channel] that apply outside training."""
        return self.scale, limited(self.shift, self.max_shift)

    def _in_training(self, drive: Drive) -> tuple[Tensor, Tensor]:
        return self.settled()


class BatchNorm(Norm):
    """Batch norm whose statistics skip the padding after each sample's end."""

    roles: ClassVar[dict[str, Role]] = Norm.roles | {
        "mean": Role.STATISTIC,
        "variance": Role.STATISTIC,
        "batches": Role.STATISTIC,
        "peak": Role.PEAK,
    }
    mean: Tensor
    variance: Tensor
    batches: Tensor
    peak: Tensor  # the largest absolute drive; see `Network.measure_peak`
    alignment: Tensor | None  # [2, channel]: what training adds to a batch's mean, and multiplies its variance by

    def __init__(self, size: int, neurons: int) -> None:
        super().__init__(size, neurons)
        self.tracking = True  # whether training adds to the running statistics
        self.aligning_to: tuple[Tensor, Tensor] | None = None  # a mean and variance, for `align_to` after each batch
        self.detaches_mean = False  # whether the gradient treats a batch's mean as a constant
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("batches", torch.zeros(1))
        self.register_buffer("peak", torch.zeros(size))
        self.register_buffer("alignment", None, persistent=False)

    def align_to(self, mean: Tensor, variance: Tensor) -> None:
        """Correct each batch's statistics in training, by the gap between these and the running statistics."""
        alignment = torch.stack([mean - self.mean, (variance + EPSILON) / (self.variance + EPSILON)])
        self.alignment = alignment if self.alignment is None else self.alignment.copy_(alignment)

    @override
    def settled(self) -> tuple[Tensor, Tensor]:
        return self._affine(self.mean, self.variance)

    def _in_training(self, drive: Drive) -> tuple[Tensor, Tensor]:
        _, mean, variance = drive
        if self.places > 1:
            between, mean = torch.var_mean(mean.view(-1, self.places), dim=1, correction=0)
            variance = variance.view(-1, self.places).mean(1) + between
        if self.tracking:
            self._track(mean, variance)
        if self.aligning_to:
            self.align_to(*self.aligning_to)
        if self.detaches_mean:
            mean = mean.detach()
        if self.alignment is not None:
            mean, variance = mean + self.alignment[0], variance * self.alignment[1]
        return self._affine(mean, variance)

    @torch.no_grad()
    def _track(self, mean: Tensor, variance: Tensor) -> None:
        # A plain mean at first, or a short run would still be normalising by the initial values.
        momentum = self.batches.add_(1).reciprocal().clamp(min=MOMENTUM)
        self.mean.lerp_(mean, momentum)
        self.variance.lerp_(variance, momentum)

    def _affine(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        affine: tuple[Tensor, Tensor] = normalise(mean, variance, self.scale, self.shift, self.max_shift)
        return affine


class Statistics(NamedTuple):
    """The buffers of one `BatchNorm`."""

    mean: Tensor
    variance: Tensor
    batches: Tensor
    peak: Tensor


def by_norm(statistics: State) -> dict[str, Statistics]:
    """Group a network's statistics by the path of the norm that owns them."""
    paths = dict.fromkeys(name.rpartition(".")[0] for name in statistics)
    return {path: Statistics(**part_of(statistics, path)) for path in paths}


def joined(norms: dict[str, Statistics]) -> State:
    """Flatten statistics that are grouped by norm back into one state. This undoes `by_norm`."""
    return {name: value for path, norm in norms.items() for name, value in placed_at(path, norm._asdict()).items()}
