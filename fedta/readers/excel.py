"""Reading a sheet of an Excel workbook as a table of signals."""

import re
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import polars as pl

from fedta.readers.damage import decoding
from fedta.readers.limits import MAX_TEXT_BYTES, check_values
from fedta.readers.notes import listed
from fedta.readers.recording import Recording
from fedta.readers.signal_tables import from_table
from fedta.readers.tables.table import table_of_text
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.read_options import ReadOptions

EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
DATA_ROWS = 20  # of numbers. A sheet with fewer holds notes, if another has more
NO_DAY = r"^1899-12-3[01] "  # which Excel gives to a time of day

fastexcel = import_extra("fastexcel", "signals", "reading Excel workbooks")


def read(path: Path, options: ReadOptions) -> list[Recording]:
    """Return what the sheet would give as a CSV file with all its digits, whose lines are the sheet's rows."""
    with decoding(path, "an .xlsx workbook"):
        _check_size(path)
        book = fastexcel.read_excel(path.read_bytes())
        sheet, numbers = _chosen_sheet(path, book, options)
        text = _as_text(_cells(book, sheet, "string"), numbers)
    return from_table(table_of_text(path, text, options), options)


def _check_size(path: Path) -> None:
    """Refuse a workbook that would take the memory when it is unpacked. The library holds even its empty cells."""
    with ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_TEXT_BYTES:
            raise InputError(f"{path} unpacks to over the limit of {MAX_TEXT_BYTES >> 30} GiB for text. Split it.")
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/sheet")):
            with archive.open(name) as sheet:
                if extent := EXTENT.search(sheet.read(4096)):
                    columns = sum(26**place * (letter - ord("@")) for place, letter in enumerate(extent[1][::-1]))
                    check_values(path, columns * int(extent[2]))


def _chosen_sheet(path: Path, book: Any, options: ReadOptions) -> tuple[str, pl.DataFrame]:
    """Return the sheet that data.sheet names, or else the only one with data, and the numbers in it."""
    if options.sheet is not None:
        name = next((name for name in book.sheet_names if name.casefold() == options.sheet.casefold()), None)
        if name is None:
            raise InputError(
                f"{path} has no sheet {options.sheet}. Set data.sheet to one of {listed(book.sheet_names)}."
            )
        return name, _cells(book, name, "float")
    sheets = {name: _cells(book, name, "float") for name in book.sheet_names}
    rows = {name: max((column.count() for column in sheet), default=0) for name, sheet in sheets.items()}
    with_data = [name for name, count in rows.items() if count >= min(DATA_ROWS, max(rows.values()))]
    if len(with_data) > 1 and max(rows.values()):
        raise InputError(f"{path} has several sheets with data: {listed(with_data)}. Choose one with data.sheet.")
    return with_data[0], sheets[with_data[0]]


def _cells(book: Any, sheet: str, kind: str) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind))


def _as_text(texts: pl.DataFrame, numbers: pl.DataFrame) -> str:
    """Return a sheet as CSV. The library's text of a number is rounded, so that is written anew."""
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # A fourth decimal shows that 1.125 has no thousands mark.
        exact = number.cast(pl.String).str.strip_suffix(".0").str.replace(r"\.\d{3}$", "${0}0")
        is_number = text.cast(pl.Float64, strict=False).is_not_null() & number.is_not_null()
        words = text.str.replace(NO_DAY, "").str.replace_all(r"[\r\n]+", " ").replace("", None)
        columns.append(exact.zip_with(is_number, words))
    return pl.DataFrame(columns).write_csv(include_header=False) if columns else ""
