"""Each time step's weight in its sample's mean, for a rate readout."""

import torch

from fedta.kernels.dispatch import Arguments, Operation


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37)) -> list[Arguments]:
    """Return arguments with none, some and all of the samples weighted by leaks. The first has a single step."""
    lengths = torch.linspace(1, shape[1], shape[0]).long().to(device)
    return [(torch.zeros(*shape[:2], 1, device=device), lengths, leaky) for leaky in (0.0, 0.5, 1.0)]


time_shares = Operation(__name__, "time_shares", examples)
