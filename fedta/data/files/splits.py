"""Assigning each recording to the training or the test split."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from fedta.data import Reading
from fedta.data.files.folders import Recording
from fedta.data.holdout import TEST_SHARE, by_hash, whole_recordings
from fedta.data.people import is_all_private, people_to_test

log = logging.getLogger(__name__)

BOTH = "both"  # as a recording's split: its last samples of each class are test samples


def assign_splits(
    name: str, recordings: Sequence[Recording], reading: Reading, column_labels: Callable[[int], Collection[str]]
) -> tuple[list[Recording], Reading]:
    """Return the recordings with their splits, and the reading with the people who are the test set.

    The choice follows from names alone, so every command and every seed makes the same one. `column_labels(n)` reads
    the labels in recording `n`'s label column.
    """
    has_test = any(one.split == "test" for one in recordings)
    people = people_to_test(name, {one.person for one in recordings if one.person}, has_test, reading)
    reading = replace(reading, selection=replace(reading.selection, test_people=people or None))
    if people:
        # Another person's file in a test folder must be neither trained on nor scored.
        kept = [one for one in recordings if one.person in people or one.split != "test"]
        return [one._replace(split="test" if one.person in people else "train") for one in kept], reading
    if reading.role == "tester":
        return [one._replace(split="test") for one in recordings if one.split == "test" or not has_test], reading
    if has_test or is_all_private(reading):
        return [one._replace(split=one.split or "train") for one in recordings], reading
    classes: list[Collection[str | None]] = [
        column_labels(n) if reading.selection.label_column else {row.label for row in one.intervals} or {one.label}
        for n, one in enumerate(recordings)
    ]
    order = sorted(range(len(recordings)), key=lambda n: by_hash(recordings[n].key))
    chosen, lacking = whole_recordings(classes, order, TEST_SHARE, least=1)
    divided = {n for n in order if reading.selection.cuts and not lacking.isdisjoint(classes[n])}
    parts = [f"{len(chosen)} of its {len(order)} recordings"] * (bool(chosen) or not divided)
    parts += [f"the last samples of each class in {len(divided)} recordings"] * bool(divided)
    log.warning("%s has no test split, so %s are cut off to test on.", name, " and ".join(parts))
    splits = dict.fromkeys(chosen, "test") | dict.fromkeys(divided, BOTH)
    return [one._replace(split=splits.get(n, "train")) for n, one in enumerate(recordings)], reading
