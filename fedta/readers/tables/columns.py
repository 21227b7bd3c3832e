"""Telling a table's signals from its labels, counters and notes. The less a header says, the more the values must."""

import re
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from fedta.readers.notes import Note
from fedta.readers.recording import CLOCK, LABELS_USED, rate_of
from fedta.readers.tables.clock_text import DATE
from fedta.readers.tables.counting import steady_rise
from fedta.readers.tables.headers import (
    MENTION,
    is_label,
    is_time,
    named_clock,
    names_people,
    names_trials,
    plain_name,
    says_nothing,
    time_rank,
)
from fedta.readers.tables.numbers import BOOLEANS, MISSING
from fedta.readers.tables.signal_times import RowTimes
from fedta.readers.tables.table import Table
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

INDICES = {"", "index", "unnamed 0"}
LABELS = {"label", "class", "subject", "user"}
PERHAPS_LABELS = {"id", "n", "no", "sample", "date", "activity"}
COUNTER = re.compile(
    r"time|stamp|epoc|elapsed|second|zeit|count|sample|packet|seq|frame|tick|row|index|millis|micros|clock"
)
BAD_NUMBER = re.compile(r"[(\[{<$]*[-+−]?[\d.,]+(?:[eE][-+]?\d+)?[)\]}>;]*")  # such as 1.2.3 or [0.5
DECIMAL = re.compile(r"(?<![\w.,])(?<!\d:)\d+[.,]\d+(?![\d:]|[.,]\d)")  # within a text, and no part of a time or date
NO_VALUES, CONSTANT, TEXT = "empty", "a constant label or count", "text"
LABEL, COUNTS = "a label", "a counter or a second clock"
MIXED = "seem to mix the rows of several sensors, since a column alternates"
SEPARATE = "If it names them, give it as data.channel_column."
LEAST_WINDOW = 24  # values in a row that may be a window


def why_no_signal(table: Table, column: int, times: RowTimes) -> str | None:
    """Return what a column is if it is not a signal, and otherwise None."""
    values, name = table.values[column], plain_name(table.headers[column])
    name = "activity" if name not in LABELS and is_label(name) else name
    name = "subject" if names_people(name) or names_trials(name) else name
    numbers, texts = np.count_nonzero(np.isfinite(values)), np.count_nonzero(np.isinf(values))
    if column == table.labels:
        return LABELS_USED
    if column == times.column:
        return None if texts > numbers and not times.unit_ns and _hides_a_signal(table, column) else CLOCK
    if texts > numbers:
        cell = table.cell(int(np.isinf(values).argmax()), column)
        if DATE.fullmatch(cell) or not (BAD_NUMBER.fullmatch(cell) or _hides_a_signal(table, column)):
            return TEXT
    if not numbers:
        return None if texts else NO_VALUES
    if (name in INDICES and column == 0) or (not texts and _counts(table, column, times)):
        return COUNTS
    if name not in LABELS | PERHAPS_LABELS and not COUNTER.search(name) and not is_time(table.headers[column]):
        return None
    known = values[times.order][np.isfinite(values[times.order])]
    steps, whole = np.diff(known), bool((known % 1 == 0).all())
    if name in LABELS and whole:
        return LABEL
    if not steps.any():
        return CONSTANT
    wraps = whole and np.median(steps) > 0 and np.mean(steps == np.median(steps)) >= 0.8
    if name not in LABELS | PERHAPS_LABELS:
        return COUNTS if (steps >= 0).all() or wraps else None
    if whole and ((steps >= 0).all() or wraps or len(np.unique(known)) == len(known) == np.ptp(known) + 1):
        return COUNTS
    return LABEL if whole and len(np.unique(known)) <= (20 if name == "activity" else 5) else None


def may_be_signal(header: str) -> bool:
    """Tell whether a header alone gives no reason to take its column for a clock, a counter or a label."""
    name = plain_name(header)
    if name in INDICES | LABELS | PERHAPS_LABELS or COUNTER.search(name):
        return False
    return not (is_label(name) or names_people(name) or names_trials(name)) and time_rank(header) in (None, MENTION)


def _hides_a_signal(table: Table, column: int) -> bool:
    """Tell whether a column of text holds measurements, as in `0.25g`. It is then refused, so that none is lost."""
    found = [number[0] for number in map(DECIMAL.search, table.sample(column)) if number]
    return len(set(found)) > max(len(table.sample(column)) / 4, 2)


def _counts(table: Table, column: int, times: RowTimes) -> bool:
    """Tell whether a column's values alone show it to be a counter or a clock.

    A temperature may rise steadily too, but not by one in each row, nor by the time from one row to the next.
    """
    if (rise := steady_rise(table.values[column][times.order])) is None:
        return False
    header, keeps_time = table.headers[column], rise.keeps_time(rate_of(times.nanoseconds))
    if says_nothing(header) or COUNTER.search(plain_name(header)):
        return keeps_time or (rise.even and (rise.whole or column == 0))
    return rise.counts_rows or (keeps_time and column == 0 and times.column is None)


def check_not_windows(table: Table, options: ReadOptions) -> None:
    """Refuse a table in which time runs along the rows. Its columns are numbered, and resemble their neighbours."""
    if options.columns or options.private or named_clock(table.headers, options) is not None:
        return
    numbered = [n for n, header in enumerate(table.headers) if header[-1:].isdigit() and n != table.labels]
    values = table.values[numbered, :1000]
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < LEAST_WINDOW or values.shape[1] < 3:
        return
    along, down = (np.median(np.abs(np.diff(values, axis=axis))) for axis in (0, 1))
    if along < 0.6 * down:
        raise InputError(
            f"{table.path} seems to have a row for each window, of {len(values)} samples. fedta.SpikingClassifier "
            'takes those as an array: see "A row for each window" in docs/python.md. If each column is a signal, name '
            'them in data.columns, which may be "*".'
        )


def mixed_sensors(table: Table, groups: Collection[int | None]) -> tuple[Note, ...]:
    """Return a note if a label keeps changing between a few values, as when sensors take turns by row.

    Refuse the table if a signal's values show that they do, since it would jump from one sensor's to another's.
    """
    for column, header in enumerate(table.headers):
        if column in (table.labels, *groups):
            continue
        if table.is_text(column) or {"id", "sensor", "device"} & set(plain_name(header).split()):
            cells = [
                cell for cell in table.sample(column) if cell.lower() not in (*MISSING, *BOOLEANS) and ":" not in cell
            ]
            if not _alternates(cells):
                continue
            kinds = np.array(table.sample(column))
            if any(jumps_with(kinds, values[: len(kinds)]) for values in table.values):
                row = int(np.argmax(kinds != kinds[0]))
                raise table.refusal(row, column, f"so the rows of several sensors take turns. {SEPARATE}")
            return (Note(MIXED, (header,), hint=SEPARATE),)
    return ()


def jumps_with(kinds: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether a signal is far rougher in the order of the rows than within the rows of each kind."""
    if not np.isfinite(values).all():
        return False
    within = np.concatenate([np.diff(values[kinds == kind]) for kind in np.unique(kinds)])
    falls = np.mean(within < 0) > 0.1  # as a sensor's own clock or counter does not
    return bool(falls and np.abs(np.diff(values)).mean() > 2 * np.abs(within).mean())


def _alternates(values: list[str]) -> bool:
    changes = sum(before != after for before, after in pairwise(values))
    return changes > 10 and len(set(values)) < 6
