"""Reading one table of signals: its times, its values without the bad ones, its gaps and its labels."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import TableSummary
from fedta.data.files.graded import Sampled, Track
from fedta.data.files.outliers import isolated, sentinels
from fedta.data.files.signal_survey import signal_columns
from fedta.data.notes import Note
from fedta.data.tables.columns import CLOCK, LABELS_USED, mixed_sensors, why_no_signal
from fedta.data.tables.labels import column_classes, label_column, labelled_spans, unused_labels
from fedta.data.tables.signal_times import RowTimes, is_gap, rate_of, row_times
from fedta.data.tables.table import Table, read_table
from fedta.data.tables.titles import distinct_names
from fedta.data.windows import Timeline, long_gaps
from fedta_sim.frames import Indices

HELD_BYTES = 64 << 20
SUSPECT, IMPOSSIBLE = 200, 10_000  # thresholds from a recording's median, beyond which an isolated value is so
NO_ROWS = Note("hold no samples")
LACKING = "lack some values, which are bridged"
ABSENT = "have signals without any value, which send nothing"
BRIDGED = "have sentinels or outliers, which are taken as missing and bridged"
FAR = "have values far from all others, which are kept"
FLAT = "have signals that never change"
LEFT_OUT = "have columns that are left out"
Opened = tuple[Table, RowTimes]


class SignalFiles:
    """Reads tables of signals. `chosen` says that the user chose the columns, and so expects others to be left out."""

    def __init__(self, reading: Reading, chosen: bool) -> None:
        self.reading, self.chosen = reading, chosen
        self._held, self._size = dict[Path, Opened](), 0

    def peek(self, path: Path) -> Opened | None:
        """Open a table, or return None if it has no rows. The first ones are kept for `read`."""
        opened = self._held.get(path) or self._open(path)
        if opened and path not in self._held and self._size < HELD_BYTES:
            self._held[path], self._size = opened, self._size + path.stat().st_size
        return opened

    def peek_all(self, paths: Iterable[Path]) -> Iterator[Opened]:
        """Open the tables that have rows."""
        return filter(None, map(self.peek, paths))

    def forget(self) -> None:
        """Free the tables that `peek` kept."""
        self._held.clear()

    def read(self, path: Path, names: Sequence[str], thresholds: Sequence[float] = ()) -> tuple[Sampled, Indices]:
        """Read these signals. Also return the lines [signal, 2] of their least and largest values.

        With the `thresholds` of delta modulation, outliers that would flood a recording with events are left out.
        """
        lines = np.zeros((len(names), 2), np.int64)
        if (opened := self._held.pop(path, None) or self._open(path)) is None:
            empty = [Track(np.zeros(0, np.int64), np.zeros((0, 1)))] * len(names)
            return Sampled(empty, Timeline(0), (NO_ROWS,) * (not thresholds)), lines
        table, times = opened
        columns = signal_columns(table, names)
        summary, notes = _summary(table, times, columns), [*table.notes, *times.notes, *mixed_sensors(table)]
        if left_out := tuple(f"{name} ({why})" for name, why in summary.left_out.items()):
            cure = "data.columns chooses the signals."
            notes.append(Note(LEFT_OUT, left_out, cure=cure, level=logging.INFO if self.chosen else logging.WARNING))
        notes += unused_labels([title for n, title in enumerate(table.titles) if n not in columns], self.reading)
        tracks = []
        for channel, column in enumerate(columns):
            values = _cleaned(table, column, thresholds[channel] if thresholds else None, notes)
            if not np.isnan(values).all():
                lines[channel] = table.lines[[np.nanargmin(values), np.nanargmax(values)]]
            values = values[times.order]
            known = slice(None) if np.isfinite(values).all() else np.isfinite(values)
            tracks.append(Track(times.nanoseconds[known], values[known, None]))
        timeline = _timeline(table, times, tracks)
        if self.reading.private:
            timeline = timeline._replace(rows_ns=np.unique(np.concatenate([track.times_ns for track in tracks])))
        return Sampled(tracks, timeline, tuple(notes), summary), lines

    def _open(self, path: Path) -> Opened | None:
        if (table := read_table(path, self.reading.table)) is None:
            return None
        table.labels = label_column(table, self.reading)
        return table, row_times(table, self.reading)


def _timeline(table: Table, times: RowTimes, tracks: Sequence[Track]) -> Timeline:
    """Return a table's timeline. Its last sample lasts as long as the others."""
    period_ns = _period_ns(times.nanoseconds)
    duration_ns = int(times.nanoseconds[-1]) + period_ns
    sparse = [track.times_ns for track in tracks if 0 < len(track.times_ns) < len(times.nanoseconds)]
    gaps = np.concatenate([long_gaps(own, _period_ns(own), duration_ns) for own in (times.nanoseconds, *sparse)])
    labels = None
    if table.labels is not None:
        labels = labelled_spans(
            column_classes(table, table.labels), times.order, times.nanoseconds, duration_ns, period_ns
        )
    in_numbers = times.column is not None and np.isfinite(table.values[times.column, 0])
    unit_ns = times.unit_ns if in_numbers else None
    return Timeline(duration_ns, period_ns, gaps, labels, times.origin_ns, unit_ns, start=times.start)


