"""Choosing a table's time column, and checking its values: does the clock wrap, restart or run backwards?"""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from fedta.readers.column_patterns import matching
from fedta.readers.notes import Note
from fedta.readers.recording import DAY_NS, NO_TIMES, WallTime
from fedta.readers.tables.clock_text import clock_text, is_clock_text
from fedta.readers.tables.counting import steady_rise
from fedta.readers.tables.headers import (
    MENTION,
    TIME,
    TWO_CLOCKS,
    UNIT,
    best_column,
    column_called,
    is_time,
    says_nothing,
    stated_column,
    time_rank,
    unit_ns_of,
)
from fedta.readers.tables.numbers import tidied
from fedta.readers.tables.table import Table
from fedta.readers.tables.times import OWN_CLOCK_NS, SHIFTED, Times, Unit, array_times, unit_for, unix_unit
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

COUNTER_PERIODS = (2**8, 2**16, 2**24, 2**32)
NEAR_ROWS = 10  # by which a row may be out of place, and still be only slightly so
LEAP_NS = 60 * 10**9
EXACT = pl.Decimal(38, 12)
WRAPPED = "have a clock that wraps around to zero, which is undone"


class Clock(NamedTuple):
    """A time column's values, in the file's order."""

    column: int
    ticks: np.ndarray
    unit: Unit | None  # of a tick, if it is known
    notes: tuple[Note, ...] = ()  # SHIFTED among them says that the ticks count from the earliest time
    period: int | None = None  # a day or an hour, for clock times without a date
    start: WallTime | None = None  # the earliest time, on a clock that shows the time of day


def time_column(table: Table, options: ReadOptions) -> int | None:
    """Return the column that is set as the time, or else the one that its header or its cells suggest, or None.

    A column whose header only mentions time or a unit must also tick like a clock.
    """
    if options.time_column is not None:
        return stated_column(table.headers, table.path, options)
    signals = {column_called(name, table.headers) for name in options.columns}
    signals |= {n for name in options.columns for n in matching(name, table.headers) if not is_time(table.headers[n])}
    ranks = {column: time_rank(full_header(table, column)) for column in range(len(table.headers))}
    for column, rank in ranks.items():
        if options.private and column in signals:  # its values must not make it the clock
            ranks[column] = None
        elif rank in (None, MENTION) and table.is_text(column) and is_clock_text(table, column):
            ranks[column] = MENTION
        elif rank == MENTION:  # it ranks below a column of clock times
            ranks[column] = MENTION + 1 if _ticks(table.values[column]) else None
    if list(ranks.values()).count(TIME) > 1 and "T" in table.headers:  # beside a time, it is a temperature
        ranks[table.headers.index("T")] = None
    best, chosen = min(((rank, column) for column, rank in ranks.items() if rank is not None), default=(MENTION, None))
    if chosen is None:
        return _unnamed_clock(table, signals, options)
    if best >= MENTION:  # each of these ticks, so any will do
        return chosen
    if best == TIME and not any(re.search(r"[.,]\d+$", cell) for cell in table.sample(chosen)):
        for column, header in enumerate(table.headers):  # in `time,ms`, each may hold a part of the time
            if ranks[column] == UNIT and not header.isupper() and all(map(str.isdigit, table.sample(column))):
                ranks[column] = TIME
    return best_column(ranks, table.headers, table.path, TWO_CLOCKS)


def _unnamed_clock(table: Table, signals: Collection[int | None], options: ReadOptions) -> int | None:
    """Return the only column of a signal table that has no telling header and rises as a clock does, or None.

    A column that numbers the rows says nothing of time, and private values must not choose the clock.
    """
    if options.kind != "signals" or options.private:
        return None
    found = []
    for column, header in enumerate(table.headers):
        if column in (*signals, table.labels) or not says_nothing(header):
            continue
        rise, rate_hz = steady_rise(table.values[column]), options.rate_hz
        if rise and not rise.counts_rows and (not rate_hz or rise.keeps_time(rate_hz, options.time_unit)):
            found.append(column)
    return found[0] if len(found) == 1 else None


