"""`time_shares` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor

from fedta.kernels.moments.reference import step_mask
from fedta.support.seeds import thread_generator


def leak_draws(lengths: Tensor) -> Tensor:
    """Draw a number from 0 to 1 for each sample. Those under the chance of `time_shares` are weighted by leaks."""
    return torch.rand(lengths.shape, device=lengths.device, generator=thread_generator())


def time_shares(like: Tensor, lengths: Tensor, leaky: float) -> Tensor:
    """Return weights [batch, time] that add up to 1 over each sample's steps, for values `like` these.

    They are equal, except that with the chance `leaky` a sample's are those of two leaks in a row at its last step.
    """
    steps = like.shape[1]
    share = step_mask(lengths, steps) / lengths[:, None]
    if leaky:
        lag = (lengths[:, None] - 1) / 4
        age = (lengths[:, None] - 1 - torch.arange(steps, device=share.device)).clamp(min=0)
        leaked = share * (age + 1) * (lag / (1 + lag)) ** age
        share = torch.where(leak_draws(lengths)[:, None] < leaky, leaked / leaked.sum(1, keepdim=True), share)
    return share.to(like.dtype)
