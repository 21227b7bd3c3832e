"""Turning a batch's random numbers into the stretches, shifts and gains of data augmentation, in one operation."""

import torch

from fedta.kernels.dispatch import Arguments, Operation
from fedta.kernels.warp.reference import DRAWS as DRAWS, Strengths as Strengths


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37)) -> list[Arguments]:
    """Return arguments with every change, and with none."""
    generator, (batch, steps, channels) = torch.Generator().manual_seed(0), shape
    draws = torch.rand(batch, DRAWS, generator=generator).to(device)
    lengths = torch.randint(1, steps + 1, (batch,), generator=generator).to(device)
    both = Strengths(0.3, channels // 8, 0.2, 0.5, 0.4), Strengths(0.0, 0, 0.0, 0.0, 0.0)
    return [(draws, lengths, steps, channels, strengths) for strengths in both]


warp = Operation(__name__, "warp", examples)
