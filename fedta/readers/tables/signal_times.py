"""The times of a signal table's rows: from its clock if that is usable, and otherwise from the sample rate."""

import re
from dataclasses import replace
from itertools import pairwise
from logging import INFO
from typing import NamedTuple

import numpy as np

from fedta.readers.limits import check_length
from fedta.readers.notes import Note
from fedta.readers.packets import Packets
from fedta.readers.recording import WallTime, rate_of
from fedta.readers.tables.clock import (
    Clock,
    clock_times,
    full_header,
    is_regular,
    read_clock,
    restart,
    restarts,
    time_column,
    unwrapped,
)
from fedta.readers.tables.headers import distinct_names, is_time, name_key
from fedta.readers.tables.parts import Part
from fedta.readers.tables.table import Table
from fedta.readers.tables.times import unknown_unit
from fedta_hardware import InputError
from fedta_hardware.read_options import NO_COLUMN, ReadOptions
from fedta_sim.frames import Indices

MOST_REPEATS = 0.4  # the share of rows that may repeat a time. Phones give a few samples the same one
RATE_TOLERANCE = 0.05
SET_RATE = "set data.rate_hz to take the rows as evenly spaced"
SOURCE = re.compile(r"id\b|sensor|device|channel|axis|type|node|subject|user|person", re.IGNORECASE)
PACKETS = "have rows that arrive in packets, which are spread evenly"
RESTARTS = "have a clock that goes back, where a new trial begins"
ONE_TRIAL = 'If the rows are one trial, set data.trial_column = "none" and data.rate_hz.'
STRAY = "have rows whose time is far from those around them, which are left out"
SORTED = "have rows that are out of order, which are sorted by their time"
OTHER_RATE = "have a clock that differs from data.rate_hz, and the clock wins"
TRUST_RATE = 'To trust the rate, set data.time_column = "none".'
BLANK = "have blank rows, which are not counted as samples"
NO_UNIT = "have a time column without a unit, so data.rate_hz gives the times"
NO_CLOCK = "have a time column that is not usable, so data.rate_hz gives the times"


class RowTimes(NamedTuple):
    """The times of a table's rows in ascending order, and how they were found."""

    nanoseconds: Indices
    order: Indices | slice  # of the rows
    column: int | None  # the clock's, even if the rate gave the times
    unit_ns: float | None  # of the clock, or None if the rate gave the times
    notes: tuple[Note, ...]
    origin_ns: float = 0  # what the clock shows at the first row
    start: WallTime | None = None  # the same, if the clock shows the time of day


class _RestartError(InputError):
    """A clock goes back, and begins new stretches at these rows."""

    def __init__(self, message: str, column: int, rows: Indices) -> None:
        super().__init__(message)
        self.column, self.rows = column, rows


def timed_stretches(table: Table, options: ReadOptions) -> list[tuple[Table, RowTimes]]:
    """Return the stretches in which a table's clock runs on, each with its rows' times."""
    try:
        return [(table, row_times(table, options))]
    except _RestartError as error:
        column, starts, whole = error.column, error.rows, Part.whole(table)
    parts = np.split(np.arange(len(table.lines)), starts)
    stray = [whole.cell(rows[0], column) == whole.cell(rows[-1], column) for rows in parts]  # such as a time of 0
    options = replace(options, time_column=distinct_names(table.headers)[column], trial_column=NO_COLUMN)
    stretches = [Part(whole, rows) for rows, wrong in zip(parts, stray, strict=True) if not wrong]
    if not stretches:
        raise table.refusal(int(starts[0]), column, f"so the clock goes back, and never runs on. {ONE_TRIAL}")
    stretches[0].notes += (Note(RESTARTS, line=int(table.lines[starts[0]]), hint=ONE_TRIAL, level=INFO),)
    if any(stray):
        stretches[0].notes += (Note(STRAY, line=int(table.lines[parts[stray.index(True)][0]])),)
    return [(stretch, row_times(stretch, options)) for stretch in stretches]


