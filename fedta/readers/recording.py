"""What every reader returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedta.readers.tables.wall_clock import WallTime
from fedta_sim.frames import Indices

GAP_NS, GAP_SAMPLES = 250_000_000, 10  # a gap is long if it exceeds both
NO_SPANS = np.zeros((0, 2), np.int64)


@dataclass(frozen=True)
class TableSummary:
    """What the reader took from one table, for `fedta check` to show."""

    file: str
    header_line: int | None
    clock: str | None  # None where data.rate_hz gives the times
    unit_seconds: float | None  # of the clock's numbers; None where it is written as text
    columns: list[str]
    left_out: dict[str, str]  # each column's reason
    rate_hz: float | None = None  # this and the gaps are for signals only
    gaps: int = 0
    longest_gap_seconds: float = 0.0


class Labels(NamedTuple):
    """A recording's labelled spans, in order and without overlap."""

    spans: Indices  # [span, 2]: its start and end, in nanoseconds
    names: np.ndarray


class Timing(NamedTuple):
    """What must be known of a recording in order to cut it."""

    duration_ns: int
    period_ns: int = 0  # between samples; events have none
    gaps: Indices = NO_SPANS  # the long ones, which may overlap
    labels: Labels | None = None  # from a label column
    origin_ns: float = 0  # what the file's own clock shows at time zero
    unit_ns: float | None = None  # of that clock
    rows_ns: Indices | None = None  # the times of a private table's rows, in order, but for those without any value
    start: WallTime | None = None  # time zero, if the file's clock shows the time of day


def long_gaps(times_ns: Indices, period_ns: int, duration_ns: int) -> Indices:
    """Return the spans in which a signal with these sample times is missing for too long to be interpolated."""
    ends, starts = np.r_[times_ns, duration_ns], np.r_[0, times_ns]
    long = np.flatnonzero(ends - starts > max(GAP_NS, GAP_SAMPLES * period_ns))
    return np.stack([starts[long] + period_ns * (long > 0), ends[long]], axis=1)
