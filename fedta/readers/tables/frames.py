"""A table whose columns have types, as those of a Parquet file or of arrays do. Its numbers never pass through text."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from typing_extensions import override

from fedta.readers.tables.layout import Layout
from fedta.readers.tables.numbers import to_floats
from fedta.readers.tables.table import SAMPLE_ROWS, Table


class TypedTable(Table):
    """Gives the columns of a data frame as a text table would, so that clocks and labels are found in one way.

    What a text table calls a line is a row here, counted from 1.
    """

    def __init__(self, path: Path, columns: list[pl.Series]) -> None:
        self.path, self.headers = path, [column.name for column in columns]
        units = ["ns" if column.dtype == pl.Duration else "" for column in columns]
        self._columns = columns = [own.dt.total_nanoseconds() if own.dtype == pl.Duration else own for own in columns]
        self.layout = Layout(",", self.headers, units, None, 1, len(columns))
        self.labels, self.no_class, self.notes, self.marks = None, (), (), ["."] * len(columns)
        self.lines = np.arange(1, len(columns[0]) + 1, dtype=np.int32)
        self.values = np.empty((len(columns), len(self.lines)))
        for values, column in zip(self.values, columns, strict=True):
            if column.dtype.is_numeric() or column.dtype == pl.Boolean:
                values[:] = column.cast(pl.Float64).to_numpy()
            else:
                values[:] = to_floats(_as_text(column), ".")

    @override
    def count_every_line(self, skipped: int) -> None:
        """Do nothing, since every row counts already."""

    @override
    def cells(self, column: int) -> Iterator[pl.Series]:
        yield _as_text(self._columns[column])

    @override
    def contains(self, word: str) -> bool:
        return any(not own.dtype.is_numeric() and (_as_text(own) == word).any() for own in self._columns)

    @override
    def sample(self, column: int) -> list[str]:
        return _as_text(self._columns[column].head(SAMPLE_ROWS)).to_list()

    @override
    def cell(self, row: int, column: int) -> str:
        return str(_as_text(self._columns[column].slice(row, 1)).item())


def _as_text(column: pl.Series) -> pl.Series:
    """Return a column as a CSV file would have it, with every digit of its times."""
    if isinstance(column.dtype, pl.Datetime):
        column = column.dt.to_string("%Y-%m-%d %H:%M:%S%.9f" + ("%:z" if column.dtype.time_zone else ""))
    elif column.dtype == pl.Time:
        column = column.dt.to_string("%H:%M:%S%.9f")
    return column.cast(pl.String).fill_null("")
