"""A table's cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fedta.data.files.table import Table

MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
# Cells that can be read in one way only. M is the decimal mark, and G the other, which groups thousands.
CERTAIN = r"(?m)^[-+−]?(?:0?M\d+|\d{4,}M\d+|\d+M(?:\d{1,2}|\d{4,})|[\dG]+G\d{3}M\d+|\d+(?:G\d{3}){2,})(?:[eE].*)?$"
GROUPED = r"[-+]?[1-9]\d{0,2}(?:G\d{3})+(?:M\d*)?"
SPACES = str.maketrans("−", "-", "\xa0\u202f\u2009'’")


def numbers(table: Table, column: int, may_lack: bool = False) -> np.ndarray:
    """Return a column as floats, whatever its decimal mark. With `may_lack`, a missing value becomes NaN."""
    return floats(table, column, with_points(table, column), may_lack)


def floats(table: Table, column: int, cells: Sequence[str], may_lack: bool = False) -> np.ndarray:
    """Convert cells with decimal points to floats. Refuse the first that is not a number, naming its line."""
    with suppress(ValueError):
        if np.isfinite(values := np.array(cells, np.float64)).all():
            return values
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        with suppress(ValueError):
            values[row] = float(cell)
        if not np.isfinite(values[row]) and not (may_lack and cell.strip().lower() in MISSING):
            raise table.refusal(row, column, "which is not a number")
    return values


def with_points(table: Table, column: int) -> Sequence[str]:
    """Return a column's cells as Python writes numbers: with decimal points, and without thousands marks."""
    cells = table.columns[column]
    text = "\n".join(cells)
    plain_points = table.delimiter not in ";\t" or "." not in text or re.search(_with_marks(CERTAIN, "."), text)
    if plain_points and not re.search(r"[^\d.eE+\n-]|\.\d+\.", text):
        return cells
    cells = [re.sub(r"(?<=\d) (?=\d{3})", "", cell.strip().translate(SPACES)) for cell in cells]
    mark = _decimal_mark(table, column, cells)
    grouped, group = re.compile(_with_marks(GROUPED, mark)), "." if mark == "," else ","
    return [(cell.replace(group, "") if grouped.fullmatch(cell) else cell).replace(mark, ".") for cell in cells]


def _decimal_mark(table: Table, column: int, cells: Sequence[str]) -> str:
    """Find a column's decimal mark from its cells, or from the whole table. Refuse it if it stays ambiguous."""
    for evidence in ([cells], table.columns):
        text = "\n".join(cell.strip() for column_cells in evidence for cell in column_cells)
        if marks := [mark for mark in ".," if re.search(_with_marks(CERTAIN, mark), text)]:
            return marks[0]
    # Semicolons are there to make room for decimal commas, and other files have decimal points.
    usual = "," if table.delimiter == ";" else "."
    doubtful = _grouped(cells, usual)
    if table.delimiter == "\t" and any(cell.isdigit() for cell in cells):  # as in 980 and 1.020
        doubtful += _grouped(cells, ",")
    if not doubtful:
        return usual
    raise table.refusal(
        doubtful[0],
        column,
        "which may have decimals or thousands. Save it without thousands marks, or with more decimals.",
    )


def _grouped(cells: Sequence[str], mark: str) -> list[int]:
    """Return the rows that have thousands marks, supposing that `mark` is the decimal mark."""
    pattern = re.compile(_with_marks(GROUPED, mark))
    return [row for row, cell in enumerate(cells) if pattern.fullmatch(cell)]


def _with_marks(pattern: str, mark: str) -> str:
    """Replace a pattern's M by this decimal mark, and its G by the other mark."""
    return pattern.replace("M", re.escape(mark)).replace("G", r"\." if mark == "," else ",")
