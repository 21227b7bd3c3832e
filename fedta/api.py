"""The Python API, which does what the commands do. docs/python.md describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any, Literal

from fedta_hardware.errors import InputError

if TYPE_CHECKING:
    from torch import nn

    from fedta.config import Config
    from fedta.config.load import ConfigOrigin
    from fedta.runs.folder import RunFolder

AnyPath = str | PathLike[str]


@dataclass(frozen=True)
class Run:
    """A run that has finished training. Get one from `run` or `load`."""

    path: Path

    @property
    def results(self) -> dict[str, Any]:
        """The present contents of results.json, as a plain dictionary. Its verdict is on the files as they are now."""
        from fedta.runs.verdict import judge

        results = self._folder.read_results()
        results.verdict = results.verdict and judge(results, self._folder)
        return results.model_dump(mode="json")

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the network's outputs."""
        return self._folder.read_results().classes

    def network(self, resolution: float) -> "nn.Module":
        """Return the float network at this resolution. It maps counts [batch, time, ...] to logits [batch, class]."""
        from fedta.model.classifier import Classifier
        from fedta.runs.model_file import load_model
        from fedta.runs.trained import check_resolution, model_for

        trained = load_model(self._folder.model_file).model
        check_resolution(trained.config, resolution)
        model = model_for(self._folder, trained, resolution)
        return Classifier(model.network_at(model.config.step_ns(resolution))).eval()

    def export(
        self,
        resolution: float,
        *,
        continuous: bool = False,
        target: Literal["netx", "c"] = "netx",
        rate_hz: float | None = None,
        window: str | None = None,
        hop: str | None = None,
    ) -> Path:
        """Write and check this resolution's netx file or its folder of C, as `fedta export` does, and return the path.

        A `continuous` network runs without resets. C is for a device with this `rate_hz`, `window` and `hop`, such as
        "960ms". By default, those are training's.
        """
        from fedta.stages.export import ExportOptions, export_netx
        from fedta.stages.export_c import export_c
        from fedta.targets import target_named
        from fedta.targets.base import DeviceOptions

        if target not in ("netx", "c"):
            raise InputError(f'target must be "netx" or "c", and is {target!r}')
        options, device = ExportOptions([resolution], continuous=continuous), DeviceOptions.of(rate_hz, window, hop)
        target_named(target).for_device(device)  # which netx refuses
        results = export_c(self._folder, options, device) if target == "c" else export_netx(self._folder, options)
        self.report()
        results.check_agreement()
        if target == "c":
            return self._folder.c_folder(resolution)
        return self._folder.continuous_file(resolution) if continuous else self._folder.export_file(resolution)

    def predict(self, recording: AnyPath, resolution: float) -> str:
        """Return the class that this resolution's netx file predicts for one recording, or for most of its windows."""
        from fedta.runs.exports import checked_export
        from fedta.stages.given_data import TestData, open_given
        from fedta.stages.simulate import simulate, warn_if_far_longer

        file = checked_export(self._folder, self._folder.read_results(), resolution)
        given = open_given(file, TestData(fspath(recording)))
        _, result = simulate(given)
        if result.accuracy is not None and not (result.spans_seconds and Path(recording).is_file()):
            raise InputError(f"{fspath(recording)} is a data set, and not one recording")
        if spans := result.spans_seconds:
            warn_if_far_longer(given.network.encoding, round(spans[-1][1] * 1e9 / given.network.encoding.dt_ns))
        return mode(result.answers)

    def report(self) -> Path:
        """Write report.html, and return its path."""
        from fedta.report.page import write_report

        write_report(self._folder)
        return self._folder.report_file

    @property
    def _folder(self) -> "RunFolder":
        from fedta.runs.folder import RunFolder

        return RunFolder(self.path)


def run(
    config: AnyPath | Mapping[str, Any],
    out: AnyPath | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    resume: bool = False,
    export: bool = True,
    start_from: AnyPath | None = None,
    compare: bool = False,
) -> Run:
    """Train and export a model as `fedta run` does or, without `export`, only train it as `fedta train` does.

    `config` is a TOML file, a preset's name, or the same as a dictionary. `settings` has dotted keys, as `--set` does.
    `start_from` is the folder of a run whose model to start from, as with `--from`. `compare` is `--compare`.
    """
    start, place = (None if path is None else Path(path) for path in (start_from, out))
    folder = run_stages(config, place, settings, device, resume, start, export=export, compare=compare)
    finished = Run(folder.path.absolute())
    if export:
        finished.report()
        folder.read_results().check_agreement()
    return finished


def run_stages(
    config: AnyPath | Mapping[str, Any],
    out: Path | None,
    settings: Mapping[str, Any] | None,
    device: str,
    resume: bool,
    start: Path | None,
    *,
    export: bool,
    compare: bool = False,
) -> "RunFolder":
    """Do the work of `run`, and of the commands `run` and `train`, which then present the folder in their own ways."""
    from fedta.config.load import config_table

    given = config if isinstance(config, Mapping) else fspath(config)
    loaded = config_for_run(*config_table(given, settings), start, compare)

    from fedta.runs.folder import RunFolder, default_folder
    from fedta.stages.compare import compare_training
    from fedta.stages.train import train

    folder = RunFolder(out or default_folder(given if isinstance(given, str) else "run", resume))
    train(loaded, folder, device, resume, start=start, export=export)
    if compare:
        compare_training(folder, device)
    return folder


def config_for_run(table: dict[str, Any], origin: "ConfigOrigin", start: Path | None, compare: bool) -> "Config":
    """Check the config of a new run. Unless it starts from a trained model, that needs no torch, and so is quick."""
    from fedta.config import Config
    from fedta.config.load import validate

    if start:
        from fedta.stages.start import config_from

        config = config_from(start, table, origin)
    else:
        config = validate(Config, table, origin)
    if compare:
        from fedta.stages.compare import check_comparable

        check_comparable(config)
    return config


def load(path: AnyPath) -> Run:
    """Open the folder of a run that has finished training."""
    opened = Run(Path(path).absolute())
    opened._folder.read_results()
    return opened
