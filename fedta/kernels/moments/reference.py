"""`moments` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor


def step_mask(lengths: Tensor, steps: int) -> Tensor:
    """Return a mask [batch, time] that is true before each sample's end."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def total_before_padding(output: Tensor, lengths: Tensor) -> Tensor:
    """Sum `output` [batch, time, neuron] over all neurons, and over the time steps that are not padding."""
    return (output.sum(2) * step_mask(lengths, output.shape[1])).sum()


def moments(drive: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return `drive` [batch, time, neuron] itself, and each neuron's mean and biased variance.

    If the caller goes on with the returned `drive`, a kernel can add up its three gradients in one pass.
    """
    share = (step_mask(lengths, drive.shape[1]).to(drive.dtype) / lengths.sum()).flatten()
    rows = drive.flatten(0, 1)
    mean = share @ rows
    return drive, mean, share @ (rows - mean).square()
