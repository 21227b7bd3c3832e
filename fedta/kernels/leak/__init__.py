"""A leaky integrator with no reset, together with the statistics that batch norm needs of its output."""

import torch

from fedta.kernels import moments
from fedta.kernels.dispatch import Arguments, Operation


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37)) -> list[Arguments]:
    """Return a drive in samples of unequal lengths, and decays from none to nearly one, or one for all."""
    ((drive, lengths),) = moments.examples(device, shape)
    rates = torch.linspace(3, -4, shape[2]), torch.tensor([-1.0])
    return [(drive, log_rate.to(device).requires_grad_(), lengths) for log_rate in rates]


leak = Operation(__name__, "leak", examples)
