"""Finding a table's delimiter, its header and its first row, from the file's first lines."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile, zip_longest
from pathlib import Path
from typing import NamedTuple

from fedta.readers.tables.headers import MENTION, UNIT, is_time, name_key, time_rank
from fedta.readers.tables.numbers import BOOLEANS, MISSING
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

NOTE_ROWS = 2  # of numbers, at most, among the notes above a header
MOST_COLUMNS = 10_000
BODY_ROWS = 20  # that show which columns hold numbers
STARTS_WITH_NUMBER = re.compile(r' *"?[-+−]?\d')
DELIMITERS = ";\t|, "  # the first wins a tie, since a comma or a space may be a part of a cell
OTHER_DELIMITER = re.compile(r"[;\t|]|^,(?!\d+$)")  # in a cell between spaces, which were then only padding
# A spreadsheet's #N/A, #REF! or #### in the first cell is no comment.
COMMENT = re.compile(r"%|```|#(?!(?:N/A|[A-Z/0]+[!?])(?:$|[,;\t|])|#{3,}[,;\t|]+[^,;\t|])")
KEY = re.compile(r"([^\W\d](?:[^\W\d]| |\([^()]*\))*?) *(?::=|:|=)(?![^(\[]*[:=]) *")  # as in `Columns: t,x`
NAMES_KEY = re.compile(r"(?i)\b(column|field|label|channel|signal|variable|name|title|header|format|data|axe)s?$")
DATUM = re.compile(
    r"[-+−]?[.,]?\d(?:[-+\d.,:/ eET'’\xa0\u202f\u2009]*\d)?\.? ?(?:Z|UTC|[AP]M)?|.*\d.* \d\d?:\d\d:\d\d.{0,18}"
)
NUMBER = re.compile(r"[-+−]?(?:\d+|\d{1,3}(?:[.,]\d{3})+)(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
ONE_OR_TWO = re.compile(r" *-?\d+(?:,\d+)?;[; ]*")  # as in 1,5;
UNIT_CELL = re.compile(
    r"[(\[].*[)\]]|.*[/^°%²].*|[kmuµμn]?(?:[sSVATgGNW]|Hz|Pa|sec)|seconds|deg|degrees|rad|volts|no_units|-|"
)


@dataclass(frozen=True)
class Layout:
    """Where a table is in its file, and what its columns are called."""

    delimiter: str
    headers: list[str]  # of the columns
    units: list[str]  # from a row of units under the header; empty where there is none
    header_line: int | None  # counted from 1
    first_line: int  # of the rows
    numeric_width: int  # the number of columns up to the last one that holds numbers


class _Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool
    aside: bool = False  # it is a comment on something other than the columns, such as `# Place: left wrist`


def find_layout(path: Path, lines: Sequence[str], options: ReadOptions) -> Layout | None:
    """Find the layout from the lines that follow `options.skip_lines`. Return None if the table has no rows."""
    numbered = _first_lines(path, lines, 1 + (options.skip_lines or 0))
    delimiter = _delimiter(list(numbered.values()))
    rows = [_row(number, line, delimiter) for number, line in numbered.items()]
    if not (numeric := _numeric_columns(rows)):
        if len(rows) > 1 and not _names_time(rows[-1]):
            raise InputError(
                f"{path}, line {rows[-1].line}: there is no row of numbers up to here. If the table begins later, give "
                "the number of lines above it as data.skip_lines."
            )
        return None

    def is_data(row: _Row) -> bool:
        cells = [row.cells[column] for column in numeric if column < len(row.cells)]
        return not row.comment and any(cells) and not any(map(is_text, cells))

    def is_note(row: _Row) -> bool:  # such as @DATA, or a rule under the header
        holds_text = any(is_text(row.cells[column]) for column in numeric if column < len(row.cells))
        return row.comment or (holds_text and not any(map(is_datum, row.cells)))

    width, header, units = max(numeric) + 1, None, None
    cells = max((len(row.cells) for row in rows[-BODY_ROWS:] if is_data(row)), default=width)
    rows = [row if is_data(row) else _without_key(row, delimiter, cells) for row in rows]
    if options.column_names and not options.header:
        rows = [row for row in rows if not row.comment]
    if options.header is not False:
        header, units = _header([(data, list(run)) for data, run in groupby(rows, is_data)], width, options)
        if options.header and header != rows[0] and (header is None or options.skip_lines is not None):
            header, units = rows[0], None
    if header is None:
        # A private row with a time is a row, whatever its other cells hold.
        data = (row for row in rows if is_data(row) or (options.private and any(map(is_datum, row.cells))))
        first = rows[0] if options.skip_lines is not None else next(data, rows[0])
        if delimiter == "," and _has_decimal_commas_alone(rows, first):
            return Layout(";", rows[0].cells, [], rows[0].line, first.line, 1)
        if options.header is None and not options.column_names:
            raise InputError(_no_header(path, rows, first))
        if delimiter == "," and _is_one_column(path, numbered, first, options):
            return Layout(";", _named(path, options, 1), [], None, first.line, 1)
        widest = max((len(row.cells) for row in rows if row.line >= first.line and not row.comment), default=0)
        return Layout(delimiter, _named(path, options, widest), [], None, first.line, width)

    names = _named(path, options, width) if options.header and options.column_names else _names(header, rows)
    top = units or header
    last = [top, *takewhile(is_note, (row for row in rows if row.line > top.line))][-1]
    return Layout(delimiter, names, units.cells if units else [], header.line, last.line + 1, width)


def _first_lines(path: Path, lines: Sequence[str], first: int) -> dict[int, str]:
    """Return the lines that hold anything by their numbers, until enough of them in a row begin with a number."""
    numbered, streak = {}, 0
    for number, line in enumerate(lines, start=first):
        if not line.strip(DELIMITERS + '"\ufeff'):
            continue
        _check_width(path, number, line)
        numbered[number] = line.strip("\ufeff")
        streak = streak + 1 if STARTS_WITH_NUMBER.match(line) else 0
        if streak > BODY_ROWS:
            break
    return numbered


def _is_one_column(path: Path, lines: Mapping[int, str], first: _Row, options: ReadOptions) -> bool:
    """Tell whether rows such as `1,5;` hold one number with a decimal comma. Only the columns' names can tell."""
    if not all(ONE_OR_TWO.fullmatch(line) for number, line in lines.items() if number >= first.line):
        return False
    if not options.column_names:
        raise InputError(
            f"{path}, line {first.line}: {','.join(first.cells)} may be one number with a decimal comma, or two "
            "numbers. Name the column, or both, in data.column_names."
        )
    return len(options.column_names) == 1


