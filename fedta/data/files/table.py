"""Finding the table in a CSV or TSV file."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from fedta.data.files.titles import is_time, plain_name
from fedta.data.limits import MAX_TEXT_BYTES
from fedta.support.system import read_text
from fedta.support.units import unit_named
from fedta_hardware import InputError

if TYPE_CHECKING:
    from _csv import Reader

SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t| "
PREAMBLE_LINES = 200  # of titles and notes, at most, above the header
COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$|#{3,}$)")  # and not a spreadsheet's error
DATUM = re.compile(r"[-+−]?[.,]?\d")


@dataclass(frozen=True, eq=False)
class Table:
    """A table's header and its cells, which are still text."""

    path: Path
    delimiter: str
    header: list[str]
    columns: list[Sequence[str]]
    lines: list[int]  # of each row in the file

    def refusal(self, row: int, column: int, cause: str) -> InputError:
        """Return an error that names a cell's file, line, column and content, followed by `cause`."""
        cell = self.columns[column][row]
        found = repr(cell[:40]) if cell.strip() else "empty"
        return InputError(f"{self.path}, line {self.lines[row]}: {self.header[column]} is {found}, {cause}")


def read_table(path: Path, *is_header: Callable[[list[str]], bool], wanted: str) -> Table | None:
    """Read a file's table, or return None if it has no text.

    The header is found by the first of the tests `is_header` that any line passes. If none does, the error says that
    the file needs what `wanted` describes.
    """
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MiB for text. Split it, or save it as NPY."
        )
    lines = re.split(r"\r\n|\r|\n", read_text(path, errors="replace"))
    if not any(line.strip(DELIMITERS + "\x1a") for line in lines):
        return None
    try:
        for test in is_header:
            if found := _find_header(lines, test):
                return _table(path, lines, *found)
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table, {error}") from None
    number, first = next((n, line) for n, line in enumerate(lines, start=1) if line.strip(DELIMITERS + "\x1a"))
    raise InputError(f"{path}, line {number}: it begins with {first[:60]!r}, and needs {wanted}")


def _find_header(lines: list[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str, list[str]] | None:
    """Return the header's line index, delimiter and cells.

    A title above the table may look like a header, so a line with numbers under it is preferred.
    """
    candidate = None
    for number, line in enumerate(lines[:PREAMBLE_LINES]):
        delimiters = DELIMITERS.strip(" ") if any(mark in line for mark in DELIMITERS.strip(" ")) else DELIMITERS
        splits = {mark: _trimmed(next(_reader([line.lstrip("#% ")], mark))) for mark in delimiters}
        most = max(map(len, splits.values()))
        # A comma or a space may be a part of a title, and the other marks hardly are.
        for delimiter, header in sorted(
            splits.items(), key=lambda split: (len(split[1]) < 2, split[0] in ", " and most > 1, -len(split[1]))
        ):
            if header and (len(header) > 1 or most == 1 or " " in delimiters) and is_header(header):
                _, below = next(_rows(lines, number, delimiter, header), (0, []))
                numbers = [bool(DATUM.match(cell.strip())) for cell in _trimmed(below)]
                if not below or (len(numbers) <= len(header) <= len(below) and any(numbers)):
                    return number, delimiter, header
                if candidate is None or candidate[0] < number:
                    candidate = number, delimiter, header
    return candidate


def _table(path: Path, lines: list[str], start: int, delimiter: str, header: list[str]) -> Table:
    numbers, rows, width = [], [], len(header)
    for number, row in _rows(lines, start, delimiter, header):
        if len(row) < width or (len(row) > width and len(_trimmed(row)) > width):
            hint = ". Decimal commas need semicolons or quotes" if delimiter == "," and len(row) > width else ""
            raise InputError(f"{path}, line {number}: the header has {width} cells, and this has {len(row)}{hint}")
        numbers.append(number)
        rows.append(row)
    units = dict(enumerate(_units_row(lines, start, delimiter) or ()))
    titles = [
        f"{title} ({units[n]})" if n in units and is_time(title) and unit_named(plain_name(units[n])) else title
        for n, title in enumerate(header)
    ]
    return Table(path, delimiter, titles, list(islice(zip(*rows, strict=False), width)) or [()] * width, numbers)


def _rows(lines: list[str], start: int, delimiter: str, header: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number, skipping blank rows, comments and repeats of the header."""
    start += 2 if _units_row(lines, start, delimiter) else 1
    reader = _reader((line.strip() if delimiter == " " else line for line in islice(lines, start, None)), delimiter)
    number = start
    for row in reader:
        first, number = number + 1, start + reader.line_num
        if number > first:  # a stray quote would swallow the rows after it
            raise csv.Error(f"line {first}: a quote is not closed on that line")
        if (row and row[0][:1].isdigit() and row != header) or (
            (cells := _trimmed(row)) and cells != header and not COMMENT.match(cells[0])
        ):
            yield number, row


def _units_row(lines: list[str], start: int, delimiter: str) -> list[str] | None:
    """Return the row under the header if it holds units, as some loggers write them."""
    cells = _trimmed(next(_reader(lines[start + 1 : start + 2], delimiter), []))
    has_unit = any(unit_named(plain_name(cell)) for cell in cells)
    return cells if has_unit and not any(DATUM.match(cell) for cell in cells) else None


def _reader(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _trimmed(row: list[str]) -> list[str]:
    """Strip each cell, and drop the empty cells at the end."""
    cells = [cell.strip().strip("\x1a\ufeff") for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
