"""Batch norm's scale and shift for each channel, from its statistics and its parameters."""

import torch

from fedta.kernels.dispatch import Arguments, Operation


def examples(device: torch.device, channels: int = 37) -> list[Arguments]:
    """Return arguments with and without a limit on the shift."""
    generator = torch.Generator().manual_seed(0)
    tensors = [torch.rand(channels, generator=generator).to(device).requires_grad_() for _ in range(4)]
    return [(*tensors, None), (*tensors, 0.25)]


normalise = Operation(__name__, "normalise", examples, has_cpu_kernel=False)
