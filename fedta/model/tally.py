"""Counts by class from which a macro F1 follows. Unlike that score, they add up over clients, and under masks."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedta_sim.frames import Indices

# For each class: its samples, how often it is the answer, and how often it is the right one. It may be empty.
Tally = Sequence[tuple[int, int, int]]


def tally_of(labels: Indices, predictions: Indices, classes: int) -> Tally:
    """Count these answers, for this many classes. For 0 classes, nothing is counted."""
    parts = labels, predictions, labels[labels == predictions]
    return as_tally(np.stack([np.bincount(part, minlength=classes)[:classes] for part in parts], axis=1))


def as_tally(counts: np.ndarray) -> Tally:
    """Return the tally that these numbers make, three by three."""
    return [(round(size), round(answers), round(hits)) for size, answers, hits in counts.reshape(-1, 3).tolist()]


def added(tallies: Iterable[Tally]) -> Tally:
    """Return the tally of all these samples together."""
    counted = [tally for tally in tallies if tally]
    return as_tally(np.sum(counted, axis=0)) if counted else []


def macro_f1(tally: Tally) -> float:
    """Return the mean F1 score of the classes that have samples.

    Others are left out, so that two models are compared on the same classes.
    """
    scores = [2 * hits / (size + answers) for size, answers, hits in tally if size]
    return sum(scores) / max(len(scores), 1)
