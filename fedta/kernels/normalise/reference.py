"""`normalise` and `batch_norm` in plain PyTorch: the definitions that their faster forms are tested against."""

from typing import NamedTuple

import torch
from torch import Tensor

EPSILON, MOMENTUM = 1e-5, 0.05


class Settings(NamedTuple):
    """What a norm does besides normalising. The statistics are tracked first, and then aligned."""

    max_shift: float | None = None
    running: tuple[Tensor, Tensor, Tensor] | None = None  # a mean, a variance and a count of batches, updated in place
    alignment: Tensor | None = None  # [2, channel]: what is added to the mean, and what multiplies the variance
    detaches_mean: bool = False  # whether the gradient treats the mean as a constant


def normalise(
    mean: Tensor, variance: Tensor, scale: Tensor, shift: Tensor, settings: Settings
) -> tuple[Tensor, Tensor]:
    """Return the `a` and `b` with which `a·x + b = scale·(x − mean)/√(variance + ε) + shift`, and `b ≤ max_shift`."""
    if settings.running:
        _track(mean.detach(), variance.detach(), *settings.running)
    if settings.detaches_mean:
        mean = mean.detach()
    if settings.alignment is not None:
        mean, variance = mean + settings.alignment[0], variance * settings.alignment[1]
    scale = scale * torch.rsqrt(variance + EPSILON)
    return scale, limited(shift - scale * mean, settings.max_shift)


def batch_norm(values: Tensor, scale: Tensor, shift: Tensor, settings: Settings) -> Tensor:
    """Normalise `values` [batch, 1, channel] by their own mean and biased variance. The result is [batch, channel]."""
    rows = values.squeeze(1)
    variance, mean = torch.var_mean(rows, dim=0, correction=0)
    a, b = normalise(mean, variance, scale, shift, settings)
    return torch.addcmul(b, rows, a)


def limited(shift: Tensor, max_shift: float | None) -> Tensor:
    """Clamp the shift, if it has a limit."""
    return shift if max_shift is None else shift.clamp(max=max_shift)


def _track(mean: Tensor, variance: Tensor, running_mean: Tensor, running_variance: Tensor, batches: Tensor) -> None:
    # A plain mean at first, or a short run would still be normalising by the initial values.
    momentum = batches.add_(1).reciprocal().clamp(min=MOMENTUM)
    running_mean.lerp_(mean, momentum)
    running_variance.lerp_(variance, momentum)
