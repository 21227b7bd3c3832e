"""A last layer of neurons without a state, from its input to its mean spike rates. A rate readout needs no more."""

import torch

from fedta.kernels import lif
from fedta.kernels.dispatch import Arguments, Operation


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37)) -> list[Arguments]:
    """Return arguments with and without dropout, for samples of unequal lengths."""
    generator, (values, _, scale, shift, _) = torch.Generator().manual_seed(0), lif.examples(device, shape)[0]
    shares = torch.rand(shape[:2], generator=generator).to(device)
    lengths = torch.randint(1, shape[1] + 1, shape[:1], generator=generator).to(device)
    return [(values, scale, shift, dropout, shares, lengths) for dropout in (0.25, 0.0)]


spike_rates = Operation(__name__, "spike_rates", examples)
