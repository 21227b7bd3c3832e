"""Dividing a table's rows by the columns that name their person and their trial."""

from collections.abc import Callable, Iterator

import numpy as np

from fedta.readers.notes import Note, listed
from fedta.readers.tables.headers import column_called, names_people, names_trials
from fedta.readers.tables.labels import EITHER
from fedta.readers.tables.parts import Part, grouped, named_rows
from fedta.readers.tables.table import Table
from fedta_hardware import InputError
from fedta_hardware.read_options import NO_COLUMN, ReadOptions
from fedta_sim.frames import Indices

LEAST_ROWS = 10  # of an average trial. A column that changes more often numbers rows or packets
MOST_FRACTIONS = 100
NOBODY = "have rows that name no person, which are left out"


def stated_as(key: str, table: Table, options: ReadOptions) -> int | None:
    """Return the column that the setting `key` names. A recording that is only scored may lack it."""
    if (name := getattr(options, key)) in (None, NO_COLUMN):
        return None
    column = column_called(name, table.headers)
    if column is None and not (options.scoring or (options.one_sensor and key == "label_column")):
        raise InputError(
            f"{table.path} has no single column {name}, and has {listed(table.headers)}. Set data.{key} to one of "
            "those, or leave the file out with data.files."
        )
    if column is not None and key != "label_column" and _is_measured(table.values[column]):
        raise InputError(f"{table.path}: {name} holds measured values, and no names. Check data.{key}.")
    return column


def unclaimed(table: Table, options: ReadOptions) -> list[int]:
    """Return the columns that no setting names."""
    stated = options.time_column, options.label_column, options.person_column, options.trial_column
    names = [name for name in (*stated, options.channel_column) if name]
    claimed = {column_called(name, table.headers) for name in names}
    claimed |= {column_called(name, table.headers, by_place=False) for name in options.columns}
    return [column for column in range(len(table.headers)) if column not in claimed]


def person_column(table: Table, options: ReadOptions) -> int | None:
    """Return the column that names each row's person: the stated one, or else the first whose header says so."""
    if options.person_column or options.kind != "signals":
        return stated_as("person_column", table, options)
    return next(iter(_called(names_people, table, options)), None)


def trial_columns(table: Table, options: ReadOptions) -> list[int]:
    """Return the columns that name each row's trial, such as a session and a repetition."""
    if options.trial_column:
        stated = stated_as("trial_column", table, options)
        return [] if stated is None else [stated]
    found, most = _called(names_trials, table, options), len(table.lines) / LEAST_ROWS
    return [column for column in found if options.private or len(named_rows(table, column)[0]) <= max(most, 1)]


def by_person(table: Table, column: int | None, options: ReadOptions) -> Iterator[tuple[str | None, Table]]:
    """Yield each person with their rows, wherever in the table those are."""
    if column is None:
        yield None, table
        return
    whole = Part.whole(table)
    names, numbers = named_rows(whole, column)
    rows = dict(zip(names, grouped(numbers), strict=True))
    nobody = np.concatenate([rows.pop(name, numbers[:0]) for name in ("", *EITHER)])
    if not rows and options.person_column:
        raise table.refusal(0, column, "and no other row names a person either. Check data.person_column.")
    if not rows or (len(rows) == 1 and not (len(nobody) and options.private)):  # a file may name its person just once
        yield next(iter(rows), None), table
        return
    if len(nobody) > len(numbers) / 2 and not options.private:
        raise table.refusal(int(nobody.min()), column, "and most rows name no person. Name the person in each row.")
    if len(nobody):
        whole.notes += (Note(NOBODY, line=int(table.lines[nobody.min()])),)
    for name, own in rows.items():
        yield name, Part(whole, own)


def by_trial(table: Table, columns: list[int]) -> Iterator[tuple[str, Table]]:
    """Yield each trial's name and rows. A name that comes again later is another trial, unless trials take turns."""
    named = [_filled_in(*named_rows(table, column)) for column in columns]
    numbers = np.zeros(len(table.lines), np.int64)
    for names, own in named:
        numbers = np.unique(numbers * len(names) + own, return_inverse=True)[1]
    starts = np.flatnonzero(np.diff(numbers)) + 1
    take_turns = len(starts) > len(numbers) / 2
    whole = Part.whole(table) if len(starts) else table
    for rows in grouped(numbers) if take_turns else np.split(np.arange(len(numbers)), starts):
        yield " ".join(names[own[rows[0]]] for names, own in named), Part(whole, rows) if len(starts) else table


def _called(fits: Callable[[str], bool], table: Table, options: ReadOptions) -> list[int]:
    """Return the columns with such a header that hold names or whole numbers. Private values do not count."""
    found = [column for column in unclaimed(table, options) if fits(table.headers[column])]
    return [column for column in found if options.private or not (np.nan_to_num(table.values[column]) % 1).any()]


def _is_measured(values: np.ndarray) -> bool:
    """Tell whether a column has so many different fractions that they cannot be names, such as 1.1 and 1.2."""
    known = values[np.isfinite(values)]
    return len(np.unique(known[known % 1 > 0])) > MOST_FRACTIONS


def _filled_in(names: list[str], numbers: Indices) -> tuple[list[str], Indices]:
    """Give each row without a name that of the row above, as a spreadsheet's merged cells mean."""
    if "" not in names:
        return names, numbers
    named = np.where(numbers != names.index(""), np.arange(len(numbers)), 0)
    return names, numbers[np.maximum.accumulate(named)]
