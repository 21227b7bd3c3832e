"""A few passages of each sample, by which it is found among other samples even if it was cut elsewhere.

A sample's marks are the lowest hashes among its passages, so samples that overlap share marks (Broder 1997).
"""

import numpy as np

from fedta.data.passages import Passages
from fedta_sim.frames import Indices

MARKS = 16  # for each sample. Zeros fill the row of one that has fewer
SOUGHT = MARKS // 2  # the lowest ones, which another sample that shares their rows has most likely kept too


def marks_within(passages: Passages, starts: Indices, ends: Indices) -> np.ndarray:
    """Return the marks [span, mark] of these spans of one recording."""
    firsts, lasts = np.searchsorted(passages.times, [starts, ends])
    return np.array([lowest(passages.hashes[first:last]) for first, last in zip(firsts, lasts, strict=True)])


def lowest(hashes: np.ndarray) -> np.ndarray:
    """Return the marks of a sample whose passages have these hashes."""
    marks = np.zeros(MARKS, np.uint64)
    marks[: len(hashes)] = np.sort(hashes)[:MARKS]
    return marks


def are_among(marks: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Tell for each sample whether at least half of it is `known`. A single shared passage may be chance."""
    sought = marks[:, :SOUGHT]
    found = (np.isin(sought, known) & (sought > 0)).sum(axis=1)
    return np.asarray((found >= 2) & (2 * found >= np.count_nonzero(sought, axis=1)))