def full_header(table: Table, column: int) -> str:
    """Return a column's header, with its time unit if the row of units gives one."""
    header, unit = table.headers[column], "".join(table.layout.units[column : column + 1])
    return f"{header} ({unit.strip('()[]')})" if unit and unit_ns_of(f"x {unit}") and not unit_ns_of(header) else header


def read_clock(table: Table, column: int, options: ReadOptions) -> Clock:
    """Read a column of numbers or clock times."""
    if is_clock_text(table, column):
        text = clock_text(table, column)
        if text.dated:
            return Clock(column, text.nanoseconds - text.nanoseconds.min(), Unit(1), (SHIFTED,), start=text.earliest)
        return Clock(column, text.nanoseconds, Unit(1), period=text.period_ns, start=text.earliest)
    ticks, unit = table.numbers(column), unit_for(full_header(table, column), options)
    if unit is None and options.kind == "signals" and not options.rate_hz:
        unit = unix_unit(ticks, table.headers[column])
        if unit and options.scoring:
            unit = unit._replace(notes=())
    # A float has too few digits for a fraction of a second since 1970.
    if unit and max(-ticks.min(), ticks.max()) > 2**50 / unit.size_ns:
        return Clock(column, _from_earliest(table, column), unit, (SHIFTED,))
    return Clock(column, ticks, unit)


def unwrapped(table: Table, clock: Clock) -> Clock:
    """Undo a clock's wraps, if they are certain. Those of a counter are if each becomes an ordinary step."""
    ticks, steps = clock.ticks, np.diff(clock.ticks)
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0) + 1:  # the rows are reversed
        steps = -steps
    if not (steps < 0).any():
        return clock
    periods, longest = [clock.period or np.inf], np.inf
    if not clock.period and (steps > 0).any():
        periods = [DAY_NS / clock.unit.size_ns] if clock.unit else []
        periods += COUNTER_PERIODS if (ticks % 1 == 0).all() else ()
        longest = 3 * np.quantile(steps[steps > 0], 0.9, method="lower")
    for period in periods:
        wraps = steps < -period / 2
        if np.ptp(ticks) < period and wraps.any() and steps[wraps].max() + period <= longest:
            turns = np.r_[0, -np.rint(np.diff(ticks) / period).astype(np.int64)].cumsum()
            note = Note(WRAPPED, line=int(table.lines[wraps.argmax() + 1]))
            straight = ticks + (turns - turns.min()) * period
            start = clock.start and clock.start.moved(int(straight.min() - ticks.min()))
            return clock._replace(ticks=straight, notes=(*clock.notes, note), start=start)
    return clock


def clock_times(table: Table, clock: Clock, options: ReadOptions, from_first: bool = False) -> Times:
    """Convert a clock with a known unit to nanoseconds. With `from_first`, the earliest time is time zero."""
    if clock.period and clock.ticks.min() > OWN_CLOCK_NS:  # it is the time of day
        clock = clock._replace(ticks=clock.ticks - clock.ticks.min(), notes=(*clock.notes, SHIFTED))
    assert clock.unit is not None
    try:
        times = array_times(clock.ticks, clock.unit, table.path, options, from_first)
    except InputError:
        # A recording that is too long because of one leap has a wrong time in it, and no longer step fixes that.
        order = clock.ticks.argsort(stable=True)
        gaps = np.diff(clock.ticks[order])
        if len(gaps) < 10 or gaps.max() < 0.99 * gaps.sum():
            raise
        place = gaps.argmax()
        row = order[place + 1 if place > len(gaps) / 2 else place]  # on the side with fewer rows
        leap = f"{gaps.max() * clock.unit.size_ns / 1e9:.4g} s"
        cause = f"which is {leap} away from most other times. Fix that line, or split the file there."
        raise table.refusal(int(row), clock.column, cause) from None
    notes = times.notes + tuple(note for note in clock.notes if note != SHIFTED or not from_first)
    start = clock.start and clock.start.moved(-int(times.nanoseconds.min()))
    return Times(times.nanoseconds, notes, start)


