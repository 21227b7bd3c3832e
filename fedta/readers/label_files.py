"""Reading labelled intervals: one table for all recordings, or a file beside each, such as Audacity's label track."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from fedta.readers.notes import Note, listed, log
from fedta.readers.recording import DAY_NS, Labels, Timing, WallTime
from fedta.readers.tables.clock_text import clock_text, is_clock_text
from fedta.readers.tables.headers import plain_name, unit_ns_of
from fedta.readers.tables.labels import IF_A_CLASS, LABEL_HEADERS, NO_CLASS, class_name, column_classes, no_classes
from fedta.readers.tables.table import Table, read_table
from fedta.readers.tables.times import UNIX_SECONDS
from fedta.support.system import read_text
from fedta_hardware import InputError
from fedta_hardware.read_options import GUESSED

SECONDS = r"-?\d+(?:[.,]\d+)?"
AUDACITY = re.compile(rf"({SECONDS})\t({SECONDS})(?:\t(.*))?")
HEADERS = {
    "file": {"file", "filename", "recording", "path"},
    "start": {"start", "begin", "onset", "from"},
    "end": {"end", "stop", "offset", "to"},
    "label": LABEL_HEADERS,
}
AS_AUDACITY = " Or it may have no header, and tabs between those three, as Audacity writes them."
SLACK_NS = 250_000_000  # by which an interval may overhang its recording unremarked
OVERHANG = "have labelled intervals that reach beyond them, which are cut off"
OWN_CLOCK = "have a clock that does not start at zero, and their intervals are read on that clock"


class Interval(NamedTuple):
    """A labelled interval, as its file gives it."""

    start: float
    end: float
    unit_ns: float | None  # None where the header names no unit
    label: str
    where: str  # its file and line
    zero: WallTime | None = None  # the midnight from which its times count, if they are dates or times of day


def intervals_of(
    root: Path, name: str, recordings: Sequence[Path], classes: Collection[str] = ()
) -> dict[Path, list[Interval]]:
    """Return the intervals of each recording that has any, in order. `name` is data.intervals.

    The `classes`, if they are known, tell whether a label such as NULL is one of them.
    """
    if "*" in name:
        files = {path: path.parent / name.replace("*", path.stem) for path in recordings}
        found = {path: [row for _, row in _read(file, by_file=False)] for path, file in files.items() if file.is_file()}
    else:
        found = _by_recording(root / name, root, recordings) if (root / name).is_file() else {}
    labels = {row.label for rows in found.values() for row in rows}
    empty = no_classes(labels, classes, root / name)
    if empty and not classes:
        log.warning("The intervals in %s %s: %s. %s", root / name, NO_CLASS, listed(empty), IF_A_CLASS)
    found = {path: [row for row in rows if row.label not in empty] for path, rows in found.items()}
    if points := [row for rows in found.values() for row in rows if row.label and row.start == row.end]:
        log.warning(
            "%d labels mark a point and no interval, and are left out. The first is %s.", len(points), points[0].where
        )
    return {path: _in_order(intervals) for path, intervals in found.items()}


class IntervalClock(NamedTuple):
    """How a data set's intervals are read, where their headers do not say."""

    own_unit: bool  # in the unit of each recording's clock, and not in seconds
    own_origin: bool  # on that clock, and not from the recording's start

    def spans(self, intervals: Sequence[Interval], timing: Timing) -> np.ndarray:
        """Return the intervals in nanoseconds from the recording's start."""
        unit_ns = intervals[0].unit_ns or (self.own_unit and timing.unit_ns) or 1e9
        spans, zero = np.array([(row.start, row.end) for row in intervals]) * unit_ns, intervals[0].zero
        if zero and (zero.dated or (self.own_origin and timing.start)):
            return _since(_start(intervals[0], timing), zero, spans, timing.duration_ns)
        return spans - timing.origin_ns if self.own_origin else spans


def _since(start: WallTime, first: WallTime, spans_ns: np.ndarray, duration_ns: int) -> np.ndarray:
    """Return spans [span, 2], which count from `first`, as times since the `start` of a recording of this duration.

    Times without a zone are in the recording's. Times without a date get the day that is nearest to the recording.
    """
    zone_ns = (start.zone_ns or 0) if first.zone_ns is None else 0
    lead_ns = first.nanoseconds - zone_ns - start.nanoseconds
    if first.dated:
        return spans_ns + lead_ns
    spans_ns = spans_ns + lead_ns % DAY_NS
    days = np.rint((spans_ns.mean(axis=1, keepdims=True) - duration_ns / 2) / DAY_NS)
    return np.asarray(spans_ns - days * DAY_NS)


