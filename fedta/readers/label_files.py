"""Reading labelled intervals: one table for all recordings, or a file beside each, such as Audacity's label track."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from fedta.readers.notes import listed, log
from fedta.readers.recording import DAY_NS, WallTime
from fedta.readers.tables.clock_text import clock_text, is_clock_text
from fedta.readers.tables.headers import plain_name, unit_ns_of
from fedta.readers.tables.labels import (
    IF_A_CLASS,
    LABEL_HEADERS,
    NO_CLASS,
    NOT_AVAILABLE,
    class_name,
    column_classes,
    no_classes,
)
from fedta.readers.tables.table import Table, read_table
from fedta.support.system import read_text
from fedta_hardware import InputError
from fedta_hardware.read_options import GUESSED

SECONDS = r"-?\d+(?:[.,]\d+)?"
AUDACITY = re.compile(rf"({SECONDS})\t({SECONDS})(?:\t(.*))?")
# The words that a column's header may have. Each set counts only where no header has a word of an earlier one.
HEADERS = {
    "file": [{"file", "filename", "recording", "path"}, {"record"}],
    "start": [{"start", "begin", "onset", "from"}, {"time", "timestamp", "datetime", "seconds", "t"}, {"sample"}],
    "end": [{"end", "stop", "offset", "to"}],
    "duration": [{"duration", "dur", "length"}],
    "label": [
        LABEL_HEADERS,
        {"type"},
        {"description"},
        {"symbol", "stage", "event", "marker"},
        {"name", "text", "value"},
    ],
}
SAMPLES = {"sample", "samples", "index", "row"}
NAMELESS = "event"  # the label of rows that have only times
AS_AUDACITY = " Or it may have no header, and tabs between those three, as Audacity writes them."


class Interval(NamedTuple):
    """A labelled interval, as its file gives it."""

    start: float
    end: float
    unit_ns: float | None  # None where the header names no unit
    label: str
    where: str  # its file and line
    zero: WallTime | None = None  # the midnight from which its times count, if they are dates or times of day
    lasts_ns: float = 0  # beyond `end`: a duration that has a unit of its own
    in_samples: bool = False  # its times number the recording's rows

    @property
    def is_point(self) -> bool:
        """Whether it marks an instant."""
        return self.start == self.end and not self.lasts_ns


class Times(NamedTuple):
    """A column of times, with the fields of `Interval` that say what they mean."""

    values: np.ndarray
    unit_ns: float | None
    zero: WallTime | None
    in_samples: bool = False


def intervals_of(
    root: Path, name: str, recordings: Sequence[Path], classes: Collection[str] = ()
) -> dict[Path, list[Interval]]:
    """Return the intervals and points of each recording that has a file of them, in order. `name` is data.intervals.

    The `classes`, if they are known, tell whether a label such as NULL is one of them.
    """
    if "*" in name:
        files = {path: _beside(path, name) for path in recordings}
        found = {path: [row for _, row in _read(file, by_file=False)] for path, file in files.items() if file.is_file()}
    else:
        found = _by_recording(root / name, root, recordings) if (root / name).is_file() else {}
    labels = {row.label for rows in found.values() for row in rows}
    empty = no_classes(labels, classes, root / name)
    if empty and not classes:
        log.warning("The intervals in %s %s: %s. %s", root / name, NO_CLASS, listed(empty), IF_A_CLASS)
    return {path: sorted(row for row in rows if row.label not in ("", *empty)) for path, rows in found.items()}


def _beside(recording: Path, name: str) -> Path:
    """Return a recording's own file of intervals. In BIDS, that of x_eeg.edf is x_events.tsv."""
    file = recording.parent / name.replace("*", recording.stem)
    if name.startswith("*_events.") and not file.is_file():
        return recording.parent / name.replace("*", recording.stem.rpartition("_")[0])
    return file


def _by_recording(table: Path, root: Path, recordings: Sequence[Path]) -> dict[Path, list[Interval]]:
    """Match each row to a recording, by its path or by any ending of that, with or without the suffix."""
    known, found, unknown = defaultdict[str, set[Path]](set), defaultdict(list), []
    for path in recordings:
        parts = (root.resolve().name, *path.relative_to(root).parts)
        for ending in (PurePosixPath(*parts[first:]) for first in range(len(parts))):
            known[_key(str(ending))].add(path)
            known[_key(str(ending.with_suffix("")))].add(path)
    known |= {_key(path.relative_to(root).as_posix()): {path} for path in recordings}
    for name, row in _read(table, by_file=True):
        names = _key(name).split("/")  # an absolute path may be from another machine
        endings = ("/".join(names[first:]) for first in range(len(names) if PureWindowsPath(name).anchor else 1))
        paths = next(filter(None, map(known.get, endings)), set())
        if len(paths) > 1:
            raise InputError(f"{row.where}: {len(paths)} recordings are called {name}. Give its path from data.path.")
        if paths:
            found[next(iter(paths))].append(row)
        elif not (root / name).is_file():
            unknown.append(name)
    if unknown:
        if not found:
            raise InputError(f"{table} names none of the recordings in {root}. Its first is {unknown[0]}.")
        log.warning("%s names files that are not in %s: %s", table, root, listed(list(dict.fromkeys(unknown))))
    return {path: found[path] for path in recordings}


def _key(name: str) -> str:
    return normalize("NFC", name).replace("\\", "/").removeprefix("./").casefold()


