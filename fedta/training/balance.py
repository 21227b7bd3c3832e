"""Giving rare classes their due: which weights they get, and how training applies them."""

from collections.abc import Sequence

import torch
from torch import Tensor

RARE = 8  # times a class's samples, which the commonest class must have for any to be weighted
# The power of its rarity that a class weighs. At 1, where all classes count alike, false alarms outnumber the finds.
STRENGTH = 0.7


def has_rare_class(sizes: Sequence[int]) -> bool:
    """Tell whether classes with these numbers of samples are clearly unbalanced. An absent class is not rare."""
    return any(0 < RARE * size <= max(sizes) for size in sizes)


def found_weights(classes: Sequence[str], sizes: Sequence[int]) -> dict[str, float]:
    """Return the weights for classes with these numbers of training samples, or none if they are balanced enough."""
    if not has_rare_class(sizes):
        return {}
    present = {name: size for name, size in zip(classes, sizes, strict=True) if size}
    return {name: float(f"{(max(sizes) / size) ** STRENGTH:.3g}") for name, size in present.items()}


def logit_offsets(weights: Sequence[float]) -> Tensor:
    """Return what the loss adds to each logit, so that the network learns its odds times the weights.

    This is logit adjustment (Menon et al. 2021). A weighted loss has the same optimum, but its gradient leaps whenever
    a batch holds a rare sample, and is far larger on the few clients that have those.
    """
    return -torch.tensor(weights).log()
