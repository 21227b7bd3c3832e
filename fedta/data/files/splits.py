"""Assigning each recording to the training, the validation or the test split."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.data.files.labelling import labels_in
from fedta.data.files.sensors import without_place
from fedta.data.holdout import TEST_SHARE, by_hash, whole_recordings
from fedta.data.people import is_all_private, split_by_people
from fedta.data.renaming import Renaming
from fedta.data.spelling import caseless_words, person_names
from fedta.readers.recording import Timing
from fedta_hardware import InputError

log = logging.getLogger(__name__)

BOTH = "both"  # as a recording's split: its last samples of each class are test samples


def assign_splits(
    name: str, recordings: Sequence[RecordingFile], reading: Reading
) -> tuple[list[RecordingFile], Reading]:
    """Return the recordings with their splits, and the reading with the people who are the test set.

    The choice follows from names alone, so every command and every seed makes the same one.
    """
    names = person_names([one.person for one in recordings if one.person], reading.selection.test_people or ())
    recordings = [one._replace(person=names[one.person]) if one.person else one for one in recordings]
    if all(one.split == "validation" for one in recordings):  # a pattern has chosen that folder alone
        recordings = [one._replace(split=None) for one in recordings]
    people, given = [one.person or "" for one in recordings], [one.split or "train" for one in recordings]
    splits, tested = split_by_people(name, people, given, reading)
    reading = reading.selecting(test_people=tested or None)
    if "test" not in splits and not is_all_private(reading):
        for number, split in _cut_off(name, recordings, reading).items():
            splits[number] = split
    unused = ("",) if reading.validation_folder else ("", "validation")
    pairs = zip(recordings, splits, strict=True)
    return [one._replace(split=split) for one, split in pairs if split not in unused], reading


def _cut_off(name: str, recordings: Sequence[RecordingFile], reading: Reading) -> dict[int, str]:
    """Cut a test set from data that have none. Return the splits of the recordings that it takes."""
    by_trial, unlabelled = defaultdict(list), [] if reading.selection.label_column else [""]
    for n, one in sorted(enumerate(recordings), key=lambda pair: by_hash(pair[1].key)):
        if one.split != "validation":
            timing = one.read(reading.read_options).timing if reading.selection.label_column else Timing(0)
            labels = map(Renaming(reading.selection).class_of, ("", *labels_in(one, timing, reading)))
            own = frozenset(map(caseless_words, filter(None, labels))) or frozenset(unlabelled)
            by_trial[without_place(one.name), one.person, own].append(n)
    trials, classes = list(by_trial.values()), [own for _, _, own in by_trial]
    chosen, lacking = whole_recordings(classes, range(len(trials)), TEST_SHARE, least=1)
    divided = [trial for trial, own in zip(trials, classes, strict=True) if reading.selection.cuts and own & lacking]
    for first, *others in divided:
        if others:
            raise InputError(
                f"{recordings[first].name} and {recordings[others[0]].name} are of one trial, and there are too few "
                "trials to test on whole ones. Choose one sensor's files with data.files, or add a test/ folder."
            )
    whole, parts = [n for number in chosen for n in trials[number]], []
    if whole or not divided:
        parts.append(f"{len(whole)} of its {sum(map(len, trials))} recordings")
    if divided:
        parts.append(f"the last samples of each class in {len(divided)} recordings")
    log.warning("%s has no test split, so %s are cut off to test on.", name, " and ".join(parts))
    return dict.fromkeys(whole, "test") | {trial[0]: BOTH for trial in divided}
