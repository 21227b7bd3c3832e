"""The command that runs a grid of configs."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedta.cli.options import DeviceChoice, DeviceName, Settings
from fedta_hardware.errors import InputError, RunError


def sweep(
    name: Annotated[
        str, Argument(metavar="SWEEP", help="A TOML file, or a preset: table1, figure3, figure4, privacy.")
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The output folder. By default, sweeps/SWEEP.")] = None,
    config: Annotated[
        str | None, Option("--config", metavar="CONFIG", help="The config to vary, in place of the sweep's own.")
    ] = None,
    settings: Settings = None,
    seeds: Annotated[int | None, Option(min=1, metavar="N", help="Use seeds 0 to N-1, not the sweep's.")] = None,
    only: Annotated[
        list[str] | None, Option(metavar="AXIS=LABEL,...", help="Keep only these choices of an axis.")
    ] = None,
    shard: Annotated[str, Option(metavar="I/N", help="Do only the I-th of N parts, counted from 1.")] = "1/1",
    device: DeviceName = DeviceChoice.auto,
) -> None:
    """Train a grid of settings and seeds, and write a CSV file, a table and a plot. Run it again to resume."""
    from fedta.config.load import parse_overrides
    from fedta.sweep.spec import load_sweep

    part = _parse_shard(shard)
    grid = load_sweep(name, config, parse_overrides(settings or []), seeds or 0, only or ())
    out, stem = out or Path("sweeps") / grid.name, f"{grid.name}-part" if only else grid.name
    _check_files(out, stem)

    from fedta.support.system import keep_freed_memory
    from fedta.support.terminal import stderr
    from fedta.sweep.plots import save_plot
    from fedta.sweep.results import collect, summarise
    from fedta.sweep.run import run_sweep
    from fedta.sweep.tables import as_csv, as_markdown
    from fedta_export.atomic import write_text

    keep_freed_memory()
    failures = run_sweep(grid, out, device, part)
    outcomes = collect(grid, out)
    summary = summarise(grid, outcomes)
    table = as_markdown(grid, summary)
    write_text(out / f"{stem}.csv", as_csv(grid, outcomes))
    write_text(out / f"{stem}.md", table)
    save_plot(grid, summary, out / f"{stem}.png")
    print(table, end="")
    stderr.print(f"Wrote {out / stem}.csv, .md and .png")
    if failures:
        raise RunError(f"{failures} of the runs failed. The CSV file says why; run the sweep again to retry them.")


def _check_files(out: Path, stem: str) -> None:
    from fedta.support.own_files import PICTURE, SWEEP_CSV, SWEEP_MARKDOWN, UNMARKED_PLOT

    table, plot = out / f"{stem}.csv", out / f"{stem}.png"
    SWEEP_CSV.check_replaceable(table)
    SWEEP_MARKDOWN.check_replaceable(out / f"{stem}.md")
    kind = UNMARKED_PLOT if SWEEP_CSV.matches(table) and UNMARKED_PLOT.matches(plot) else PICTURE
    kind.check_replaceable(plot)


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {text}: write I/N with I from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])
