"""The stage behind `fedta train`: it runs all rounds in one process, and scores the float model."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fedta.config import Config
from fedta.config.specs import server_spec
from fedta.data.dataset import Dataset
from fedta.data.joined import with_classes
from fedta.data.spelling import respelled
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
from fedta.stages.fit import chosen_model, cross_validate, offsets_for, plan_fitting, save_start, with_frozen_statistics
from fedta.stages.load import open_data
from fedta.stages.prepare import Prepared, choose_device, prepare
from fedta.stages.start import (
    NEEDS_FROM,
    check_unseen,
    earlier_model,
    origin_of,
    started_from,
    stored_start,
    with_inherited_classes,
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
        raise InputError(NEEDS_FROM)
    if earlier:
        dataset = dataset or open_data(config)
        config, named = with_inherited_classes(config, dataset.classes, earlier), dataset.classes
        dataset = with_classes(dataset, tuple(config.data.classes or ()))
    prepared = prepare_again(folder, config, given, device, dataset) if resume else prepare(config, device, dataset)
    config, test = prepared.config, prepared.dataset.split("test")
    if resume and folder.results_file.is_file():
        log.info("%s has finished training.", folder.path)
        folder.follow_data(config)
        return folder.read_results()
    model = RunModel.initial(
        config, prepared.dataset.shape, prepared.dataset.classes, prepared.longest_ns, prepared.typical_ns
    )
    origin, samples = None, training_data(prepared)
    own_people = [*samples.people]
    if earlier:
        present = _present_classes(prepared, named)
        config = with_frozen_statistics(config, earlier, present, sum(map(len, prepared.shards.values())))
        model = started_from(replace(model, config=config), earlier, str(start))
    elif resume:
        samples = samples.after(TrainingData.read(folder.training_data_file))
        if folder.start_file.is_file():
            model, origin = stored_start(folder, config)
    clients = make_clients(model, prepared.shards, folder.ledger_file, device)
    if start and earlier:
        fitting = plan_fitting(config, earlier, present, sum(client.stated_size for client in clients))
        seen = earlier_training(RunFolder(start))
        check_unseen(config, earlier.config, seen, str(start))
        if fitting.check == "validation" and _validates_on(prepared, seen):
            fitting.check = None
        origin, samples = origin_of(start, earlier, fitting), samples.after(seen)
    test_in_training = count_test_in_training(samples, test, config)

    with folder.held(), compiling_ahead(device):
        if resume:
            folder.follow_data(config)
        else:
            folder.check_free()  # another run may have begun here while the data were read
            if origin:
                save_start(folder, model, origin)
            else:
                folder.start_file.unlink(missing_ok=True)  # of a run that was stopped before it began
            samples.write(folder.training_data_file)
            folder.write_config(config)
        federation = LocalFederation[RunModel](
            server_spec(config), clients, prepared.validation, config.training.batch_size
        )
        last = _trained(model, origin, federation, folder, device)
        final, history = last.model, last.history
        if origin and history:  # without a history, the model file is from after the choice
            final = chosen_model(federation, model, final, origin, folder)
        temperature = with_temperature(final, prepared.validation, device).temperature
        model = replace(final, temperature=temperature or final.temperature)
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
        results.training_people = own_people
        results.record_origin(origin, samples.people)
        for entry in results.entries:
            entry.test_in_training = test_in_training
        if config.privacy:  # it would tell anyone who has a sample whether that was trained on
            folder.training_data_file.unlink(missing_ok=True)
        record_results(folder, results)
        folder.checkpoint_file.unlink(missing_ok=True)
    return results


def _present_classes(prepared: Prepared, named: Sequence[str]) -> list[str]:
    """Return the classes that have training samples. That is a private run's secret, so it goes by those `named`."""
    classes = prepared.dataset.classes
    if prepared.config.privacy:
        return respelled(named, classes)
    return [classes[label] for label in np.unique(np.concatenate([s.labels for s in prepared.shards.values()]))]


def _validates_on(prepared: Prepared, seen: TrainingData) -> bool:
    """Tell whether the earlier run trained on most validation samples. Its model would win by that alone."""
    held_out = [part.fingerprints for parts in prepared.validation.values() for part in parts]
    return bool(held_out and np.isin(np.concatenate(held_out), seen.samples["fingerprint"]).mean() > 0.5)


def _trained(
    fresh: RunModel,
    origin: Origin | None,
    federation: LocalFederation[RunModel],
    folder: RunFolder,
    device: torch.device,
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
    if origin:
        cross_validate(federation, fresh, origin, folder)
    last = federation.run(last, partial(save_checkpoint, folder, federation), offsets_for(origin))
    if not last.model.rounds:
        raise RunError(
            f"the privacy budget of {folder.path} went into a round that was lost, and there is no model. "
            "Remove that folder to train again, with a new budget."
        )
    return last
