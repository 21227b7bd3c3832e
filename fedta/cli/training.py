"""The commands that start from a config."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedta.cli.options import ConfigName, DeviceChoice, DeviceName, Json, Out, Resume, Settings, Strict
from fedta_hardware.errors import InputError

if TYPE_CHECKING:
    from fedta.runs.folder import RunFolder

Start = Annotated[
    Path | None, Option("--from", metavar="RUN", help="Start from that run's model: to go on, or to fit new data.")
]


def run(
    config: ConfigName,
    out: Out = None,
    settings: Settings = None,
    device: DeviceName = DeviceChoice.auto,
    resume: Resume = False,
    start: Start = None,
    strict: Strict = False,
    compare: Annotated[
        bool, Option("--compare", help="Also train up to five clients alone, and all data pooled, to show the gain.")
    ] = False,
) -> None:
    """Train a model, export it at each resolution, check the files in Lava, and write a report."""
    folder = _train(config, out, settings, device, resume, start, compare)

    from fedta.cli.output import show_summary
    from fedta.stages.compare import compare_training
    from fedta.stages.export import export_if_spiking

    results = export_if_spiking(folder)
    show_summary(folder, compare_training(folder, device) if compare else results, strict=strict)


def train(
    config: ConfigName,
    out: Out = None,
    settings: Settings = None,
    device: DeviceName = DeviceChoice.auto,
    resume: Resume = False,
    start: Start = None,
) -> None:
    """Train and score the float model, without exporting it."""
    folder = _train(config, out, settings, device, resume, start)

    from fedta.cli.output import show_summary

    show_summary(folder, folder.read_results(), report=False)


def check(
    config: ConfigName, settings: Settings = None, device: DeviceName = DeviceChoice.auto, as_json: Json = False
) -> None:
    """Check a config and its data, and forecast the fit on the chip and the training time. No run is written."""
    from fedta.config.load import load_config, parse_overrides

    loaded = load_config(config, parse_overrides(settings or []))

    from fedta.cli.output import show_forecast, show_json
    from fedta.stages.check import check
    from fedta.support.system import keep_freed_memory

    keep_freed_memory()
    (show_json if as_json else show_forecast)(check(loaded, device))


def init(
    preset: Annotated[str, Argument(help="A preset's name, such as demo or shd.")],
    settings: Settings = None,
    every_key: Annotated[bool, Option("--all", help="Print every setting, and not only the common ones.")] = False,
) -> None:
    """Print a commented config to edit, or a sweep preset."""
    from fedta.config.load import PRESETS, load_config, parse_overrides
    from fedta.config.render import render_template

    sweeps = {path.stem: path for path in (PRESETS / "sweeps").glob("*.toml")}
    if preset in sweeps:
        if settings:
            raise InputError(f"{preset} is a sweep, which is printed as it is. Give --set to `fedta sweep`.")
        print(sweeps[preset].read_text(encoding="utf-8"), end="")
    else:
        print(render_template(load_config(preset, parse_overrides(settings or [])), every_key), end="")


def _train(
    name: str,
    out: Path | None,
    settings: list[str] | None,
    device: DeviceChoice,
    resume: bool,
    start: Path | None,
    compare: bool = False,
) -> "RunFolder":
    from fedta.api import config_for_run
    from fedta.config.load import config_table, parse_overrides

    config = config_for_run(*config_table(name, parse_overrides(settings or [])), start, compare)

    from fedta.runs.folder import RunFolder, default_folder
    from fedta.stages import train
    from fedta.support.system import keep_freed_memory

    folder = RunFolder(out or default_folder(name, resume))
    keep_freed_memory()
    train.train(config, folder, device, resume, start=start)
    return folder