def _start(interval: Interval, timing: Timing) -> WallTime:
    """Return when a recording starts, or refuse it if that cannot be compared with this interval's time."""
    assert interval.zero
    start = timing.start
    if start is None and UNIX_SECONDS[0] < timing.origin_ns / 1e9 < UNIX_SECONDS[1]:
        start = WallTime(round(timing.origin_ns / 1000) * 1000, dated=True, zone_ns=0)
        if interval.zero.zone_ns is None:
            raise InputError(
                f"{interval.where}: the recording's clock is Unix time, so the intervals' dates need their time zone. "
                "Write them as 2026-01-31 09:30:00+01:00, or as Unix time."
            )
    if start is None or (interval.zero.dated and not start.dated):
        raise InputError(
            f"{interval.where}: the interval has a date, and its recording has no usable clock with dates. Give "
            "seconds from the recording's start."
        )
    if interval.zero.zone_ns is not None and start.zone_ns is None:
        raise InputError(
            f"{interval.where}: the interval has a time zone, and its recording's clock has none. Write the times as "
            "that clock shows them, without a zone."
        )
    return start


def interval_clock(labelled: Sequence[tuple[Sequence[Interval], Timing]]) -> IntervalClock:
    """Choose one reading for all recordings' intervals: that by which most of their time lies within the recordings.

    Seconds are preferred, since a smaller unit makes anything fit. The recordings' own clocks win a tie.
    """

    def fit(clock: IntervalClock) -> float:
        return float(np.mean([_share_inside(clock.spans(*pair), pair[1]) for pair in labelled] or [1]))

    in_seconds, in_own = (
        max((IntervalClock(unit, origin) for origin in (True, False)), key=fit) for unit in (False, True)
    )
    return in_own if fit(in_seconds) < 0.1 and fit(in_own) > 0.9 else in_seconds


def placed(
    intervals: Sequence[Interval], timing: Timing, clock: IntervalClock, recording: str
) -> tuple[Labels, tuple[Note, ...]]:
    """Return one recording's intervals in its own time, cut to its length."""
    spans, slack, duration = clock.spans(intervals, timing), SLACK_NS + timing.period_ns, timing.duration_ns
    inside = (spans[:, 0] < duration) & (spans[:, 1] > 0)
    if not inside.any() or _share_inside(spans, timing) < 0.05:
        hint = "name the unit in the header, as in start_ms and end_ms"
        if intervals[0].zero:
            hint = "times on its own clock, with any dates in both files written as 2026-01-31"
        raise InputError(
            f"{intervals[0].where}: the intervals lie outside {recording}, which lasts {duration / 1e9:.4g} s. Give "
            f"seconds from its start, or {hint}."
        )
    if not timing.period_ns and spans.max() < 2 * duration:  # events may be silent before their recording ends
        inside, duration = spans[:, 1] > 0, max(duration, int(spans.max()))
    notes: tuple[Note, ...] = ()
    if spans.min() < -slack or spans.max() > duration + slack:
        notes += (Note(OVERHANG, hint="Check their unit."),)
    # Counted from the recording's start, they might fit too.
    from_start = clock._replace(own_origin=False).spans(intervals, timing)
    if np.abs(from_start - spans).max() > slack and from_start.min() < duration:
        notes += (Note(OWN_CLOCK),)
    order = np.flatnonzero(inside)[spans[inside, 0].argsort(stable=True)]  # times after midnight come last
    if clock.own_origin and timing.start:
        _check_days([intervals[row] for row in order.tolist()], spans[order], duration, recording)
    names = np.array([row.label for row in intervals])
    return Labels(np.rint(spans[order].clip(0, duration)).astype(np.int64), names[order]), notes


