"""Finding columns that give the label away, such as the class's number or a one-hot column, whatever their headers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from fedta.data.files.folders import RecordingFile
from fedta.data.repair import Rows
from fedta.encoders.units import axis_triples
from fedta.readers import Recording
from fedta.readers.label_clocks import interval_clock, placed
from fedta.readers.recording import Labels, Timing
from fedta_hardware import InputError

PURE = 0.95  # the share of rows that must agree. An interval's edges may be a few rows off
ROWS_FOR_A_CHANGE = 50  # at least, in a column that changes more often than the label


def label_leaks(
    columns: Sequence[str], tables: Iterable[tuple[RecordingFile, Recording]], background: bool
) -> list[str]:
    """Return the columns that give the label away. With a `background`, the rows without a label are a class too."""
    evidence = Evidence(columns)
    for file, recording in tables:
        suspects = evidence.suspects
        if not suspects:
            break
        if not (labels := labels_of(file, recording.timing)):
            continue
        rows = Rows.of(recording, suspects)
        spans = np.searchsorted(labels.spans[:, 0], rows.times_ns, side="right") - 1
        labelled = (spans >= 0) & (rows.times_ns < labels.spans[spans, 1])
        names = np.append(labels.names, "")
        if background:
            spans, labelled = np.where(labelled, spans, len(names) - 1), np.ones_like(labelled)
        for name, values in zip(suspects, rows.values, strict=True) if labelled.any() else ():
            evidence.add(name, values[labelled], spans[labelled], names)
    # Three axes that all hold still are a coarse sensor, whose direction tells postures apart.
    triples = ({columns[axis] for axis in triple} for triple in axis_triples(columns))
    axes = set().union(*(triple for triple in triples if triple <= set(evidence.suspects)))
    return [name for name in evidence.leaks() if name not in axes]


def labels_of(recording: RecordingFile, timing: Timing) -> Labels | None:
    """Return a recording's labelled spans, wherever they come from."""
    if recording.intervals:
        try:
            clock = interval_clock([(recording.intervals, timing)])
            return placed(recording.intervals, timing, clock, recording.name)[0]
        except InputError:  # cutting the samples will say so, if it is true of the clock that suits all recordings
            return None
    if timing.labels and len(timing.labels.names):
        return timing.labels
    return Labels(np.array([[0, timing.duration_ns]]), np.array([recording.label])) if recording.label else None


class Evidence:
    """Takes labelled recordings one by one. A measured signal is cleared by the first, since it keeps changing."""

    def __init__(self, columns: Iterable[str]) -> None:
        # For each column that is still in doubt: how many rows have each class and value, and in how many recordings.
        self._rows = {name: Counter[tuple[str, float]]() for name in columns}
        self._recordings = {name: Counter[float]() for name in self._rows}

    @property
    def suspects(self) -> list[str]:
        """The columns that may yet turn out to give the label away."""
        return list(self._rows)

    def add(self, name: str, values: np.ndarray, classes: np.ndarray, names: np.ndarray) -> None:
        """Take one recording's labelled rows of a suspect. `classes` holds each row's place among the `names`."""
        values = np.nan_to_num(values, nan=np.inf)  # an empty cell may be a code too
        changes, new_class = values[1:] != values[:-1], classes[1:] != classes[:-1]
        if changes.sum() > max(2 * new_class.sum() + 2, len(values) / ROWS_FOR_A_CHANGE):
            del self._rows[name]
            return
        starts = np.flatnonzero(np.r_[True, changes | new_class])
        for start, length in zip(starts, np.diff(starts, append=len(values)), strict=True):
            self._rows[name][names[classes[start]], values[start]] += int(length)
        self._recordings[name].update(set(values[starts]))

    def leaks(self) -> list[str]:
        """Return the columns that follow from the class, and those from which the class follows."""
        return [name for name in self._rows if self._follows_the_class(name) or self._tells_the_class(name)]

    def _follows_the_class(self, name: str) -> bool:
        """Tell whether each class has one value, and not all the same."""
        by_class = defaultdict[str, Counter[float]](Counter)
        for (label, value), rows in self._rows[name].items():
            by_class[label][value] = rows
        codes = {label: max(values, key=values.__getitem__) for label, values in by_class.items()}
        pure = all(values[codes[label]] >= PURE * values.total() for label, values in by_class.items())
        return pure and len(set(codes.values())) > 1

    def _tells_the_class(self, name: str) -> bool:
        """Tell whether the column is a finer label: its values recur in other recordings, each in one class alone."""
        totals, telling, value_rows = Counter[str](), Counter[str](), Counter[float]()
        for (_, value), rows in self._rows[name].items():
            value_rows[value] += rows
        for (label, value), rows in self._rows[name].items():
            totals[label] += rows
            if rows >= PURE * value_rows[value] and self._recordings[name][value] > 1:
                telling[label] += rows
        return len(totals) > 1 and all(telling[label] >= PURE * rows for label, rows in totals.items())
