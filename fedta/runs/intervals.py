"""Confidence intervals of accuracies."""

from math import sqrt
from statistics import NormalDist

Interval = tuple[float, float]
Z = NormalDist().inv_cdf(0.975)


def wilson_interval(share: float, samples: float) -> Interval:
    """Return the 95% interval of a share (Wilson 1927). `samples` is an effective number, and need not be whole."""
    middle = share * samples + Z**2 / 2
    reach = Z * sqrt(max(share * (1 - share), 0) * samples + Z**2 / 4)
    low, high = ((middle + sign * reach) / (samples + Z**2) for sign in (-1, 1))
    return min(max(low, 0), share), max(min(high, 1), share)
