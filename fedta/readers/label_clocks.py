"""Placing the intervals of a label file in their recording's own time, whichever clock and unit they have."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fedta.readers.label_files import Interval
from fedta.readers.notes import Note
from fedta.readers.recording import DAY_NS, Labels, Timing, WallTime
from fedta.readers.tables.times import UNIX_SECONDS
from fedta_hardware import InputError

SLACK_NS = 250_000_000  # by which an interval may overhang its recording unremarked
ROUNDING_NS = 1_500_000  # by which intervals may overlap, as rounded onsets and durations do
OVERHANG = "have labelled intervals that reach beyond them, which are cut off"
OWN_CLOCK = "have a clock that does not start at zero, and their intervals are read on that clock"


class IntervalClock(NamedTuple):
    """How a data set's intervals are read, where their headers do not say."""

    own_unit: bool  # in the unit of each recording's clock, and not in seconds
    own_origin: bool  # on that clock, and not from the recording's start

    def spans(self, intervals: Sequence[Interval], timing: Timing) -> np.ndarray:
        """Return the intervals in nanoseconds from the recording's start."""
        first = intervals[0]
        if first.in_samples:
            return _in_ns(intervals, _row_ns(first, timing))
        unix_unit_ns = _unix_unit_ns(first) if self.own_origin and not self.own_unit else None
        if unix_unit_ns and _is_unix(timing.origin_ns):
            return _in_ns(intervals, unix_unit_ns) - timing.origin_ns
        if unix_unit_ns and timing.start and timing.start.dated:
            if timing.start.zone_ns is None:
                raise InputError(
                    f"{first.where}: the interval is in Unix time, and its recording's clock has no time zone. Give "
                    "dates as that clock shows them, or seconds from the recording's start."
                )
            return _in_ns(intervals, unix_unit_ns) - timing.start.nanoseconds
        spans = _in_ns(intervals, first.unit_ns or (self.own_unit and timing.unit_ns) or 1e9)
        if first.zero and (first.zero.dated or (self.own_origin and timing.start)):
            return _since(_start(first, timing), first.zero, spans, timing.duration_ns)
        return spans - timing.origin_ns if self.own_origin else spans


def _in_ns(intervals: Sequence[Interval], unit_ns: float) -> np.ndarray:
    return np.array([(row.start * unit_ns, row.end * unit_ns + row.lasts_ns) for row in intervals])


def _is_unix(nanoseconds: float) -> bool:
    return UNIX_SECONDS[0] < nanoseconds / 1e9 < UNIX_SECONDS[1]


def _unix_unit_ns(interval: Interval) -> float | None:
    """Return the unit in which an interval starts at a Unix time of our age, if there is one."""
    units = [interval.unit_ns] if interval.unit_ns else [1e9, 1e6, 1e3, 1]
    return next((unit for unit in units if _is_unix(interval.start * unit)), None)


def _row_ns(interval: Interval, timing: Timing) -> float:
    """Return the time from one row to the next, or refuse a recording whose rows' numbers do not tell their times."""
    if not timing.rows or abs(timing.duration_ns / timing.period_ns - timing.rows) > 1 + timing.rows / 10_000:
        raise InputError(
            f"{interval.where}: the table counts samples, and its recording is no signal with evenly spaced rows. Give "
            "the times in seconds."
        )
    return timing.duration_ns / timing.rows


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
    if start is None and _is_unix(timing.origin_ns):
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
    intervals: Sequence[Interval], timing: Timing, clock: IntervalClock, recording: str, apart: Collection[str] = ()
) -> tuple[Labels, tuple[Note, ...]]:
    """Return one recording's intervals in its own time, cut to its length. A point is a span without a length.

    Intervals with the labels in `apart` must not overlap.
    """
    spans, slack, duration = clock.spans(intervals, timing), SLACK_NS + timing.period_ns, timing.duration_ns
    is_point = np.array([row.is_point for row in intervals])
    begun = np.where(is_point, spans[:, 1] >= 0, spans[:, 1] > 0)
    inside = begun & (spans[:, 0] < duration)
    if not inside.any() or _share_inside(spans, timing) < 0.05:
        hint = "name the unit in the header, as in start_ms and end_ms"
        if intervals[0].zero:
            hint = "times on its own clock, with any dates in both files written as 2026-01-31"
        raise InputError(
            f"{intervals[0].where}: the intervals lie outside {recording}, which lasts {duration / 1e9:.4g} s. Give "
            f"seconds from its start, or {hint}."
        )
    if not timing.period_ns and spans.max() < 2 * duration:  # events may be silent before their recording ends
        inside, duration = begun, max(duration, int(spans.max()))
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
    exclusive = [row for row in order.tolist() if intervals[row].label in apart and not is_point[row]]
    for earlier, later in pairwise(exclusive):
        length = spans[later, 1] - spans[later, 0]
        if spans[earlier, 1] - spans[later, 0] > max(1e-6 * length, min(ROUNDING_NS, length / 10)):
            raise InputError(
                f"{intervals[later].where}: the interval overlaps that of {intervals[earlier].where}, and a moment can "
                "have only one label. Fix one of them, or name one's label in data.leave_out."
            )
        spans[later, 0] = max(spans[later, 0], spans[earlier, 1])
    names = np.array([row.label for row in intervals])
    return Labels(np.rint(spans[order].clip(0, duration)).astype(np.int64), names[order]), notes


def _check_days(intervals: Sequence[Interval], spans: np.ndarray, duration_ns: int, recording: str) -> None:
    """Refuse times of day that fit two days of a recording."""
    if not intervals[0].zero or intervals[0].zero.dated:
        return
    middles = spans.mean(axis=1)
    if (twice := (middles > DAY_NS) | (middles + DAY_NS < duration_ns)).any():
        raise InputError(
            f"{intervals[int(twice.argmax())].where}: {recording} passes that time of day more than once. Give the "
            "intervals with their dates, or in seconds from its start."
        )


def _share_inside(spans: np.ndarray, timing: Timing) -> float:
    """Return the share of the spans' time that lies within the recording, or 0 if most are too short for a sample."""
    slack, is_point = SLACK_NS + timing.period_ns, spans[:, 0] == spans[:, 1]
    if is_point.all():  # a smaller unit would crowd them into one sample
        steps = np.diff(np.unique(spans))
        crowded = len(steps) and np.median(steps) < timing.period_ns / 2
        return 0.0 if crowded else float(np.mean((spans >= -slack) & (spans <= timing.duration_ns + slack)))
    if np.median(np.diff(spans[~is_point])) < timing.period_ns:
        return 0.0
    return float(np.diff(spans.clip(-slack, timing.duration_ns + slack)).sum() / max(np.diff(spans).sum(), 1))
