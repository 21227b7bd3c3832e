"""The stage behind `fedta export`: it quantizes a model, writes its files, and checks them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedta.config import Config
from fedta.data import Reading
from fedta.data.dataset import Recordings
from fedta.data.sources import matching_test_split, open_path
from fedta.model.global_model import CPU
from fedta.neurons import NEURONS
from fedta.runs.folder import RunFolder
from fedta.runs.model import RunModel, clamped_delays, to_folded_network
from fedta.runs.rasters import save_raster
from fedta.runs.results import Decay, ResolutionEntry, Results
from fedta.runs.trained import check_resolution, model_for, no_chip_form, open_spiking
from fedta.stages.calibrate import calibrate
from fedta.stages.continuous import continuous_entry
from fedta.stages.load import missing_data, open_data
from fedta.stages.simulate import Measurer
from fedta.stages.summarize import float_entry
from fedta.stages.time_steps import step_warnings, trial_steps
from fedta_export import read_netx, write_netx
from fedta_export.nir_graph import import_nir, write_nir
from fedta_hardware import InputError, IntegerNetwork
from fedta_hardware.inputs import GUESSED, TableSettings
from fedta_hardware.quantize import compare_decays, quantize
from fedta_sim.lava.install import LavaUnavailableError, has_lava
from fedta_sim.lava.runner import LavaJob, run_jobs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportOptions:
    """What the user asks of an export. The defaults export a run as its config describes it."""

    resolutions: Sequence[float] = ()  # by default, the run's own
    data: str | None = None  # where the test set is now, if it has moved
    unlabelled: str | None = None  # samples to calibrate on
    data_dt_ns: int | None = None  # the time step of frames in `data` and `unlabelled`
    overrides: Mapping[str, Any] = field(default_factory=dict)  # dotted keys of [export] and [chip]
    time_unit: str | None = None  # the unit of times in `data` and `unlabelled`
    rate_hz: float | None = None  # of signals there
    table: TableSettings = GUESSED  # of tables there
    continuous: bool = False  # write the networks that run without resets


def export_if_spiking(folder: RunFolder) -> Results:
    """Export the run at its resolutions, unless its network sends no spikes, and return its results."""
    config = folder.read_config()
    if config.spiking:
        return export_netx(folder, ExportOptions())
    log.info("Skipping the export and Lava: %s.", no_chip_form(config))
    return folder.read_results()


def export_netx(folder: RunFolder, options: ExportOptions) -> Results:
    """Write and check a netx file for each resolution, and return the run's updated results."""
    results, trained = folder.read_results(), _opened(folder, options)
    test = _test_split(trained, options)
    models = _models(folder, trained, options)
    if options.overrides:
        folder.write_config(folder.read_config(options.overrides))
        log.info("%s keeps these settings for later exports.", folder.config_file)
    if options.continuous:
        for resolution, model in models.items():
            results.put_continuous(continuous_entry(model, resolution, folder, test))
            folder.write_results(results)
        return results
    for resolution, model in models.items():
        earlier = results.entry_at(resolution)
        path = folder.export_file(resolution)
        before = path.read_bytes() if path.is_file() else None
        entry = exported_entry(model, resolution, folder, test)
        entry.calibrated = model is not trained
        if test is None:
            entry = _unscored(
                entry, earlier, same_model=options.unlabelled is None, same_file=path.read_bytes() == before
            )
        elif options.data:
            entry.notes.append(f"scored on the {len(test)} test samples of {Path(options.data).name}")
        results.put(entry)
        folder.write_results(results)
    if options.overrides or options.data or (test and not options.resolutions):  # else the earlier trials still hold
        results.trial_steps = (trial_steps(trained, test) if test else []) or None
        folder.write_results(results)
    return results


def exported_entry(
    model: RunModel, resolution: float, folder: RunFolder, test: Recordings | None, install_lava: bool = True
) -> ResolutionEntry:
    """Write the netx file for one resolution, and return all that can be measured with the test data."""
    config, dt_ns, path = model.config, model.config.step_ns(resolution), folder.export_file(resolution)
    entry, folded = float_entry(model, resolution, test, CPU), to_folded_network(model, dt_ns)
    write_netx(quantize(folded, config.export.weight_bits), path)
    log.info("Wrote %s", path)
    network = read_netx(path)  # what is checked is the file, and not the network that was written
    entry.weight_bits, entry.calibrated = config.export.weight_bits, False
    entry.decays = [Decay.model_validate(row) for row in compare_decays(folded, network)]
    entry.notes += filter(None, [clamped_delays(model.network_at(dt_ns))])
    _note_lost_bits(entry, network, config.export.weight_bits)
    measurer = Measurer(entry, network, config.chip.limits())
    if recordings := test and test.at(dt_ns):
        frames = recordings.frames(dt_ns, duration_ns=config.data.duration)
        measurer.simulate(frames, recordings.labels, people=recordings.people)
        save_raster(folder.raster_file(resolution), network, frames, recordings.labels)
        _note_conversion(entry, config)
        # The samples for Lava are spread over the set, which may be sorted by class.
        chosen = np.unique(np.linspace(0, len(frames) - 1, min(config.export.lava_samples, len(frames))).round())
        if install_lava or has_lava():
            _check_in_lava(measurer, LavaJob(path, network, frames.select(chosen)))
        else:
            entry.warn("not checked in Lava, which is not installed. Run: fedta export RUN")
    elif test is not None:
        entry.warn("the test frames cannot be split to this step, so the file is not scored or checked")
    measurer.warn_of_misfit(path)
    return entry