def restart(ticks: np.ndarray) -> int | None:
    """Return the row at which the clock goes back, or None if sorting the rows makes one recording of them."""
    steps = np.diff(ticks)
    backward, forward, typical = np.mean(steps < 0), np.mean(steps > 0), np.median(np.abs(steps))
    shuffled = min(backward, forward) >= 0.2 and typical > np.ptp(ticks) / 6  # a smooth signal has smaller steps
    if shuffled or not backward:
        return None
    if backward > forward:  # the rows may be reversed
        return restart(-ticks) and int(np.argmax(steps < 0)) + 1
    earlier = ticks < ticks[0]
    if earlier.any() and ticks[0] - ticks[earlier].max() > NEAR_ROWS * typical > 0:
        return int(earlier.argmax())
    late, order = ticks < np.maximum.accumulate(ticks), ticks.argsort(stable=True)
    nearly_in_order = np.abs(order - np.arange(len(ticks))).max() <= min(NEAR_ROWS, len(ticks) // 8)
    lone_rows = not (late[3:] & late[2:-1] & late[1:-2] & late[:-3]).any() if len(late) > 3 else True
    # Late rows that fill a hole leave the usual step between the sorted rows. After a restart, they crowd them.
    crowded = np.diff(ticks[order], prepend=-np.inf, append=np.inf) < 0.6 * typical
    fills_a_hole = np.mean((crowded[:-1] | crowded[1:])[late[order]]) < 0.25
    return None if nearly_in_order or lone_rows or fills_a_hole else int(late.argmax())


def restarts(clock: Clock) -> np.ndarray:
    """Return the rows at which a clock starts anew. There are none if it is only out of order, or is no clock at all.

    A clock that starts anew may also leap ahead, to a trial from another day.
    """
    steps = np.diff(clock.ticks)
    if np.mean(steps < 0) > 0.3 or not (steps > 0).any():
        return NO_TIMES
    typical = np.median(steps[steps > 0])
    back = steps < -np.clip(-steps.min() / 2, 2.5 * typical, NEAR_ROWS * typical)
    leap = max(LEAP_NS / clock.unit.size_ns, 100 * typical) if clock.unit else 10_000 * typical
    rows = np.flatnonzero(back | (steps > leap)) + 1
    in_long_runs = np.diff(np.r_[0, rows, len(clock.ticks)]).min() > NEAR_ROWS and steps.min() < -leap
    return rows if back.any() and (in_long_runs or restart(clock.ticks) is not None) else NO_TIMES


def is_regular(ticks: np.ndarray) -> bool:
    """Tell whether most of these times, once sorted, are about equally far apart."""
    steps = np.diff(np.sort(ticks[:10_000]))
    typical = np.median(steps) if len(steps) else 0
    return bool(typical > 0 and np.mean(abs(steps - typical) < typical / 2) >= 0.6)


def _ticks(values: np.ndarray) -> bool:
    """Tell whether a column rises in even steps, as a clock does, throughout or until it first starts anew."""
    first_run = values[: np.argmax(np.r_[values[1:] < values[:-1], True]) + 1]
    regular = np.isfinite(values).all() and (
        is_regular(values) or (len(first_run) > NEAR_ROWS and is_regular(first_run))
    )
    return bool(regular and np.mean(values[1:] >= values[:-1]) > 0.9)


def _from_earliest(table: Table, column: int) -> np.ndarray:
    """Return a column less its least value, subtracted before any digit is lost."""
    parts = []
    for cells in table.cells(column):
        whole = cells.cast(pl.Int64, strict=False)
        parts.append((tidied(cells, table.marks[column]) if whole.has_nulls() else whole).cast(EXACT, strict=False))
    exact = pl.concat(parts)
    if exact.has_nulls():
        raise table.refusal(exact.is_null().arg_true()[0], column, "which is too large for a time. Fix that line.")
    return (exact - exact.min()).cast(pl.Float64).to_numpy()
