"""The commands that start from a config."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fedta.api import run_stages
from fedta.cli.options import ConfigName, DeviceChoice, DeviceName, Json, Out, Resume, Settings, Strict
from fedta_hardware.errors import InputError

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
        bool, Option("--compare", help="Also train a random forest, up to five clients alone, and all data pooled.")
    ] = False,
) -> None:
    """Train a model, export it at each resolution, check the files in Lava, and write a report."""
    folder = run_stages(config, out, _ready_to_train(settings), device, resume, start, export=True, compare=compare)

    from fedta.cli.output import show_summary

    show_summary(folder, folder.read_results(), strict=strict)


def train(
    config: ConfigName,
    out: Out = None,
    settings: Settings = None,
    device: DeviceName = DeviceChoice.auto,
    resume: Resume = False,
    start: Start = None,
) -> None:
    """Train and score the float model, without exporting it."""
    folder = run_stages(config, out, _ready_to_train(settings), device, resume, start, export=False)

    from fedta.cli.output import show_summary

    show_summary(folder, folder.read_results(), report=False)


def check(
    config: ConfigName,
    settings: Settings = None,
    device: DeviceName = DeviceChoice.auto,
    as_json: Json = False,
    clients: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Open no data, and forecast only the privacy of a server with N devices."),
    ] = None,
) -> None:
    """Check a config and its data, and forecast the fit on the chip and the training time. No run is written."""
    from fedta.config.load import load_config

    loaded = load_config(config, _ready_to_train(settings))

    from fedta.cli.output import show_forecast, show_json, show_server_forecast
    from fedta.stages.check import check
    from fedta.stages.check_budget import check_server

    if clients:
        (show_json if as_json else show_server_forecast)(check_server(loaded, clients))
    else:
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


def _ready_to_train(settings: list[str] | None) -> dict[str, Any]:
    """Tune this process for training, which a library may not do, and return the keys of `--set`."""
    from fedta.config.load import parse_overrides
    from fedta.support.system import keep_freed_memory

    keep_freed_memory()
    return parse_overrides(settings or [])
