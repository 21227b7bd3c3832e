"""Recording a run's training samples, and comparing the data of a later command with that record."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fedta.config import Config
from fedta.config.specs import privacy_of
from fedta.data.batches import Samples
from fedta.data.dataset import Dataset
from fedta.data.people import names_of, people_of
from fedta.data.profile import Profile
from fedta.data.windows import Windows
from fedta.model.global_model import CPU
from fedta.privacy.policy import Leak
from fedta.readers.notes import listed
from fedta.runs.drift import drift_in
from fedta.runs.folder import RunFolder
from fedta.runs.migrate import with_twin_classes
from fedta.runs.results import Drift
from fedta.runs.training_data import HELD_OUT, SAMPLE, TrainingData, rows_of
from fedta.stages.divide import with_found_clients
from fedta.stages.load import missing_data, open_data
from fedta.stages.prepare import Prepared, open_tested, prepare
from fedta_hardware import InputError

log = logging.getLogger(__name__)

CHANGED = "cannot resume {}: the data have changed since it began ({}). Restore them, or choose another --out."


def training_data(prepared: Prepared) -> TrainingData:
    """Return the record of the clients' samples, and of those held out for validation and testing."""
    config, test = prepared.config, prepared.dataset.test
    rows = [
        rows_of(client, shard.labels, config.step_ns(config.client_resolutions[client]), shard.fingerprints)
        for client, shard in sorted(prepared.shards.items())
    ]
    for resolution, parts in prepared.validation.items():
        rows += (rows_of(HELD_OUT, part.labels, config.step_ns(resolution), part.fingerprints) for part in parts)
    for part in test.by_source() if test else ():
        if dt_ns := max(filter(part.at, map(config.step_ns, config.resolutions)), default=0):
            rows.append(rows_of(HELD_OUT, part.labels, dt_ns, part.fingerprints(dt_ns, config.data.duration)))
    record = record_of(prepared.dataset.classes, np.concatenate(rows), prepared.shards.values())
    return replace(record, profile=training_profile(prepared.dataset, config))


def training_profile(dataset: Dataset, config: Config) -> Profile | None:
    """Return the profile of the training signals. Private ones have none, since they may decide nothing."""
    if privacy_of(config).secret or not dataset.train:
        return None
    return Profile.of_training(dataset.train, dataset.classes)


def drift_of_test(
    profile: Profile | None, test: Windows | None, classes: Sequence[str], config: Config
) -> list[Drift] | None:
    """Return how the test signals differ from the training signals, or None if the two cannot be compared."""
    if not (profile and test) or privacy_of(config).secret:  # a private run may have the profile of an earlier one
        return None
    return drift_in(test, classes, config.encoder, profile)


def record_of(classes: tuple[str, ...], rows: np.ndarray, shards: Iterable[Samples]) -> TrainingData:
    """Return the record with these rows, and with the marks and the people of the shards that train."""
    origins = [shard.origin for shard in shards if shard.origin]
    if not origins:  # still images
        return TrainingData(classes, rows, np.zeros(0, np.uint64))
    trained = Windows.concat(origins)
    return TrainingData(classes, rows, np.unique(trained.marks()), names_of(trained.people))


def count_test_in_training(data: TrainingData, test: Windows, config: Config) -> int:
    """Count the test samples that are also training data, and warn if there are any.

    A private run is refused then, since no result may hold a count of its samples, and its test set is public.
    """
    if count := data.count_in(test, config.data.duration):
        fault = f"{count} of {len(test)} test samples are also in the training data"
        privacy_of(config).refuse(Leak.TEST_COPIES, fault)
        log.warning("%s, so the scores will be too high. Remove the copies.", fault)
    return count


def recorded_or_found(folder: RunFolder, config: Config, dataset: Dataset | None = None) -> TrainingData | None:
    """Return the run's record of its training samples. What that lacks is taken from its data, if they are here."""
    recorded = TrainingData.read(folder.training_data_file)
    if (recorded and recorded.marks is not None) or missing_data(config):
        return recorded
    with suppress(InputError):  # only the test split may be left
        found = training_data(prepare(config, CPU, dataset))
        if not (recorded and found.changes_since(recorded)):
            return found.after(recorded)
    return recorded


def earlier_training(folder: RunFolder) -> TrainingData:
    """Return what a run hands on to one that starts from it. A private run gives only its people's names."""
    people = folder.read_results().training_people if folder.results_file.is_file() else None
    named = TrainingData((), np.zeros(0, SAMPLE), people=people or ())
    config = folder.read_config() if folder.config_file.is_file() else None
    return named.after(recorded_or_found(folder, config)) if config and not privacy_of(config).secret else named


def open_again(folder: RunFolder, given: Config, dataset: Dataset | None) -> tuple[Config, Dataset]:
    """Return the config that a run resumes with, and its data. Give `dataset` if it is open already."""
    record = TrainingData.read(folder.training_data_file)
    began = with_twin_classes(folder.resumed_config(given), record.classes if record else ())
    try:
        dataset = open_tested(began, dataset)
        with_found_clients(began, dataset)  # which refuses data that lack one of the run's people
    except InputError as error:
        if not any(given.data_paths):
            raise
        # The run stored what it found in the data as settings. If only those fail, the user's config is not at fault.
        raise InputError(CHANGED.format(folder.path, _misfit(began, dataset or open_data(given)) or error)) from None
    return began, dataset


def check_unchanged(folder: RunFolder, data: TrainingData) -> None:
    """Refuse training samples other than those with which the run began."""
    if record := TrainingData.read(folder.training_data_file):
        if changes := data.changes_since(record):
            raise InputError(CHANGED.format(folder.path, f"in training, {changes}"))
        if changes := data.changes_since(record, held_out=True):
            log.warning("The test or validation data have changed since the run began: %s.", changes)


def _misfit(began: Config, dataset: Dataset) -> str | None:
    """Describe how the data differ from what a run found in them, without naming the settings that hold it."""
    data, signal = began.data, dataset.summary.encoder if dataset.summary else None
    if signal and data.columns and list(signal.columns) != data.columns:
        return f"their columns are {', '.join(signal.columns)}, and were {', '.join(data.columns)}"
    if data.shape and tuple(data.shape) != dataset.shape:
        return f"a step has the shape {list(dataset.shape)}, and had {data.shape}"
    people = people_of(dataset)
    if gone := [name for name in (*(data.test_people or ()), *(began.federation.people or ())) if name not in people]:
        return f"these people are gone: {listed(gone)}"
    return None
