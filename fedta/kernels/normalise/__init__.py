"""Batch norm, given a batch's statistics: it tracks and aligns them, and finds each channel's scale and shift.

`batch_norm` also measures the statistics and applies the result, for a readout's few values.
"""

import torch

from fedta.kernels.dispatch import Arguments, Operation
from fedta.kernels.normalise.reference import Settings as Settings


def examples(device: torch.device, channels: int = 37) -> list[Arguments]:
    """Return arguments for `normalise`: without settings, and with all of them early and late in training."""
    generator = torch.Generator().manual_seed(0)
    tensors = [torch.rand(channels, generator=generator).to(device).requires_grad_() for _ in range(4)]
    cases: list[Arguments] = [(*tensors, Settings())]
    for batches in (2, 90):
        mean, variance, alignment = (torch.rand(*rows, channels, generator=generator) for rows in ((), (), (2,)))
        running = mean.to(device), variance.to(device), torch.full((1,), float(batches), device=device)
        cases.append((*tensors, Settings(0.25, running, alignment.to(device), detaches_mean=batches == 2)))
    return cases


def batch_examples(device: torch.device, batch: int = 3, channels: int = 37) -> list[Arguments]:
    """Return arguments for `batch_norm`, with the same settings."""
    values = (2 + torch.randn(batch, 1, channels, generator=torch.Generator().manual_seed(0))).to(device)
    return [(values.requires_grad_(), *arguments[2:]) for arguments in examples(device, channels)]


normalise = Operation(__name__, "normalise", examples)
batch_norm = Operation(__name__, "batch_norm", batch_examples)
