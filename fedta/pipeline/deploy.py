"""The chip stages, for each resolution: quantize, write, simulate, and check in Lava."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedta.config import load_config
from fedta.data.dataset import Recordings
from fedta.data.sources import matching_test_split, open_path, open_source
from fedta.model.global_model import CPU, GlobalModel
from fedta.model.integer import to_integer_network
from fedta.model.store import load_model
from fedta.pipeline.calibrate import calibrate, model_for
from fedta.pipeline.folder import Results, RunFolder
from fedta.pipeline.results import Entry, record_counts
from fedta.pipeline.score import add_note, float_entry, no_chip_form
from fedta_export import read_netx, write_netx
from fedta_hardware import InputError
from fedta_sim import Simulator
from fedta_sim.lava import LavaUnavailableError, run_lava
from fedta_sim.score import score

log = logging.getLogger(__name__)


def deploy_if_spiking(folder: RunFolder) -> Results:
    config = load_config(folder.config_file)
    if config.spiking:
        return deploy(folder)
    log.info("Skipping the export and Lava: %s.", no_chip_form(config))
    return folder.read_results()


def deploy(
    folder: RunFolder,
    resolutions: Sequence[float] = (),
    data: str | None = None,
    unlabelled: str | None = None,
    unlabelled_dt_ns: int | None = None,
) -> Results:
    """Export `resolutions`, or all of the run's. `data` is where the test set is now, if it has moved."""
    results, trained = folder.read_results(), load_model(folder.model_file).model
    config = trained.config
    if not config.spiking:
        raise InputError(f"{folder.path} cannot be exported: {no_chip_form(config)}. Train loihi, lif or delta-lif.")
    for resolution in resolutions:
        if not 0 < resolution <= 1e6 or config.step_ns(resolution) < 1:
            raise InputError(f"--resolution {resolution:g}: it must be a positive multiple of data.dt, such as 2.5")
    if unlabelled_dt_ns and not unlabelled:
        raise InputError("--data-dt is the step of the frames given to --calibrate, and there are none")
    resolutions = sorted(set(resolutions)) or config.resolutions
    test = _test_split(trained, data)
    if unlabelled is not None:
        calibrate(folder, trained, resolutions, unlabelled, unlabelled_dt_ns or config.data.dt)
    for resolution in resolutions:
        model = model_for(folder, trained, resolution)
        path, dt_ns = folder.export_file(resolution), config.step_ns(resolution)
        write_netx(to_integer_network(model, dt_ns), path)
        log.info("Wrote %s", path)
        entries = results.setdefault(
            "resolutions" if resolution in model.config.resolutions else "other_resolutions", []
        )
        if test is None and unlabelled is None and any(entry["resolution"] == resolution for entry in entries):
            continue  # what was measured when the data were at hand still holds
        entry = float_entry(model, resolution, test, CPU) | {"calibrated": model is not trained}
        if test is not None and test.can_bin(dt_ns):
            _simulate(entry, path, test, model.config.export.lava_samples)
        elif test is not None:
            add_note(entry, "the test frames cannot be split to this step, so the file is not scored or checked")
        entries[:] = [other for other in entries if other["resolution"] != resolution] + [entry]
        entries.sort(key=lambda other: other["resolution"])
        folder.write_results(results)
    return results


def _test_split(model: GlobalModel, data: str | None) -> Recordings | None:
    settings = model.config.data
    if data is not None:
        dataset = open_path(data, settings.dt)
    elif settings.path and not Path(settings.path).exists():
        log.warning("%s is not here, so the files are not scored or checked. Give --data PATH.", settings.path)
        return None
    else:
        dataset = open_source(settings.source, settings.path, settings.dt)
    return matching_test_split(dataset, model.shape, model.classes)


def _simulate(entry: Entry, path: Path, test: Recordings, lava_samples: int) -> None:
    """Both simulators read the file, so that it is the file that is checked."""
    network = read_netx(path)
    frames = test.frames(network.encoding.dt_ns, duration_ns=network.encoding.duration_ns)
    scored = score(network, frames)
    entry["accuracy"]["quantized"] = float(np.mean(scored.predictions == test.labels))
    record_counts(entry, "simulated", scored.counts)

    # Spread over the set, which may be sorted by class.
    chosen = frames.select(np.unique(np.linspace(0, len(frames) - 1, lava_samples).round()))
    log.info("Checking %d samples in Lava", len(chosen))
    try:
        mismatches = Simulator(network).run(chosen).mismatches(run_lava(path, chosen))
        entry["lava"] = {"samples": len(chosen), "mismatches": len(mismatches)}
    except LavaUnavailableError as error:
        add_note(entry, f"not checked in Lava. {error}")
