"""Finding the lines under a table that are no rows of it, such as `4800 samples` or the columns' means."""

import re
from typing import NamedTuple

import numpy as np

from fedta.readers.tables.numbers import BOOLEANS, MISSING

MOST_LINES = 200
STATISTIC = "mean|average|avg|median|sum|total|std|stdev|stddev|variance|summe|mittelwert|gesamt|moyenne|somme"
SUMMARY = re.compile(rf"(?i)\b({STATISTIC}|(min|max)(imum)?|sd|rms|count|samples|rows|records|duration|anzahl)\b|[:=]$")
FAR = 10  # times a column's range, by which a sum lies outside it


class LastLine(NamedTuple):
    """One of the lines at a table's end."""

    cells: list[str]
    values: np.ndarray  # of the table's columns
    apart: bool  # a blank line is above it


def footer_length(last: list[LastLine], values: np.ndarray, clock: int | None, private: bool) -> int:
    """Return how many of the `last` lines are the footer of a table with these values [column, row].

    A line that might be a damaged sample is no footer, and is refused later as any other is.
    """
    numeric = np.isfinite(values[:, : min(-(-values.shape[1] // 2), 100)]).mean(axis=1) > 0.5
    start = len(last)
    while start and not _is_sample(last[start - 1], last[: start - 1], numeric, clock):
        start -= 1
    body = values[:, : values.shape[1] - len(last) + start]
    for place, line in enumerate(last[start:], start) if body.size else ():
        if private and clock is not None:  # it has no time, and other rows must not decide what it is
            return len(last) - place
        if _begins_with_remark(line, last[:start], numeric):
            fills_a_row = sum(map(bool, line.cells)) >= numeric.sum() and len(line.cells) <= len(numeric)
            only_words = not np.isfinite(line.values).any() and not (fills_a_row and numeric.sum() > 1)
            if line.apart or only_words or SUMMARY.search(next(filter(None, line.cells))):
                return len(last) - place
        if clock is None or np.isinf(np.delete(line.values, clock)).any():  # a label shows that it is a row
            continue
        if SUMMARY.search("".join(line.cells[clock : clock + 1])) or _sums_up(line.values, body):
            return len(last) - place
    return 0


def _is_sample(line: LastLine, above: list[LastLine], numeric: np.ndarray, clock: int | None) -> bool:
    """Tell whether a line has a time or, in a table without a clock, begins as a row does."""
    has_numbers = bool(np.isfinite(line.values).any())
    if clock is not None and numeric[clock]:
        return bool(np.isfinite(line.values[clock]))
    if clock is not None:
        return has_numbers and bool(re.search(r"\d", "".join(line.cells[clock : clock + 1])))
    if not _begins_with_remark(line, above, numeric):
        return True
    first = next(filter(None, line.cells))  # it may be a new label or name
    among_words = not numeric[: line.cells.index(first) + 1].any()
    return among_words and has_numbers and not re.fullmatch(f"{STATISTIC}|.*[:=]", first.lower())


def _begins_with_remark(line: LastLine, above: list[LastLine], numeric: np.ndarray) -> bool:
    """Tell whether a line's first cell has words where numbers belong, or words that no line above has there."""
    column, cell = next(((column, cell) for column, cell in enumerate(line.cells) if cell), (0, ""))
    if cell.lower() in (*MISSING, *BOOLEANS) or not re.search(r"[^\W\d]{2}|^\D+$", cell):
        return False
    return bool(numeric[column : column + 1].any()) or all(one.cells[column : column + 1] != [cell] for one in above)


def _sums_up(row: np.ndarray, body: np.ndarray) -> bool:
    """Tell whether the numbers in a row are the sums or the means of their columns, or some are far too large."""
    pairs = zip(row, body, strict=True)
    found = [(cell, known) for cell, own in pairs if np.isfinite(cell) and len(known := own[np.isfinite(own)])]
    if any(abs(cell - known.mean()) > FAR * np.ptp(known) > 0 for cell, known in found):
        return True
    return len(found) > 1 and any(
        all(abs(cell - summary(known)) <= known.std() / 100 for cell, known in found) for summary in (np.sum, np.mean)
    )
