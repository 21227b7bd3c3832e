"""FedTA's rules for moving dynamics to a step `ratio` times as long (the paper's section 5.2).

The linear rules take the diagonal of `x[t] = A·x[t−1] + B·u[t]`.
"""

import logging
from functools import cache
from math import log

import torch
from torch import Tensor

logger = logging.getLogger(__name__)


def delta(log_step: Tensor, ratio: float) -> Tensor:
    """`Δ_log + ln ρ` (equation 6)."""
    return log_step + log(ratio)


def euler(a: Tensor, b: Tensor, ratio: float) -> tuple[Tensor, Tensor]:
    """`A' = 1 + ρ·(A − 1)` and `B' = ρ·B` (equation 4)."""
    return 1 + ratio * (a - 1), ratio * b


def integral(log_a: Tensor, b: Tensor, ratio: float) -> tuple[Tensor, Tensor]:
    """`A' = A^ρ` and `B' = B·(A' − 1)/(A − 1)` (equation 5).

    It takes `ln A`, because a complex `A` alone does not say which root is meant.
    """
    return torch.exp(ratio * log_a), b * torch.expm1(ratio * log_a) / torch.expm1(log_a)


@cache
def warn_of_clamping() -> None:
    logger.warning(
        "Euler adaptation moved some decays out of their stable range, and they were clamped. "
        'federation.adaptation = "integral" has no such limit.'
    )
