"""A leaky integrate-and-fire neuron's voltage over time, with or without spikes."""

import torch

from fedta.kernels.dispatch import Arguments, Operation
from fedta.kernels.lif.reference import HARD_RESET as HARD_RESET, NO_SPIKES as NO_SPIKES, SOFT_RESET as SOFT_RESET


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37)) -> list[Arguments]:
    """Return arguments for each mode, in short binary fractions so that no rounding can cross a threshold."""
    generator = torch.Generator().manual_seed(0)

    def draw(low: int, high: int, size: tuple[int, ...]) -> torch.Tensor:
        return (torch.randint(low, high, size, generator=generator) / 4).to(device).requires_grad_()

    neurons = shape[-1:]
    tensors = draw(-6, 12, shape), draw(1, 4, neurons), draw(1, 5, neurons), draw(-1, 2, neurons)
    return [(*tensors, mode) for mode in (HARD_RESET, SOFT_RESET, NO_SPIKES)]


lif_scan = Operation(__name__, "lif_scan", examples)
