"""Moving and scaling the time steps and channels of dense frames, for data augmentation."""

import torch

from fedta.kernels.dispatch import Arguments, Operation


def examples(device: torch.device, shape: tuple[int, int, int] = (3, 7, 37)) -> list[Arguments]:
    """Return counts, with steps and channels that are moved at random."""
    generator = torch.Generator().manual_seed(0)
    step, channel = (torch.randint(size, (shape[0], size), generator=generator) for size in shape[1:])
    counts, chance, gain = (torch.rand(size, generator=generator) for size in (shape, step.shape, channel.shape))
    return [[tensor.to(device) for tensor in (counts, step, chance < 0.7, channel, gain)]]


rearrange = Operation(__name__, "rearrange", examples)
