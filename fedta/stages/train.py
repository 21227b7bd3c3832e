"""The stage behind `fedta train`: it trains into a run folder, or resumes there, and scores the float model."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from typing_extensions import override

from fedta.config import Config
from fedta.config.specs import privacy_of
from fedta.data.dataset import Dataset
from fedta.data.joined import with_classes
from fedta.data.people import taking_part
from fedta.data.spelling import natural_order, respelled
from fedta.federation.rounds import Checkpoint
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model
from fedta.runs.model_file import load_checkpoint, load_model, save_checkpoint, save_model
from fedta.runs.noise import NoiseLevel
from fedta.runs.results import Origin, Results
from fedta.runs.training_data import TrainingData
from fedta.runs.verdict import record_results
from fedta.stages import pipeline
from fedta.stages.clients import check_ledgers
from fedta.stages.export import export_if_spiking
from fedta.stages.fit import (
    chosen_model,
    cross_validate,
    offsets_for,
    plan_fitting,
    save_start,
    with_frozen_statistics,
    with_plain_labels,
)
from fedta.stages.fixed_model import with_structure_of
from fedta.stages.pipeline import Federation, Store, about_data
from fedta.stages.prepare import Prepared, choose_device, open_tested, prepare
from fedta.stages.rehearse import rehearse
from fedta.stages.start import (
    NEEDS_FROM,
    check_unseen,
    earlier_model,
    is_public,
    origin_of,
    started_from,
    stored_start,
    with_inherited_classes,
)
from fedta.stages.summarize import as_participants, float_entry, new_results
from fedta.stages.training_data import (
    CHANGED,
    check_unchanged,
    count_test_in_training,
    drift_of_test,
    earlier_training,
    open_again,
    training_data,
)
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
    export: bool = False,
) -> Results:
    """Train a run into its folder, or resume it, and return its results. Give `dataset` if it is open already.

    A new run takes its first model from the run `start`, if there is one. Its config must then be `inheriting`.
    With `export`, the run is then exported, without reading its data or scoring its float model a second time.
    """
    scored = _trained(config, folder, choose_device(device_name), resume, dataset, start)
    return export_if_spiking(folder, scored) if export else folder.read_results()


def _trained(
    config: Config, folder: RunFolder, device: torch.device, resume: bool, dataset: Dataset | None, start: Path | None
) -> Dataset | None:
    """Finish the run's training, and return the data that it was just scored on, if an export can take them over."""
    store = RunStore(folder)
    if resume and folder.has_begun():
        config, dataset = open_again(folder, config, dataset)
        if folder.results_file.is_file():
            check_unchanged(folder, training_data(prepare(config, device, dataset)))
            log.info("%s has finished training.", folder.path)
            folder.follow_data(config)
            return None
        store = ResumedStore(folder)
    else:
        folder.check_free()
        earlier = earlier_model(start) if start else None
        if config.training.freeze_statistics and not earlier:
            raise InputError(NEEDS_FROM)
        dataset = open_tested(config, dataset)
        if start and earlier:
            store = InheritingStore(folder, start, earlier, dataset.classes)
            if config.trains != "readout":
                config = with_inherited_classes(config, dataset.classes, earlier)
                dataset = with_classes(dataset, tuple(config.data.classes or ()))
    with store.lock:
        pipeline.fit(dataset, config, store, device)
    return None if config.privacy else store.prepared.dataset  # private data were opened before their estimates


