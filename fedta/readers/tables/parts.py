"""Some of a table's rows as a table of their own, such as one person's. No other row affects how it is read."""

import re
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import polars as pl
from typing_extensions import override

from fedta.readers.tables.labels import class_name
from fedta.readers.tables.table import SAMPLE_ROWS, Table
from fedta_sim.frames import Indices


class Part(Table):
    """The rows of a table that `rows` lists in order. All parts of a table share its text, which is parsed once."""

    def __init__(self, table: Table, rows: Indices) -> None:
        self.path, self.layout, self.headers, self.marks = table.path, table.layout, table.headers, table.marks
        self.labels, self.no_class, self.notes = table.labels, table.no_class, table.notes
        adjacent = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows  # which needs no copy
        self.values, self.lines = table.values[:, adjacent], table.lines[adjacent]
        self._rows: Indices = table._rows[rows] if isinstance(table, Part) else rows
        self._column: Callable[[int], pl.Series]
        self._contains: Callable[[str], bool]
        if isinstance(table, Part):
            self._column, self._contains = table._column, table._contains
        else:
            self._column, self._contains = cache(lambda column: pl.concat(table.cells(column))), cache(table.contains)

    @classmethod
    def whole(cls, table: Table) -> "Part":
        """Return all of a table's rows, from which parts are then taken."""
        return table if isinstance(table, Part) else cls(table, np.arange(len(table.lines)))

    @property
    @override
    def spacing(self) -> np.ndarray:
        return np.ones(len(self.lines) - 1, int)  # the lines in between are not this part's

    @override
    def count_every_line(self, skipped: int) -> None:
        """Do nothing, since a line that is no row does not say to which part it belongs."""

    @override
    def cells(self, column: int) -> Iterator[pl.Series]:
        yield self._column(column).gather(self._rows)

    @override
    def contains(self, word: str) -> bool:
        return self._contains(word)

    @override
    def sample(self, column: int) -> list[str]:
        return self._column(column).gather(self._rows[:SAMPLE_ROWS]).to_list()

    @override
    def cell(self, row: int, column: int) -> str:
        return str(self._column(column)[int(self._rows[row])])


def named_rows(table: Table, column: int) -> tuple[list[str], Indices]:
    """Return the names in a column in the order of their first rows, and each row's place among them."""
    cells = pl.concat(table.cells(column))
    distinct, numbers = cells.unique(maintain_order=True), dict[str, int]()
    places = [numbers.setdefault(_name(cell), len(numbers)) for cell in distinct]
    return list(numbers), cells.replace_strict(distinct, places, return_dtype=pl.Int64).to_numpy()


def _name(cell: str) -> str:
    """Return the name in a cell. A program that saves all columns as floats writes 5 as 5.0000 or 5.0e+00."""
    is_float = re.fullmatch(r"\d+\.0+|\d\.\d+e\+0\d", cell) and float(cell).is_integer()
    return str(int(float(cell))) if is_float else class_name(cell)


def grouped(numbers: Indices) -> list[Indices]:
    """Return the rows that have each number, from the lowest number up."""
    order = numbers.argsort(stable=True)
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
