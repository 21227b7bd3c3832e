"""How many independent trials a test set amounts to."""

import numpy as np
from scipy.special import stdtrit

from fedta.data.fingerprints import are_distinctive
from fedta.data.people import names_of
from fedta.data.windows import Windows

FEWEST_PEOPLE, MOST_GROUPS = 3, 50


def effective_samples(test: Windows, hits: np.ndarray, fingerprints: np.ndarray | None = None) -> float:
    """Return how many independent samples would give an accuracy as certain as that of these `hits`.

    Copies count once, and overlapping windows by the time that they cover. Neighbours of one class also tend to be
    right or wrong together, which the design effect of cluster sampling (Kish 1965) measures. Few clusters measure
    it badly, and so count for less (Korn and Graubard 1998). The smallest count is taken.
    """
    known = np.zeros(0) if fingerprints is None else fingerprints[are_distinctive(fingerprints)]
    distinct = len(hits) - len(known) + len(np.unique(known))
    starts, ends, follows = test.spans["start"], test.spans["end"], np.r_[False, np.diff(test.recordings) == 0]
    lengths = np.maximum(ends - starts, 1)
    overlaps = np.where(follows, np.roll(ends, 1) - starts, 0).clip(0, lengths)
    bouts, errors = _bouts(test), hits - hits.mean()
    design_effect = np.square(np.bincount(bouts, errors)).sum() / max(np.square(errors).sum(), 1e-9)
    doubt = (stdtrit(bouts[-1] - 1, 0.975) / stdtrit(len(hits) - 1, 0.975)) ** 2 if bouts[-1] > 1 else np.inf
    clustered = max(len(hits) / (max(design_effect, 1) * doubt), 1)
    return round(float(min(distinct, np.sum(1 - overlaps / lengths), clustered)), 6)


def independent_groups(test: Windows) -> np.ndarray:
    """Number the samples by groups whose mistakes are independent: by person or, of too few people, by bout."""
    if test.people is not None and len(names_of(test.people)) >= FEWEST_PEOPLE:
        return np.unique(test.people, return_inverse=True)[1] % MOST_GROUPS
    return _bouts(test) % MOST_GROUPS


def _bouts(test: Windows) -> np.ndarray:
    """Number the runs of samples that have one recording and one class, from 1."""
    return np.cumsum(np.r_[True, (np.diff(test.recordings) != 0) | (np.diff(test.labels) != 0)])
