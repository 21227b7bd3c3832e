"""FedTA's rules for adapting dynamics to a time step that is `ratio` (ρ) times as long (the paper's section 5.2).

The Euler and Integral rules take the diagonals of `A` and `B` in `x[t] = A·x[t−1] + B·u[t]`.
"""

import logging
from functools import cache
from math import log

import torch
from torch import Tensor

logger = logging.getLogger(__name__)


def delta(log_step: Tensor, ratio: float) -> Tensor:
    """Return `Δ_log + ln ρ`, which is the Δ rule (equation 6)."""
    return log_step + log(ratio)


def euler(a: Tensor, b: Tensor, ratio: float) -> tuple[Tensor, Tensor]:
    """Return `A' = 1 + ρ·(A − 1)` and `B' = ρ·B`, which is the Euler rule (equation 4)."""
    return 1 + ratio * (a - 1), ratio * b


def integral(log_a: Tensor, b: Tensor, ratio: float) -> tuple[Tensor, Tensor]:
    """Return `A' = A^ρ` and `B' = B·(A' − 1)/(A − 1)`, which is the Integral rule (equation 5).

    It takes `ln A`, because a complex `A` alone does not say which root is meant.
    """
    return torch.exp(ratio * log_a), b * torch.expm1(ratio * log_a) / torch.expm1(log_a)


@cache
def warn_of_clamping() -> None:
    """Warn, once in each process, that the Euler rule gave unstable decays."""
    logger.warning(
        "Euler adaptation moved some decays out of their stable range, and they were clamped. "
        'federation.adaptation = "integral" has no such limit.'
    )
