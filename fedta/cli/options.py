"""The arguments and options that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from fedta.support.units import parse_length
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
Files = Annotated[
    str | None, Option(metavar="PATTERN", help="As data.files: which files are recordings. By default, the run's.")
]
Strict = Annotated[bool, Option("--strict", help="Exit with status 1 unless the verdict is that the run is ready.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def duration_ns(option: str, text: str) -> int:
    """Parse an option's duration, such as `20ms`, into nanoseconds. `option` names it in the error."""
    try:
        return parse_length(text)
    except ValueError as error:
        raise InputError(f"{option} {text}: it {error}") from None


def read_options(
    time_unit: Annotated[
        Unit | None, Option(help="The unit of times whose header names none. By default, the run's.")
    ] = None,
    rate_hz: Annotated[
        float | None, Option(min=1e-6, max=1e9, metavar="HZ", help="The sample rate of signals without a usable clock.")
    ] = None,
    skip_lines: Annotated[
        int | None, Option(min=0, metavar="N", help="As data.skip_lines: the lines above a table.")
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="As data.header: whether a table has a header line.")
    ] = None,
    time_column: Annotated[
        str | None, Option(metavar="NAME", help="As data.time_column: the time column's header, or none.")
    ] = None,
    column_names: Annotated[
        str | None, Option(metavar="A,B,...", help="As data.column_names: names for columns that have none.")
    ] = None,
    person_column: Annotated[
        str | None, Option(metavar="NAME", help="As data.person_column: the column of people, or none.")
    ] = None,
    trial_column: Annotated[
        str | None, Option(metavar="NAME", help="As data.trial_column: the column of trials, or none.")
    ] = None,
    channel_column: Annotated[
        str | None, Option(metavar="NAME", help="As data.channel_column: a long table's column of channels, or none.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="As data.sheet: the sheet of an Excel workbook.")] = None,
) -> ReadOptions:
    """Gather the options that say how files are read."""
    names = tuple(name.strip() for name in column_names.split(",")) if column_names else None
    if names and len(set(names)) < len(names):
        raise InputError(f"--column-names {column_names}: it must not hold a name twice")
    given = time_column, person_column, trial_column, channel_column
    clock, person, trial, channel = (NO_COLUMN if name == "" else name for name in given)
    unit = time_unit and time_unit.value
    return ReadOptions(skip_lines, header, clock, names, unit, rate_hz, person, trial, channel, sheet)


class Group(NamedTuple):
    """The default of a parameter whose value `build` makes from options that several commands share."""

    build: Callable[..., Any]


READ_OPTIONS: Any = Group(read_options)


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Return a command as Typer must see it, with the options of each `Group` in place of that parameter."""
    builders, parameters = {}, list[Parameter]()
    for name, parameter in signature(command).parameters.items():
        if isinstance(parameter.default, Group):
            builders[name] = with_groups(parameter.default.build)
            parameters += signature(builders[name]).parameters.values()
        else:
            parameters.append(parameter)

    def flat(**options: Any) -> Any:
        for name, build in builders.items():
            options[name] = build(**{key: options.pop(key) for key in signature(build).parameters})
        return command(**options)

    flat.__name__, flat.__doc__ = command.__name__, command.__doc__
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(flat)["__signature__"] = Signature(parameters)
    return flat
