"""`rearrange` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor


def rearrange(counts: Tensor, step: Tensor, kept: Tensor, channel: Tensor, gain: Tensor) -> Tensor:
    """Return `counts[b, step[b, t], channel[b, c]] · kept[b, t] · gain[b, c]`. It has no gradient."""
    samples = torch.arange(len(counts), device=counts.device)[:, None, None]
    return counts[samples, step[..., None], channel[:, None]] * kept[..., None] * gain[:, None]
