"""The stage behind `fedta train`: it runs all rounds in one process, and scores the float model."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from fedta.config import Config
from fedta.config.specs import server_spec
from fedta.data.dataset import Dataset
from fedta.data.joined import with_classes
from fedta.federation.local import LocalFederation
from fedta.federation.rounds import Checkpoint
from fedta.runs.folder import RunFolder
from fedta.runs.model import RunModel
from fedta.runs.model_file import load_checkpoint, load_model, save_checkpoint, save_model
from fedta.runs.results import Origin, Participant, Results
from fedta.runs.training_data import TrainingData
from fedta.runs.verdict import record_results
from fedta.stages.clients import check_ledgers, make_clients
from fedta.stages.compile_ahead import compiling_ahead
from fedta.stages.load import open_data
from fedta.stages.prepare import choose_device, prepare
from fedta.stages.start import (
    earlier_model,
    origin_of,
    started_from,
    warn_of_absent_classes,
    with_earlier_peaks,
    with_frozen_statistics,
)
from fedta.stages.summarize import float_entry, new_results, privacy_spent, with_temperature
from fedta.stages.training_data import CHANGED, count_test_in_training, earlier_training, prepare_again, training_data
from fedta_hardware import InputError
from fedta_hardware.errors import RunError

log = logging.getLogger(__name__)


def train(
    config: Config,
    folder: RunFolder,
    device_name: str = "auto",
    resume: bool = False,
    dataset: Dataset | None = None,
    start: Path | None = None,
) -> Results:
    """Train a run into its folder, or resume it, and return its results. Give `dataset` if it is open already.

    A new run takes its first model from the run `start`, if there is one. Its config must then be `inheriting`.
    """
    resume, given = resume and folder.has_begun(), config
    if resume:
        config = folder.resumed_config(config)
    else:
        folder.check_free()
    device, earlier = choose_device(device_name), earlier_model(start) if start and not resume else None
    if config.training.freeze_statistics and not (start or resume):
        raise InputError("training.freeze_statistics keeps those of a trained model, so it needs --from RUN")
    if earlier and not config.data.classes:
        dataset = dataset or open_data(config)
        if set(dataset.classes) <= set(earlier.classes):  # the outputs keep their order, even if some have no samples
            config = config.model_copy(
                update={"data": config.data.model_copy(update={"classes": list(earlier.classes)})}
            )
            dataset = with_classes(dataset, earlier.classes)
    prepared = prepare_again(folder, config, given, device, dataset) if resume else prepare(config, device, dataset)
    config, test = prepared.config, prepared.dataset.split("test")
    if earlier:
        warn_of_absent_classes(earlier, prepared.dataset)
        config = with_frozen_statistics(config, earlier, sum(map(len, prepared.shards.values())))
    if resume and folder.results_file.is_file():
        log.info("%s has finished training.", folder.path)
        folder.follow_data(config)
        return folder.read_results()
    model = RunModel.initial(
        config, prepared.dataset.shape, prepared.dataset.classes, prepared.longest_ns, prepared.typical_ns
    )
    origin = None
    if start and earlier:
        model, origin = started_from(model, earlier, str(start)), origin_of(start, earlier)
    elif resume and folder.start_file.is_file():
        first, _, notes = load_model(folder.start_file)
        model, origin = replace(first, config=config), Origin.model_validate(notes)
    clients = make_clients(model, prepared.shards, folder.ledger_file, device)
    samples = training_data(prepared)
    if resume:
        samples = samples.after(TrainingData.read(folder.training_data_file))
    elif start:
        samples = samples.after(earlier_training(RunFolder(start)))
    test_in_training = count_test_in_training(samples, test, config)

    with folder.held(), compiling_ahead(device):
        if resume:
            folder.follow_data(config)
        else:
            folder.check_free()  # another run may have begun here while the data were read
            if origin:
                save_model(folder.start_file, model, **origin.model_dump())
            else:
                folder.start_file.unlink(missing_ok=True)  # of a run that was stopped before it began
            samples.write(folder.training_data_file)
            folder.write_config(config)
        federation = LocalFederation[RunModel](
            server_spec(config), clients, prepared.validation, config.training.batch_size
        )
        last = _trained(model, federation, folder, device)
        model, history = (
            with_temperature(with_earlier_peaks(last.model, model), prepared.validation, device),
            last.history,
        )
        if origin or model.temperature != last.model.temperature:
            save_model(folder.model_file, model)
        resolutions = config.client_resolutions
        results = new_results(
            model,
            history,
            [Participant(name=c.name, resolution=resolutions[c.index], samples=c.stated_size) for c in clients],
            "cpu" if device.type == "cpu" else torch.cuda.get_device_name(device),
            [float_entry(model, resolution, test, device) for resolution in config.resolutions],
            privacy_spent(model, clients, history),
        )
        results.started_from, results.training_people = origin, [*samples.people] or None
        if origin and results.privacy:
            results.privacy.notes.append(origin.privacy_note())
        for entry in results.entries:
            entry.test_in_training = test_in_training
        if config.privacy:  # it would tell anyone who has a sample whether that was trained on
            folder.training_data_file.unlink(missing_ok=True)
        record_results(folder, results)
        folder.checkpoint_file.unlink(missing_ok=True)
    return results


def _trained(
    fresh: RunModel, federation: LocalFederation[RunModel], folder: RunFolder, device: torch.device
) -> Checkpoint[RunModel]:
    """Run the rounds, from the folder's checkpoint if it has one."""
    last, config = Checkpoint(fresh), fresh.config
    if folder.checkpoint_file.is_file():
        last, moments, _ = load_checkpoint(folder)
        if (last.model.shape, last.model.classes) != (fresh.shape, fresh.classes):
            raise InputError(CHANGED.format(folder.path, "they have other channels or classes"))
        federation.restore(moments)
        last = replace(last, model=replace(last.model, config=config))
        check_ledgers(last.model, federation.clients)
        log.info("Resuming after round %d.", last.model.rounds)
        save_model(folder.model_file, last.model)  # the run may have stopped between writing the two files
    elif folder.model_file.is_file():
        stored = replace(load_model(folder.model_file).model, config=config)
        if stored.rounds == config.federation.rounds or config.privacy:  # a private run has no budget to start again
            check_ledgers(stored, federation.clients)
            log.warning("The record of its rounds is gone, so %s is only scored again.", folder.model_file)
            return Checkpoint(stored)

    count = len(federation.clients)
    log.info("Training %d client%s on %s, into %s", count, "s" * (count > 1), device, folder.path)
    last = federation.run(last, partial(save_checkpoint, folder, federation))
    if not last.model.rounds:
        raise RunError(
            f"the privacy budget of {folder.path} went into a round that was lost, and there is no model. "
            "Remove that folder to train again, with a new budget."
        )
    return last