def _read(path: Path, by_file: bool) -> list[tuple[str, Interval]]:
    """Return each row's recording and interval. The recording is "" in a file that is not `by_file`."""
    lines = [] if by_file else list(enumerate(read_text(path).splitlines(), start=1))
    lines = [(number, line) for number, line in lines if line.strip() and not line.startswith("\\")]  # frequencies
    if lines and AUDACITY.fullmatch(lines[0][1]):
        return [("", _audacity_label(line, f"{path}, line {number}")) for number, line in lines]
    try:
        table = read_table(path, GUESSED)
    except InputError as error:
        if "data." not in str(error):
            raise
        # The settings that fix a recording's table do not apply to this one.
        headers, otherwise = ("file, start", "") if by_file else ("start", AS_AUDACITY)
        raise InputError(f"{path} needs the header {headers}, end and label above its rows.{otherwise}") from None
    if table is None:
        return []
    columns = _columns(table, by_file)
    starts = _times(table, columns["start"])
    ends, lasts_ns = _ends(table, columns, starts)
    if (backwards := (ends < starts.values) | (lasts_ns < 0)).any():
        line = table.lines[backwards.argmax()]
        raise InputError(f"{path}, line {line}: the interval must end after it starts. Fix or delete that line.")
    if (timeless := np.isnan(starts.values)).any():
        log.warning("%s: rows without a time are left out. The first is line %d.", path, table.lines[timeless][0])
    names = pl.concat(table.cells(columns["file"])) if by_file else [""] * len(ends)
    labels = column_classes(table, columns["label"]) if "label" in columns else [NAMELESS] * len(ends)
    unit_ns = starts.unit_ns or (_times(table, columns["end"]).unit_ns if "end" in columns else None)
    rows = zip(names, starts.values, ends, labels, table.lines, lasts_ns, strict=True)
    return [
        (name, Interval(start, end, unit_ns, label, f"{path}, line {line}", starts.zero, lasts, starts.in_samples))
        for name, start, end, label, line, lasts in rows
        if not np.isnan(start)
    ]


def _audacity_label(line: str, where: str) -> Interval:
    if not (match := AUDACITY.fullmatch(line)):
        raise InputError(f"{where} is not a start, an end and a label with tabs between them, as Audacity writes.")
    start, end = (float(match[group].replace(",", ".")) for group in (1, 2))
    if end < start:
        raise InputError(f"{where}: the interval must end after it starts. Fix or delete that line.")
    return Interval(start, end, 1e9, class_name(match[3] or ""), where)


def _columns(table: Table, by_file: bool) -> dict[str, int]:
    """Return the column of each meaning that the table has."""
    words, columns = [set(plain_name(header).split()) for header in table.headers], dict[str, int]()
    for meaning in ("file", "end", "duration", "start", "label") if by_file else ("end", "duration", "start", "label"):
        for wanted in HEADERS[meaning]:
            found = [column for column, own in enumerate(words) if own & wanted and column not in columns.values()]
            found = [column for column in found if words[column] == {meaning}] or found
            if meaning in ("start", "end", "duration"):  # some tables give each time in seconds and in samples
                found = [column for column in found if not words[column] & SAMPLES] or found
            if found:
                break
        only_times = meaning == "label" and len(columns) == len(words)
        if len(found) > 1 or not (found or meaning in ("end", "duration") or only_times):
            raise InputError(f"{table.path} needs one column called {meaning}, and has {listed(table.headers)}.")
        if found:
            columns[meaning] = found[0]
    return columns


def _times(table: Table, column: int, may_lack: bool = False) -> Times:
    """Return a column of times, with NaN where one is not available."""
    if is_clock_text(table, column):
        text = clock_text(table, column)
        zero = text.earliest and text.earliest.moved(-int(text.nanoseconds.min()))
        return Times(text.nanoseconds.astype(float), 1, zero)
    header = table.headers[column]
    words = set(plain_name(header).split())
    if "frame" in words:
        raise InputError(f"{table.path}: {header} counts frames, and intervals need times. Give them in seconds.")
    absent = pl.concat(table.cells(column)).is_in([*NOT_AVAILABLE, *([""] if may_lack else [])]).to_numpy()
    if (wrong := ~np.isfinite(table.values[column]) & ~absent).any():
        raise table.no_number(int(wrong.argmax()), column, ": it needs seconds from the recording's start")
    unit_ns = unit_ns_of(f"time {header}")
    return Times(np.where(absent, np.nan, table.values[column]), unit_ns, None, bool(words & SAMPLES and not unit_ns))


def _ends(table: Table, columns: dict[str, int], starts: Times) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `Interval.end` and `Interval.lasts_ns`. A row without an end or a duration is a point."""
    nothing = np.zeros(len(starts.values))
    if "end" in columns:
        ends = _times(table, columns["end"])
        values = ends.values
        if starts.in_samples != ends.in_samples and (starts.unit_ns or ends.unit_ns or ends.in_samples):
            raise InputError(f"{table.path} must give both the start and the end in samples, or both as times.")
        if starts.unit_ns and ends.unit_ns:
            values = values * (ends.unit_ns / starts.unit_ns)
        if starts.zero and ends.zero:
            values = values + (ends.zero.nanoseconds - starts.zero.nanoseconds)
            values[starts.values - values > DAY_NS / 2] += DAY_NS  # as from 23:59 to 00:01
        return np.where(np.isnan(values), starts.values, values), nothing
    if "duration" not in columns:
        return starts.values, nothing
    durations = _times(table, columns["duration"], may_lack=True)
    values = np.nan_to_num(durations.values)
    if durations.in_samples and not starts.in_samples:
        raise InputError(f"{table.path} must give both the start and the duration in samples, or both as times.")
    if durations.unit_ns or is_clock_text(table, columns["start"]):
        return starts.values, values * (durations.unit_ns or 1e9)
    return starts.values + values, nothing
