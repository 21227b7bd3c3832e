"""Scores that weigh all classes alike. Where a class is rare, the accuracy hardly shows whether it is found."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from fedta_sim.frames import Indices

Confusion = list[tuple[int, int, int]]  # (true class, predicted class, samples) for each pair that occurs
UNBALANCED = 2  # times the rarest class's samples, which the commonest class must exceed


def confusion_of(labels: Indices, predictions: Indices) -> Confusion:
    """Count the pairs of a label and a prediction."""
    pairs = Counter(zip(labels.tolist(), predictions.tolist(), strict=True))
    return [(*pair, count) for pair, count in sorted(pairs.items())]


def are_unbalanced(sizes: Collection[int]) -> bool:
    """Tell whether classes with these numbers of samples call for the balanced scores."""
    return bool(sizes) and max(sizes) > UNBALANCED * min(sizes)


def accuracy(confusion: Confusion) -> float:
    """Return the share of samples that are right."""
    sizes, hits, _ = _counts(confusion)
    return hits.total() / sizes.total()


def balanced_accuracy(confusion: Confusion) -> float:
    """Return the mean recall of the classes that have samples."""
    sizes, hits, _ = _counts(confusion)
    return float(np.mean([hits[label] / size for label, size in sizes.items()]))


def macro_f1(confusion: Confusion) -> float:
    """Return the mean F1 score of the classes that occur, as a label or as an answer."""
    sizes, hits, answers = _counts(confusion)
    return float(np.mean([2 * hits[label] / count for label, count in (sizes + answers).items()]))


def _counts(confusion: Confusion) -> tuple[Counter[int], Counter[int], Counter[int]]:
    """Count each class's samples, those of them that are right, and how often it is the answer."""
    sizes, hits, answers = Counter[int](), Counter[int](), Counter[int]()
    for true, predicted, count in confusion:
        sizes[true] += count
        answers[predicted] += count
        if true == predicted:
            hits[true] += count
    return sizes, hits, answers
