"""The stage behind `fedta export --calibrate`: it measures batch-norm statistics after training."""

import logging
from dataclasses import replace

from fedta.data import Reading
from fedta.data.shards import MIN_SHARD
from fedta.data.sources import open_unlabelled
from fedta.model.global_model import CPU
from fedta.model.norm import INPUT_PEAK
from fedta.model.statistics import BATCH_SIZE, BATCHES, measure_statistics
from fedta.runs.folder import RunFolder
from fedta.runs.model import RunModel
from fedta.runs.model_file import save_model
from fedta.stages.prepare import samples_of
from fedta.support.seeds import generator, seeded
from fedta_hardware import InputError

log = logging.getLogger(__name__)

PEAK_HEADROOM = 1.3  # a few hundred samples seldom include the largest input


def calibrate(folder: RunFolder, model: RunModel, resolutions: list[float], path: str, reading: Reading) -> None:
    """Measure each resolution's statistics on the unlabelled samples at `path`, and save them in the run folder."""
    if not model.config.batch_norm:
        cause = "is private, and statistics would leave without noise" if model.config.privacy else "has no batch norm"
        raise InputError(f"--calibrate: {folder.path} {cause}. It exports at any resolution without them.")
    recordings = open_unlabelled(path, reading, model.shape)
    if len(recordings) < MIN_SHARD:
        raise InputError(f"{path} holds one sample, and statistics need more. {4 * BATCH_SIZE} are plenty.")
    if len(recordings) < BATCH_SIZE:
        log.warning("Statistics from %d samples may be far off. %d are plenty.", len(recordings), 4 * BATCH_SIZE)
    chosen = generator(model.config.seed, "calibration").permutation(len(recordings))[: BATCHES * BATCH_SIZE]
    measured = {}
    for resolution in resolutions:
        dt_ns = model.config.step_ns(resolution)
        samples = samples_of(recordings, model.config, resolution, CPU, chosen)
        if not samples.filled_bins:
            raise InputError(f"{path} holds no events, so no statistics can be measured on it")
        with seeded(CPU, model.config.seed, "calibration"):
            found = measure_statistics(model.network_at(dt_ns), samples, model.config.training.batch_size)
        measured[resolution] = {dt_ns: found | {INPUT_PEAK: PEAK_HEADROOM * found[INPUT_PEAK]}}
    for resolution, statistics in measured.items():
        save_model(folder.calibrated_file(resolution), replace(model, statistics=statistics))
        log.info(
            "Measured the statistics of resolution %g on %d samples. Later exports use them, until you delete %s",
            *(resolution, len(chosen), folder.calibrated_file(resolution)),
        )
