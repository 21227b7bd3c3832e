"""The commands that start from a trained run or an exported file."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedta.units import parse_duration
from fedta_hardware.errors import InputError, RunError


class Backend(StrEnum):
    fast = "fast"
    lava = "lava"


Run = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
DataStep = Annotated[
    str | None,
    Option(metavar="STEP", help="The step of the frames to simulate or calibrate on. By default, the training data's."),
]
MovedData = Annotated[str | None, Option(metavar="PATH", help="The test data, if they are not where the run had them.")]


def export(
    run: Run,
    resolution: Annotated[
        list[float] | None,
        Option(metavar="R", help="Any positive number; may be repeated. By default, the run's own."),
    ] = None,
    calibrate: Annotated[
        str | None,
        Option(metavar="PATH", help="Unlabelled samples on which to measure the resolution's batch-norm statistics."),
    ] = None,
    data_dt: DataStep = None,
    data: MovedData = None,
) -> None:
    """Write a netx file for each resolution, score it, and check it in Lava."""
    from fedta.cli.output import show_summary
    from fedta.pipeline.folder import RunFolder

    folder = RunFolder(run)
    folder.read_results()  # refuse a wrong folder before the wait for torch

    from fedta.pipeline.deploy import deploy

    show_summary(folder, deploy(folder, resolution or (), data, calibrate, _step_ns("--data-dt", data_dt)))


def simulate(
    file: Annotated[Path, Argument(metavar="FILE.net", help="A netx file.")],
    data: Annotated[str, Option(metavar="PATH", help="An .npz file, a data set's folder, or `synthetic`.")],
    backend: Annotated[Backend, Option(help="Our simulator, or Lava's, which is far slower.")] = Backend.fast,
    samples: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N test samples.")] = None,
    data_dt: DataStep = None,
    as_json: Json = False,
) -> None:
    """Run a netx file on the test split of a data set."""
    from fedta.cli.output import show_simulation
    from fedta.pipeline import simulate

    result = simulate.simulate(file, data, backend.value, samples, _step_ns("--data-dt", data_dt))
    if as_json:
        print(json.dumps(result))
    else:
        show_simulation(result)
    if result["mismatches"]:
        raise RunError(f"Lava and our simulator disagree on {result['mismatches']} samples")


def energy(run: Run, as_json: Json = False) -> None:
    """Show a run's modelled energy per sample: dense, estimated and simulated."""
    from fedta.cli.output import show_energy
    from fedta.pipeline.folder import RunFolder

    folder = RunFolder(run)
    show_energy(folder, folder.read_results(), as_json)


def _step_ns(option: str, text: str | None) -> int | None:
    try:
        if text is not None and not parse_duration(text):
            raise ValueError("must be longer than zero")
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise InputError(f"{option} {text}: it {error}") from None
