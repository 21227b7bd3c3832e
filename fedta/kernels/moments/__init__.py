"""Batch norm's statistics, over the steps that are not padding."""

from typing import NamedTuple

import torch
from torch import Tensor

from fedta.kernels.dispatch import Arguments, Operation


class Drive(NamedTuple):
    """A layer's synaptic input, with its mean and variance over the time steps that are not padding."""

    values: Tensor  # [batch, time, neuron]
    mean: Tensor  # [neuron]
    variance: Tensor  # [neuron], biased


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37)) -> list[Arguments]:
    """Return a drive whose mean is far from zero, in samples of unequal lengths."""
    generator = torch.Generator().manual_seed(0)
    drive = (5 + torch.randn(shape, generator=generator)).to(device).requires_grad_()
    return [(drive, torch.randint(1, shape[1] + 1, shape[:1], generator=generator).to(device))]


moments = Operation(__name__, "moments", examples)


def as_drive(values: Tensor, lengths: Tensor, measured: bool) -> Drive:
    """Return these values as a drive. Unless it is `measured`, its statistics are left as arbitrary numbers."""
    return Drive(*moments(values, lengths)) if measured else Drive(values, *values.new_empty(2, values.shape[2]))
