"""Deciding a data set's samples: which spans of which recordings they are, with each one's class and split."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from fedta.data import Reading
from fedta.data.cutting import apart_from, cut_spans, cut_windows, lie_within, usable_stretches
from fedta.data.discretion import is_discreet, tellable
from fedta.data.event_windows import FOR_A_STREAM, ONLY_AT_POINTS, among_background, around_points
from fedta.data.files.folders import RecordingFile
from fedta.data.files.labelling import Labelling, is_private
from fedta.data.files.splits import BOTH
from fedta.data.holdout import TEST_SHARE, last_of_each_class
from fedta.data.private_windows import have_no_gap, private_windows
from fedta.data.renaming import LEFT_OUT
from fedta.data.spelling import natural_order
from fedta.data.windows import NO_LABEL, SPAN, Spans
from fedta.readers.limits import MAX_WINDOWS
from fedta.readers.notes import Note, listed, log_notes, summarised
from fedta.readers.recording import Labels, Timing
from fedta.support.units import format_duration
from fedta_hardware import InputError

log = logging.getLogger(__name__)

GAPS = "have long gaps, which are left out"
GAPS_BRIDGED = "have long gaps, which are bridged"
NO_WINDOW = Note("have no labelled stretch as long as data.window, and are left out")


@dataclass(frozen=True, eq=False)
class SamplePlan:
    """The classes, and the samples of each split. A sample's label indexes the classes, or is `NO_LABEL`."""

    classes: tuple[str, ...]
    splits: dict[str, Spans]
    people: np.ndarray | None  # of each recording
    labels: frozenset[str] = frozenset()  # as the recordings write them

    def people_of(self, split: str) -> np.ndarray | None:
        """Return each sample's person, if the recordings name people."""
        return None if self.people is None else self.people[self.splits[split]["recording"]]


def plan_samples(
    name: str,
    recordings: Sequence[RecordingFile],
    timings: Sequence[Timing],
    reading: Reading,
    classes: Sequence[str] = (),
) -> SamplePlan:
    """Cut the recordings, whose splits are assigned, into samples.

    Without `classes`, which gives the order where the files have one, the classes are sorted by name.
    """
    notes, numbers, parts, longest_ns = list[tuple[str, Note]](), defaultdict[str, int](count().__next__), [], 0
    labelling = Labelling(name, recordings, timings, reading, classes or reading.classes)
    for index, (recording, timing) in enumerate(zip(recordings, timings, strict=True)):
        labels, found = labelling.of(index)
        if labels is not None:
            own = np.array([numbers[label] for label in labels.names.tolist()], np.int64)
            background = numbers[labelling.background] if labelling.background else NO_LABEL
            cuts, usable_ns, more = _cut(recording, timing, labels, own, background, reading)
            cuts["label"][cuts["label"] == NO_LABEL] = numbers[""]
            cuts["recording"], longest_ns, found = index, max(longest_ns, usable_ns), found + more
            parts.append(cuts)
        notes += [(recording.name, note) for note in found]
    cuts = np.concatenate(parts or [np.zeros(0, SPAN)])
    _check_number(name, len(cuts), longest_ns, max(timing.duration_ns for timing in timings), reading)
    log_notes(name, summarised(tellable(notes, recordings, reading), len(recordings)))
    labelling.log_left_out()

    names = list(numbers)
    present = {names[label] for label in np.unique(cuts["label"])}
    lost = sorted(set(names) - present - {""}, key=natural_order)
    if lost and not (reading.every_window or is_discreet(reading.private)):
        log.warning("%s: these labels are too brief to get a sample: %s. Try a shorter window.", name, listed(lost))
    classes = tuple(classes or sorted(present - {""}, key=natural_order))
    cuts["label"] = np.array([classes.index(label) if label in classes else NO_LABEL for label in names])[cuts["label"]]
    people = [one.person for one in recordings]

    splits = np.array([one.split for one in recordings])[cuts["recording"]]
    test = (splits == "test") | last_of_each_class(cuts["label"], splits == BOTH, TEST_SHARE, least=1)
    validation = splits == "validation"
    train = (apart_from(cuts, test) if reading.selection.window_ns else ~test) & ~validation
    samples = {"train": cuts[train], "validation": cuts[validation], "test": cuts[test]}
    return SamplePlan(classes, samples, np.array(people) if all(people) else None, labelling.found)


