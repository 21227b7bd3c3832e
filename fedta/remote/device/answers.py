"""A device's answers. It trusts the server with nothing but the choice of a model and of how to train it."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch

from fedta.config import Config
from fedta.config.sections import ClientConfig
from fedta.data.batches import Samples
from fedta.data.dataset import Dataset
from fedta.data.durations import Durations
from fedta.data.joined import with_classes
from fedta.federation.client import Client, PlainClient
from fedta.federation.history import RoundRecord
from fedta.model.evaluate import evaluate
from fedta.neurons.base import State, all_finite
from fedta.privacy.budget import Budget
from fedta.privacy.client import PrivateClient
from fedta.remote.device.finish import finish_on_device
from fedta.remote.device.folder import DeviceFolder
from fedta.remote.device.last_round import LastRound
from fedta.remote.protocol.configs import device_config
from fedta.remote.protocol.messages import About, Declined, Hello, Letter, Setting, Task, Trained, Validated
from fedta.runs.model import RunModel
from fedta.runs.model_file import grouped, model_from_parts, prefixed
from fedta.stages.clients import check_ledger, make_clients
from fedta.stages.load import open_client
from fedta.stages.prepare import own_samples
from fedta.support.locks import locked
from fedta.support.units import format_duration
from fedta_hardware.errors import InputError, RunError

log = logging.getLogger(__name__)


class RefusalError(InputError):
    """Its text says nothing of the data, so the server may hear it."""


class ReplacedError(InputError):
    """The message was for another process."""


@dataclass(frozen=True, eq=False)
class Workplace:
    """All that follows from a setting."""

    setting: Setting
    model: RunModel  # for its config and shapes; the weights come with each task
    dataset: Dataset
    client: Client
    validation: Samples | None


class Device:
    def __init__(
        self, own: ClientConfig, budget: Budget, out: Path | None, hardware: torch.device, held: ExitStack
    ) -> None:
        self.own, self.budget, self.out, self.hardware, self._held = own, budget, out, hardware, held
        self.session, self.finished = uuid4().hex, False
        self.folder: DeviceFolder | None = None
        self._run, self._last, self._budget_held = "", LastRound(), False
        self._place: Workplace | None = None

    def about(self, hello: Hello) -> About:
        config = self._config(hello.run, hello.config)
        DeviceFolder.of(hello.run, self.own.name, self.out)
        dataset = open_client(config, self.own)
        shard, _ = own_samples(dataset.split("train"), config, 0, self.hardware)
        _, typical_ns, longest_ns = Durations.of(shard, self.own.dt)
        step, typical = format_duration(self.own.dt), format_duration(typical_ns)
        log.info("%s offers %d samples of about %s, in steps of %s.", self.own.name, len(shard), typical, step)
        if config.privacy and not self.budget.total:
            log.warning(
                "Without --epsilon, the server's ε = %g is spent, on top of any earlier run.", config.privacy.epsilon
            )
        return About(
            session=self.session,
            name=self.own.name,
            dt_ns=self.own.dt,
            data_dt_ns=self.own.data_dt,
            shape=dataset.shape,
            shape_is_least=dataset.shape_is_least,
            classes=dataset.classes,
            samples=len(shard),
            typical_ns=typical_ns,
            longest_ns=longest_ns,
            budget=(config.privacy.epsilon, config.privacy.delta) if config.privacy else None,
        )

    def work(self, task: Task, tensors: State) -> Letter:
        if task.setting.session != self.session:
            raise ReplacedError(f"another process has joined as {self.own.name}")
        if not all_finite(tensors):
            return Letter(Declined(reason="was sent a model with NaN"), {})
        place = self._workplace(task.setting)
        if task.kind == "train":
            return self._train(place, task, tensors)
        if task.kind == "finish":
            assert self.folder is not None
            model = model_from_parts(task.model | {"config": place.model.config.model_dump(exclude_none=True)}, tensors)
            reply = finish_on_device(model, place.client, place.dataset.test, self._last.history, self.folder)
            self.finished = True
            return Letter(reply, {})
        if task.kind == "validate" and place.validation:
            network = place.model.network_at(self.own.dt, self.hardware)
            network.load(tensors, self.own.dt)
            accuracy = evaluate(network, place.validation, place.model.config.training.batch_size).accuracy
            if self._last.index == task.rounds - 1:
                self._last.history[-1].validation[str(place.model.config.resolutions[0])] = accuracy
            return Letter(Validated(accuracy=accuracy, samples=len(place.validation)), {})
        if task.kind == "validate":
            return Letter(Validated(accuracy=0, samples=0), {})
        if not isinstance(place.client, PlainClient):
            return Letter(Declined(reason="is private, and measures no statistics"), {})
        measured: State = {}
        for dt_ns, update in place.client.measure({int(dt): own for dt, own in grouped(tensors).items()}).items():
            measured |= prefixed(str(dt_ns), update.state)
        return Letter(Trained(metrics={}), measured)

    def _train(self, place: Workplace, task: Task, state: State) -> Letter:
        assert self.folder is not None
        client, last, index = place.client, self._last, task.rounds
        digest = sha256(task.model_dump_json(exclude={"setting": {"session", "steps_ns"}}).encode())
        digest.update(repr(client.views if place.model.config.coarser_views else ()).encode())
        for name in sorted(state):
            digest.update(state[name].numpy().tobytes())
        if last.answer and last.question == digest.hexdigest():
            log.info("Round %d again: sending what was sent before.", index + 1)
            update = last.answer
        elif not client.can_train():
            log.warning("Sitting out round %d, as the privacy budget is used up.", index + 1)
            return Letter(Declined(reason="has used up its privacy budget", cause="budget"), {})
        else:
            log.info("Training round %d/%d", index + 1, place.model.config.federation.rounds)
            if index and not last.answer:
                log.info("%s has no earlier round of this run, so the optimiser starts afresh.", self.folder.path)
            client.moments = before = last.moments_for(index)
            update = client.train(index, state)
            if not (update.is_finite() and all_finite(client.moments)):
                log.warning("Round %d turned NaN, and is thrown away.", index + 1)
                return Letter(Declined(reason="turned NaN. Try a lower training.learning_rate"), {})
            record = RoundRecord(index + 1, update.metrics["seconds"], {client.name: update.metrics})
            history = [*(old for old in last.history if old.round <= index), record]
            self._last = LastRound(index, digest.hexdigest(), update, before, client.moments, history)
            self._last.write(self.folder.round_file)
        return Letter(Trained.model_validate({"metrics": update.metrics}), update.state)

    def _config(self, run: str, table: dict[str, Any]) -> Config:
        if self._run not in ("", run):
            raise RunError("the server has begun another run. Join again to take part in it.")
        private = table.get("privacy") is not None
        if self.budget.total and not private:
            raise RefusalError(f"{self.own.name} trains only privately, and the server's config has no [privacy]")
        if private and not self._budget_held:
            self._held.enter_context(locked(self.budget.folder, "another process is spending this privacy budget"))
            self._budget_held = True
            log.info("The privacy budget is kept in %s", self.budget.folder)
        left = self.budget.left_for(run)
        try:
            return device_config(table, self.own, left)
        except InputError as error:
            raise RefusalError(str(error)) from None

    def _workplace(self, setting: Setting) -> Workplace:
        if self._place and self._place.setting == setting:
            return self._place
        config = self._config(setting.run, setting.config)
        if self.folder is None:
            folder = DeviceFolder.of(setting.run, self.own.name, self.out)
            self._held.enter_context(folder.claimed(setting.run, self.own.name))
            self.folder, self._run, self._last = folder, setting.run, LastRound.read(folder.round_file)
        dataset = with_classes(open_client(config, self.own, setting.shape), setting.classes)
        config = config.with_found(dataset.reading)
        shard, validation = own_samples(dataset.split("train"), config, 0, self.hardware)
        model = RunModel.initial(config, setting.shape, setting.classes, 0)
        ledger = self.budget.ledger_file(self._run)
        (client,) = make_clients(model, {0: shard}, lambda _: ledger, self.hardware, setting.steps_ns)
        if isinstance(client, PrivateClient):
            check_ledger(client, len(self._last.history))
        self._place = Workplace(setting, model, dataset, client, validation)
        return self._place
