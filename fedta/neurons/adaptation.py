"""FedTA's rules for moving dynamics to a step `ratio` times as long (the paper's section 5.2)."""

from math import log

from torch import Tensor


def delta(log_step: Tensor, ratio: float) -> Tensor:
    """`Δ_log + ln ρ` (equation 6)."""
    return log_step + log(ratio)