def _period_ns(times_ns: Indices) -> int:
    return max(round(1e9 / rate_hz), 1) if (rate_hz := rate_of(times_ns)) else 1


def _cleaned(table: Table, column: int, threshold: float | None, notes: list[Note]) -> np.ndarray:
    """Return a signal with NaN for its sentinels and outliers, and add what the user should know to `notes`."""
    values = table.numbers(column, may_lack=True, cure=", or leave that column out of data.columns")
    title, lacking, wrong = table.titles[column], np.isnan(values), sentinels(values)
    suspect = np.zeros_like(wrong)
    if threshold and (suspect := isolated(np.where(wrong, np.nan, values) if wrong.any() else values)).any():
        distance = np.abs(values - np.nanmedian(values[~wrong])) / threshold
        wrong |= suspect & (distance > IMPOSSIBLE)
        suspect &= ~wrong & (distance > SUSPECT)
    for text, marked, cure in (
        (ABSENT if lacking.all() else LACKING, lacking, ""),
        (BRIDGED, wrong, ""),
        (FAR, suspect, "Empty any wrong cell."),
    ):
        if marked.any():
            subject = title if marked is lacking else f"{title} = {values[marked.argmax()]:g}"
            notes.append(Note(text, (subject,), int(table.lines[marked.argmax()]), cure))
    if len(values) > 1 and np.fmin.reduce(values) == np.fmax.reduce(values):
        notes.append(Note(FLAT, (title,), cure="If that is a fault, leave them out of data.columns."))
    return np.where(wrong, np.nan, values) if wrong.any() else values


def _summary(table: Table, times: RowTimes, used: list[int]) -> TableSummary:
    names, steps = distinct_names(table.titles), np.diff(times.nanoseconds)
    unused = sorted(set(range(len(names))) - set(used))
    reasons = {names[column]: why_no_signal(table, column, times) or "not among the signals" for column in unused}
    gaps = steps[is_gap(steps)]
    return TableSummary(
        file=str(table.path),
        header_line=table.layout.header_line,
        clock=None if times.column is None or times.unit_ns is None else table.titles[times.column],
        unit_seconds=None if not times.unit_ns or np.isinf(table.values[times.column, 0]) else times.unit_ns / 1e9,
        rate_hz=rate_of(times.nanoseconds) or None,
        gaps=len(gaps),
        longest_gap_seconds=int(gaps.max(initial=0)) / 1e9,
        columns=[names[column] for column in used],
        left_out={name: why for name, why in reasons.items() if why not in (CLOCK, LABELS_USED)},
    )
