"""Reading a table's label column."""

import re
from collections.abc import Collection
from contextlib import suppress
from unicodedata import normalize

import numpy as np
import polars as pl

from fedta.readers.limits import MAX_LABELS
from fedta.readers.notes import Note, listed
from fedta.readers.recording import GAP_NS, GAP_SAMPLES, Labels, Timing
from fedta.readers.tables.headers import column_called, is_label, plain_name
from fedta.readers.tables.table import Table
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions
from fedta_sim.frames import Indices

EMPTY = ("", "nan", "#n/a", "<na>", "\\n")  # in lower case: how programs write an empty cell, and nobody a class
NOT_AVAILABLE = ("NA", "N/A", "na", "n/a")  # as R and people write an empty cell, and seldom a class
NULLS = ("NULL", "null")  # as databases write an empty cell, and as studies call the class of doing nothing
EITHER = (*NOT_AVAILABLE, *NULLS, "Null")  # no program writes the last, but data.classes may leave it out
NO_CLASS = "have labels that are taken for empty cells"
IF_A_CLASS = "If that is a class, name it in data.classes, with all the others."
LABEL_HEADERS = {"label", "labels", "class", "activity", "gesture", "annotation"}
UNUSED = "have a label column that is not used"


def label_column(table: Table, options: ReadOptions) -> int | None:
    """Return the column that data.label_column names, and tell the table which of its words name no class.

    A recording that is only scored may lack that column.
    """
    if (name := options.label_column) is None:
        return None
    column = column_called(name, table.headers)
    if column is None and not options.scoring:
        raise InputError(
            f"{table.path} has no single column {name}, and has {listed(table.headers)}. Set data.label_column to one "
            "of those, or leave the file out with data.files."
        )
    if column is not None and any(map(table.contains, EITHER)):
        labels = set(column_classes(table, column).unique())
        table.no_class = no_classes(labels, options.classes, table.path)
        if table.no_class and not options.classes:
            table.notes += (Note(NO_CLASS, tuple(table.no_class), hint=IF_A_CLASS),)
    return column


def no_classes(labels: Collection[str], classes: Collection[str], where: object) -> list[str]:
    """Return the labels that stand for an empty cell, among those that might also name a class.

    The `classes` decide, if they are known. Otherwise NULL is an empty cell among numbers, and is refused among words.
    """
    doubtful = [word for word in EITHER if word in labels]
    if classes:
        return [word for word in doubtful if word.lower() not in map(str.lower, classes)]
    others = set(labels) - {"", *doubtful}
    if set(NULLS) & set(doubtful) and not (others and all(re.fullmatch(r"[-+]?[\d.]+", name) for name in others)):
        word = next(word for word in doubtful if word in NULLS)
        raise InputError(
            f"{where}: the label {word} may be a class, or stand for an empty cell. Name all classes in data.classes: "
            f'with "{word}" if it is one, and without it to leave that time unlabelled.'
        )
    return [word for word in doubtful if word != "Null"]


def unused_labels(headers: Collection[str], options: ReadOptions) -> tuple[Note, ...]:
    """Return a note if one of these columns, which are left out, is called a label."""
    found = tuple(header for header in headers if is_label(header) or LABEL_HEADERS & set(plain_name(header).split()))
    if not found or options.label_column or options.labelled_elsewhere or options.scoring:
        return ()
    return (Note(UNUSED, found, hint=f'If it holds the classes, set data.label_column = "{found[0]}".'),)


def class_name(cell: str) -> str:
    """Return the class that a cell names, or "" if it names none. A spreadsheet may have turned 1 into 1.0."""
    name = re.sub(r"^([-+]?\d+)[.,]0{1,2}$", r"\1", normalize("NFC", cell).strip())
    return "" if name.lower() in EMPTY else name


def column_classes(table: Table, column: int) -> pl.Series:
    """Return the class of each row."""
    cells = pl.concat(table.cells(column))
    distinct = cells.unique()
    if len(distinct) > MAX_LABELS:
        raise InputError(
            f"{table.path}: {table.headers[column]} has {len(distinct):,} different values, and a label column may "
            f"have {MAX_LABELS:,}. Check data.label_column."
        )
    if garbled := next(filter(_is_garbled, distinct), None):  # it would be another class than in the other files
        cause = "which is garbled, since the file is only partly UTF-8. Save it as UTF-8."
        raise table.refusal((cells == garbled).arg_true()[0], column, cause)
    names = ["" if name in table.no_class else name for name in map(class_name, distinct)]
    return cells.replace_strict(distinct, names, return_dtype=pl.String)


def _is_garbled(cell: str) -> bool:
    """Tell whether a cell is UTF-8 that was read in another encoding, as happens if any byte of the file is damaged."""
    for encoding in ("cp1252", "latin_1"):
        with suppress(UnicodeError):
            return cell.encode(encoding).decode() != cell
    return False


def labelled_spans(classes: pl.Series, order: Indices | slice, times_ns: Indices, timing: Timing) -> Labels:
    """Return the runs of rows that have one class. `order` sorts the rows, whose times are then `times_ns`.

    A run lasts until the next begins, unless a long silence lies between them.
    """
    runs = (classes if isinstance(order, slice) else classes.gather(order)).rle().struct
    names, lengths = np.array(runs.field("value").to_list()), runs.field("len").to_numpy().astype(np.int64)
    lasts = lengths.cumsum() - 1
    starts, reach_ns = times_ns[lasts - lengths + 1], max(GAP_NS, GAP_SAMPLES * timing.period_ns)
    ends = np.r_[starts[1:], timing.duration_ns]
    ends = np.where(ends - times_ns[lasts] > reach_ns, times_ns[lasts] + max(timing.period_ns, 1), ends)
    if starts[0] <= reach_ns:
        starts[0] = 0
    kept = (names != "") & (ends > starts)
    return Labels(np.stack([starts, ends], axis=1)[kept], names[kept])
