"""Choosing the samples that are held out for testing or validation, so that none resembles a training sample."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from hashlib import sha256

import numpy as np

from fedta.data.cut_recordings import CutRecordings
from fedta.data.cutting import Spans, apart_from

TEST_SHARE = 0.2
VALIDATION = ("val", "valid", "validation", "dev")  # what the folder or the arrays of a validation set are called


def by_hash(name: str) -> bytes:
    """Return a sort key that shuffles names, in the same way for every command and every seed."""
    return sha256(name.encode(errors="replace")).digest()


def whole_recordings(
    classes: Sequence[Collection[Hashable]], order: Iterable[int], share: float, least: int
) -> tuple[set[int], set[Hashable]]:
    """Hold out `share` of the recordings that have each class, and at least `least`, but never a class's last one.

    `classes` are each recording's. Return the chosen recordings, and the classes that are in none of them.
    """
    sizes, held, chosen = Counter(label for labels in classes for label in labels), Counter[Hashable](), set()
    for index in order:
        wanted = any(held[label] < max(least, round(share * sizes[label])) for label in classes[index])
        if wanted and all(held[label] + 1 < sizes[label] for label in classes[index]):
            chosen.add(index)
            held.update(classes[index])
    return chosen, set(sizes) - set(held)


def last_of_each_class(cuts: Spans, among: np.ndarray, share: float, least: int) -> np.ndarray:
    """Mark the last `share` of each class's samples, of those that `among` marks. Each class keeps a sample."""
    held = np.zeros(len(cuts), bool)
    for label in np.unique(cuts["label"][among]):
        members = np.flatnonzero(among & (cuts["label"] == label))
        held[members[max(1, len(members) - max(least, round(share * len(members)))) :]] = True
    return held


def hold_out_windows(train: CutRecordings, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Mark the windows that are kept, and those held out: whole recordings where there are enough, or else ends."""
    cuts = train.cuts
    recordings, starts = np.unique(cuts["recording"], return_index=True)
    classes = [set(labels.tolist()) for labels in np.split(cuts["label"], starts[1:])]
    chosen, lacking = whole_recordings(classes, rng.permutation(len(classes)).tolist(), share, least=0)
    held = np.isin(cuts["recording"], recordings[sorted(chosen)])
    held |= last_of_each_class(cuts, np.isin(cuts["label"], np.array(list(lacking))), share, least=0)
    return apart_from(cuts, held), held
