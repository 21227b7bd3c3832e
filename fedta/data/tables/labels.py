"""Reading a table's label column."""

import re
from unicodedata import normalize

import numpy as np
import polars as pl

from fedta.data import Reading
from fedta.data.limits import MAX_LABELS
from fedta.data.notes import Note, listed
from fedta.data.tables.table import Table
from fedta.data.tables.titles import column_called, is_label, plain_name
from fedta.data.windows import GAP_NS, GAP_SAMPLES, Labels
from fedta_hardware import InputError
from fedta_sim.frames import Indices

UNLABELLED = ("", "nan", "na", "n/a", "#n/a", "null")  # how programs write an empty cell
LABEL_TITLES = {"label", "labels", "class", "activity", "gesture", "annotation"}
UNUSED = "have a label column that is not used"


def label_column(table: Table, reading: Reading) -> int | None:
    """Return the column that data.label_column names. A recording that is only scored may lack it."""
    if (name := reading.selection.label_column) is None:
        return None
    if (column := column_called(name, table.titles)) is None and reading.role != "scoring":
        raise InputError(
            f"{table.path} has no single column {name}, and has {listed(table.titles)}. Set data.label_column to one "
            "of those, or leave the file out with data.files."
        )
    return column


def unused_labels(titles: list[str], reading: Reading) -> tuple[Note, ...]:
    """Return a note if one of these columns, which are left out, is called a label."""
    found = tuple(title for title in titles if is_label(title) or LABEL_TITLES & set(plain_name(title).split()))
    if not found or reading.selection.labels_inside or reading.role == "scoring":
        return ()
    return (Note(UNUSED, found, cure=f'If it holds the classes, set data.label_column = "{found[0]}".'),)


def class_name(cell: str) -> str:
    """Return the class that a cell names, or "" if it names none. A spreadsheet may have turned 1 into 1.0."""
    name = re.sub(r"^([-+]?\d+)[.,]0{1,2}$", r"\1", normalize("NFC", cell).strip())
    return "" if name.lower() in UNLABELLED else name


def column_classes(table: Table, column: int) -> pl.Series:
    """Return the class of each row."""
    cells = pl.concat(table.cells(column))
    if len(distinct := cells.unique()) > MAX_LABELS:
        raise InputError(
            f"{table.path}: {table.titles[column]} has {len(distinct):,} different values, and a label column may have "
            f"{MAX_LABELS:,}. Check data.label_column."
        )
    if (unreadable := cells.str.contains("\ufffd")).any():  # two classes might then become one
        raise table.refusal(unreadable.arg_true()[0], column, "which is not UTF-8. Save the file as UTF-8.")
    return cells.replace_strict(distinct, [class_name(cell) for cell in distinct], return_dtype=pl.String)


def labelled_spans(
    classes: pl.Series, order: Indices | slice, times_ns: Indices, duration_ns: int, period_ns: int = 0
) -> Labels:
    """Return the runs of rows that have one class. `order` sorts the rows, whose times are then `times_ns`.

    A run lasts until the next begins, unless a long silence lies between them.
    """
    runs = (classes if isinstance(order, slice) else classes.gather(order)).rle().struct
    names, lengths = np.array(runs.field("value").to_list()), runs.field("len").to_numpy().astype(np.int64)
    lasts = lengths.cumsum() - 1
    starts, reach_ns = times_ns[lasts - lengths + 1], max(GAP_NS, GAP_SAMPLES * period_ns)
    ends = np.r_[starts[1:], duration_ns]
    ends = np.where(ends - times_ns[lasts] > reach_ns, times_ns[lasts] + max(period_ns, 1), ends)
    starts[0] *= starts[0] > reach_ns
    kept = (names != "") & (ends > starts)
    return Labels(np.stack([starts, ends], axis=1)[kept], names[kept])