def row_times(table: Table, options: ReadOptions) -> RowTimes:
    """Find the rows' times, or refuse the table if neither its clock nor a sample rate gives them."""
    rate_hz, column = options.rate_hz, time_column(table, options)
    if column is None and not rate_hz:
        raise InputError(
            f"{table.where}: none of {', '.join(table.headers[:10])} is known to be the time. Name it in "
            "data.time_column or, if there is none, set data.rate_hz."
        )
    if column is None:
        return _at_rate(table, options)
    header = full_header(table, column)
    # T may be a temperature, and NS a direction. Given a rate, such a column is a signal unless it acts like a clock.
    doubtful = rate_hz and options.time_column is None and (name_key(header) in ("t", "ts") or not is_time(header))
    if doubtful and np.isnan(table.values[column]).any():
        return _at_rate(table, options)
    try:
        clock = unwrapped(table, read_clock(table, column, options))
    except InputError as error:
        if not rate_hz:
            raise InputError(f"{error} Or {SET_RATE}.") from None
        hint = "See " + str(error).removeprefix(f"{table.path}, ")
        return _at_rate(table, options, column, (Note(NO_CLOCK, (header,), hint=hint),))

    back = clock.ticks[1:] < clock.ticks[:-1]
    if back.any() and options.trial_column != NO_COLUMN and len(starts := restarts(clock)):
        raise _RestartError(f"{table.path}, line {table.lines[starts[0]]}: the clock goes back here.", column, starts)
    order = clock.ticks.argsort(stable=True) if back.any() else slice(None)
    fault = _fault(clock.ticks, order)
    if doubtful and not table.is_text(column) and (fault or (back.any() and not is_regular(clock.ticks))):
        return _at_rate(table, options)
    if fault and not _shares_packet_times(table, clock, order, options):
        row, cause = fault
        if not rate_hz:
            raise table.refusal(row, column, cause)
        return _at_rate(table, options, column, (Note(NO_CLOCK, (table.headers[column],), int(table.lines[row])),))

    notes = (Note(SORTED, line=int(table.lines[back.argmax() + 1])),) if back.any() else ()
    if clock.unit:
        return _by_clock(table, clock, order, notes, options)
    if not rate_hz:
        raise unknown_unit(table.path, header, " If it counts samples, set data.rate_hz.")
    samples = _sample_numbers(clock.ticks[order])
    return _at_rate(table, options, column, (*notes, Note(NO_UNIT, (header,))), samples)._replace(order=order)


def _by_clock(
    table: Table, clock: Clock, order: Indices | slice, notes: tuple[Note, ...], options: ReadOptions
) -> RowTimes:
    """Return the times that a usable clock gives, with the rows of any packets spread evenly."""
    assert clock.unit is not None
    times, packets, rate_hz = clock_times(table, clock, options, from_first=True), Packets(), options.rate_hz
    ordered = times.nanoseconds[order]
    # A sensor that measures at the stated rate in short bursts looks like packets, but its clock is right.
    if not (rate_hz and _agrees(np.median(np.diff(ordered[:1000], prepend=0)), rate_hz)):
        ordered = packets.push(ordered, last=True)
    found_hz = rate_of(ordered)
    if packets.found:
        notes += (Note(PACKETS, (f"{found_hz:.4g} Hz",), level=INFO),)
    if rate_hz and not options.assumed_rate and len(ordered) > 1 and abs(found_hz / rate_hz - 1) > RATE_TOLERANCE:
        notes += (Note(OTHER_RATE, (f"{found_hz:.4g} Hz",), hint=TRUST_RATE),)
    first = clock.ticks.min() if table.is_text(clock.column) else table.values[clock.column][order][0]
    unit_ns = clock.unit.size_ns
    return RowTimes(ordered, order, clock.column, unit_ns, times.notes + notes, float(first * unit_ns), times.start)


