"""What every reader returns: sampled signals, events or sound, with their timing and labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fedta.readers.column_patterns import matching
from fedta.readers.notes import Note, listed
from fedta_hardware import InputError

DAY_NS = 24 * 3600 * 10**9
GAP_NS, GAP_SAMPLES = 250_000_000, 10  # a gap is long if it exceeds both
CLOCK, LABELS_USED = "the clock", "the labels"  # what a column may be instead of a signal
GROUPS = "the person, the trial or the channel"
IN_USE = (CLOCK, LABELS_USED, GROUPS)  # such a column is not left out, though it is no signal
NO_TIMES, NO_SPANS = np.zeros(0, np.int64), np.zeros((0, 2), np.int64)


@dataclass(frozen=True)
class TableSummary:
    """What the reader took from one table, for `fedta check` to show."""

    file: str
    header_line: int | None = None
    clock: str | None = None  # None where a sample rate gives the times
    unit_seconds: float | None = None  # of the clock's numbers; None where it is written as text
    columns: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # each column's reason
    rate_hz: float | None = None  # this and the gaps are for signals only
    gaps: int = 0
    longest_gap_seconds: float = 0.0
    own_rate: bool = False  # the file states the sample rate that gives its times


class Labels(NamedTuple):
    """A recording's labelled spans, in order. Those of a column never overlap, but annotations and intervals may."""

    spans: np.ndarray  # [span, 2]: its start and end, in nanoseconds
    names: np.ndarray


class Points(NamedTuple):
    """A recording's labelled instants, such as heartbeats, in order."""

    times: np.ndarray  # in nanoseconds
    names: np.ndarray


class WallTime(NamedTuple):
    """A time of day, perhaps with a date and a time zone."""

    nanoseconds: int  # since 1970 if it is dated, and otherwise since midnight. In UTC if it has a zone
    dated: bool
    zone_ns: int | None = None  # by which the zone is ahead of UTC

    def moved(self, by_ns: int) -> "WallTime":
        """Return the time that is this much later."""
        return self._replace(nanoseconds=self.nanoseconds + by_ns)


class Timing(NamedTuple):
    """What must be known of a recording in order to cut it. It is small, and is kept when the rows are dropped."""

    duration_ns: int
    period_ns: int = 0  # between samples; events have none
    gaps: np.ndarray = NO_SPANS  # the long ones, which may overlap
    labels: Labels | None = None  # from a label column, or from the file's own annotations
    origin_ns: float = 0  # what the file's own clock shows at time zero
    unit_ns: float | None = None  # of that clock
    rows_ns: np.ndarray | None = None  # the times of a private table's rows, but for those without any value
    start: WallTime | None = None  # time zero, if the file's clock shows the time of day
    points: Points | None = None  # from the file's own annotations
    annotated: bool = False  # its labels are annotations, which have their own times, and no column's
    rows: int = 0  # of sampled signals
    trial_starts: np.ndarray = NO_TIMES  # of all but the first, where trials follow each other with a gap between

    @property
    def label_names(self) -> set[str]:
        """The labels in the recording's label column or annotations."""
        return {name for own in (self.labels, self.points) if own for name in own.names.tolist()}


class Coordinates(NamedTuple):
    """Where each event is on its sensor."""

    x: np.ndarray
    y: np.ndarray | None = None
    p: np.ndarray | None = None  # the polarity, 0 or 1
    sensor: tuple[int, ...] | None = None  # its shape, where the file gives it


class Sound(NamedTuple):
    """Audio, with its channels averaged. It is decoded when it is needed, since an hour of it would fill the memory."""

    rate_hz: int
    peak: float  # of any channel. Full scale is 1
    blocks: Callable[..., Iterator[np.ndarray]]  # yields all samples, or those from `start_ns` to `end_ns`


