"""The definition that the fast kernel is tested against."""

import torch
from torch import Tensor


def step_mask(lengths: Tensor, steps: int) -> Tensor:
    """[batch, time]: true before each sample's end."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def total_before_padding(output: Tensor, lengths: Tensor) -> Tensor:
    return (output.sum(2) * step_mask(lengths, output.shape[1])).sum()


def moments(drive: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`drive` [batch, time, neuron] itself, and each neuron's mean and biased variance.

    Going on with the returned `drive` lets a kernel add up its three gradients in one pass.
    """
    share = (step_mask(lengths, drive.shape[1]).to(drive.dtype) / lengths.sum()).flatten()
    rows = drive.flatten(0, 1)
    mean = share @ rows
    return drive, mean, share @ (rows - mean).square()
