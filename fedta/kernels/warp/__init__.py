"""Turning a batch's random numbers into the stretches, shifts, gains and masks of data augmentation."""

import torch

from fedta.kernels.dispatch import Arguments, Operation
from fedta.kernels.warp.reference import Masks as Masks, Strengths as Strengths


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37)) -> list[Arguments]:
    """Return arguments with every change, and with none."""
    generator, (batch, steps, channels) = torch.Generator().manual_seed(0), shape
    lengths = torch.randint(1, steps + 1, (batch,), generator=generator).to(device)
    every = Strengths(0.3, channels // 8, 0.2, 0.5, 0.4), Masks(0.6 * steps, 1.5, 0.4 * channels, 2.5, 0.7)
    return [
        (torch.rand(batch, masks.draws, generator=generator).to(device), lengths, steps, channels, strengths, masks)
        for strengths, masks in (every, (Strengths(0.0, 0, 0.0, 0.0, 0.0), Masks()))
    ]


warp = Operation(__name__, "warp", examples)
