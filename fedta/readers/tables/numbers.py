"""Turning cells into numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-")
BOOLEANS = dict.fromkeys(("true", "on", "yes", "wahr", "vrai", "verdadero"), "1")
BOOLEANS |= dict.fromkeys(("false", "off", "no", "falsch", "faux", "falso"), "0")
# Cells that can be read in one way only. M is the decimal mark, and G the other, which groups thousands.
CERTAIN = r"^[-+−]?(?:0?M\d+|\d{4,}M\d+|\d+M(?:\d{1,2}|\d{4,})|[\dG]+G\d{3}M\d+|\d+(?:G\d{3}){2,})(?:[eE].*)?$"
GROUPED = r"^[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?$"
EITHER_MARK = ".,"  # each cell is read by itself: a lone point or comma marks its decimals
DOUBTFUL = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"


def decimal_marks(blocks: Iterable[pl.DataFrame]) -> list[str] | None:
    """Return each column's decimal mark, as its own cells show it or else the other columns'. None if no cell does."""
    for block in blocks:
        cells, shape = stacked(block), (block.width, block.height)
        points, commas = (
            cells.str.contains(CERTAIN.replace("M", re.escape(mark)).replace("G", re.escape(other)))
            .fill_null(False)
            .to_numpy()
            .reshape(shape)
            .any(1)
            for mark, other in (".,", ",.")
        )
        if points.any():
            return list(np.where(commas & ~points, ",", "."))
        if commas.any():
            return [","] * block.width
    return None


def stacked(block: pl.DataFrame) -> pl.Series:
    """Return all cells as one series, column after column, so that the work does not grow with the columns."""
    return pl.concat(block.get_columns(), rechunk=True)


def to_floats(cells: pl.Series, mark: str) -> np.ndarray:
    """Convert cells to floats. A missing value becomes NaN, and any other cell that is no number becomes infinite."""
    values = _with_points(cells, mark).cast(pl.Float64, strict=False)
    odd = (values.is_null() & cells.is_not_null()).arg_true()
    floats = values.to_numpy(writable=True)
    floats[odd.to_numpy()] = np.inf
    if len(odd):
        odd = odd.filter(~cells[odd].str.contains(":", literal=True))  # clock times are no numbers
    if len(odd):
        floats[odd.to_numpy()] = tidied(cells[odd], mark).cast(pl.Float64, strict=False).fill_null(np.inf).to_numpy()
    return floats


def tidied(cells: pl.Series, mark: str) -> pl.Series:
    """Return cells as Python writes numbers: with decimal points, and without thousands marks."""
    cell = pl.first().str.replace_many(["−", "\xa0", "\u202f", "\u2009", "'", "’"], ["-", "", "", "", "", ""])
    cell = cell.str.strip_chars().str.to_lowercase().replace(BOOLEANS | dict.fromkeys(MISSING, "nan"))
    cells = _with_points(cells, mark).to_frame().select(cell).to_series()
    grouped = pl.first().str.replace_all(" ", ",", literal=True)
    bare = pl.when(grouped.str.contains(GROUPED)).then(grouped.str.replace_all(",", "", literal=True))
    return cells.to_frame().select(bare.otherwise(pl.first())).to_series()


def _with_points(cells: pl.Series, mark: str) -> pl.Series:
    if mark == EITHER_MARK:
        return cells.str.replace_all(",", ".", literal=True)
    return cells if mark == "." else cells.str.replace_many([".", ","], [",", "."])
