"""Confidence intervals of accuracies."""

from collections.abc import Callable, Sequence
from math import hypot, sqrt
from statistics import NormalDist

import numpy as np
from scipy.special import stdtrit

Interval = tuple[float, float]
Z = NormalDist().inv_cdf(0.975)
# How alike one person's samples are assumed to be (their intraclass correlation), and for how many people that counts.
USUAL_LIKENESS, USUAL_PEOPLE = 0.03, 2


def wilson_interval(share: float, samples: float) -> Interval:
    """Return the 95% interval of a share (Wilson 1927). `samples` is an effective number, and need not be whole."""
    middle = share * samples + Z**2 / 2
    reach = Z * sqrt(max(share * (1 - share), 0) * samples + Z**2 / 4)
    low, high = ((middle + sign * reach) / (samples + Z**2) for sign in (-1, 1))
    return min(max(low, 0), share), max(min(high, 1), share)


def noised_interval(share: float, samples: float, deviation: float) -> Interval:
    """Return the 95% interval of a share whose counts, of hits and of misses, each have noise of this deviation."""
    fewest = samples - Z * sqrt(2) * deviation
    if fewest <= 1:  # the noise may be all that was counted
        return 0.0, 1.0
    low, high = wilson_interval(share, fewest)
    reach = Z * deviation * hypot(share, 1 - share) / fewest
    return max(share - hypot(share - low, reach), 0), min(share + hypot(high - share, reach), 1)


def jackknife_margin(score: Callable[[np.ndarray], float], groups: np.ndarray) -> float:
    """Return half the width of a score's 95% interval, from how it moves as each group of samples is left out.

    `score` takes a mask of the samples. The groups must be independent, and one alone shows nothing.
    """
    if len(np.unique(groups)) < 2:
        return 1.0
    scores = [score(groups != group) for group in np.unique(groups)]
    return min(float(stdtrit(len(scores) - 1, 0.975) * sqrt((len(scores) - 1) * np.var(scores))), 1.0)


def samples_by_person(scores: Sequence[tuple[int, float]]) -> float:
    """Return how many independent samples these people amount to, given each one's samples and accuracy.

    That is their samples over the design effect (Kish 1965), and less for few people (Korn and Graubard 1998). Two
    people who score alike do not show that all would, so the measured effect is averaged with a usual one.
    """
    sizes, accuracies = np.array(scores, float).T
    total, accuracy = sizes.sum(), np.average(accuracies, weights=sizes)
    people = total**2 / np.square(sizes).sum()  # fewer than there are, if some have most of the samples
    variance = np.square(sizes * (accuracies - accuracy)).sum() * people / max(people - 1, 1e-9)
    measured = variance / max(total * accuracy * (1 - accuracy), 1e-9)
    usual = 1 + (total / people - 1) * USUAL_LIKENESS
    effect = np.average([max(measured, 1), usual], weights=[people - 1, USUAL_PEOPLE])
    doubt = (stdtrit(people - 1 + USUAL_PEOPLE, 0.975) / Z) ** 2
    return round(float(max(total / (effect * doubt), 1)), 6)
