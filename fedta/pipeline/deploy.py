"""The chip stages, for each resolution: quantize, write, check the fit, simulate, and check in Lava."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fedta.config import load_config
from fedta.data.dataset import Recordings
from fedta.data.sources import matching_test_split, open_path, open_source
from fedta.model.global_model import CPU, GlobalModel
from fedta.model.integer import to_folded_network
from fedta.pipeline.calibrate import calibrate
from fedta.pipeline.folder import Results, RunFolder
from fedta.pipeline.measure import Measurer
from fedta.pipeline.results import TABLES, Entry, priced
from fedta.pipeline.score import add_note, float_entry
from fedta.pipeline.trained import check_resolution, model_for, no_chip_form, open_spiking
from fedta_export import read_netx, write_netx
from fedta_export.nir_graph import import_nir, write_nir
from fedta_hardware import InputError, IntegerNetwork
from fedta_hardware.decays import compare_decays
from fedta_hardware.fit import Overflows
from fedta_hardware.quantize import quantize
from fedta_sim.lava import LavaUnavailableError
from fedta_sim.lava.runner import Job, run_jobs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    resolutions: Sequence[float] = ()  # by default, the run's own
    data: str | None = None  # where the test set is now, if it has moved
    unlabelled: str | None = None  # samples to calibrate on
    data_dt_ns: int | None = None  # of the frames in both
    overrides: Mapping[str, Any] = field(default_factory=dict)


def deploy_if_spiking(folder: RunFolder) -> Results:
    config = load_config(folder.config_file)
    if config.spiking:
        return export_netx(folder, Request())
    log.info("Skipping the export and Lava: %s.", no_chip_form(config))
    return folder.read_results()


def export_netx(folder: RunFolder, request: Request) -> Results:
    results, trained = folder.read_results(), open_spiking(folder, request.overrides)
    resolutions = _resolutions(trained, request)
    test = _test_split(trained, request)
    models = _models(folder, trained, request, resolutions)
    if request.overrides:
        folder.write_config(load_config(folder.config_file, request.overrides))
        log.info("%s keeps these settings for later exports.", folder.config_file)
    for resolution, model in models.items():
        own = resolution in trained.config.resolutions
        entries = results.setdefault("resolutions" if own else "other_resolutions", [])
        entry = float_entry(model, resolution, test, CPU)
        entry["calibrated"] = model is not trained
        earlier = next((other for other in entries if other["resolution"] == resolution), None)
        path = folder.export_file(resolution)
        before = path.read_bytes() if path.is_file() else None
        if test is None and earlier and request.unlabelled is None:
            _keep_float_scores(entry, earlier)
        _export(entry, model, path, test)
        if test is None and earlier and earlier["fit"] and path.read_bytes() == before:
            entry = _with_new_limits(earlier, entry)
        elif test is None:
            entry["notes"].append("the test data were not at hand, so the file is not scored or checked in Lava")
        elif request.data:
            entry["notes"].append(f"scored on the {len(test)} test samples of {request.data}")
        entries[:] = sorted(
            [entry, *(other for other in entries if other is not earlier)], key=lambda e: e["resolution"]
        )
        folder.write_results(results)
    return results


def export_nir(folder: RunFolder, request: Request) -> list[Path]:
    import_nir()
    paths, trained = [], open_spiking(folder, request.overrides)
    for resolution, model in _models(folder, trained, request, _resolutions(trained, request)).items():
        paths.append(folder.export_file(resolution, "nir"))
        write_nir(to_folded_network(model, model.config.step_ns(resolution)), paths[-1])
    return paths


def _resolutions(trained: GlobalModel, request: Request) -> list[float]:
    for resolution in request.resolutions:
        check_resolution(trained.config, resolution)
    return sorted(set(request.resolutions)) or trained.config.resolutions


def _models(
    folder: RunFolder, trained: GlobalModel, request: Request, resolutions: list[float]
) -> dict[float, GlobalModel]:
    if request.unlabelled is not None:
        calibrate(folder, trained, resolutions, request.unlabelled, request.data_dt_ns or trained.config.data.dt)
    elif request.data_dt_ns and request.data is None:
        raise InputError("--data-dt is the step of the frames given to --calibrate or --data, and there are none")
    return {resolution: model_for(folder, trained, resolution) for resolution in resolutions}


def _test_split(model: GlobalModel, request: Request) -> Recordings | None:
    settings = model.config.data
    if request.data is not None:
        dataset = open_path(request.data, request.data_dt_ns or settings.dt, settings.encoder)
    elif settings.path and not Path(settings.path).exists():
        log.warning("%s is not here, so the files are not scored or checked. Give --data PATH.", settings.path)
        return None
    else:
        dataset = open_source(settings.source, settings.path, settings.dt, settings.encoder)
    return matching_test_split(dataset, model.shape, model.classes)


def _keep_float_scores(entry: Entry, earlier: Entry) -> None:
    """What was measured of the float model when the data were at hand still holds."""
    entry["accuracy"]["float"], entry["test_samples"] = earlier["accuracy"]["float"], earlier["test_samples"]
    entry["counts"] |= {kind: counts for kind, counts in earlier["counts"].items() if kind.startswith("estimated")}
    entry["energy"] = priced(entry, TABLES)


def _with_new_limits(earlier: Entry, entry: Entry) -> Entry:
    """For the same file again, of which all that was simulated still holds."""
    seen = [problem for problem in earlier["fit"]["problems"] if problem["limit"] in Overflows._fields]
    problems = entry["fit"]["problems"] + seen
    fit = entry["fit"] | {"fits": not problems, "problems": problems, "simulated": earlier["fit"]["simulated"]}
    return earlier | {"fit": fit}


def _export(entry: Entry, model: GlobalModel, path: Path, test: Recordings | None) -> None:
    config, dt_ns = model.config, model.config.step_ns(entry["resolution"])
    folded = to_folded_network(model, dt_ns)
    write_netx(quantize(folded, config.export.weight_bits), path)
    log.info("Wrote %s", path)
    network = read_netx(path)  # so that it is the file that is checked
    entry |= {"weight_bits": config.export.weight_bits, "decays": compare_decays(folded, network)}
    _note_lost_bits(entry, network)
    measurer = Measurer(entry, network, config.chip.limits())
    if test is not None and test.can_bin(dt_ns):
        frames = test.frames(dt_ns, duration_ns=config.data.duration)
        measurer.simulate(frames, test.labels)
        _note_conversion(entry, model)
        # Spread over the set, which may be sorted by class.
        chosen = np.unique(np.linspace(0, len(frames) - 1, min(config.export.lava_samples, len(frames))).round())
        job = Job(path, network, frames.select(chosen))
        log.info("Checking %d samples in Lava", len(chosen))
        try:
            measurer.compare(job, run_jobs([job])[0])
        except LavaUnavailableError as error:
            add_note(entry, f"not checked in Lava. {error}")
    elif test is not None:
        add_note(entry, "the test frames cannot be split to this step, so the file is not scored or checked")
    measurer.warn_of_misfit(path)


def _note_lost_bits(entry: Entry, network: IntegerNetwork) -> None:
    for index, layer in enumerate(network.layers):
        if layer.weight_bits < entry["weight_bits"] and (zeros := float(np.mean(layer.weight == 0))) > 0.5:
            add_note(
                entry,
                f"{zeros:.0%} of layer {index}'s weights round to zero, as the chip's bias, input and voltage "
                "allow no larger scale. Give it fewer inputs (model.conv), or shorter recordings if it is the last.",
            )


def _note_conversion(entry: Entry, model: GlobalModel) -> None:
    changes = ["a hard reset"] * (model.config.model.neuron != "loihi")
    changes += ["a readout without leak or softmax"] * (model.config.readout != "rate")
    if changes:
        before, after = (entry["accuracy"][kind] for kind in ("float", "quantized"))
        entry["conversion_loss"] = before - after
        add_note(entry, f"converting to {' and '.join(changes)} takes the accuracy from {before:.1%} to {after:.1%}")
