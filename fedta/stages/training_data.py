"""Recording a run's training samples, and comparing the data of a later command with that record."""

import logging
from contextlib import suppress

import numpy as np
import torch

from fedta.config import Config
from fedta.data.dataset import Dataset, Recordings
from fedta.data.joined import Joined
from fedta.data.notes import listed
from fedta.data.people import names_of
from fedta.model.global_model import CPU
from fedta.runs.folder import RunFolder
from fedta.runs.training_data import HELD_OUT, TrainingData, rows_of
from fedta.stages.load import missing_data, open_data
from fedta.stages.prepare import Prepared, prepare
from fedta_hardware import InputError

log = logging.getLogger(__name__)

CHANGED = "cannot resume {}: the data have changed since it began ({}). Restore them, or choose another --out."


def training_data(prepared: Prepared) -> TrainingData:
    """Return the record of the clients' samples, and of those held out for validation and testing."""
    config, test = prepared.config, prepared.dataset.split("test")
    rows = [
        rows_of(client, shard.labels, config.step_ns(config.client_resolutions[client]), shard.fingerprints)
        for client, shard in sorted(prepared.shards.items())
    ]
    for resolution, parts in prepared.validation.items():
        rows += (rows_of(HELD_OUT, part.labels, config.step_ns(resolution), part.fingerprints) for part in parts)
    for part in test.parts if isinstance(test, Joined) else [test]:
        if dt_ns := max(filter(part.at, map(config.step_ns, config.resolutions)), default=0):
            rows.append(rows_of(HELD_OUT, part.labels, dt_ns, part.fingerprints(dt_ns, config.data.duration)))
    return TrainingData(prepared.dataset.classes, np.concatenate(rows))


def count_test_in_training(data: TrainingData, test: Recordings, config: Config) -> int:
    """Count the test samples that are also training samples, and warn if there are any."""
    if count := data.count_in(test, config.data.duration):
        log.warning(
            "%d of %d test samples are also in the training data, so the scores will be too high. Remove the copies.",
            *(count, len(test)),
        )
    return count


def recorded_or_found(folder: RunFolder, config: Config, dataset: Dataset | None) -> TrainingData | None:
    """Return the run's record of its training samples. If it keeps none, make one from its data, if they are here."""
    if (data := TrainingData.read(folder.training_data_file)) or missing_data(config):
        return data
    with suppress(InputError):  # only the test split may be left
        return training_data(prepare(config, CPU, dataset))
    return None


def prepare_again(
    folder: RunFolder, began: Config, given: Config, device: torch.device, dataset: Dataset | None
) -> Prepared:
    """Open the data of a run that resumes, and refuse training samples other than those with which it began."""
    try:
        prepared = prepare(began, device, dataset)
    except InputError as error:
        if not any(given.data_paths):
            raise
        # The run stored what it found in the data as settings. If only those fail, the user's config is not at fault.
        raise InputError(CHANGED.format(folder.path, _misfit(began, dataset or open_data(given)) or error)) from None
    if record := TrainingData.read(folder.training_data_file):
        data = training_data(prepared)
        if changes := data.changes_since(record):
            raise InputError(CHANGED.format(folder.path, f"in training, {changes}"))
        if changes := data.changes_since(record, held_out=True):
            log.warning("The test or validation data have changed since the run began: %s.", changes)
    return prepared


def _misfit(began: Config, dataset: Dataset) -> str | None:
    """Describe how the data differ from what a run found in them, without naming the settings that hold it."""
    data, signal = began.data, dataset.reading.signal if dataset.reading else None
    if signal and data.columns and list(signal.columns) != data.columns:
        return f"their columns are {', '.join(signal.columns)}, and were {', '.join(data.columns)}"
    if data.shape and tuple(data.shape) != dataset.shape:
        return f"a step has the shape {list(dataset.shape)}, and had {data.shape}"
    people = {name for split in (dataset.train, dataset.test) if split for name in names_of(split.people)}
    if gone := [name for name in (*(data.test_people or ()), *(began.federation.people or ())) if name not in people]:
        return f"these people are gone: {listed(gone)}"
    return None
