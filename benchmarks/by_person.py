"""How often the 95% interval holds the accuracy of all people: python benchmarks/by_person.py

The people are synthetic. Each one's accuracy is drawn from a beta distribution, and each has 50 to 400 samples.
"""

import numpy as np

from fedta.runs.confidence_intervals import samples_by_person, wilson_interval

ACCURACY, TRIALS = 0.85, 2000


def coverage(people: int, deviation: float, rng: np.random.Generator) -> tuple[float, float]:
    """Return the share of intervals that hold the accuracy, when they count by person and by sample."""
    weight, held = ACCURACY * (1 - ACCURACY) / deviation**2 - 1, []
    for _ in range(TRIALS):
        sizes = rng.integers(50, 401, people)
        hits = rng.binomial(sizes, rng.beta(weight * ACCURACY, weight * (1 - ACCURACY), people))
        by_person = min(samples_by_person(list(zip(sizes, hits / sizes, strict=True))), sizes.sum())
        intervals = (wilson_interval(hits.sum() / sizes.sum(), samples) for samples in (by_person, sizes.sum()))
        held.append([low <= ACCURACY <= high for low, high in intervals])
    return tuple(np.mean(held, axis=0))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for deviation in (0.02, 0.05, 0.1, 0.2):
        cells = ("{}: {:.0%} ({:.0%})".format(people, *coverage(people, deviation, rng)) for people in (2, 3, 7, 22))
        print(f"People differ by {100 * deviation:.0f} points.", "; ".join(cells))
