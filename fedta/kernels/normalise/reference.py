"""`normalise` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor

EPSILON = 1e-5


def normalise(
    mean: Tensor, variance: Tensor, scale: Tensor, shift: Tensor, max_shift: float | None
) -> tuple[Tensor, Tensor]:
    """Return the `a` and `b` with which `a·x + b = scale·(x − mean)/√(variance + ε) + shift`, and `b ≤ max_shift`."""
    scale = scale * torch.rsqrt(variance + EPSILON)
    return scale, limited(shift - scale * mean, max_shift)


def limited(shift: Tensor, max_shift: float | None) -> Tensor:
    """Clamp the shift, if it has a limit."""
    return shift if max_shift is None else shift.clamp(max=max_shift)
