"""Choosing the samples that are held out for testing or validation, so that none resembles a training sample."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from hashlib import sha256

import numpy as np

from fedta.data.cutting import apart_from
from fedta.data.windows import Windows
from fedta_sim.frames import Indices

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


def last_of_each_class(labels: Indices, among: np.ndarray, share: float, least: int) -> np.ndarray:
    """Mark the last `share` of each class's samples, of those that `among` marks. Each class keeps a sample."""
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels[among]):
        members = np.flatnonzero(among & (labels == label))
        held[members[max(1, len(members) - max(least, round(share * len(members)))) :]] = True
    return held


def hold_out_windows(train: Windows, share: float, rng: np.random.Generator) -> tuple[Windows, Windows]:
    """Return the windows that are kept, and those held out: whole recordings where there are enough, or else ends."""
    recordings = train.recordings
    classes = [set(labels.tolist()) for labels in np.split(train.labels, np.flatnonzero(np.diff(recordings)) + 1)]
    chosen, lacking = whole_recordings(classes, rng.permutation(len(classes)).tolist(), share, least=0)
    held = np.isin(recordings, list(chosen))
    held |= last_of_each_class(train.labels, np.isin(train.labels, np.array(list(lacking))), share, least=0)
    return train.select(apart_from(train.spans, held)), train.select(held)


def hold_out_samples(train: Windows, share: float, rng: np.random.Generator) -> tuple[Windows, Windows]:
    """Return the samples that are kept, and those held out: `share` of each class. Every class keeps a sample."""
    held = np.zeros(len(train), bool)
    for members in by_class(train.labels, rng):
        held[members[: min(round(share * len(members)), len(members) - 1)]] = True
    return train.select(~held), train.select(held)


def hold_out_people(train: Windows, people: Sequence[str]) -> tuple[Windows, Windows]:
    """Return the samples of everyone else, and those of these people."""
    held = np.isin(np.asarray(train.people), people)
    return train.select(~held), train.select(held)


def most_typical(groups: Sequence[list[str]], train: Windows) -> list[str]:
    """Return the group of people that is best held out.

    It leaves at least half of each class to train on, has as many classes as it can, and has a like share of each.
    """
    names, persons = np.unique(np.asarray(train.people), return_inverse=True)
    classes, labels = np.unique(train.labels, return_inverse=True)
    sizes = np.zeros((len(names), len(classes)))
    np.add.at(sizes, (persons, labels), 1)

    def faults(group: list[str]) -> tuple[int, int, float]:
        shares = sizes[np.isin(names, group)].sum(axis=0) / sizes.sum(axis=0)
        return int((shares > 0.5).sum()), int((shares == 0).sum()), float(np.ptp(shares))

    return min(groups, key=faults)


def by_class(labels: Indices, rng: np.random.Generator) -> list[Indices]:
    """Return the indices of each class, shuffled."""
    return [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]


def thinned_by_class(labels: Indices, most: int, random: np.random.Generator) -> Indices:
    """Return at most so many samples, in their order. The commonest classes lose theirs first."""
    shuffled = random.permutation(len(labels))
    rank = np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        own = shuffled[labels[shuffled] == label]
        rank[own] = np.arange(len(own))
    return np.sort(rank.argsort(stable=True)[:most])
