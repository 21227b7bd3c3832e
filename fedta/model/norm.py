"""Normalising a layer's drive. The scale and shift are handed to the next kernel, which applies them."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.dispatch import Operation
from fedta.kernels.moments import Drive
from fedta.kernels.normalise import Settings, batch_norm, normalise
from fedta.kernels.normalise.reference import EPSILON, limited
from fedta.model.roles import Role, part_of, placed_at
from fedta.neurons.base import State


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
        scale, shift = self._in_training(drive) if self.training else self.settled()
        if self.places > 1:
            scale, shift = scale.repeat_interleave(self.places), shift.repeat_interleave(self.places)
        return drive.values, scale, shift

    def applied(self, values: Tensor) -> Tensor:
        """Normalise values [batch, 1, channel] that have a single time step. The result is [batch, channel]."""
        scale, shift = self.settled()
        return torch.addcmul(shift, values.squeeze(1), scale)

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

    def settings(self) -> Settings:
        """Return what the kernels are to do with a batch's statistics in training."""
        running = (self.mean, self.variance, self.batches) if self.tracking else None
        return Settings(self.max_shift, running, self.alignment, self.detaches_mean)

    @override
    def applied(self, values: Tensor) -> Tensor:
        result: Tensor = self._trained_with(batch_norm, values) if self.training else super().applied(values)
        return result

    @override
    def settled(self) -> tuple[Tensor, Tensor]:
        settings = Settings(self.max_shift)
        affine: tuple[Tensor, Tensor] = normalise(self.mean, self.variance, self.scale, self.shift, settings)
        return affine

    def _in_training(self, drive: Drive) -> tuple[Tensor, Tensor]:
        _, mean, variance = drive
        if self.places > 1:
            between, mean = torch.var_mean(mean.view(-1, self.places), dim=1, correction=0)
            variance = variance.view(-1, self.places).mean(1) + between
        affine: tuple[Tensor, Tensor] = self._trained_with(normalise, mean, variance)
        return affine

    def _trained_with(self, operation: Operation, *batch: Tensor) -> Any:
        settings = self.settings()
        if self.aligning_to:  # the correction must follow from statistics that include this batch
            operation(*batch, self.scale, self.shift, settings)
            self.align_to(*self.aligning_to)
            settings = self.settings()._replace(running=None)
        return operation(*batch, self.scale, self.shift, settings)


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
