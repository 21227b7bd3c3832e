"""What the verdict holds against a run's C exports: a folder that is outdated or unchecked, or exceeds the budget."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fedta.config.sections import ExportConfig
from fedta.runs.evidence import Finding
from fedta.runs.folder import RunFolder
from fedta.runs.results import CEntry, Results
from fedta.support.own_folder import OwnFolder

COMMAND = "fedta export RUN --target c"


class Limit(NamedTuple):
    """A key of [export] that limits the figure of the same name, with its words and the ways to meet it."""

    key: str
    words: str
    advice: str


LIMITS = (
    Limit("flash_bytes", "bytes of flash", "Train again with a smaller model.hidden, or with a lower export.size."),
    Limit(
        "ram_bytes",
        "bytes of RAM",
        "Export a coarser --resolution or, if windows overlap, with --continuous; or train a smaller network.",
    ),
    Limit(
        "instructions_per_second",
        "instructions a second",
        "Export a coarser --resolution or, if windows overlap, with --continuous; or train a smaller network.",
    ),
)


def findings_of(entry: CEntry, results: Results, folder: RunFolder) -> Iterator[Finding]:
    """Yield the reasons against one C export, by its files as they are now."""
    path = folder.c_folder(entry.resolution or 0)
    command = " ".join([COMMAND, *entry.options])
    again, name = f"Write and check it again: {command}", f"export/{path.name}"
    if not path.is_dir():
        yield Finding("failed", f"{name} is missing", again)
    elif OwnFolder(path).hash_of("src") != entry.sha256:
        yield Finding("failed", f"{name}/src has changed since it was exported", again)
    elif results.is_outdated(entry):
        yield Finding("failed", f"{name} is outdated, as its netx file now holds another network", again)
    if entry.check is None:
        advice = f"Where cc, gcc or clang is installed, run: {command}"
        yield Finding("unproven", f"{name} is unchecked, since {entry.unchecked}", advice)
    yield from over_budget(entry, folder.export_settings())


def findings_of_run(results: Results, folder: RunFolder) -> Iterator[Finding]:
    """Yield a reason for each C export that is not on record, and for a budget that nothing was held to."""
    known = {folder.c_folder(entry.resolution or 0) for entry in results.c_exports or ()}
    for path in sorted(set(folder.c_folder(1).parent.glob("r*-c")) - known):
        if re.fullmatch(r"r[\d.]+-c", path.name) and OwnFolder(path).hash_of("src"):
            yield Finding("unproven", f"No check of export/{path.name} is on record", "Export it again, or delete it.")
    if not known and any(getattr(folder.export_settings(), limit.key) for limit in LIMITS):
        yield Finding("unproven", "[export] states a budget, and there is no C export to hold to it", f"Run: {COMMAND}")


def over_budget(entry: CEntry, budget: ExportConfig) -> Iterator[Finding]:
    """Yield a reason for each figure that exceeds its limit, or cannot be held to it."""
    for key, words, advice in LIMITS:
        most, figure = getattr(budget, key), getattr(entry, key)
        if not most:
            continue
        if key == "instructions_per_second" and entry.input == "synthetic":
            fault = f"the C export's work is known only on synthetic input, so it cannot be held to export.{key}"
            yield Finding("unproven", fault, f"Run: {' '.join([COMMAND, *entry.options])} --data PATH")
        elif figure is not None and figure > most:
            takes = f"{'an estimated ' if key in entry.estimated else ''}{figure:,.0f} {words}"
            yield Finding("failed", f"the C export takes {takes}, and export.{key} allows {most:,.0f}", advice)
