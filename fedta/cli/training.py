"""The commands that start from a config."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from fedta.cli.options import ConfigName, Device, DeviceName, Json, Out, Resume, Settings
from fedta_hardware.errors import InputError

if TYPE_CHECKING:
    from fedta.runs.folder import RunFolder


def run(
    config: ConfigName,
    out: Out = None,
    settings: Settings = None,
    device: DeviceName = Device.auto,
    resume: Resume = False,
) -> None:
    """Train, export each resolution, check it in Lava, and compare energy."""
    folder = _train(config, out, settings, device, resume)

    from fedta.cli.output import show_summary
    from fedta.stages.export import deploy_if_spiking

    show_summary(folder, deploy_if_spiking(folder))


def train(
    config: ConfigName,
    out: Out = None,
    settings: Settings = None,
    device: DeviceName = Device.auto,
    resume: Resume = False,
) -> None:
    """Train and score the float model, and stop there."""
    folder = _train(config, out, settings, device, resume)

    from fedta.cli.output import show_summary

    show_summary(folder, folder.read_results(), report=False)


def check(
    config: ConfigName, settings: Settings = None, device: DeviceName = Device.auto, as_json: Json = False
) -> None:
    """Read the config and the data, and say what a run would meet. It trains no model, and writes no run."""
    from fedta.config.load import load_config, parse_overrides

    loaded = load_config(config, parse_overrides(settings or []))

    from fedta.cli.output import show_check
    from fedta.stages.check import check
    from fedta.support.memory import keep_freed_memory
    from fedta.support.terminal import recorded_warnings

    keep_freed_memory()
    with recorded_warnings() as warnings:
        found = check(loaded, device)
    if as_json:
        print(json.dumps(found | {"warnings": warnings}))
    else:
        show_check(found)


def init(
    preset: Annotated[str, Argument(help="A preset's name, such as demo or shd.")], settings: Settings = None
) -> None:
    """Print a commented config with every setting, or a sweep preset."""
    from fedta.config.load import PRESETS, load_config, parse_overrides
    from fedta.config.render import render_config

    sweeps = {path.stem: path for path in (PRESETS / "sweeps").glob("*.toml")}
    if preset in sweeps:
        if settings:
            raise InputError(f"{preset} is a sweep, which is printed as it is. Give --set to `fedta sweep`.")
        print(sweeps[preset].read_text(encoding="utf-8"), end="")
    else:
        print(render_config(load_config(preset, parse_overrides(settings or []))), end="")


def _train(name: str, out: Path | None, settings: list[str] | None, device: Device, resume: bool) -> "RunFolder":
    from fedta.config.load import load_config, parse_overrides

    config = load_config(name, parse_overrides(settings or []))

    from fedta.runs.folder import RunFolder, default_folder
    from fedta.stages import train
    from fedta.support.memory import keep_freed_memory

    folder = RunFolder(out or default_folder(name, resume))
    keep_freed_memory()
    train.train(config, folder, device, resume)
    return folder