class RunStore(Store):
    """The folder of a new run. Nothing is written before the data and the clients have been accepted."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self.folder, self.ledger_file = folder, folder.ledger_file
        self.lock = ExitStack()  # holds the folder from the first write on
        self.origin: Origin | None = None

    @override
    def first_model(self, prepared: Prepared) -> Model:
        self.prepared, self.samples = prepared, training_data(prepared)
        self.own_people = [*self.samples.people]  # `samples` also gets those of an earlier run
        if prepared.config.unit == "person":  # who takes part is public, but not who has samples
            parts = prepared.dataset.clients.values() or [prepared.dataset]
            names = {name for part in parts if part.train for name in taking_part(part)}
            self.own_people = prepared.config.federation.people or sorted(names, key=natural_order)
        return self._first_model(prepared)

    def _first_model(self, prepared: Prepared) -> Model:
        return super().first_model(prepared)

    @override
    def run_rounds(self, first: Model, federation: Federation) -> Checkpoint[Model]:
        folder, origin, count = self.folder, self.origin, len(federation.clients)
        test = self.prepared.dataset.test
        self.test_in_training = count_test_in_training(self.samples, test, first.config) if test else 0
        self.lock.enter_context(folder.held())
        last = self._begin(first, federation)
        if last.model.rounds and not last.history:  # a finished model, which is only scored again
            return last
        clients = "1 client" if count == 1 else f"{count} clients"
        log.info("Training %s on %s, into %s", clients, federation.clients[0].samples.device, folder.path)
        if origin:
            cross_validate(federation, first, origin, folder)
        last = federation.run(last, partial(save_checkpoint, folder, federation), offsets_for(origin))
        if not last.model.rounds:
            raise RunError(
                f"the privacy budget of {folder.path} went into a round that was lost, and there is no model. "
                "Remove that folder to train again, with a new budget."
            )
        return replace(last, model=chosen_model(federation, first, last.model, origin, folder)) if origin else last

    def _begin(self, first: Model, federation: Federation) -> Checkpoint[Model]:
        """Write what the folder needs before a round, and return the checkpoint to go on from."""
        folder = self.folder
        folder.check_free()  # another run may have begun here while the data were read
        for client in federation.clients:  # the config holds what was estimated from their answers
            client.keep_ledger()
        if self.origin:
            save_start(folder, first, self.origin)
        else:
            folder.start_file.unlink(missing_ok=True)  # of a run that was stopped before it began
        self.samples.write(folder.training_data_file)
        folder.write_config(first.config)
        return Checkpoint(first)

    @override
    def finish(self, last: Checkpoint[Model], federation: Federation) -> None:
        super().finish(last, federation)
        model, history = last.model, last.history
        folder, config, clients = self.folder, model.config, federation.clients
        device, test = clients[0].samples.device, self.prepared.dataset.test
        stored = load_model(folder.model_file).model  # which may lack what was found after the last round
        if self.origin or model.temperature != stored.temperature or dict(model.rates_hz) != dict(stored.rates_hz):
            save_model(folder.model_file, model)
        results = new_results(
            model,
            history,
            as_participants(model, clients),
            "cpu" if device.type == "cpu" else torch.cuda.get_device_name(device),
            [float_entry(model, resolution, test, device) for resolution in config.resolutions],
            self.privacy,
        )
        if results.privacy:
            if config.unit == "person":
                results.privacy.people = len(self.own_people) or len(clients)
            level = NoiseLevel.of(results.privacy, len(model.classes), config.federation.participation)
            results.privacy.rehearsal = rehearse(model, test, level, device)
        results.training_people = self.own_people
        results.record_origin(self.origin, self.samples.people)
        drift = drift_of_test(self.samples.profile, test, model.classes, config)
        for entry in results.entries:
            entry.test_in_training, entry.drift = self.test_in_training, drift
        if self.privacy:  # it would tell anyone who has a sample whether that was trained on
            folder.training_data_file.unlink(missing_ok=True)
        record_results(folder, results)
        folder.checkpoint_file.unlink(missing_ok=True)


class ResumedStore(RunStore):
    """The folder of a run that has begun, and goes on from its checkpoint."""

    @override
    def _first_model(self, prepared: Prepared) -> Model:
        folder = self.folder
        check_unchanged(folder, self.samples)
        began = TrainingData.read(folder.training_data_file)
        if began and began.profile:  # which is of the same signals, and of any earlier run's
            self.samples = replace(self.samples, profile=None)
        self.samples = self.samples.after(began)
        if folder.start_file.is_file():
            first, self.origin = stored_start(folder, prepared.config)
            return first
        if folder.checkpoint_file.is_file() or folder.model_file.is_file():  # which has the fixed layers, if any
            return Model.initial(prepared.config, *about_data(prepared))
        return super()._first_model(prepared)

    @override
    def _begin(self, first: Model, federation: Federation) -> Checkpoint[Model]:
        folder, config = self.folder, first.config
        folder.follow_data(config)
        for client in federation.clients:
            client.keep_ledger()
        if folder.checkpoint_file.is_file():
            last, moments, _ = load_checkpoint(folder)
            if (last.model.shape, last.model.classes) != (first.shape, first.classes):
                raise InputError(CHANGED.format(folder.path, "they have other channels or classes"))
            federation.restore(moments)
            last = replace(last, model=replace(last.model, config=config))
            check_ledgers(last.model, federation.clients)
            log.info("Resuming after round %d.", last.model.rounds)
            save_model(folder.model_file, last.model)  # the run may have stopped between writing the two files
            return last
        if folder.model_file.is_file():
            stored = replace(load_model(folder.model_file).model, config=config)
            if stored.rounds == config.federation.rounds or privacy_of(config).budget:  # which is spent by now
                check_ledgers(stored, federation.clients)
                log.warning("The record of its rounds is gone, so %s is only scored again.", folder.model_file)
                return Checkpoint(stored)
        return Checkpoint(first)


class InheritingStore(RunStore):
    """The folder of a new run that starts from the model of an earlier one, as with `--from`."""

    def __init__(self, folder: RunFolder, start: Path, earlier: Model, named_classes: tuple[str, ...]) -> None:
        super().__init__(folder)
        self.start, self.earlier = start, earlier
        self.named_classes = named_classes  # by the new data, before they got the earlier model's too

    @override
    def _first_model(self, prepared: Prepared) -> Model:
        config, size = prepared.config, sum(map(len, prepared.shards.values()))
        if config.trains == "readout":
            config = with_structure_of(config, self.earlier.config)
        else:
            config = with_frozen_statistics(config, self.earlier, self._present_classes(), size)
            config = with_plain_labels(config, self.earlier, self._present_classes())
        return started_from(Model.initial(config, *about_data(prepared)), self.earlier, str(self.start))

    @override
    def run_rounds(self, first: Model, federation: Federation) -> Checkpoint[Model]:
        size, fitting = sum(client.stated_size for client in federation.clients), None
        if first.config.trains != "readout":  # a new readout has nothing to keep
            fitting = plan_fitting(first.config, self.earlier, self._present_classes(), size)
        seen = earlier_training(RunFolder(self.start))
        check_unseen(first.config, self.earlier.config, seen, str(self.start))
        if fitting and fitting.check == "validation" and self._validates_on(seen):
            fitting.check = None
        self.origin, self.samples = origin_of(self.start, self.earlier, fitting), self.samples.after(seen)
        if privacy_of(first.config).secret:
            self.origin.public = is_public(self.start, seen, self.prepared.dataset.split("train"), first.config)
        return super().run_rounds(first, federation)

    def _present_classes(self) -> list[str]:
        """Return the classes that have training samples. That is a private run's secret, so it goes by those named."""
        classes, shards = self.prepared.dataset.classes, self.prepared.shards.values()
        if privacy_of(self.prepared.config).secret:
            return respelled(self.named_classes, classes)
        return [classes[label] for label in np.unique(np.concatenate([shard.labels for shard in shards]))]

    def _validates_on(self, seen: TrainingData) -> bool:
        """Tell whether the earlier run trained on most validation samples. Its model would win by that alone."""
        held_out = [part.fingerprints for parts in self.prepared.validation.values() for part in parts]
        return bool(held_out and np.isin(np.concatenate(held_out), seen.samples["fingerprint"]).mean() > 0.5)
