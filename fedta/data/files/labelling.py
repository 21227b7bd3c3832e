"""Finding each recording's labels, wherever they stand, and giving each label its class."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from fedta.data import Reading
from fedta.data.discretion import is_discreet
from fedta.data.files.folders import RecordingFile
from fedta.data.renaming import LEFT_OUT, Renaming
from fedta.data.spelling import caseless, distinct_classes, natural_order, respelled
from fedta.readers.annotations import without_overlap
from fedta.readers.label_clocks import IntervalClock, interval_clock, placed
from fedta.readers.notes import Note, listed
from fedta.readers.recording import NO_SPANS, NO_TIMES, Labels, Points, Timing
from fedta_hardware import InputError

log = logging.getLogger(__name__)

UNLABELLED = Note("have no label, and are left out")
POINTS = Note("have labels that mark a point and no interval, which are left out", hint="data.before would use them.")
NO_TRACK = Note(
    "have no file of intervals, and are taken to hold no event", hint="If that is so, give them an empty file."
)
NEEDS_BEFORE = (
    "Set data.before, the part of a window that comes before its point. For heartbeats, that may be "
    'window = "1s" and before = "760ms".'
)
WHERE_POINTS_ARE = "They come from a file's own annotations, from data.intervals or from data.label_column."
NO_LABELS = Labels(NO_SPANS, np.zeros(0, str))


class Labelling:
    """The labels of one data set's recordings."""

    def __init__(
        self,
        name: str,
        recordings: Sequence[RecordingFile],
        timings: Sequence[Timing],
        reading: Reading,
        classes: Sequence[str],
    ) -> None:
        self._name, self._reading = name, reading
        self._pairs = list(zip(recordings, timings, strict=True))
        self._own = [labels_in(one, timing, reading) for one, timing in self._pairs]
        self._clock = self._interval_clock()
        self.found = frozenset[str]().union(*self._own)
        self._classes = self._class_names(classes)
        # Data without any labels, which are given to a trained network, may only not have been annotated.
        looked_at = self.found or any(timing.labels or one.intervals is not None for one, timing in self._pairs)
        self.background = self._classes[""] if looked_at or reading.role != "scoring" else LEFT_OUT
        self._check_points()

    def of(self, index: int) -> tuple[Labels | None, tuple[Note, ...]]:
        """Return a recording's labels as classes, and notes for the user. The labels are None if it gives no samples.

        Around events, they may be points, may overlap, and may be `LEFT_OUT`. Otherwise they are spans apart.
        """
        (recording, timing), reading = self._pairs[index], self._reading
        stated, notes = self._stated(index)
        labels = stated._replace(names=np.array([self._classes[label] for label in stated.names.tolist()], str))
        if self.background and reading.selection.intervals and recording.intervals is None:
            notes += (NO_TRACK,)
        unlabelled = notes if len(stated.names) else (UNLABELLED,)
        if reading.selection.before_ns is not None or self.background:
            return (
                (labels, notes) if len(labels.names) or self.background or reading.every_window else (None, unlabelled)
            )
        if recording.intervals or timing.annotated:
            lasts = labels.spans[:, 1] > labels.spans[:, 0]
            if (labels.names[~lasts] != LEFT_OUT).any():
                notes += (POINTS,)
            labels = without_overlap(labels.spans[lasts], labels.names[lasts], is_private(recording, reading))
        if (kept := labels.names != LEFT_OUT).any():
            return Labels(labels.spans[kept], labels.names[kept]), notes
        if self.found and not reading.every_window:
            return None, unlabelled
        return _throughout(timing, ""), notes

    def log_left_out(self) -> None:
        """Tell which labels data.leave_out has dropped, and from how many recordings."""
        counts = Counter(label for labels in self._own for label in labels)
        dropped = sorted((label for label in counts if self._classes[label] == LEFT_OUT), key=natural_order)
        if dropped and not is_discreet(self._reading.private):
            log_left_out(self._name, {label: counts[label] for label in dropped})

    def _stated(self, index: int) -> tuple[Labels, tuple[Note, ...]]:
        recording, timing = self._pairs[index]
        if recording.intervals:
            return placed(recording.intervals, timing, self._clock, recording.name, self._apart(index))
        if inside := _inside(recording, timing, self._reading):
            return inside, ()
        return _throughout(timing, recording.label) if recording.label else NO_LABELS, ()

    def _apart(self, index: int) -> set[str]:
        """Return the labels whose intervals must not overlap, since a moment would then have two classes."""
        if self._reading.selection.only_at_points:
            return set()
        return {label for label in self._own[index] if self._classes[label] not in (LEFT_OUT, self.background)}

    def _class_names(self, known: Sequence[str]) -> dict[str, str]:
        """Return the class of each label: one of the `known` classes, or else a spelling that the labels share."""
        reading, places = self._reading, defaultdict[str, set[str]](set)
        renaming = Renaming(reading.selection)
        renamed = {label: renaming.class_of(label) for label in ("", *self.found)}
        # The last spelling stays, and in this order a train folder comes last.
        pairs = [(one, own) for (one, _), own in zip(self._pairs, self._own, strict=True)]
        for one, own in sorted(pairs, key=lambda pair: (pair[0].split != "validation", pair[0].name.casefold())):
            if not is_private(one, reading):
                places[_place(one)] |= {renamed[label] for label in own} - {LEFT_OUT}
        if not known and reading.role != "scoring":  # a network's classes are matched later
            known = distinct_classes(list(places.values()), self._name)
        return dict(zip(renamed, respelled(renamed.values(), known), strict=True))

    def _interval_clock(self) -> IntervalClock:
        """Choose how the intervals are read. A private interval must not tip that choice for the others."""
        labelled = [(one, one.intervals, timing) for one, timing in self._pairs if one.intervals]
        public = [(rows, timing) for one, rows, timing in labelled if not is_private(one, self._reading)]
        clock = interval_clock(public or [(rows, timing) for _, rows, timing in labelled])
        if not public and all(abs(timing.origin_ns) < timing.duration_ns for *_, timing in labelled):
            return clock._replace(own_origin=True)  # either origin may fit
        return clock

    def _check_points(self) -> None:
        """Refuse labels that are all left out, and points that would be lost or taken for background."""
        reading, selection = self._reading, self._reading.selection
        if reading.every_window:
            return
        if self.found and all(name == LEFT_OUT for name in self._classes.values()):
            raise InputError(all_left_out(self._name, self.found))
        if selection.before_ns is not None:
            if not (self.found or self.background):
                raise InputError(f"{self._name} has no labelled points for data.before. {WHERE_POINTS_ARE}")
            return
        points, spans = set[str](), set[str]()
        for one, timing in self._pairs:
            for row in one.intervals or ():
                (points if row.is_point else spans).add(row.label)
            if inside := _inside(one, timing, reading):
                is_point = inside.spans[:, 0] == inside.spans[:, 1]
                points.update(inside.names[is_point].tolist())
                spans.update(inside.names[~is_point].tolist())
        events = {label for label in self.found if self._classes[label] not in (LEFT_OUT, self.background)}
        if points & events and (self.background or not spans & events):
            some = listed(sorted(points & events, key=natural_order))
            raise InputError(f"{self._name} has labels that mark a point and no interval: {some}. {NEEDS_BEFORE}")