def _fault(ticks: np.ndarray, order: Indices | slice) -> tuple[int, str] | None:
    """Return the first row at which a clock is not usable, and why, or None if it is usable."""
    if not isinstance(order, slice) and (row := restart(ticks)) is not None:
        return row, f"so the clock goes back here. Split the file at that line, or {SET_RATE}."
    ordered = ticks[order]
    repeats = np.arange(len(ticks))[order][1:][ordered[1:] == ordered[:-1]]
    if len(repeats) <= max(2, MOST_REPEATS * len(ticks)):
        return None
    return int(repeats.min()), (
        f"and {len(repeats)} rows repeat a time like this. If the clock is too coarse, {SET_RATE}. "
        "If the rows are from several sensors, name the column that tells them apart in data.channel_column."
    )


def _agrees(period_ns: float, rate_hz: float) -> bool:
    return bool(abs(period_ns * rate_hz / 1e9 - 1) <= RATE_TOLERANCE)


def _shares_packet_times(table: Table, clock: Clock, order: Indices | slice, options: ReadOptions) -> bool:
    """Tell whether a clock repeats because each packet has one time. A stated rate that fits it is more exact."""
    if not clock.unit or (not isinstance(order, slice) and restart(clock.ticks) is not None):
        return False
    ticks, packets = clock.ticks[order], Packets()
    stamps_ns = np.rint(((ticks - ticks[0]) * clock.unit.size_ns).clip(max=2**62)).astype(np.int64)
    times_ns = packets.push(stamps_ns, last=True)
    if not packets.found or (options.rate_hz and _agrees(times_ns[-1] / len(times_ns), options.rate_hz)):
        return False
    return not _sensors_take_turns(table, clock.column, round(len(ticks) / len(np.unique(ticks))), options)


def _sensors_take_turns(table: Table, clock: int, size: int, options: ReadOptions) -> bool:
    """Tell whether each `size` rows that share a time are from several sensors, and not one packet of one."""
    for column, (header, values) in enumerate(zip(table.headers, table.values[:, :1000], strict=True)):
        if column in (clock, table.labels):
            continue
        if table.is_text(column) or SOURCE.search(header):
            cells = table.sample(column)
            if len(set(cells)) <= len(cells) / 2 < sum(before != after for before, after in pairwise(cells)):
                return True
        elif 2 <= size <= 4 and not options.private and np.isfinite(values).all():
            # Without a name for them, a few sensors show in values that resemble those one turn before.
            from_last_turn = np.abs(values[size:] - values[:-size]).mean()
            if from_last_turn < np.abs(np.diff(values)).mean() / 4:
                return True
    return False


def _sample_numbers(ticks: np.ndarray) -> np.ndarray:
    """Number the samples. A clock that counts in even steps shows where samples are missing, unless it is coarse."""
    steps = np.diff(ticks)
    typical = np.median(steps) if len(steps) else 0
    if typical > 0:
        whole = np.rint(steps / typical)
        even = whole.min() >= 1 and np.abs(steps / typical - whole).max() < 0.1
        # Many gaps may also be a clock's rounding, or samples that arrive in packets.
        if even and (np.mean(whole > 1) < 0.02 or np.sum(whole > 1) == 1 or (typical >= 5 and whole.mean() < 1.5)):
            return np.r_[0, whole.cumsum()]
    return np.arange(len(ticks))


def _at_rate(
    table: Table,
    options: ReadOptions,
    column: int | None = None,
    notes: tuple[Note, ...] = (),
    samples: np.ndarray | None = None,
) -> RowTimes:
    """Return the times that the stated rate gives. Unless `samples` numbers the rows, none is missing."""
    assert options.rate_hz
    if options.private and samples is None:  # what one row holds must not move the others
        table.count_every_line(options.skip_lines or 0)
    samples, spacing = np.arange(len(table.lines)) if samples is None else samples, table.spacing
    if len(spacing) and np.ptp(spacing):
        line = int(table.lines[np.argmax(spacing > spacing.min())]) + 1
        notes += (Note(BLANK, line=line, hint="Write NaN for a missing sample."),)
    period_ns = 1e9 / options.rate_hz
    check_length(samples[-1] * period_ns, options, table.path)
    return RowTimes(np.rint(samples * period_ns).astype(np.int64), slice(None), column, None, notes)
