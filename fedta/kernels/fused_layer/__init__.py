"""A whole hidden layer as one operation, from its drive to the next layer's: neurons, dropout, delays and synapses."""

import torch

from fedta.kernels import lif
from fedta.kernels.dispatch import Arguments, Operation


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37), outputs: int = 5) -> list[Arguments]:
    """Return arguments for each reset, with and without dropout and delays. Some delays outlast the samples."""
    generator, (batch, steps, size) = torch.Generator().manual_seed(0), shape
    *neurons, _ = lif.examples(device, shape)[0]
    delay = (torch.rand(size, generator=generator) * (steps + 2)).to(device).requires_grad_()
    weight = torch.randn(size, outputs, generator=generator).to(device).requires_grad_()
    lengths = torch.randint(1, steps + 1, (batch,), generator=generator).to(device)
    paths = (lif.HARD_RESET, delay, 0.25), (lif.SOFT_RESET, None, 0.0)
    return [(*neurons, *path, weight, lengths) for path in paths]


fused_layer = Operation(__name__, "fused_layer", examples)