def _cut(
    recording: RecordingFile, timing: Timing, labels: Labels, classes: np.ndarray, background: int, reading: Reading
) -> tuple[Spans, int, tuple[Note, ...]]:
    """Return one recording's samples, the length of its longest usable stretch, and notes for the user."""
    selection, notes = reading.selection, tuple[Note, ...]()
    if len(gaps := timing.gaps[~np.isin(timing.gaps[:, 1], timing.trial_starts)]):
        start, end = gaps[np.diff(gaps).argmax()] / 1e9
        notes = (Note(GAPS if selection.cuts else GAPS_BRIDGED, (f"{end - start:.3g} s at {start:.4g} s",)),)
    if not selection.cuts:
        names = list(dict.fromkeys(labels.names.tolist()))
        if len(names) > 1:
            raise InputError(
                f"{recording.name} has several labels: {listed(names)}. Cut it into samples with data.window, such as "
                'window = "1s".'
            )
        return cut_spans(np.array([[0, max(timing.duration_ns, 1)]]), classes[:1]), timing.duration_ns, notes
    lacking_ns = (selection.window_ns or 0) - timing.duration_ns
    if reading.role == "scoring" and 0 < lacking_ns < timing.period_ns / 2:  # one window, but for the clock's rounding
        labels = labels._replace(spans=labels.spans + lacking_ns * (labels.spans == timing.duration_ns))
        timing = timing._replace(duration_ns=timing.duration_ns + lacking_ns)
    throughout = Labels(np.array([[0, labels.spans.max(initial=timing.duration_ns)]]), np.array([""]))
    around_events, private = selection.before_ns is not None or background != NO_LABEL, is_private(recording, reading)
    stretches = usable_stretches(throughout if around_events else labels, timing)
    longest_ns = int(np.diff(stretches).max(initial=0))
    if not selection.window_ns:
        whole = have_no_gap(labels.spans, timing) if private else lie_within(labels.spans, stretches)
        whole &= labels.spans[:, 1] > labels.spans[:, 0]
        return cut_spans(labels.spans[whole], classes[whole]), longest_ns, notes
    if timing.period_ns > selection.window_ns / 2:
        raise InputError(
            f"{recording.name} has a sample every {timing.period_ns / 1e9:.3g} s, which is too few for a window of "
            f"{format_duration(selection.window_ns)}. Check its time unit, or raise data.window."
        )
    hop_ns = selection.hop_ns or selection.window_ns
    if around_events:
        cuts = _around_events(recording, labels, classes, background, stretches, reading)
    elif private:
        cuts = private_windows(labels, classes, timing, selection.window_ns, reading.private_hop_ns)
    else:
        covered = usable_stretches(throughout, timing) if reading.every_window else stretches
        cuts = cut_windows(labels.spans, classes, covered, selection.window_ns, hop_ns)
        cuts["label"][~lie_within(np.c_[cuts["start"], cuts["end"]], stretches)] = NO_LABEL
    return cuts, longest_ns, notes if len(cuts) else (*notes, NO_WINDOW)


def _around_events(
    recording: RecordingFile,
    labels: Labels,
    classes: np.ndarray,
    background: int,
    stretches: np.ndarray,
    reading: Reading,
) -> Spans:
    """Return the windows of a recording whose labels are events: at those alone, or also between them."""
    selection, classes = reading.selection, np.where(labels.names == LEFT_OUT, NO_LABEL, classes)
    if is_private(recording, reading) and not reading.protects_people:
        key = "data.before" if selection.before_ns is not None else '"" in data.labels'
        raise InputError(
            f"{key} lets one label place or decide several overlapping windows, so [privacy] cannot protect single "
            'samples. Protect whole people, with privacy.unit = "person".'
        )
    if selection.only_at_points and not selection.hop_ns:
        if not len(classes):
            raise InputError(
                f"{recording.name} has no labelled points, and the network {ONLY_AT_POINTS} Give the points, as "
                f"annotations or with --intervals. {FOR_A_STREAM}"
            )
        wanted = classes != NO_LABEL
        if reading.every_window and not wanted.any():  # such as a detector's points, which have no classes
            wanted = ~wanted
        return around_points(labels.spans[wanted, 0], classes[wanted], stretches, selection)
    events = (classes != background) | (classes == NO_LABEL)
    trains = recording.trains and reading.role != "scoring" and not reading.every_window
    cuts = among_background(labels.spans[events], classes[events], background, stretches, selection, trains)
    if selection.only_at_points:  # at a hop that the user has asked for, where no answer is the right one
        cuts["label"] = NO_LABEL
    return cuts if reading.every_window else cuts[cuts["label"] != NO_LABEL]


def _check_number(name: str, samples: int, stretch_ns: int, duration_ns: int, reading: Reading) -> None:
    """Refuse data with too many samples, or with none. The longest usable stretch and recording explain why."""
    if samples > MAX_WINDOWS:
        raise InputError(f"{name} has {samples:,} windows, and the limit is {MAX_WINDOWS:,}. Raise data.hop.")
    if samples:
        return
    window_ns = reading.selection.window_ns
    if not window_ns:
        raise InputError(f"{name} has no labelled interval without a long gap")
    what = "recording" if duration_ns < window_ns else "labelled stretch without a long gap"
    longest_ns = duration_ns if duration_ns < window_ns else stretch_ns
    hint = "Give a longer recording" if reading.role == "scoring" else "Lower data.window"
    raise InputError(
        f"a window of {format_duration(window_ns)} is longer than every {what} in {name}, where the longest lasts "
        f"{longest_ns / 1e9:.4g} s. {hint}, or check the time unit."
    )