def _check_days(intervals: Sequence[Interval], spans: np.ndarray, duration_ns: int, recording: str) -> None:
    """Refuse times of day that fit two days of a recording, or that overlap across midnight."""
    if not intervals[0].zero or intervals[0].zero.dated:
        return
    middles = spans.mean(axis=1)
    if (twice := (middles > DAY_NS) | (middles + DAY_NS < duration_ns)).any():
        raise InputError(
            f"{intervals[int(twice.argmax())].where}: {recording} passes that time of day more than once. Give the "
            "intervals with their dates, or in seconds from its start."
        )
    if (overlaps := spans[1:, 0] < spans[:-1, 1]).any():
        first = int(overlaps.argmax())
        raise _overlap(intervals[first + 1], intervals[first])


def _share_inside(spans: np.ndarray, timing: Timing) -> float:
    """Return the share of the spans' time that lies within the recording, or 0 if most are too short for a sample."""
    if np.median(np.diff(spans)) < timing.period_ns:
        return 0.0
    slack = SLACK_NS + timing.period_ns
    return float(np.diff(spans.clip(-slack, timing.duration_ns + slack)).sum() / max(np.diff(spans).sum(), 1))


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
    return found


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
    (starts, unit_ns, zero), (ends, end_unit_ns, end_zero) = (_times(table, edge) for edge in ("start", "end"))
    if unit_ns and end_unit_ns:
        ends = ends * (end_unit_ns / unit_ns)
    if zero and end_zero:
        ends = ends + (end_zero.nanoseconds - zero.nanoseconds)
        ends[starts - ends > DAY_NS / 2] += DAY_NS  # as from 23:59 to 00:01
    names = pl.concat(table.cells(_column(table, "file"))) if by_file else [""] * len(starts)
    rows = zip(names, starts, ends, column_classes(table, _column(table, "label")), table.lines, strict=True)
    return [
        (name, Interval(start, end, unit_ns or end_unit_ns, label, f"{path}, line {line}", zero))
        for name, start, end, label, line in rows
    ]


def _audacity_label(line: str, where: str) -> Interval:
    if not (match := AUDACITY.fullmatch(line)):
        raise InputError(f"{where} is not a start, an end and a label with tabs between them, as Audacity writes.")
    start, end = (float(match[group].replace(",", ".")) for group in (1, 2))
    return Interval(start, end, 1e9, class_name(match[3] or ""), where)


def _column(table: Table, meaning: str) -> int:
    words = [set(plain_name(header).split()) for header in table.headers]
    found = [column for column, own in enumerate(words) if own & HEADERS[meaning]]
    found = [column for column in found if words[column] == {meaning}] or found
    if len(found) != 1:
        raise InputError(f"{table.path} needs one column called {meaning}, and has {listed(table.headers)}.")
    return found[0]


def _times(table: Table, edge: str) -> tuple[np.ndarray, float | None, WallTime | None]:
    """Return the intervals' starts or ends, their unit, and the midnight from which any times of day count."""
    column = _column(table, edge)
    if is_clock_text(table, column):
        text = clock_text(table, column)
        zero = text.earliest and text.earliest.moved(-int(text.nanoseconds.min()))
        return text.nanoseconds.astype(float), 1, zero
    header = table.headers[column]
    if {"sample", "samples", "index", "row", "frame"}.intersection(plain_name(header).split()):
        raise InputError(f"{table.path}: {header} counts samples, and intervals need times. Give them in seconds.")
    numbers = table.numbers(column, hint=": it needs seconds from the recording's start")
    return numbers, unit_ns_of(f"time {header}"), None


def _in_order(intervals: list[Interval]) -> list[Interval]:
    """Sort one recording's intervals, leave out points and those without a label, and refuse any that overlap."""
    ordered: list[Interval] = []
    for row in sorted(row for row in intervals if row.label and row.start != row.end):
        if row.end < row.start:
            raise InputError(f"{row.where}: the interval must end after it starts. Fix or delete that line.")
        if ordered and row.start < ordered[-1].end - 1e-6 * (row.end - row.start):  # beyond a float's rounding
            raise _overlap(row, ordered[-1])
        ordered.append(row._replace(start=max(row.start, ordered[-1].end)) if ordered else row)
    return ordered


def _overlap(one: Interval, other: Interval) -> InputError:
    return InputError(
        f"{one.where}: the interval overlaps that of {other.where}, and a moment can have only one label. Fix one of "
        "them."
    )
