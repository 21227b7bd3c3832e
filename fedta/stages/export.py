"""The stage behind `fedta export`: it quantizes a model, writes its files, and checks them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fedta.config.specs import privacy_of
from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.sources import matching_test_split, open_path
from fedta.data.windows import Windows
from fedta.runs.folder import RunFolder, file_hash
from fedta.runs.model import Model, to_folded_network
from fedta.runs.rasters import save_raster
from fedta.runs.results import Drift, ResolutionEntry, Results
from fedta.runs.trained import check_resolution, model_for, no_chip_form, open_spiking
from fedta.runs.verdict import record_results
from fedta.stages.calibrate import calibrate
from fedta.stages.export_file import SYNTHETIC, continuous_entry, conversion_of, exported_entry
from fedta.stages.load import missing_data, open_data
from fedta.stages.time_steps import step_warnings, trial_steps
from fedta.stages.training_data import count_test_in_training, drift_of_test, recorded_or_found, training_profile
from fedta.support.own_files import RASTER, REPORT
from fedta.targets.base import ExportTarget
from fedta.targets.netx import NETX
from fedta_export.atomic import replacing
from fedta_hardware import InputError
from fedta_hardware.read_options import GUESSED, ReadOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportOptions:
    """What the user asks of an export. The defaults export a run as its config describes it."""

    resolutions: Sequence[float] = ()  # by default, the run's own
    data: str | None = None  # where the test set is now, if it has moved
    unlabelled: str | None = None  # samples to calibrate on
    data_dt_ns: int | None = None  # the time step of frames in `data` and `unlabelled`
    overrides: Mapping[str, Any] = field(default_factory=dict)  # dotted keys of [export] and [chip]
    reading: ReadOptions = GUESSED  # how to read `data` and `unlabelled`
    continuous: bool = False  # write the networks that run without resets


def export_if_spiking(folder: RunFolder, scored: Dataset | None = None) -> Results:
    """Export the run at its resolutions, unless its network sends no spikes, and return its results."""
    config = folder.read_config()
    if config.spiking:
        return export_netx(folder, ExportOptions(), scored)
    log.info("Skipping the export and Lava: %s.", no_chip_form(config))
    return folder.read_results()


def export_netx(folder: RunFolder, options: ExportOptions, scored: Dataset | None = None) -> Results:
    """Write and check a netx file for each resolution, and return the run's updated results.

    Another export of the same run is awaited, since each reads the results and writes them back. `scored` are the
    run's data, if its training has just scored the float model on them.
    """
    folder.read_results()  # refuse a wrong folder before taking its lock
    REPORT.check_replaceable(folder.report_file)  # which every caller writes afterwards
    with folder.held(wait=True):
        export = Export(folder, options, scored)
        export.check_paths()
        export.write(models_of(folder, export.trained, options))
        return export.results


class Export:
    """One export of a run, which replaces its netx files together with their entries.

    A file is written and checked under a hidden name. Then the old entry is withdrawn, the file takes its place, and
    the new entry is recorded. So wherever the process is stopped, no entry describes another file than is there.
    """

    def __init__(self, folder: RunFolder, options: ExportOptions, scored: Dataset | None = None) -> None:
        self.folder, self.options, self._keeps_settings = folder, options, bool(options.overrides)
        self.results, self.trained = folder.read_results(), _opened(folder, options)
        config, dataset = self.trained.config, scored or _test_data(self.trained, options)
        self._has_float_scores = scored is not None
        self.dataset, self.resolutions = dataset, sorted(set(options.resolutions)) or config.resolutions
        self.test: Windows | None = None
        self.test_in_training: int | None = None
        self.drift: list[Drift] | None = None
        if dataset:
            self.test = matching_test_split(dataset, self.trained.shape, self.trained.classes)
            if training := recorded_or_found(folder, config, None if options.data else dataset):
                self.test_in_training = count_test_in_training(training, self.test, config)
                self.results.training_people = self.results.training_people or [*training.people] or None
            profile = training.profile if training else None
            if not (profile or options.data):  # neither a device nor an earlier release records one
                profile = training_profile(dataset, config)
            self.drift = drift_of_test(profile, self.test, self.trained.classes, config)
        changed = options.overrides or options.data or (dataset and not options.resolutions)
        self.renews_trials = bool(changed) and not options.continuous

    def path_at(self, resolution: float) -> Path:
        """Return the path of the netx file that this export writes for a resolution."""
        return (self.folder.continuous_file if self.options.continuous else self.folder.export_file)(resolution)

    def check_paths(self) -> None:
        """Raise `InputError` if writing would replace a user's file."""
        for resolution in self.resolutions:
            NETX.check(self.path_at(resolution))
            if not self.options.continuous:
                RASTER.check_replaceable(self.folder.raster_file(resolution))

    def write(self, models: Mapping[float, Model]) -> None:
        """Write and check each resolution's file, and then score the time steps that have none."""
        for resolution, model in models.items():
            (self._continuous if self.options.continuous else self._windowed)(model, resolution)
        if models and self.renews_trials and self.test:
            self.results.trial_steps = trial_steps(self.trained, self.test) or None
            record_results(self.folder, self.results)

    def _windowed(self, model: Model, resolution: float) -> None:
        """Replace the file that is reset for each sample."""
        path, earlier = self.folder.export_file(resolution), self.results.entry_at(resolution)
        is_current = self._has_float_scores and model is self.trained
        scores = earlier.model_copy(deep=True) if is_current and earlier and not earlier.fit else None
        with replacing(path) as staged:
            entry, raster = exported_entry(model, resolution, path, staged, self.test, scores)
            entry.calibrated, entry.test_in_training = model is not self.trained, self.test_in_training
            entry.drift = self.drift
            # Release 1.0.0 recorded no hash, so its entries are taken to describe the file that is there.
            recorded = earlier and (earlier.sha256 or (path.is_file() and file_hash(path)))
            same_file = recorded == entry.sha256
            if self.test is None:
                entry = _unscored(entry, earlier, same_model=self.options.unlabelled is None, same_file=same_file)
            elif self.options.data:
                entry.notes.append(f"scored on the {len(self.test)} test samples of {Path(self.options.data).name}")
            if self.renews_trials:
                self.results.trial_steps = None
            if earlier and not same_file:
                self.results.put(earlier.without_file())
                record_results(self.folder, self.results)
            if raster:
                save_raster(self.folder.raster_file(resolution), raster)
        self.results.put(entry)
        self.record(path)

    def _continuous(self, model: Model, resolution: float) -> None:
        """Replace the file that runs without resets."""
        path = self.folder.continuous_file(resolution)
        with replacing(path) as staged:
            entry = continuous_entry(model, resolution, path, staged, self.test)
            entry.test_in_training, entry.drift = self.test_in_training, self.drift
            self.results.drop_continuous(resolution)
            record_results(self.folder, self.results)
        self.results.put_continuous(entry)
        self.record(path)

    def record(self, path: Path) -> None:
        """Store the results, now that `path` is written, and any settings that were changed for it."""
        record_results(self.folder, self.results)
        log.info("Wrote %s", path)
        if self._keeps_settings:  # only now, so that an export that is stopped early changes nothing
            self.folder.write_config(self.folder.read_config(self.options.overrides))
            log.info("%s keeps these settings for later exports.", self.folder.config_file)
            self._keeps_settings = False


