"""Reading a CSV or TSV file into numbers, a block of lines at a time so that memory follows the file's size."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from fedta.readers.limits import MAX_TEXT_BYTES
from fedta.readers.notes import Note
from fedta.readers.tables.footers import MOST_LINES, LastLine, footer_length
from fedta.readers.tables.headers import named_clock
from fedta.readers.tables.layout import COMMENT, DELIMITERS, Layout, find_layout, split_line, without_end
from fedta.readers.tables.numbers import DOUBTFUL, EITHER_MARK, decimal_marks, stacked, to_floats
from fedta.support.system import read_text
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

BLOCK_CHARACTERS = 1 << 22
HEAD_LINES, HEAD_CHARACTERS = 400, 1 << 22  # at most, from which the layout is found
JSON_START = re.compile(r'[\s\[]*(?:\{\s*"|\[\s*(?:"[^"]*"|[-+.\deE]+)\s*[,\]])')
SAMPLE_ROWS = 100
SPARE_COLUMNS = (1, 32)  # that show cells without a header. More are tried only if the lines have more
COLUMNS_PER_ROW = 100  # at most, without a header. With more, time surely runs along the rows
CELL_LINES = 10  # at most, in one quoted cell. A stray quote must not swallow the rows after it
OWN_HEADER = "have a header of their own, so data.column_names is not used"
FOOTER = "end in lines that are no rows of their table, which are left out"
CUT = "end in a line that is cut short, which is left out"


class Table:
    """A table's columns as floats, in which NaN is a missing value and infinity is a cell that is no number."""

    values: np.ndarray  # [column, row]
    lines: np.ndarray  # of each row, counted from 1

    def __init__(self, path: Path, text: str, layout: Layout, private: bool) -> None:
        self.path, self.layout, self.headers, self._text, self._private = path, layout, layout.headers, text, private
        self._start, self._end = _line_start(text, layout.first_line), len(text)
        self._line_step = 0  # from one row to the next, once every line counts whatever it holds
        self.labels: int | None = None  # the label column, once it is known
        self.no_class: Collection[str] = ()  # the words that stand for an empty cell in that column, such as NULL
        self._too_long = list[int]()  # the lines that have more cells than the header
        self.notes = self._leave_out_cut_line()
        self._convert()

    def leave_out_footer(self, clock: int | None) -> None:
        """Leave out the lines under the rows. Any other line that has more cells than the header is refused."""
        ends_in_row = np.isfinite(self.values[slice(None) if clock is None else clock, -1]).all()
        last = {} if ends_in_row else self._last_lines()
        if rows := footer_length(list(last.values()), self.values, clock, self._private):
            first = int(self.lines[-rows])
            self._end, self.notes = len(self._text[: list(last)[-rows]].rstrip("\n")), (Note(FOOTER, line=first),)
            self._too_long = [line for line in self._too_long if line < first]
            self.values, self.lines = self.values[:, :-rows], self.lines[:-rows]
            if self._first[2] > self._end:
                self._first = self._parse(self._start, self.layout.first_line)
        if self._too_long:
            hint = "Decimal commas need semicolons or quotes. " if self.layout.delimiter == "," else ""
            raise InputError(
                f"{self.path}, line {min(self._too_long)}: it has more cells than the header's {len(self.headers)}. "
                f"{hint}Fix that line, or name each column in the header."
            )

    def count_every_line(self, skipped: int) -> None:
        """Make every line below the header and the `skipped` ones a row. One that was none becomes a missing sample.

        A table with a blank line after each row keeps that spacing.
        """
        first, top = int(self.lines[0]), self.layout.header_line or skipped
        step = self._line_step = 2 if len(self.lines) > 1 and np.diff(self.lines).min() == 2 else 1
        start = first - (first - top - 1) // step * step
        end = self._end if any(note.text == FOOTER for note in self.notes) else len(self._text)
        self._text = "\n" * (first - 1) + self._text[_line_start(self._text, first) : end]
        self.layout, self._start, self._end = replace(self.layout, first_line=start), start - 1, len(self._text)
        del self._first
        self._convert()

    def _convert(self) -> None:
        """Find each column's decimal mark, each cell's value, and each row's line, which is counted from 1."""
        marks, most_rows = self._marks(), self._text.count("\n") + 1
        self.marks = marks or ["," if self.layout.delimiter == ";" else "."] * len(self.headers)
        values, lines, rows = np.empty((len(self.headers), most_rows)), np.empty(most_rows, np.int32), 0
        for numbers, block in self._blocks():
            part = slice(rows, rows + block.height)
            for mark in set(self.marks):
                columns = [column for column, own in enumerate(self.marks) if own == mark]
                values[columns, part] = to_floats(stacked(block[:, columns]), mark).reshape(len(columns), -1)
            if marks is None:
                values[:, part][self._doubtful(block, values[:, part])] = np.inf
            lines[part], rows = numbers, part.stop
        self.values, self.lines = values[:, :rows], lines[:rows]

    @property
    def spacing(self) -> np.ndarray:
        """The number of lines from each row to the next."""
        return np.diff(self.lines)

    @property
    def where(self) -> str:
        """The file and the line at which the table begins, for messages."""
        return f"{self.path}, line {self.layout.header_line or self.lines[0]}"

    def numbers(self, column: int, hint: str = "") -> np.ndarray:
        """Return a column, or refuse its first cell that is no number."""
        if (wrong := ~np.isfinite(self.values[column])).any():
            raise self.no_number(int(wrong.argmax()), column, hint)
        return self.values[column]

    def no_number(self, row: int, column: int, hint: str = "") -> InputError:
        """Return the error for a cell that is no number."""
        if re.match(DOUBTFUL, self.cell(row, column)):
            cause = "which may have decimals or thousands. Save it without thousands marks, or with more decimals."
            return self.refusal(row, column, cause)
        return self.refusal(row, column, f"which is not a number. Fix or delete that line{hint}.")

    def cells(self, column: int) -> Iterator[pl.Series]:
        """Yield a column's text, a block at a time."""
        return (block.to_series(column).fill_null("") for _, block in self._blocks())

    def contains(self, word: str) -> bool:
        """Tell whether the file has this word anywhere, which is far quicker than looking at its cells."""
        return word in self._text

    def is_text(self, column: int) -> bool:
        """Tell whether a column begins with a cell that is neither a number nor missing."""
        return bool(np.isinf(self.values[column, 0]))

    def sample(self, column: int) -> list[str]:
        """Return the text of a column's first rows."""
        return [cell or "" for cell in self._first[1].to_series(column).head(SAMPLE_ROWS).to_list()]

    def cell(self, row: int, column: int) -> str:
        """Return one cell's text."""
        start = _line_start(self._text, int(self.lines[row]))
        cells = split_line(self._text[start : _line_end(self._text, start)], self.layout.delimiter)
        return cells[column] if column < len(cells) else ""

    def refusal(self, row: int, column: int, cause: str) -> InputError:
        """Return an error that names a cell's file, line, column and content, followed by `cause`."""
        cell, name = self.cell(row, column), self.headers[column] or f"column {column + 1}"
        found = repr(cell[:40]) if cell else "empty"
        return InputError(f"{self.path}, line {self.lines[row]}: {name} is {found}, {cause}")

    def _leave_out_cut_line(self) -> tuple[Note, ...]:
        """Leave out a last line that lacks cells and its line end, as when a logger lost power while writing it."""
        start = self._text.rfind("\n") + 1
        before = self._text[self._text.rfind("\n", 0, max(start - 1, 0)) + 1 : start]
        last, delimiter = self._text[start:].strip(), self.layout.delimiter
        cells, whole = len(split_line(last, delimiter)), len(split_line(before.strip(), delimiter))
        if start <= self._start or not 0 < cells < min(whole, self.layout.numeric_width) or COMMENT.match(last):
            return ()
        self._end = start
        return (Note(CUT, line=self._text.count("\n") + 1),)

    def _last_lines(self) -> dict[int, LastLine]:
        """Return the last rows as they are written, by their places in the text."""
        lines, last = self.lines[-MOST_LINES:], {}
        steps, start, line = np.diff(lines, prepend=lines[0]), self._end + 1, self._text.count("\n", 0, self._end) + 2
        for back in range(1, len(lines) + 1):
            while line > lines[-back]:
                start, line = self._text.rfind("\n", 0, start - 1) + 1, line - 1
            cells = split_line(self._text[start : _line_end(self._text, start)], self.layout.delimiter)
            last[start] = LastLine(cells, self.values[:, -back], bool(steps[-back] > max(steps[1:2].sum(), 1)))
        return dict(reversed(last.items()))

    def _marks(self) -> list[str] | None:
        if self._private:  # no cell may decide how another is read
            return [EITHER_MARK] * len(self.headers)
        if self.layout.delimiter == "," and self._text.find('"', self._start) < 0:
            return ["."] * len(self.headers)
        return decimal_marks(chain([self._first[1].head(SAMPLE_ROWS)], (block for _, block in self._blocks())))

    def _doubtful(self, block: pl.DataFrame, values: np.ndarray) -> np.ndarray:
        """Mark the cells such as 1,250 in a table that does not show its decimal mark, where either could be meant."""
        cells = stacked(block).fill_null("")
        doubtful, usual = (
            found.to_numpy().reshape(values.shape)
            for found in (cells.str.contains(DOUBTFUL), cells.str.contains(self.marks[0], literal=True))
        )
        if self.layout.delimiter == "\t":  # as in 980 and 1.020
            usual = usual & ~cells.str.contains(r"^\d+$").to_numpy().reshape(values.shape).any(1, keepdims=True)
        return np.asarray(doubtful & ~usual)

    @cached_property
    def _first(self) -> tuple[np.ndarray, pl.DataFrame, int, int]:
        return self._parse(self._start, self.layout.first_line)

    def _blocks(self) -> Iterator[tuple[np.ndarray, pl.DataFrame]]:
        """Yield the rows as text, with their line numbers. Most files are one block, which is parsed only once."""
        lines, block, end, next_line = self._first
        yield lines, block
        while end < self._end:
            lines, block, end, next_line = self._parse(end, next_line)
            yield lines, block

    def _parse(self, start: int, first_line: int) -> tuple[np.ndarray, pl.DataFrame, int, int]:
        """Parse one block. Return its rows' lines, the rows, and the place and the line at which the next begins."""
        end = min(_line_end(self._text, start + BLOCK_CHARACTERS) + 1, self._end)
        text, width = self._text[start:end].removesuffix("\n").replace("\ufeff", "") + "\n", len(self.headers)
        block = _read_csv(self.path, text, self.layout.delimiter, width, first_line)
        filled = stacked(block).is_not_null().to_numpy().reshape(block.width, -1)
        kept = self._without_remarks(block, text, np.asarray(filled.any(0)))
        self._too_long += (first_line + np.flatnonzero(kept & filled[width:].any(0))[:1]).tolist()
        if self._line_step:
            block = block.select(pl.when(pl.Series(kept)).then(pl.col(name)).alias(name) for name in block.columns)
            kept = (first_line + np.arange(block.height) - self.layout.first_line) % self._line_step == 0
        rows = block[:, :width] if kept.all() else block[:, :width].filter(pl.Series(kept))
        return first_line + np.flatnonzero(kept), rows, end, first_line + block.height

    def _without_remarks(self, block: pl.DataFrame, text: str, kept: np.ndarray) -> np.ndarray:
        """Unmark the `kept` rows of a block that are comments, or that repeat the header."""
        if any(mark in text for mark in "#%`"):
            for row in block.to_series().str.contains("^[#%`]").arg_true():
                first, *others = block.row(row)
                beside_others = any(others) and self.layout.delimiter != " "
                kept[row] &= not COMMENT.match(f"{first},0" if beside_others else first)
        for repeated in (self.headers[:3], self.layout.units[:3]):  # where files were joined
            if any(repeated) and all(header in text for header in repeated):
                same = [(block.to_series(n).fill_null("") == header).to_numpy() for n, header in enumerate(repeated)]
                kept &= ~np.all(same, axis=0)
        return kept


