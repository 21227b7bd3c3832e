"""The commands that start from a trained run or an exported file."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fedta.cli.options import READ_OPTIONS, Files, Group, Json, RunPath, Strict, duration_ns
from fedta.targets import TARGETS, target_named
from fedta_hardware.errors import InputError, RunError
from fedta_hardware.read_options import GUESSED, ReadOptions

if TYPE_CHECKING:
    from fedta.stages.given_data import TestData
    from fedta.targets.base import DeviceOptions


class Backend(StrEnum):
    """The values of `simulate --backend`."""

    fast = "fast"
    lava = "lava"
    loihi = "loihi"


Format = StrEnum("Format", {name: name for name in TARGETS})  # type: ignore[misc]  # of `export --target`


class Input(StrEnum):
    """The values of `energy --input`."""

    unary = "unary"
    graded = "graded"


DATA_HELP = "A data set's file or folder, one recording, or `synthetic`."
Samples = Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N test samples.")]
DataStep = Annotated[
    str | None,
    Option(metavar="STEP", help="The time step of the frames that you give. By default, the training data's."),
]
FileStep = Annotated[str | None, Option(metavar="STEP", help="The network's time step, for a file from SLAYER.")]
InputScale = Annotated[
    float | None,
    Option(min=1e-9, max=1e9, metavar="S", help="For a file from another tool: feed real values, times S and rounded."),
]
Shape = Annotated[
    str | None,
    Option(metavar="P,Y,X", help="For a file from another tool: the event sensor's shape, if it is unclear."),
]
SpikeExp = Annotated[
    int | None, Option(min=0, max=8, metavar="N", help="netx's spike_exp, for sigma-delta neurons. By default, 6.")
]
Chip = Annotated[Path | None, Option(metavar="TOML", help="A file whose [chip] section replaces the core limits.")]


def data_options(
    files: Files = None,
    data_dt: DataStep = None,
    dt: FileStep = None,
    input_scale: InputScale = None,
    shape: Shape = None,
    spike_exp: SpikeExp = None,
    reading: ReadOptions = READ_OPTIONS,
) -> "TestData":
    """Gather the options that describe the data for a netx file. The command adds their path."""
    from fedta.stages.given_data import TestData

    if shape is not None and not re.fullmatch(r"[1-9]\d{0,5}(, ?[1-9]\d{0,5}){0,2}", shape):
        raise InputError(f"--shape {shape}: give the sizes as X, as P,X or as P,Y,X, such as 2,34,34")
    steps_ns = _step_ns("--data-dt", data_dt), _step_ns("--dt", dt)
    sensor = tuple(map(int, shape.split(","))) if shape else None
    return TestData("", *steps_ns, reading, files, input_scale=input_scale, shape=sensor, spike_exp=spike_exp)


DATA_OPTIONS: Any = Group(data_options)


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder; or a netx file, with --target c.")],
    resolution: Annotated[
        list[float] | None,
        Option(
            metavar="R", help="A resolution to export: any positive number. Repeat it for more. By default, the run's."
        ),
    ] = None,
    calibrate: Annotated[
        str | None,
        Option(metavar="PATH", help="Unlabelled samples on which to measure the resolution's batch-norm statistics."),
    ] = None,
    data_dt: DataStep = None,
    reading: ReadOptions = READ_OPTIONS,
    kind: Annotated[
        Format,
        Option(
            "--target",
            "--format",
            help="netx is for Lava, and c is a folder for a microcontroller. nir holds floats, and nir-snntorch suits "
            "that importer.",
        ),
    ] = Format("netx"),  # noqa: B008
    continuous: Annotated[
        bool, Option("--continuous", help="Write networks that run on a stream without resets, as r1-continuous.net.")
    ] = False,
    window: Annotated[str | None, Option(metavar="TIME", help="For C: the window. By default, training's.")] = None,
    hop: Annotated[
        str | None, Option(metavar="TIME", help="For C: the time between answers. By default, training's.")
    ] = None,
    data: Annotated[str | None, Option(metavar="PATH", help="The test data, if they have moved or are new.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a key of [export] or [chip], such as export.weight_bits=6."),
    ] = None,
    strict: Strict = False,
) -> None:
    """Write a netx file for each resolution, score it, and check it in Lava; or write and check C for a device.

    With --target c, --rate-hz is the device's sample rate. By default, it is that of the training files.
    """
    from fedta.cli.output import show_summary
    from fedta.config.load import parse_overrides
    from fedta.runs.folder import RunFolder
    from fedta.targets.base import DeviceOptions

    folder, overrides, data_dt_ns = RunFolder(run), parse_overrides(settings or []), _step_ns("--data-dt", data_dt)
    device = DeviceOptions.of(reading.rate_hz if kind == "c" else None, window, hop)
    target = target_named(kind).for_device(device)
    if replace(reading, rate_hz=None if kind == "c" else reading.rate_hz) != GUESSED and not (data or calibrate):
        raise InputError(
            "--time-unit, --rate-hz and the options for tables describe the files of --data or --calibrate, "
            "and there are none. The run's own data are read as its config says."
        )
    if run.is_file() or (run.suffix == ".net" and not run.exists()):
        if kind != "c":
            raise InputError(f"{run} is not a run folder. A netx file can be exported only with --target c.")
        if resolution or calibrate or continuous or settings or strict:
            raise InputError(
                "--resolution, --continuous, --calibrate, --set and --strict need a run. A netx file is one network."
            )
        _export_file(run, device, data, reading, data_dt_ns)
        return
    folder.read_results()  # refuse a wrong folder before the wait for torch

    from fedta.stages.export import ExportOptions, export_netx, export_unscored
    from fedta.stages.export_c import export_c

    options = ExportOptions(resolution or (), data, calibrate, data_dt_ns, overrides, reading, continuous)
    if kind == "netx":
        show_summary(folder, export_netx(folder, options), strict=strict)
    elif kind == "c":
        show_summary(folder, export_c(folder, options, device), strict=strict)
    elif strict:
        raise InputError("--strict is for netx files and C. A NIR graph is not checked, and so has no verdict.")
    else:
        print(*(f"Wrote {path}" for path in export_unscored(folder, options, target)), sep="\n")


def _export_file(
    file: Path, device: "DeviceOptions", data: str | None, reading: ReadOptions, data_dt_ns: int | None
) -> None:
    from fedta.cli.output import show_c_exports
    from fedta.report import c_exports
    from fedta.stages.c_from_netx import export_beside
    from fedta.stages.given_data import TestData

    test = None if data is None else TestData(data, data_dt_ns, None, reading, needs_labels=False)
    entry = export_beside(file, device, test)
    show_c_exports([entry], c_exports.table([entry]))


def simulate(
    file: Annotated[Path, Argument(metavar="FILE.net", help="A netx file, from fedta or SLAYER.")],
    data: Annotated[str, Option(metavar="PATH", help=DATA_HELP)],
    backend: Annotated[
        Backend, Option(help="fast is our simulator, lava is Lava's, and loihi a Loihi 2.")
    ] = Backend.fast,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the last layer's values or spikes at each step, as .npy or .csv."),
    ] = None,
    timeline: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write a label and a confidence for each window of one recording.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="OUT.png", help="Draw the timeline under the signal.")] = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Answer `unknown` for a window under this confidence.")
    ] = None,
    window: Annotated[
        str | None, Option(metavar="TIME", help="The timeline's window. By default, a training sample's length.")
    ] = None,
    hop: Annotated[
        str | None, Option(metavar="TIME", help="The timeline's hop. By default, training's, or half a window.")
    ] = None,
    samples: Samples = None,
    label_column: Annotated[
        str | None, Option(metavar="NAME", help="As data.label_column. By default, the run's.")
    ] = None,
    intervals: Annotated[str | None, Option(metavar="FILE", help="As data.intervals. By default, the run's.")] = None,
    person: Annotated[
        str | None, Option(metavar="NAME", help="Take this person's recordings. By default, the test people's.")
    ] = None,
    described: "TestData" = DATA_OPTIONS,
    chip: Chip = None,
    as_json: Json = False,
) -> None:
    """Run a netx file on the test split of a data set, or on one recording."""
    from fedta.cli.output import show_checks, show_json, show_simulation, show_timeline
    from fedta.config.load import load_chip_limits
    from fedta.stages import simulate as stage
    from fedta.stages.answers import check_answers
    from fedta.stages.given_data import open_given
    from fedta.stages.output_file import check_output_file, write_output
    from fedta.support.terminal import stderr
    from fedta.timeline import TimelineFiles, write_timeline
    from fedta_sim.lava.install import require_chip_extension

    if timeline is None and (plot or window or hop or threshold is not None):
        raise InputError("--plot, --threshold, --window and --hop are for a timeline. Add --timeline OUT.csv.")
    if label_column and intervals:
        raise InputError("labels come from --label-column or from --intervals. Give only one of them.")
    outputs = TimelineFiles(timeline, plot) if timeline else None
    if outputs:
        outputs.check()
    if output:
        check_output_file(output)
    _check_apart([output, timeline, plot], [Path(data), Path(intervals or data)])
    if backend == Backend.loihi:
        require_chip_extension()
    target = load_chip_limits(chip)
    window_ns, hop_ns = _step_ns("--window", window), _step_ns("--hop", hop)
    test = described._replace(path=data, label_column=label_column, intervals=intervals, needs_labels=output is None)
    given = open_given(file, test._replace(person=person, timeline=bool(timeline), window_ns=window_ns, hop_ns=hop_ns))
    if outputs and len(given.network.classes) == 1:
        raise InputError(f"{file} has one output, and so no classes for a timeline. Save its values with --output.")
    if outputs:
        check_answers(given.network, given.network.encoding.selection.window_ns or 0, threshold)
    entry, result = stage.simulate(given, samples, backend.value, target, output is None, threshold)
    if output:
        stderr.print(f"Wrote {output}: {write_output(given, samples, output)}")
    if outputs:
        write_timeline(given, result, outputs)
    if as_json:
        show_json(result)
    elif outputs:
        show_timeline(entry, result, outputs)
    elif result.confusion or not output:
        show_simulation(entry, result)
    else:
        show_checks(result)
    if result.mismatches:
        raise RunError(
            f"Lava and our simulator disagree on {result.mismatches} {'steps' if result.continuous else 'samples'}"
        )


def energy(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder; or a netx file, with --data.")],
    costs: Annotated[Path | None, Option(metavar="TOML", help="Also price the event counts with this table.")] = None,
    counted: Annotated[
        Input, Option("--input", help="Send an input count as spikes, or as one message.")
    ] = Input.unary,
    data: Annotated[str | None, Option(metavar="PATH", help=DATA_HELP)] = None,
    samples: Samples = None,
    described: "TestData" = DATA_OPTIONS,
    chip: Chip = None,
    as_json: Json = False,
) -> None:
    """Show the modelled energy for one sample, by layer and by kind of event."""
    from fedta.cli.output import show_energy, show_json
    from fedta.config.load import load_chip_limits, read_toml
    from fedta.runs.exports import checked_export
    from fedta.runs.folder import RunFolder
    from fedta.stages.price import price
    from fedta.support.terminal import stderr
    from fedta_hardware.costs import costs_from_table

    custom = costs_from_table(read_toml(costs), str(costs)) if costs else None
    if run.is_file() or (data and not run.is_dir()):
        if data is None:
            raise InputError(f"{run} is a file, and its energy depends on its input. Give that with --data PATH.")
        from fedta.stages.given_data import open_given
        from fedta.stages.simulate import simulate as run_file

        target, given = load_chip_limits(chip), open_given(run, described._replace(path=data, needs_labels=False))
        entry, result = run_file(given, samples, target=target, classifies=False)
        entries, power, graded = [entry], result.power_watts, given.network.takes_values
    elif data is not None or samples or chip or described != data_options(reading=GUESSED):
        raise InputError(f"a run's counts are stored. For other data or limits, give a file: {run / 'export/r1.net'}")
    else:
        folder = RunFolder(run)
        results = folder.read_results()
        entries, power = results.entries, None
        graded = folder.config_file.is_file() and folder.read_config().encoder.graded
        for entry in entries:
            if entry.fit and entry.resolution:
                checked_export(folder, results, entry.resolution)
    (show_json if as_json else show_energy)(price(entries, graded or counted == Input.graded, custom, power))
    if any(entry.energy.estimated_loihi and not entry.fit for entry in entries):
        stderr.print("Simulated energy needs an exported network: see `fedta export`.")


def report(run: RunPath, strict: Strict = False) -> None:
    """Judge the run's files as they are now, and write its report.html, a single page that opens offline."""
    from fedta.cli.output import exit_if_not_ready, show_verdict
    from fedta.report.page import write_report
    from fedta.runs.folder import RunFolder

    folder = RunFolder(run)
    verdict = write_report(folder).verdict
    assert verdict is not None
    print(f"Wrote {folder.report_file}")
    show_verdict(verdict, folder)
    exit_if_not_ready(verdict, strict)


def _check_apart(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Refuse to write one file twice, or over an earlier output that is now part of the input."""
    written = [path.resolve() for path in outputs if path]
    if len(set(written)) < len(written):
        raise InputError("--output, --timeline and --plot each need a file of their own")
    for path in filter(Path.exists, written):
        if any(path.is_relative_to(source.resolve()) for source in inputs):
            raise InputError(f"writing {path} would replace a file of the input. Choose another name.")


def _step_ns(option: str, text: str | None) -> int | None:
    return None if text is None else duration_ns(option, text)