def export_nir(folder: RunFolder, options: ExportOptions) -> list[Path]:
    """Write the float network as a NIR graph for each resolution, and return the paths."""
    if options.data or options.overrides or options.continuous:
        raise InputError(
            "--data, --set and --continuous are for netx files. A NIR graph is neither quantized nor scored."
        )
    import_nir()
    paths, trained = [], _opened(folder, options)
    for resolution, model in _models(folder, trained, options).items():
        for warning in step_warnings(model, resolution):
            log.warning("Resolution %g: %s", resolution, warning)
        paths.append(folder.export_file(resolution, "nir"))
        write_nir(to_folded_network(model, model.config.step_ns(resolution)), paths[-1])
    if conversion := _conversion(trained.config):
        log.warning(
            "The graph holds plain LIF neurons, and differs from the trained %s model: it was converted to %s. "
            "A netx export measures what that does to the accuracy.",
            *(trained.config.model.neuron, conversion),
        )
    return paths


def _models(folder: RunFolder, trained: RunModel, options: ExportOptions) -> dict[float, RunModel]:
    """Return the model to export at each resolution, after calibrating it if that was asked for."""
    resolutions = sorted(set(options.resolutions)) or trained.config.resolutions
    if options.unlabelled is not None:
        calibrate(folder, trained, resolutions, options.unlabelled, _reading(trained, options))
    elif options.data_dt_ns and options.data is None:
        raise InputError("--data-dt is the step of the frames given to --calibrate or --data, and there are none")
    return {resolution: model_for(folder, trained, resolution) for resolution in resolutions}


def _opened(folder: RunFolder, options: ExportOptions) -> RunModel:
    trained = open_spiking(folder, options.overrides)
    for resolution in options.resolutions:
        check_resolution(trained.config, resolution)
    return trained


def _reading(model: RunModel, options: ExportOptions) -> Reading:
    """Return how to read the given data. For a single resolution, that is how its client read its files."""
    config, resolutions = model.config, options.resolutions or model.config.resolutions
    reading = config.reading_at(config.step_ns(resolutions[0])) if len(resolutions) == 1 else config.reading()
    patterns = {config.reading(client).selection.files for client in config.clients}
    if len(patterns) > 1 and len(resolutions) > 1:
        raise InputError(
            "the clients choose their files by different patterns. Give one --resolution, for its client's."
        )
    reading = reading.for_scoring(
        options.time_unit, options.rate_hz, options.table, patterns.pop() if len(patterns) == 1 else None
    )
    return replace(reading, dt_ns=options.data_dt_ns or reading.dt_ns, shape=model.shape)


def _test_split(model: RunModel, options: ExportOptions) -> Recordings | None:
    if options.data is not None:
        dataset = open_path(options.data, _reading(model, options))
    elif reason := missing_data(model.config):
        log.warning("The files are not scored or checked, as %s. Give --data PATH.", reason)
        return None
    else:
        dataset = open_data(model.config)
    return matching_test_split(dataset, model.shape, model.classes)


def _unscored(
    entry: ResolutionEntry, earlier: ResolutionEntry | None, same_model: bool, same_file: bool
) -> ResolutionEntry:
    """Without test data, keep the earlier scores that still hold for the same model or the same file."""
    if earlier and earlier.fit and same_file:
        entry.record_overflows(earlier.overflows, earlier.fit.simulated)
        return earlier.model_copy(update={"fit": entry.fit})
    if earlier and same_model:
        entry.accuracy.float, entry.test_samples = earlier.accuracy.float, earlier.test_samples
        if earlier.accuracy.quantized is None:  # else they are another file's
            entry.record_people(earlier.people or {})
        entry.confusion = {precision: pairs for precision, pairs in earlier.confusion.items() if precision == "float"}
        entry.record_counts("estimated", earlier.counts.of("estimated"), earlier.counts.of("estimated", graded=True))
    entry.notes.append("the test data were not at hand, so the file is not scored or checked in Lava")
    return entry


def _check_in_lava(measurer: Measurer, job: LavaJob) -> None:
    log.info("Checking %d samples in Lava", len(job.frames))
    try:
        measurer.compare(job, run_jobs([job])[0])
    except LavaUnavailableError as error:
        measurer.entry.warn(f"not checked in Lava. {error}")


def _note_lost_bits(entry: ResolutionEntry, network: IntegerNetwork, weight_bits: int) -> None:
    for index, layer in enumerate(network.layers):
        if layer.weight_bits < weight_bits and (zeros := float(np.mean(layer.weight == 0))) > 0.5:
            entry.warn(
                f"{zeros:.0%} of layer {index}'s weights round to zero, as the chip's bias, input and voltage "
                "allow no larger scale. Use a longer time step, or give it fewer inputs (model.conv) or, if it is the "
                "last, shorter recordings.",
            )


def _note_conversion(entry: ResolutionEntry, config: Config) -> None:
    before, after = entry.accuracy.float, entry.accuracy.quantized
    if (conversion := _conversion(config)) and before is not None and after is not None:
        entry.conversion_loss = before - after
        entry.warn(f"converting to {conversion} takes the accuracy from {before:.1%} to {after:.1%}")


def _conversion(config: Config) -> str:
    """Name what an export puts in place of the model's neuron and readout. The text is empty if it keeps both."""
    built_in = isinstance(NEURONS[neuron := config.model.neuron].location, str)
    changes = ["a hard reset" if built_in else "the chip's neuron"] * (neuron not in ("reset-free", "loihi"))
    changes += ["a readout without leak or softmax"] * (config.readout != "rate")
    return " and ".join(changes)