def export_unscored(folder: RunFolder, options: ExportOptions, target: ExportTarget) -> list[Path]:
    """Write a file for each resolution that the run's results do not describe, and return the paths."""
    if options.data or options.overrides or options.continuous:
        raise InputError(
            "--data, --set and --continuous are for netx and C. A NIR graph is neither quantized nor scored."
        )
    paths, trained = [], _opened(folder, options)
    config = trained.config
    for resolution in options.resolutions or config.resolutions:
        target.check(folder.export_file(resolution, target.suffix))
    with folder.held(wait=True):
        for resolution, model in models_of(folder, trained, options).items():
            for warning in step_warnings(model, resolution):
                log.warning("Resolution %g: %s", resolution, warning)
            paths.append(folder.export_file(resolution, target.suffix))
            target.write(to_folded_network(model, config.step_ns(resolution)), paths[-1], config.export.weight_bits)
    target.warn(config.model.neuron, conversion_of(config))
    return paths


def models_of(folder: RunFolder, trained: Model, options: ExportOptions) -> dict[float, Model]:
    """Return the model to export at each resolution, after calibrating it if that was asked for."""
    resolutions = sorted(set(options.resolutions)) or trained.config.resolutions
    if options.unlabelled is not None:
        calibrate(folder, trained, resolutions, options.unlabelled, _reading(trained, options))
    elif options.data_dt_ns and options.data is None:
        raise InputError("--data-dt is the step of the frames given to --calibrate or --data, and there are none")
    return {resolution: model_for(folder, trained, resolution) for resolution in resolutions}


def _opened(folder: RunFolder, options: ExportOptions) -> Model:
    trained = open_spiking(folder, options.overrides)
    for resolution in options.resolutions:
        check_resolution(trained.config, resolution)
    return trained


def _reading(model: Model, options: ExportOptions) -> Reading:
    """Return how to read the given data. For a single resolution, that is how its client read its files."""
    config, resolutions = model.config, options.resolutions or model.config.resolutions
    reading = config.reading_at(config.step_ns(resolutions[0])) if len(resolutions) == 1 else config.reading()
    patterns = {config.reading(client).selection.files for client in config.clients}
    if len(patterns) > 1 and len(resolutions) > 1:
        raise InputError(
            "the clients choose their files by different patterns. Give one --resolution, for its client's."
        )
    reading = reading.for_scoring(options.reading, patterns.pop() if len(patterns) == 1 else None, options.data_dt_ns)
    return replace(reading, shape=model.shape, classes=model.classes)


def _test_data(model: Model, options: ExportOptions) -> Dataset | None:
    if options.data is not None:
        return open_path(options.data, _reading(model, options))
    if reason := missing_data(model.config):
        log.warning("The files are not scored or checked on test data, as %s. Give --data PATH.", reason)
        return None
    config = model.config
    if config.reading().selection.labels_inside:  # the model knows whether a label such as NULL is a class
        config = config.changed("data", classes=list(model.classes))
    dataset = open_data(config)
    return None if privacy_of(config).secret and not dataset.test else dataset


def _unscored(
    entry: ResolutionEntry, earlier: ResolutionEntry | None, same_model: bool, same_file: bool
) -> ResolutionEntry:
    """Without test data, keep the earlier scores that still hold for the same model or the same file."""
    if earlier and earlier.fit and same_file:
        entry.record_overflows(earlier.overflows, earlier.fit.simulated)
        return earlier.model_copy(update={"fit": entry.fit, "lava": earlier.lava or entry.lava})
    if earlier and earlier.test_samples and same_model:
        of_the_file = ("fit", "notes", "weight_bits", "decays", "calibrated", "sha256", "lava")
        entry = earlier.without_file().model_copy(update={name: getattr(entry, name) for name in of_the_file})
    if SYNTHETIC not in entry.notes:
        entry.notes.append("the test data were not at hand, so the file is not scored or checked in Lava")
    return entry