def labels_in(recording: RecordingFile, timing: Timing, reading: Reading) -> set[str]:
    """Return a recording's labels, as they are written."""
    if recording.intervals:
        return {row.label for row in recording.intervals}
    if inside := _inside(recording, timing, reading):
        return set(inside.names.tolist())
    return {recording.label} if recording.label else set()


def without_left_out(name: str, recordings: Sequence[RecordingFile], reading: Reading) -> list[RecordingFile]:
    """Return the recordings but for those whose path has a label that is left out. Those need not even be readable."""
    renaming, counts = Renaming(reading.selection), Counter(one.label for one in recordings if one.label)
    dropped = {label: count for label, count in counts.items() if renaming.class_of(label) == LEFT_OUT}
    kept = [one for one in recordings if one.label not in dropped]
    if dropped and not kept:
        raise InputError(all_left_out(name, frozenset(dropped)))
    if dropped and not is_discreet(reading.private):
        log_left_out(name, dropped)
    return kept


def log_left_out(name: str, recordings: dict[str, int]) -> None:
    """Tell which labels are left out, given the number of recordings that have each."""
    labels = ", ".join(f"{label} ({count})" for label, count in recordings.items())
    log.info("%s: these labels are left out, in this many recordings: %s", name, labels)


def all_left_out(name: str, labels: frozenset[str]) -> str:
    """Return the message for data of which nothing is left."""
    return f"data.leave_out leaves out every label of {name}, which has {listed(sorted(labels, key=natural_order))}"


def is_private(recording: RecordingFile, reading: Reading) -> bool:
    """Tell whether a recording is private. The test set is public, and is cut as `fedta simulate` will cut it."""
    return reading.private and recording.split != "test" and not reading.every_window


def _inside(recording: RecordingFile, timing: Timing, reading: Reading) -> Labels | None:
    """Return the labels in a recording's own file. Its annotations give way to any other source of labels."""
    if not timing.annotated:
        return timing.labels if timing.labels and len(timing.labels.names) else None
    selection = reading.selection
    if recording.label or selection.intervals or not (selection.labels_inside or reading.every_window):
        return None
    labels, points = timing.labels or NO_LABELS, timing.points or Points(NO_TIMES, NO_LABELS.names)
    spans = np.r_[labels.spans, np.c_[points.times, points.times]]
    return Labels(spans, np.r_[labels.names, points.names]) if len(spans) else None


def _throughout(timing: Timing, label: str) -> Labels:
    return Labels(np.array([[0, max(timing.duration_ns, 1)]]), np.array([label]))


def _place(recording: RecordingFile) -> str:
    """Return where a recording's labels stand: in its file, or in a name that only its case tells from another."""
    if not recording.label:
        return recording.name
    path = caseless(recording.path.as_posix())
    start = path.rfind(caseless(recording.label), 0, len(path) - len(recording.path.suffix))
    return path[:start] + path[start:].partition("/")[0]
