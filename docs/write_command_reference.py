"""Write commands.md from the command line's own help. A test fails when the two differ."""

import inspect
from collections import Counter
from enum import Enum
from pathlib import Path
from typing import get_type_hints

from typer.main import get_command

from fedta.cli import app

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
# Command reference

`make docs` writes this page from the commands' own help, which `fedta COMMAND --help` also prints.

`fedta --version` shows the installed versions and the compute device. A time or a time step is written with its unit,
as in `20ms` or `1h`. [Runs](runs.md) explains the exit status and `--resume`, and the [config reference](config.md)
lists the keys that `--set` takes.
"""
TABLE_HEADER = "| Argument or option | Default | Meaning |", "|---|---|---|"
COMMON_FROM = 3  # commands with the same option, which is then described once


def spelling(parameter):
    """Return an argument or option as the user types it, such as `RUN` or `--device auto|cpu|cuda`."""
    value = parameter.metavar or "|".join(getattr(parameter.type, "choices", ())) or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value
    return parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]} {value}"


def row(parameter, function):
    """Return the table row of one parameter of a command.

    The help and the default come from the command's function, since releases of Click differ in how they keep them.
    """
    meaning = get_type_hints(function, include_extras=True)[parameter.name].__metadata__[0].help
    default = inspect.signature(function).parameters[parameter.name].default
    if parameter.required:
        shown = "Required"
    elif default is None or default is False:
        shown = ""
    else:
        shown = f"`{default.value if isinstance(default, Enum) else default}`"
    cells = f"`{spelling(parameter)}`", shown, meaning
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def rows(command):
    """Return the table row of each of a command's parameters, by the parameter."""
    return {parameter: row(parameter, inspect.unwrap(command.callback)) for parameter in command.params}


def section(name, command, common):
    """Yield the lines that describe one command. The options whose rows are `common` are only named."""
    needed = [spelling(each) for each in command.params if each.required or each.param_type_name == "argument"]
    usage = " ".join(["fedta", name, *needed, *(["[OPTIONS]"] if len(needed) < len(command.params) else [])])
    yield from ("", f"## fedta {name}", "", inspect.cleandoc(command.help), "", "```sh", usage, "```", "")
    yield from TABLE_HEADER
    yield from (line for line in rows(command).values() if line not in common)
    names = [f"`{parameter.opts[0]}`" for parameter, line in rows(command).items() if line in common]
    if names:
        yield from ("", f"[Common options](#common-options): {', '.join(names)}.")


def page():
    """Return the text of the whole page."""
    commands = get_command(app).commands
    uses = Counter(line for command in commands.values() for line in rows(command).values())
    common = [line for line, count in uses.items() if count >= COMMON_FROM and line.startswith("| `--")]
    lines = ["", " · ".join(f"[{name}](#fedta-{name})" for name in commands)]
    for name, command in commands.items():
        lines += section(name, command, common)
    lines += ["", "## Common options", "", *TABLE_HEADER, *common]
    return INTRODUCTION + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
