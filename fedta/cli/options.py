"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedta.support.units import parse_duration
from fedta_hardware.errors import InputError
from fedta_hardware.read_options import NO_COLUMN, ReadOptions


class DeviceChoice(StrEnum):
    """The values of `--device`."""

    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


class Unit(StrEnum):
    """The values of `--time-unit`."""

    s = "s"
    ms = "ms"
    us = "us"
    ns = "ns"


ConfigName = Annotated[str, Argument(metavar="CONFIG", help="A TOML file, or a preset's name.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[Path | None, Option(metavar="RUN", help="The run folder. By default, a new one under runs/.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as federation.rounds=5."),
]
DeviceName = Annotated[DeviceChoice, Option(help="Where to train. auto takes a GPU if there is one.")]
Resume = Annotated[bool, Option("--resume", help="Resume the run after its last finished round.")]
TimeUnit = Annotated[Unit | None, Option(help="The unit of times whose header names none. By default, the run's.")]
Rate = Annotated[
    float | None,
    Option(min=1e-6, max=1e9, metavar="HZ", help="The sample rate of signals without a usable clock."),
]
SkipLines = Annotated[int | None, Option(min=0, metavar="N", help="As data.skip_lines: the lines above a table.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="As data.header: whether a table has a header line.")
]
TimeColumn = Annotated[
    str | None, Option(metavar="NAME", help="As data.time_column: the time column's header, or none.")
]
ColumnNames = Annotated[
    str | None, Option(metavar="A,B,...", help="As data.column_names: names for columns that have none.")
]
Files = Annotated[
    str | None, Option(metavar="PATTERN", help="As data.files: which files are recordings. By default, the run's.")
]
Strict = Annotated[bool, Option("--strict", help="Exit with status 1 unless the verdict is that the run is ready.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def duration_ns(option: str, text: str) -> int:
    """Parse an option's duration, such as `20ms`, into nanoseconds. `option` names it in the error."""
    try:
        nanoseconds = parse_duration(text)
        if not nanoseconds:
            raise ValueError("must be longer than zero")
    except ValueError as error:
        raise InputError(f"{option} {text}: it {error}") from None
    return nanoseconds


def table_settings(skip_lines: SkipLines, header: Header, time_column: TimeColumn, names: ColumnNames) -> ReadOptions:
    """Gather the options that describe a table."""
    listed = tuple(name.strip() for name in names.split(",")) if names else None
    if listed and len(set(listed)) < len(listed):
        raise InputError(f"--column-names {names}: it must not hold a name twice")
    return ReadOptions(skip_lines, header, NO_COLUMN if time_column == "" else time_column, listed)
