"""A state-space neuron's dynamics over time, which are linear, diagonal and complex."""

import torch

from fedta.kernels.dispatch import Arguments, Operation


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37), states: int = 4) -> list[Arguments]:
    """Return random arguments whose dynamics are stable."""
    generator = torch.Generator().manual_seed(0)

    def draw(*size: int) -> torch.Tensor:
        return (1.4 * torch.rand(size, generator=generator) - 0.7).to(device).requires_grad_()

    neurons = shape[-1]
    return [(draw(*shape), draw(neurons), draw(neurons), draw(2, states, neurons), draw(2, states, neurons))]


ssm_scan = Operation(__name__, "ssm_scan", examples)
