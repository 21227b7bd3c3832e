"""The command that measures how gradients grow with the number of time steps."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fedta.cli.options import ConfigName, Settings
from fedta_hardware.errors import InputError

MAX_STEPS = 4096


def taf(
    config: ConfigName,
    out: Annotated[Path | None, Option(metavar="DIR", help="For taf.csv and taf.png. By default taf/CONFIG.")] = None,
    settings: Settings = None,
    steps: Annotated[str, Option(metavar="T,T,...", help="The numbers of steps.")] = "1,2,4,8,16,32,64",
    samples: Annotated[int, Option(min=1, metavar="N", help="Training samples to average over.")] = 256,
) -> None:
    """Measure the Temporal Amplification Factor against the number of steps. Its output is not private."""
    from fedta.config.load import load_config, parse_overrides

    step_counts, loaded = _parse_steps(steps), load_config(config, parse_overrides(settings or []))

    from fedta.report.taf import BOUND, NOT_PRIVATE, save_csv, save_plot, taf_table
    from fedta.stages.taf import measure_taf
    from fedta.support.own_files import PICTURE, TAF_TABLE
    from fedta.support.terminal import stderr, stdout

    out = out or Path("taf") / Path(config).stem
    TAF_TABLE.check_replaceable(out / "taf.csv")
    PICTURE.check_replaceable(out / "taf.png")
    points = measure_taf(loaded, step_counts, samples)
    stdout.print(taf_table(points), BOUND, NOT_PRIVATE, sep="\n")
    save_csv(points, out / "taf.csv")
    save_plot(points, out / "taf.png")
    stderr.print(f"Wrote {out / 'taf'}.csv and .png")


def _parse_steps(text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() and 1 <= int(part) <= MAX_STEPS for part in parts):
        raise InputError(f"--steps {text}: write whole numbers from 1 to {MAX_STEPS}, such as 1,2,4,8")
    return sorted(set(map(int, parts)))