@dataclass(frozen=True, eq=False)
class Recording:
    """One recording, which has either `values`, `events` or `sound`. All times are nanoseconds from its start."""

    timing: Timing
    times_ns: np.ndarray  # of each row of values, ascending; or of each event, in the file's order
    values: np.ndarray | None = None  # [column, row], with NaN where one is missing
    events: Coordinates | None = None
    sound: Sound | None = None
    names: tuple[str, ...] = ()  # of the columns of values
    headers: tuple[str, ...] = ()  # the same as a table writes them, where that differs
    units: tuple[str, ...] = ()  # of the same, if the file states any
    joined: bool = False  # the rows are the times of several clocks, so one that holds no value is no sample
    not_signals: Mapping[str, str] = field(default_factory=dict)  # what such a column is instead, such as the clock
    bad_cells: Mapping[str, str] = field(default_factory=dict)  # the error to give if such a column is used
    notes: tuple[Note, ...] = ()
    source: str = "the array"  # what messages call it, which is a file's path
    lines: np.ndarray | None = None  # of each row or event, in a text file
    table: TableSummary | None = None
    person: str | None = None  # whom a table's rows name
    trial: str = ""  # likewise
    named_by_rows: bool = False  # the names of its signals are cells of a long table, and no headers

    @classmethod
    def sampled(cls, times_ns: np.ndarray, values: np.ndarray, names: Sequence[str], **others: Any) -> Self:
        """Return signals [column, row] with ascending times from zero. The last row lasts as long as the others."""
        times_ns, period_ns = np.asarray(times_ns, np.int64), period_of(times_ns)
        timing = Timing(int(times_ns[-1]) + period_ns, period_ns, rows=len(times_ns)) if len(times_ns) else Timing(0)
        return cls(timing, times_ns, names=tuple(names), **others).with_values(np.asarray(values, np.float64))

    def with_values(self, values: np.ndarray) -> Self:
        """Return the recording with other values at the same times, and with the long gaps that any column then has."""
        sparse = [self.times_ns[known] for known in np.isfinite(values) if known.any() and not known.all()]
        gaps = [long_gaps(own, period_of(own), self.timing.duration_ns) for own in (self.times_ns, *sparse)]
        return replace(self, values=values, timing=self.timing._replace(gaps=np.concatenate(gaps)))

    def columns_of(self, names: Sequence[str]) -> list[int]:
        """Return the column of each of these signals, by a pattern or in any spelling, or refuse the recording."""
        own, columns = self.names, []
        for name in names:
            alike = matching(name, self.headers or own, own)
            if len(alike) > 1:  # a pattern does not mean the clock or the labels
                alike = [column for column in alike if self.not_signals.get(own[column]) not in IN_USE]
            if len(alike) != 1:
                line = (self.table and self.table.header_line) or self.line(0)
                where = f"{self.source}, line {line}" if line else self.source
                raise InputError(
                    f"{where}: it needs one column called {name}, and has {listed(list(own))}. Name the signals that "
                    "all files have in data.columns; or name this file's columns in data.column_names, with "
                    "data.header = true if they replace its own."
                )
            columns += alike
        return columns

    def line(self, row: int) -> int | None:
        """Return the line of a row or an event, or None if the file has no lines."""
        return None if self.lines is None else int(self.lines[row])


NO_EVENTS = Recording(Timing(1), NO_TIMES, events=Coordinates(NO_TIMES))


def long_gaps(times_ns: np.ndarray, period_ns: int, duration_ns: int) -> np.ndarray:
    """Return the spans in which a signal with these sample times is missing for too long to be interpolated."""
    ends, starts = np.r_[times_ns, duration_ns], np.r_[0, times_ns]
    long = np.flatnonzero(ends - starts > max(GAP_NS, GAP_SAMPLES * period_ns))
    return np.stack([starts[long] + period_ns * (long > 0), ends[long]], axis=1)


def is_gap(steps: np.ndarray) -> np.ndarray:
    """Mark the steps between times that are so long that samples must be missing."""
    forward = steps[:100_000][steps[:100_000] > 0]
    if not len(forward):
        return steps > 0
    long = forward[forward > 1.9 * np.median(forward)]
    in_packets = len(long) > max(2, len(forward) / 50) and long.sum() > 0.6 * forward.sum()
    return np.asarray(steps > 1.9 * np.median(long if in_packets else forward))


def rate_of(times_ns: np.ndarray) -> float:
    """Return the sample rate of ascending times in Hz, leaving out their gaps."""
    steps = np.diff(times_ns[:100_000])
    steps = steps[~is_gap(steps)]
    return float(1e9 * len(steps) / max(steps.sum(), 1))


def period_of(times_ns: np.ndarray) -> int:
    """Return the time from one sample to the next, which is at least a nanosecond."""
    rate_hz = rate_of(times_ns)
    return max(round(1e9 / rate_hz), 1) if rate_hz else 1
