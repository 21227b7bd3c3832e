"""A whole hidden layer as one operation, from its drive to the next layer's: neurons, dropout, delays and synapses."""

from typing import TYPE_CHECKING, TypeAlias

import torch
from torch import Tensor

from fedta.kernels import lif
from fedta.kernels.dispatch import Arguments, Operation

if TYPE_CHECKING:
    from fedta.kernels.fused_layer.bits import Spikes

Arrived: TypeAlias = "Tensor | Spikes"  # a layer's input [batch, time, in], or its spikes as bits


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37), outputs: int = 5) -> list[Arguments]:
    """Return arguments for each kind of neuron, with and without dropout and delays, some longer than a sample."""
    generator, (batch, steps, size) = torch.Generator().manual_seed(0), shape
    *neurons, _ = lif.examples(device, shape)[0]
    delay = (torch.rand(size, generator=generator) * (steps + 2)).to(device).requires_grad_()
    weight = torch.randn(size, outputs, generator=generator).to(device).requires_grad_()
    lengths = torch.randint(1, steps + 1, (batch,), generator=generator).to(device)
    paths = (lif.HARD_RESET, delay, 0.25), (lif.SOFT_RESET, None, 0.0)
    resetting = [(*neurons, *path, weight, lengths) for path in paths]
    return [*resetting, (neurons[0], None, *resetting[0][2:], True, torch.zeros(1).to(device).requires_grad_())]


fused_layer = Operation(__name__, "fused_layer", examples)