def read_table(path: Path, options: ReadOptions) -> Table | None:
    """Read a file's table, or return None if it has no rows."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 30} GiB for text. Split it.")
    return table_of_text(path, read_text(path).replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a"), options)


def table_of_text(path: Path, text: str, options: ReadOptions) -> Table | None:
    """Return the table in a text, or None if it has no rows. Messages call it `path`."""
    head = text[:4096]
    if len(re.findall("[\0-\x08\x0e-\x19]", head)) > len(head) // 100:
        raise InputError(f"{path} is a binary file, and not a text table. Export it as CSV.")
    if JSON_START.match(head) and without_end(text[-100:].rstrip()).endswith(("]", "}")):
        raise InputError(f"{path} is JSON, and not a text table. Export it as CSV, with a row for each time.")
    start = _line_start(text, 1 + (options.skip_lines or 0))
    end = min(_line_start(text, 1 + HEAD_LINES, start), _line_end(text, start + HEAD_CHARACTERS))
    layout = find_layout(path, text[start:end].split("\n"), options)
    if layout is None:
        if text[:start].strip() and not text[start:].strip():
            raise InputError(f"{path} has no line after the {options.skip_lines} that data.skip_lines skips. Lower it.")
        return None
    named = layout.header_line or options.column_names
    if not named and len(layout.headers) > COLUMNS_PER_ROW * (text.count("\n", start, -1) + 1):
        raise InputError(
            f"{path} has {len(layout.headers):,} columns and hardly any rows. Save it with a row for each time. If "
            "each column really is a signal, name them in data.column_names."
        )
    table = Table(path, text, layout, options.private)
    if not len(table.lines):
        return None
    table.leave_out_footer(named_clock(layout.headers, options))
    if layout.header_line and options.column_names and not options.header:
        table.notes += (Note(OWN_HEADER, line=layout.header_line, hint="data.header = true replaces it."),)
    return table


def _read_csv(path: Path, text: str, delimiter: str, width: int, first_line: int) -> pl.DataFrame:
    """Parse whole lines into more than `width` columns of text, a row for each line. Empty cells are null."""
    others = [mark for mark in ",;|" if mark != delimiter and mark in text]
    if others and pl.Series([text]).str.contains(f"[{''.join(others)}][{DELIMITERS}]*\n").item():
        text = "\n".join(map(without_end, text.split("\n")))
    if delimiter == " ":
        text = re.sub("(?m)^ ", "", re.sub("  +", " ", text))
    if '"' in text:
        text = _with_regular_quotes(path, text, delimiter, first_line)
    for spare in SPARE_COLUMNS:
        lines = f"{delimiter.join(map(str, range(width + spare)))}\n{text}".encode()
        with suppress(pl.exceptions.PolarsError):
            block = pl.read_csv(lines, separator=delimiter, infer_schema=False, truncate_ragged_lines=spare > 1)
            break
    else:
        raise InputError(f"{path} cannot be read as a table, from line {first_line} on. Export it again.")
    spaces = [space for space in " \t" if space != delimiter and space in text]
    edges = [pair for space in spaces for edge in (delimiter, "\n") for pair in (space + edge, edge + space)]
    if '"' in text or text[0] in spaces or any(pair in text for pair in edges):
        cells = stacked(block).str.strip_chars().replace("", None)
        return pl.DataFrame({name: cells.slice(n * len(block), len(block)) for n, name in enumerate(block.columns)})
    return block


def _with_regular_quotes(path: Path, text: str, delimiter: str, first_line: int) -> str:
    """Rewrite the lines whose quotes do not just enclose cells, as in `1, "a"` or `5" disk`, which Polars refuses.

    A quoted cell with line breaks is joined, and leaves blank lines behind, so that the line numbers still hold.
    """
    lines, mark = text.split("\n"), f"[{delimiter}]"
    cell = f'(?:"(?:[^"]|"")*"|[^"{delimiter}]*)'
    regular = f"^{cell}(?:{mark}{cell})*$"
    for row in (~pl.Series(lines).str.contains(regular)).arg_true():
        line = lines[row]
        if COMMENT.match(line):
            lines[row] = ""
        elif line.count('"') % 2 and re.search(f'(?:^|{mark}) *"(?:[^"]|"")*$', line):
            last = next((n for n in range(row + 1, min(row + CELL_LINES, len(lines))) if lines[n].count('"') % 2), row)
            joined = " ".join(lines[row : last + 1])
            if not re.match(regular, joined):
                raise InputError(f"{path}, line {first_line + row}: a quote is not closed on that line. Fix it.")
            lines[row : last + 1] = [joined, *[""] * (last - row)]
        else:
            lines[row] = delimiter.join('"' + own.replace('"', '""') + '"' for own in split_line(line, delimiter))
    return "\n".join(lines)


def _line_start(text: str, line: int, start: int = 0) -> int:
    """Return the place at which a line begins, counting the one at `start` as the first."""
    while line > 1 and start < len(text):
        start, line = _line_end(text, start) + 1, line - 1
    return min(start, len(text))


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return end if end >= 0 else len(text)
