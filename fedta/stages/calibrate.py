"""The stage behind `fedta export --calibrate`: it measures batch-norm statistics after training."""

import logging
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import scipy  # it imports `stats` on first use

from fedta.config.specs import privacy_of
from fedta.data import Reading
from fedta.data.files.arrays import open_array
from fedta.data.shards import MIN_SHARD
from fedta.data.sources import check_shape, open_path
from fedta.data.windows import Windows
from fedta.model.evaluate import evaluate
from fedta.model.global_model import CPU
from fedta.model.statistics import BATCH_SIZE, BATCHES, measure_statistics, with_peaks
from fedta.privacy.policy import Leak
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model
from fedta.runs.model_file import save_model
from fedta.runs.training_data import TrainingData
from fedta.stages.prepare import samples_of
from fedta.support.own_files import MODEL
from fedta.support.seeds import generator, seeded
from fedta_export.atomic import write_bytes
from fedta_hardware import InputError

log = logging.getLogger(__name__)

ARRAYS = ("x", "x_train", "arr_0", "x_test")  # the first that a file holds is used
PEAK_HEADROOM = 1.3  # a few hundred samples seldom include the largest input
BALANCED_SHARE = 0.75  # of the training data's classes that the samples must be spread over, by their perplexity


def calibrate(folder: RunFolder, model: Model, resolutions: list[float], path: str, reading: Reading) -> None:
    """Measure each resolution's statistics on the unlabelled samples at `path`, and save them in the run folder."""
    if not model.config.batch_norm:
        hint = "It exports at any resolution without them."
        privacy_of(model.config).refuse(Leak.CALIBRATION, folder.path, hint)
        raise InputError(f"--calibrate: {folder.path} has no batch norm. {hint}")
    for resolution in resolutions:
        MODEL.check_replaceable(folder.calibrated_file(resolution))
    recordings = _open_unlabelled(path, reading, model.shape, model.sample_ns)
    if len(recordings) < MIN_SHARD:
        raise InputError(f"{path} holds one sample, and statistics need more. {4 * BATCH_SIZE} are plenty.")
    if len(recordings) < BATCH_SIZE:
        log.warning("Statistics from %d samples may be far off. %d are plenty.", len(recordings), 4 * BATCH_SIZE)
    order = generator(model.config.seed, "calibration").permutation(len(recordings))
    chosen = recordings.select(order[: BATCHES * BATCH_SIZE])
    measured = {}
    for resolution in resolutions:
        dt_ns = model.config.step_ns(resolution)
        samples = samples_of(chosen, model.config, resolution, CPU)
        if not samples.filled_bins:
            raise InputError(f"{path} holds no events, so no statistics can be measured on it")
        with seeded(CPU, model.config.seed, "calibration"):
            found = measure_statistics(model.network_at(dt_ns), samples, model.config.training.batch_size)
        measured[resolution] = {dt_ns: with_peaks(found, found, PEAK_HEADROOM)}
    _check_balance(folder, model, chosen, path)
    for resolution, statistics in measured.items():
        _keep_earlier(folder.calibrated_file(resolution))
        save_model(folder.calibrated_file(resolution), replace(model, statistics=statistics))
        log.info(
            "Measured the statistics of resolution %g on %d samples. Later exports use them, until you delete %s",
            *(resolution, len(chosen), folder.calibrated_file(resolution)),
        )


def _open_unlabelled(name: str, reading: Reading, shape: tuple[int, ...], sample_ns: int) -> Windows:
    """Open an array of frames, a data set, or continuous recordings. Training samples are preferred to test samples.

    Continuous recordings are cut into the windows of training or, if it had none, into samples of `sample_ns`.
    """
    window_ns = reading.selection.window_ns or sample_ns
    cut = reading.for_every_window(window_ns, reading.selection.hop_ns)
    continuous = reading.selection.window_ns or Path(name).is_file()
    dataset = open_array(Path(name), cut, shape, ARRAYS) or open_path(name, cut if continuous else reading)
    check_shape(dataset.name, dataset.shape, shape)
    if not continuous:
        samples = dataset.train or dataset.split("test")
        some = samples.select(np.unique(np.linspace(0, len(samples) - 1, 5).astype(np.int64)))
        if np.median(some.frames(reading.dt_ns).lengths) * reading.dt_ns > 3 * sample_ns:
            dataset = open_path(name, cut)
    return dataset.train or dataset.split("test")


def _check_balance(folder: RunFolder, model: Model, chosen: Windows, path: str) -> None:
    """Refuse samples that lean to fewer classes than training did, as the model sees them at a trained time step.

    Batch norm would take their bias for the mean, and subtract it from every later sample.
    """
    config = model.config
    usable = [r for r in config.trained_resolutions if chosen.at(config.step_ns(r))]
    if not usable:
        log.warning("%s cannot be binned at a trained step, so check yourself that it holds all classes alike.", path)
        return
    network, samples = model.network_at(config.step_ns(usable[0])), samples_of(chosen, config, usable[0], CPU)
    sizes = np.bincount(evaluate(network, samples, config.training.batch_size).predictions)
    training = TrainingData.read(folder.training_data_file)
    usual = _perplexity(np.unique_counts(training.samples["label"]).counts) if training else len(model.classes)
    # A few samples cannot cover many classes evenly, even if they are drawn fairly.
    if _perplexity(sizes) < BALANCED_SHARE * min(usual, len(chosen) / 2):
        raise InputError(
            f"the samples in {path} are one-sided: the model finds {np.count_nonzero(sizes)} of its "
            f"{len(model.classes)} classes in them, and {sizes.max() / len(chosen):.0%} are "
            f"{model.classes[sizes.argmax()]}. Their statistics would cost accuracy. Give samples of all classes."
        )


def _perplexity(sizes: np.ndarray) -> float:
    """Return the number of equal classes that would be as varied as classes of these sizes."""
    return float(np.exp(scipy.stats.entropy(sizes)))


def _keep_earlier(file: Path) -> None:
    """Copy a calibration that is about to be replaced, since its samples may be gone."""
    if file.is_file():
        names = (file.with_name(f"{file.stem}-earlier-{number}{file.suffix}") for number in count(1))
        kept = next(name for name in names if not name.exists())
        write_bytes(kept, file.read_bytes())
        log.info("The earlier calibration is kept as %s. To go back to it, rename it to %s.", kept, file.name)
