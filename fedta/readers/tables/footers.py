"""Finding the lines under a table that are no rows of it, such as `4800 samples` or the columns' means."""

import re

import numpy as np

from fedta.readers.tables.layout import is_datum, is_text, split_line

MOST_LINES = 200
SUMMARY = re.compile(
    r"(?i)\b(mean|average|avg|median|sum|total|min|minimum|max|maximum|std|stdev|stddev|sd|variance|rms|count|samples"
    r"|rows|records|lines|duration|summary|statistics|end|eof|summe|mittelwert|gesamt|anzahl|moyenne|somme|media)\b"
    r"|[:=]$"
)
FAR = 10  # times a column's range, by which a sum lies outside it


def footer_length(
    lines: list[str], delimiter: str, values: np.ndarray, apart: np.ndarray, clock: int | None, private: bool
) -> int:
    """Return how many of the `lines` of a table's last rows are its footer.

    `values` [column, row] are all of the table's, and `apart` marks the lines that have a blank one above them.
    A row that might be a damaged sample is no footer, and is refused later as any other is.
    """
    if np.isfinite(values[:, -1]).all():  # as most tables end
        return 0
    last = [split_line(line, delimiter) for line in lines]
    numeric = np.isfinite(values[:, : min(-(-values.shape[1] // 2), 100)]).mean(axis=1) > 0.5
    start = len(last)
    while start and not _is_sample(last[start - 1], last[: start - 1], numeric, clock):
        start -= 1
    body = values[:, : values.shape[1] - len(last) + start]
    if not body.shape[1]:
        return 0
    for place in range(start, len(last)):
        cells, own = last[place], values[:, place - len(last)]
        words = _foreign_words(cells, last[:start], numeric)
        fills_a_row = sum(map(bool, cells)) >= numeric.sum() + (len(words) == 1) and len(cells) <= len(numeric)
        if private and clock is not None:  # it has no time, and other rows must not decide what it is
            return len(last) - place
        if any(map(SUMMARY.search, words)) or (words and (apart[place] or not (np.isfinite(own).any() or fills_a_row))):
            return len(last) - place
        if clock is not None and _sums_up(own, body):
            return len(last) - place
    return 0


def _is_sample(cells: list[str], above: list[list[str]], numeric: np.ndarray, clock: int | None) -> bool:
    """Tell whether a row has a time or, in a table without a clock, begins as the others do."""
    if clock is not None:
        time = cells[clock] if clock < len(cells) else ""
        return is_datum(time) or bool(re.match(r"\d+ days?\b|[^:]*\d:\d\d", time) and len(cells) >= numeric.sum() + 1)
    first = next(filter(None, cells), "")
    if first not in _foreign_words(cells, above, numeric):
        return True
    # A new label or name is no footer, if the row has its numbers.
    return not (numeric[: cells.index(first) + 1].any() or SUMMARY.fullmatch(first)) and any(map(is_datum, cells))


def _foreign_words(cells: list[str], above: list[list[str]], numeric: np.ndarray) -> list[str]:
    """Return a row's cells that are words where numbers belong, or that no row above has in that column."""
    words = [
        (column, cell) for column, cell in enumerate(cells) if is_text(cell) and not re.fullmatch(r"[\d.,]+", cell)
    ]
    return [
        cell
        for column, cell in words
        if numeric[column : column + 1].any() or not any(row[column : column + 1] == [cell] for row in above)
    ]


def _sums_up(row: np.ndarray, body: np.ndarray) -> bool:
    """Tell whether the numbers in a row are the sums or the means of their columns, or some are far too large."""
    pairs = zip(row, body, strict=True)
    found = [(cell, known) for cell, own in pairs if np.isfinite(cell) and len(known := own[np.isfinite(own)])]
    if any(abs(cell - known.mean()) > FAR * np.ptp(known) > 0 for cell, known in found):
        return True
    return bool(found) and any(
        all(abs(cell - summary(known)) <= known.std() / 100 for cell, known in found) for summary in (np.sum, np.mean)
    )
