"""Reading one table of signals: its times, its values, its gaps and its labels."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.data.files.graded import Sampled, Track
from fedta.data.repair import SENTINEL, Rows, SignalEncoder, repaired
from fedta.encoders.outliers import sentinels
from fedta.readers.notes import Note, listed
from fedta.readers.recording import TableSummary, Timing, long_gaps
from fedta.readers.tables.columns import CLOCK, LABELS_USED, mixed_sensors, why_no_signal
from fedta.readers.tables.headers import distinct_names, name_key
from fedta.readers.tables.labels import column_classes, label_column, labelled_spans, unused_labels
from fedta.readers.tables.signal_times import RowTimes, is_gap, rate_of, row_times
from fedta.readers.tables.table import Table, read_table
from fedta_hardware import InputError
from fedta_hardware.inputs import DeltaEncoder, ValueEncoder
from fedta_sim.frames import Indices

HELD_BYTES = 64 << 20
NO_ROWS = Note("hold no samples")
LEFT_OUT = "have columns that are left out"
GIVES_LABEL = "gives the label away"
Opened = tuple[Table, RowTimes]


@dataclass(frozen=True, eq=False)
class Signals(Sampled):
    """One table's signals. Its tracks lack the sentinels, and its rows are as the file has them."""

    rows: Rows = field(kw_only=True)
    lines: np.ndarray = field(kw_only=True)  # of the rows, in the file


class SignalFiles:
    """Reads tables of signals. `chosen` says that the user chose the columns, and so expects others to be left out."""

    def __init__(self, reading: Reading, chosen: bool) -> None:
        self.reading, self.chosen = reading, chosen
        self.leaks: Sequence[str] = ()  # the columns that are left out because they give the label away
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

    def read(self, recording: RecordingFile, encoder: SignalEncoder) -> Signals:
        """Read the encoder's signals."""
        if (opened := self._held.pop(recording.path, None) or self._open(recording.path)) is None:
            rows = Rows.none(len(encoder.columns))
            timing = Timing(0, rows_ns=rows.times_ns)
            return Signals(tracks_of(rows), timing, (NO_ROWS,), rows=rows, lines=rows.times_ns)
        table, times = opened
        columns, private = signal_columns(table, encoder.columns), is_private(recording, self.reading)
        summary = _summary(table, times, columns, self.leaks)
        notes = [*table.notes, *times.notes, *mixed_sensors(table)]
        if left_out := tuple(f"{name} ({why})" for name, why in summary.left_out.items()):
            hint = "data.columns chooses the signals."
            notes.append(Note(LEFT_OUT, left_out, hint=hint, level=logging.INFO if self.chosen else logging.WARNING))
        notes += unused_labels([title for n, title in enumerate(table.titles) if n not in columns], self.reading)
        for column in () if private else columns:  # a private cell must not decide whether the others are read
            table.numbers(column, may_lack=True, hint=", or leave that column out of data.columns")

        rows = rows_of(table, times, columns)
        tracks = tracks_of(_without_sentinels(rows, encoder))
        timing = timing_of(table, times, tracks)
        if private:
            timing = timing._replace(rows_ns=np.unique(rows.times_ns[np.isfinite(rows.values).any(axis=0)]))
        if isinstance(encoder, DeltaEncoder) and not self.reading.selection.cuts:  # events end with the last sample
            timing = timing._replace(duration_ns=int(rows.times_ns[-1]) + 1)
        return Signals(tracks, timing, tuple(notes), summary, rows=rows, lines=table.lines[times.order])

    def _open(self, path: Path) -> Opened | None:
        if (table := read_table(path, self.reading.table)) is None:
            return None
        table.labels = label_column(table, self.reading)
        return table, row_times(table, self.reading)


def is_private(recording: RecordingFile, reading: Reading) -> bool:
    """Tell whether a recording is private. The test set is public."""
    return reading.private and recording.split != "test"


def signal_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Return the column of each of these signals, or refuse the table if it lacks one."""
    own = {name: column for column, name in enumerate(distinct_names(table.titles))}
    keys = defaultdict(list)
    for column, title in enumerate(table.titles):
        keys[name_key(title)].append(column)
    columns = []
    for name in names:
        alike = [own[name]] if name in own else keys[name_key(name)]
        if len(alike) != 1:
            raise InputError(
                f"{table.path}, line {table.layout.header_line or table.lines[0]}: it needs one column called {name}, "
                f"and has {listed(list(own))}. Name the signals that all files have in data.columns; or name this "
                "file's columns in data.column_names, with data.header = true if they replace its own."
            )
        columns += alike
    return columns


def rows_of(table: Table, times: RowTimes, columns: list[int]) -> Rows:
    """Return these columns in order of time. A cell that is no number is missing."""
    values = np.ascontiguousarray(table.values[columns][:, times.order])
    values[np.isinf(values)] = np.nan
    return Rows(times.nanoseconds, values)


def tracks_of(rows: Rows) -> list[Track]:
    """Return each column without its missing values."""
    tracks = []
    for values in rows.values:
        known = slice(None) if np.isfinite(values).all() else np.isfinite(values)
        tracks.append(Track(rows.times_ns[known], values[known, None]))
    return tracks


def _without_sentinels(rows: Rows, encoder: SignalEncoder) -> Rows:
    if isinstance(encoder, ValueEncoder) and not encoder.scales:
        wrong = np.array([sentinels(values) for values in rows.values])
    else:
        wrong = repaired(rows, encoder).marks & SENTINEL > 0
    return Rows(rows.times_ns, np.where(wrong, np.nan, rows.values)) if wrong.any() else rows


def timing_of(table: Table, times: RowTimes, tracks: Sequence[Track] = ()) -> Timing:
    """Return a table's timing. Its last sample lasts as long as the others."""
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
    return Timing(duration_ns, period_ns, gaps, labels, times.origin_ns, unit_ns, start=times.start)


def _period_ns(times_ns: Indices) -> int:
    return max(round(1e9 / rate_hz), 1) if (rate_hz := rate_of(times_ns)) else 1


def _summary(table: Table, times: RowTimes, used: list[int], leaks: Sequence[str]) -> TableSummary:
    names, steps = distinct_names(table.titles), np.diff(times.nanoseconds)
    unused = sorted(set(range(len(names))) - set(used))
    reasons = {names[column]: why_no_signal(table, column, times) or "not among the signals" for column in unused}
    reasons |= {name: GIVES_LABEL for name in reasons if name_key(name) in map(name_key, leaks)}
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
