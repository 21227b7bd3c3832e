"""Reading a Parquet file as a table of signals."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from fedta.readers.channels import named
from fedta.readers.damage import decoding
from fedta.readers.limits import check_values
from fedta.readers.recording import Recording
from fedta.readers.signal_tables import from_table
from fedta.readers.tables.frames import TypedTable
from fedta.readers.tables.layout import MOST_COLUMNS
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions


def read(path: Path, options: ReadOptions) -> list[Recording]:
    """Return what a text table with the same columns would give."""
    with decoding(path, "a Parquet file"):
        frame = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        check_values(path, frame.select(pl.len()).collect().item() * len(frame.collect_schema()))
        columns = [flat for column in frame.collect() for flat in _flat(path, column)]
    if not columns or not len(columns[0]):
        return from_table(None, options)
    headers = named(path, [column.name for column in columns], options)
    return from_table(TypedTable(path, list(map(pl.Series.alias, columns, headers))), options)


def _flat(path: Path, column: pl.Series) -> Iterator[pl.Series]:
    """Yield a column, or the fields of a struct as acc.x, or the places of a list as acc_1. Bytes are left out."""
    if column.dtype == pl.Struct:
        for field in column.struct.unnest():
            yield from _flat(path, field.alias(f"{column.name}.{field.name}"))
    elif column.dtype in (pl.List, pl.Array):
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        lengths = lists.list.len().drop_nulls().unique().to_list()
        if len(lengths) > 1 or sum(lengths) > min(MOST_COLUMNS, len(column)):
            raise InputError(f"{path} has a list of samples in each cell of {column.name}. Give each time its own row.")
        for place in range(sum(lengths)):
            yield from _flat(path, lists.list.get(place, null_on_oob=True).alias(f"{column.name}_{place + 1}"))
    elif column.dtype != pl.Binary:
        yield column