def _names(header: _Row, rows: Sequence[_Row]) -> list[str]:
    """Return a header's cells. R numbers the rows, and leaves that column out of the header."""
    body = [row.cells for row in rows if row.line > header.line]
    numbered = all(cells[:1] == [str(n)] and len(cells) == len(header.cells) + 1 for n, cells in enumerate(body, 1))
    return ["", *header.cells] if numbered and len(body) > 2 else header.cells


def split_line(line: str, delimiter: str) -> list[str]:
    """Return a line's cells without their padding, and without the empty ones at the end."""
    try:
        cells = next(csv.reader([without_end(line).lstrip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # a cell is very long
        cells = [line]
    cells = [cell.strip() for cell in cells]
    return cells[: max((place for place, cell in enumerate(cells, start=1) if cell), default=0)]


def without_end(line: str) -> str:
    """Remove the delimiters at a line's end, of any kind. They separate nothing, as the semicolon in `1,2,3;`."""
    return line.rstrip(DELIMITERS)


def _check_width(path: Path, number: int, line: str) -> None:
    if len(line) < MOST_COLUMNS or COMMENT.match(line):
        return
    cells = max(sum(map(bool, line.split(mark))) for mark in DELIMITERS)
    if cells > MOST_COLUMNS:
        raise InputError(
            f"{path}, line {number}: it has {cells:,} cells, and the limit is {MOST_COLUMNS:,}. Save the table with a "
            "row for each time, and a column for each signal."
        )


def _without_key(row: _Row, delimiter: str, cells: int) -> _Row:
    """Remove the key before a list of names, as in `# Labels:= x,y,z`, and mark comments that list none.

    The rows of numbers have this many `cells`. Between spaces, a comment with more words is a sentence.
    """
    line = delimiter.join(row.cells)
    key = KEY.match(line)
    if not key or is_time(key[1]) or not (row.comment or NAMES_KEY.search(key[1])):
        return row._replace(aside=row.comment and delimiter == " " and len(row.cells) > cells)
    names = split_line(line[key.end() :], delimiter)
    if names[:1] == [""] and len(names) > cells:  # the key had a cell of its own, above no column
        names = names[1:]
    return row._replace(cells=names, aside=not NAMES_KEY.search(key[1]))


def _row(number: int, line: str, delimiter: str) -> _Row:
    comment = bool(COMMENT.match(line.lstrip(" ")))
    return _Row(number, split_line(line.lstrip("#% ") if comment else line, delimiter), comment)


def is_datum(cell: str) -> bool:
    """Tell whether a cell looks like a number, a time or a truth value."""
    return len(cell) < 64 and (bool(DATUM.fullmatch(cell)) or cell.lower() in ("true", "false"))


def is_text(cell: str) -> bool:
    """Tell whether a cell is neither a value nor a missing one."""
    return not (is_datum(cell) or cell.lower() in MISSING or cell.lower() in BOOLEANS)


def _delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that finds the most numbers in the last lines, and leaves the least text."""
    last = [line for line in lines if not COMMENT.match(line)][-BODY_ROWS:]
    texts = [line for line in lines if not (STARTS_WITH_NUMBER.match(line) or re.search(r"\d:\d\d:\d\d", line))]

    def fit(mark: str) -> tuple[int, int]:
        rows = [split_line(line, mark) for line in last]
        cells = [cell for row in rows if any(map(is_datum, row)) for cell in row]
        if mark == " " and any(OTHER_DELIMITER.search(cell) for cell in cells):
            return 0, 0
        return sum(map(is_datum, cells)), -sum(map(is_text, cells))

    def has_header(mark: str) -> bool:
        width = 2 if ONE_OR_TWO.fullmatch(last[-1]) else len(split_line(last[-1], mark))
        return any(len(split_line(line, mark)) >= width > 1 for line in texts)

    best = max((mark for mark in DELIMITERS if any(mark in line for line in last)), key=fit, default=",")
    if best == "," and last and not has_header(",") and any(map(has_header, ";\t|")):
        return next(filter(has_header, ";\t|"))  # the commas mark decimals or thousands
    if best == " " and has_header(",") and not has_header(" "):  # as with the date 1 Jun 2025
        return ","
    # 1,5 2,5 has numbers between its commas and between its spaces. Only the header tells which is meant.
    spaced = best == "," and last and ", " not in last[-1] and all(map(NUMBER.fullmatch, split_line(last[-1], " ")))
    return " " if spaced and has_header(" ") and not has_header(",") else best


def _numeric_columns(rows: Sequence[_Row]) -> list[int]:
    """Return the columns that mostly hold numbers or times, in the last rows that hold any."""
    body = [row.cells for row in reversed(rows) if not row.comment]
    start = next((n for n, cells in enumerate(body) if any(map(is_datum, cells))), len(body))
    body = list(takewhile(lambda cells: not all(map(is_text, filter(None, cells))), body[start : start + BODY_ROWS]))
    columns = zip_longest(*body, fillvalue="")
    return [n for n, cells in enumerate(columns) if sum(map(is_datum, cells)) >= max(1, sum(map(is_text, cells)))]


def _header(
    runs: Sequence[tuple[bool, list[_Row]]], width: int, options: ReadOptions
) -> tuple[_Row | None, _Row | None]:
    """Return the header and its row of units. `runs` are the rows in groups, each marked True if it is of data.

    The header is in the first group of text that has one. A line or two of numbers may still belong to the notes at
    the top, so a later header replaces it if that one names a time.
    """
    header, units, data_rows = None, None, 0
    for is_data, run in runs:
        data_rows += len(run) if is_data else 0
        if header and (data_rows > NOTE_ROWS or options.skip_lines is not None):
            break
        candidates = [] if is_data else _could_be_headers(run, width, options, after_data=data_rows > 0)
        if not candidates or (header and any(row.cells == header.cells for row in candidates)):
            continue
        above = [row for row in candidates if row != run[-1]]
        units = run[-1] if _holds_units(run[-1], above) else None
        if units:
            candidates = _preferring(_preferring(above, _names_time), _has_distinct_cells)
        header = candidates[-1 if options.skip_lines is None else 0]
    return header, units


def _could_be_headers(run: Sequence[_Row], width: int, options: ReadOptions, after_data: bool) -> list[_Row]:
    """Return the rows that have a name for each column of numbers. One that names the time may hold numbers too."""

    def has_clock(row: _Row) -> bool:
        stated = options.time_column and name_key(options.time_column)
        return any(is_time(cell) or (name_key(cell) == stated and is_text(cell)) for cell in row.cells)

    def is_wide(row: _Row) -> bool:  # or it is a header that lacks names, and will be refused as such
        return len(row.cells) >= width or (len(row.cells) > 1 and _names_time(row) and all(map(is_text, row.cells)))

    wide = filter(is_wide, run)
    found = [row for row in wide if has_clock(row) or not (after_data or any(map(is_datum, row.cells)))]
    if options.private and options.columns and not options.header:  # private cells such as ERR must not pass for one
        named = [row for row in found if set(map(name_key, row.cells)) & set(map(name_key, options.columns))]
        found = named if options.column_names else named or found
    found = _preferring(found, lambda row: not row.aside)
    return _preferring(found, lambda row: not row.comment or _names_time(row))


def _preferring(rows: list[_Row], test: Callable[[_Row], bool]) -> list[_Row]:
    return list(filter(test, rows)) or rows


def _has_distinct_cells(row: _Row) -> bool:
    return len(set(row.cells)) == len(row.cells)


def _names_time(row: _Row) -> bool:
    return any(time_rank(cell) not in (None, UNIT) for cell in row.cells)


def _holds_units(row: _Row, above: Sequence[_Row]) -> bool:
    """Tell whether a row gives the units of one of the rows above it."""
    if not above or row.comment or any(is_time(cell) or is_datum(cell) or cell.startswith("#") for cell in row.cells):
        return False
    as_wide = [header for header in above if len(header.cells) == len(row.cells) and _has_distinct_cells(header)]
    if not _has_distinct_cells(row) and any(is_time(name) for header in as_wide for name in header.cells):
        return True
    under_time = [
        cell
        for header in above
        for name, cell in zip(header.cells, row.cells, strict=False)
        if time_rank(name) is not None and (time_rank(name) != MENTION or len(header.cells) == len(row.cells))
    ]
    if any(time_rank(cell) == UNIT or UNIT_CELL.fullmatch(cell) or "mm:ss" in cell for cell in under_time):
        return True
    return all(map(UNIT_CELL.fullmatch, row.cells)) and len(above[-1].cells) == len(row.cells)


def _has_decimal_commas_alone(rows: Sequence[_Row], first: _Row) -> bool:
    """Tell whether the table is one column under one name, with decimal commas that look like delimiters."""
    below = (",".join(row.cells) for row in rows[1:])
    return rows[1:2] == [first] and len(rows[0].cells) == 1 and all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in below)


def _named(path: Path, options: ReadOptions, width: int) -> list[str]:
    names = options.column_names or [str(place + 1) for place in range(width)]
    if len(names) < width:
        raise InputError(f"{path} has {width} columns, and data.column_names names {len(names)}. Name them all.")
    return list(names)


def _no_header(path: Path, rows: Sequence[_Row], first: _Row) -> str:
    above = [row for row in rows if row.line < first.line]
    if above and 1 < len(above[-1].cells) < len(first.cells):
        cause = f"line {above[-1].line} has {len(above[-1].cells)} names, and this line has {len(first.cells)} cells"
        cause += ". Decimal commas need semicolons or quotes. If that line is no header"
    else:
        cause = "the numbers begin here, and the table needs a header such as t,x. If it has none"
    return (
        f"{path}, line {first.line}: {cause}, set data.header = false, and name the columns in data.column_names. "
        "If the first lines are no samples, give their number as data.skip_lines."
    )
