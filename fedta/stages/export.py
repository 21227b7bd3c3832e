"""The chip stages, for each resolution: quantize, write, check the fit, simulate, and check in Lava."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Recordings
from fedta.data.sources import matching_test_split, open_path
from fedta.model.global_model import CPU
from fedta.neurons import NEURONS
from fedta.runs.folder import Results, RunFolder
from fedta.runs.model import RunModel, to_folded_network
from fedta.runs.rasters import save_raster
from fedta.runs.results import TABLES, Entry, overflows_of, priced
from fedta.runs.trained import check_resolution, model_for, no_chip_form, open_spiking
from fedta.stages.calibrate import calibrate
from fedta.stages.load import missing_data, open_data
from fedta.stages.measure import Measurer
from fedta.stages.score import add_note, float_entry
from fedta_export import read_netx, write_netx
from fedta_export.nir_graph import import_nir, write_nir
from fedta_hardware import InputError, IntegerNetwork
from fedta_hardware.decays import compare_decays
from fedta_hardware.quantize import quantize
from fedta_sim.lava.install import LavaUnavailableError, has_lava
from fedta_sim.lava.runner import Job, run_jobs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    resolutions: Sequence[float] = ()  # by default, the run's own
    data: str | None = None  # where the test set is now, if it has moved
    unlabelled: str | None = None  # samples to calibrate on
    data_dt_ns: int | None = None  # of the frames in both
    overrides: Mapping[str, Any] = field(default_factory=dict)
    time_unit: str | None = None  # of recordings in both


def deploy_if_spiking(folder: RunFolder) -> Results:
    config = folder.read_config()
    if config.spiking:
        return export_netx(folder, Request())
    log.info("Skipping the export and Lava: %s.", no_chip_form(config))
    return folder.read_results()


def export_netx(folder: RunFolder, request: Request) -> Results:
    results, trained = folder.read_results(), _opened(folder, request)
    test = _test_split(trained, request)
    models = _models(folder, trained, request)
    if request.overrides:
        folder.write_config(folder.read_config(request.overrides))
        log.info("%s keeps these settings for later exports.", folder.config_file)
    for resolution, model in models.items():
        entries = results.setdefault(
            "resolutions" if resolution in trained.config.resolutions else "other_resolutions", []
        )
        earlier = next((other for other in entries if other["resolution"] == resolution), None)
        path = folder.export_file(resolution)
        before = path.read_bytes() if path.is_file() else None
        entry = exported_entry(model, resolution, folder, test)
        entry["calibrated"] = model is not trained
        if test is None:
            entry = _unscored(
                entry, earlier, same_model=request.unlabelled is None, same_file=path.read_bytes() == before
            )
        elif request.data:
            entry["notes"].append(f"scored on the {len(test)} test samples of {Path(request.data).name}")
        entries[:] = sorted(
            [entry, *(other for other in entries if other is not earlier)], key=lambda e: e["resolution"]
        )
        folder.write_results(results)
    return results


def exported_entry(
    model: RunModel, resolution: float, folder: RunFolder, test: Recordings | None, install_lava: bool = True
) -> Entry:
    """Write one netx file, and measure all that the test data allow."""
    config, dt_ns, path = model.config, model.config.step_ns(resolution), folder.export_file(resolution)
    entry, folded = float_entry(model, resolution, test, CPU), to_folded_network(model, dt_ns)
    write_netx(quantize(folded, config.export.weight_bits), path)
    log.info("Wrote %s", path)
    network = read_netx(path)  # so that it is the file that is checked
    entry |= {"weight_bits": config.export.weight_bits, "decays": compare_decays(folded, network), "calibrated": False}
    _note_lost_bits(entry, network)
    measurer = Measurer(entry, network, config.chip.limits())
    if recordings := test and test.at(dt_ns):
        frames = recordings.frames(dt_ns, duration_ns=config.data.duration)
        measurer.simulate(frames, recordings.labels)
        save_raster(folder.raster_file(resolution), network, frames, recordings.labels)
        _note_conversion(entry, model)
        # Spread over the set, which may be sorted by class.
        chosen = np.unique(np.linspace(0, len(frames) - 1, min(config.export.lava_samples, len(frames))).round())
        if install_lava or has_lava():
            _check_in_lava(measurer, Job(path, network, frames.select(chosen)))
        else:
            add_note(entry, "not checked in Lava, which is not installed. Run: fedta export RUN")
    elif test is not None:
        add_note(entry, "the test frames cannot be split to this step, so the file is not scored or checked")
    measurer.warn_of_misfit(path)
    return entry


def export_nir(folder: RunFolder, request: Request) -> list[Path]:
    if request.data or request.overrides:
        raise InputError("--data and --set are for netx files. A NIR graph is neither quantized nor scored.")
    import_nir()
    paths, trained = [], _opened(folder, request)
    for resolution, model in _models(folder, trained, request).items():
        paths.append(folder.export_file(resolution, "nir"))
        write_nir(to_folded_network(model, model.config.step_ns(resolution)), paths[-1])
    return paths


def _models(folder: RunFolder, trained: RunModel, request: Request) -> dict[float, RunModel]:
    resolutions = sorted(set(request.resolutions)) or trained.config.resolutions
    if request.unlabelled is not None:
        calibrate(folder, trained, resolutions, request.unlabelled, _reading(trained, request))
    elif request.data_dt_ns and request.data is None:
        raise InputError("--data-dt is the step of the frames given to --calibrate or --data, and there are none")
    return {resolution: model_for(folder, trained, resolution) for resolution in resolutions}


def _opened(folder: RunFolder, request: Request) -> RunModel:
    trained = open_spiking(folder, request.overrides)
    for resolution in request.resolutions:
        check_resolution(trained.config, resolution)
    return trained


def _reading(model: RunModel, request: Request) -> Reading:
    """For one resolution, as the client of that step read its own files."""
    config, resolutions = model.config, request.resolutions or model.config.resolutions
    own = config.reading_at(config.step_ns(resolutions[0])) if len(resolutions) == 1 else config.reading()
    unit = request.time_unit or own.time_unit
    return replace(own, dt_ns=request.data_dt_ns or own.dt_ns, shape=model.shape, time_unit=unit)


def _test_split(model: RunModel, request: Request) -> Recordings | None:
    if request.data is not None:
        dataset = open_path(request.data, _reading(model, request))
    elif reason := missing_data(model.config):
        log.warning("The files are not scored or checked, as %s. Give --data PATH.", reason)
        return None
    else:
        dataset = open_data(model.config)
    return matching_test_split(dataset, model.shape, model.classes)


def _unscored(entry: Entry, earlier: Entry | None, same_model: bool, same_file: bool) -> Entry:
    """What was measured when the data were at hand still holds, where the model or the file is the same."""
    if earlier and earlier["fit"] and same_file:
        problems = entry["fit"]["problems"] + overflows_of(earlier)
        fit = entry["fit"] | {"fits": not problems, "problems": problems, "simulated": earlier["fit"]["simulated"]}
        return earlier | {"fit": fit}
    if earlier and same_model:
        entry["accuracy"]["float"], entry["test_samples"] = earlier["accuracy"]["float"], earlier["test_samples"]
        entry["confusion"] = {kind: pairs for kind, pairs in earlier["confusion"].items() if kind == "float"}
        entry["counts"] |= {kind: counts for kind, counts in earlier["counts"].items() if kind.startswith("estimated")}
        entry["energy"] = priced(entry, TABLES)
    entry["notes"].append("the test data were not at hand, so the file is not scored or checked in Lava")
    return entry


def _check_in_lava(measurer: Measurer, job: Job) -> None:
    log.info("Checking %d samples in Lava", len(job.frames))
    try:
        measurer.compare(job, run_jobs([job])[0])
    except LavaUnavailableError as error:
        add_note(measurer.entry, f"not checked in Lava. {error}")


def _note_lost_bits(entry: Entry, network: IntegerNetwork) -> None:
    for index, layer in enumerate(network.layers):
        if layer.weight_bits < entry["weight_bits"] and (zeros := float(np.mean(layer.weight == 0))) > 0.5:
            add_note(
                entry,
                f"{zeros:.0%} of layer {index}'s weights round to zero, as the chip's bias, input and voltage "
                "allow no larger scale. Give it fewer inputs (model.conv), or shorter recordings if it is the last.",
            )


def _note_conversion(entry: Entry, model: RunModel) -> None:
    ours = isinstance(NEURONS[neuron := model.config.model.neuron].location, str)
    changes = ["a hard reset" if ours else "the chip's neuron"] * (neuron != "loihi")
    changes += ["a readout without leak or softmax"] * (model.config.readout != "rate")
    if changes:
        before, after = (entry["accuracy"][kind] for kind in ("float", "quantized"))
        entry["conversion_loss"] = before - after
        add_note(entry, f"converting to {' and '.join(changes)} takes the accuracy from {before:.1%} to {after:.1%}")
