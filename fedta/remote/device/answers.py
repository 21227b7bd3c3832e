"""How a device answers the server's messages.

The server chooses the model and how it is trained. It cannot run code on the device or read its files. Where the
device's user has set a privacy budget, it can neither raise that nor choose how the data are read.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch

from fedta.config import Config
from fedta.config.sections import ClientConfig
from fedta.config.specs import privacy_of, server_spec
from fedta.data.batches import Samples
from fedta.data.dataset import Dataset
from fedta.data.durations import Durations, unlike_the_run
from fedta.data.joined import with_classes
from fedta.data.people import taking_part
from fedta.data.spelling import caseless
from fedta.encoders.agreement import check_suits
from fedta.encoders.choice import basis_of, is_surveyed
from fedta.encoders.signals import SignalEncoder, Summary
from fedta.federation.client import Client, PlainClient, Update
from fedta.federation.history import RoundRecord
from fedta.federation.requests import Request
from fedta.federation.sums import fault_in
from fedta.model.evaluate import evaluate
from fedta.model.tally import tally_of
from fedta.neurons.base import State, all_finite
from fedta.privacy.answering import AnsweringClient
from fedta.privacy.budget import Budget
from fedta.privacy.estimates import Measures
from fedta.privacy.mechanism import Respondent
from fedta.privacy.policy import Leak
from fedta.privacy.questions import People, Question
from fedta.privacy.validation import Tally
from fedta.remote.device.finish import finish_on_device, trained_on
from fedta.remote.device.folder import DeviceFolder, LastRound
from fedta.remote.device.identity import Identity
from fedta.remote.device.own_data import open_on_device, refuse_copies
from fedta.remote.device.questions import Answers, question_in, with_own_budget
from fedta.remote.device.sums import DeclinedError, Summing, Term
from fedta.remote.device.terms import contribution_term, counts_term, score_term
from fedta.remote.protocol.configs import device_config
from fedta.remote.protocol.messages import (
    Declined,
    DeviceInfo,
    Finished,
    Hello,
    Payload,
    RefusalError,
    RunContext,
    SignalSummary,
    Step,
    Task,
    Validated,
    bytes_in,
)
from fedta.runs.model import Model
from fedta.runs.model_file import grouped, model_from_parts, within
from fedta.runs.results import Origin
from fedta.runs.training_data import TrainingData
from fedta.stages.clients import make_clients
from fedta.stages.estimate import lacks_reading, measures_of
from fedta.stages.prepare import own_samples, samples_of
from fedta.stages.summarize import with_temperature
from fedta.support.locks import locked
from fedta.support.units import format_duration
from fedta_hardware.errors import InputError, RunError

log = logging.getLogger(__name__)

TRAINING_DEPENDS_ON: dict[str, Any] = {
    **dict.fromkeys(("kind", "rounds", "model"), True),
    "setting": {"run", "config", "shape", "classes"},
}


class ReplacedError(InputError):
    """A task was meant for another process that has joined under the same name."""


@dataclass(frozen=True, eq=False)
class PreparedRun:
    """The data and the client that a device builds for a `RunContext`, and keeps until that changes."""

    context: RunContext
    model: Model  # only its config and shapes matter, since the weights come with each task
    dataset: Dataset
    client: Client | None  # a device that only tests has none
    validation: Samples | None  # never of a private device, whose client keeps them for a noised score


@dataclass(frozen=True, eq=False)
class Estimating:
    """What a device answers from while a private run asks for its estimates, and so has no model yet."""

    context: RunContext
    respondent: Respondent
    measures: Measures | People | None  # a device that only tests has none


class Device:
    """One client of a federation across machines. It answers messages, and knows nothing of their transport."""

    def __init__(
        self,
        client_config: ClientConfig,
        budget: Budget,
        out: Path | None,
        hardware: torch.device,
        held: ExitStack,
        own: Config | None = None,
        identity: Identity | None = None,
    ) -> None:
        """Set up a device. `hardware` is where it trains, and `held` keeps the locks that it takes on its folders.

        A device with a total budget reads its data by its `own` config, which `own_reading` returns.
        """
        self.client_config, self.name, self._own = client_config, client_config.name, own
        self.budget, self.out, self.hardware, self._held = budget, out, hardware, held
        self.session, self.finished, self.identity = uuid4().hex, False, identity or Identity()
        self.folder: DeviceFolder | None = None
        self._run, self._last, self._budget_held = "", LastRound(), False
        self._prepared: PreparedRun | None = None
        self._estimating: Estimating | None = None
        self._answers: Answers  # this and the next, once it has a folder
        self._summing: Summing
        self._summary: Summary | None = None  # of its signals, until it is checked against the federation's encoder
        self._question: Question | None = None
        self._asked_about: Model | None = None  # the server sends the model with the first question of a round

    def about(self, hello: Hello) -> DeviceInfo:
        """Open the data for the server's config, and return the description that the server needs."""
        self._check_masked(hello.masked)
        config = self._config(hello.run, hello.config)
        DeviceFolder.of(hello.run, self.name, self.out)
        dataset, privacy = open_on_device(config), privacy_of(config)
        size: int | None = None if dataset.train else 0
        typical_ns = longest_ns = None
        if not lacks_reading(config):
            count, (_, typical_ns, longest_ns) = self._look_over(dataset, config)
            if not hello.preliminary:
                self._log_offer(hello, count, bool(dataset.train), typical_ns)
            if dataset.train and not hello.preliminary:  # DP-SGD plans its budget now, and so after the estimates
                size = privacy.stated_size(self.budget.ledger_file(hello.run), self.name, count) or None
        summary, people = dataset.summary, taking_part(dataset) if privacy.secret else []
        if summary and hello.masked and not privacy.secret:  # a private one has no summary of its values
            assert isinstance(config.encoder, SignalEncoder)
            self._summary, summary = summary, Summary(basis_of(config.encoder).with_columns(summary.encoder.columns))
        # The shape of bands that are fitted to this device alone would show what its data chose.
        shape = (len(summary.encoder.columns),) if summary and is_surveyed(config.encoder) else dataset.shape
        return DeviceInfo(
            session=self.session,
            name=self.name,
            dt_ns=self.client_config.dt,
            data_dt_ns=self.client_config.data_dt,
            shape=shape,
            shape_is_least=dataset.shape_is_least,
            classes=dataset.classes,
            samples=None if hello.masked and dataset.train and not privacy.secret else size,  # DP-SGD's has noise
            typical_ns=typical_ns,
            longest_ns=longest_ns,
            budget=privacy.budget,
            signals=SignalSummary.of(summary) if summary else None,
            units=dataset.reading.options.units if dataset.reading else None,
            tests=bool(dataset.test),
            validates=not self.budget.total,
            key=self.identity.public,
            person=sha256((hello.run + caseless(people[0])).encode()).hexdigest()[:32] if len(people) == 1 else None,
            pins=bool(self.identity.pinned),
        )

    def _check_masked(self, masked: bool) -> None:
        if self.identity.pinned and not masked:
            raise RefusalError(f"{self.name} has --peers, and sends only masked sums, which this server does not use")

    def _look_over(self, dataset: Dataset, config: Config) -> tuple[int, Durations]:
        """Return the number and the durations of the training samples or, without any, of the test samples."""
        if dataset.train:
            shard, held_out = own_samples(dataset, config, 0, self.hardware)
            shard = shard or held_out or shard  # a person may be held out as a whole
            if privacy_of(config).secret and not self.budget.total:  # with a total, `own_reading` has checked
                refuse_copies(config, dataset, shard)
        else:
            shard = samples_of(dataset.split("test"), config, config.resolutions[0], self.hardware)
        return len(shard), Durations.of(shard, self.client_config.dt)

    def _log_offer(self, hello: Hello, count: int, trains: bool, typical_ns: int) -> None:
        step, typical = format_duration(self.client_config.dt), format_duration(typical_ns)
        kind = "samples" if trains else "test samples, and no training samples,"
        log.info("%s offers %d %s of about %s, in steps of %s.", self.name, count, kind, typical, step)
        if hello.typical_ns and (unlike := unlike_the_run(typical_ns, self.client_config.dt, hello.typical_ns)):
            log.warning("This device %s", unlike)

    def work(self, task: Task, tensors: State) -> Payload:
        """Carry out a task, and return the reply."""
        self._check_session(task.setting.session)
        if not all_finite(tensors):
            return Payload(Declined(reason="was sent a model with NaN"), {})
        if task.kind == "finish":
            return Payload(self._finish(self._prepare(task.setting), task, tensors), {})
        self._check_masked(task.member is not None)
        try:
            term = self._term(task, tensors)
            return self._summing.offer(task, term)
        except DeclinedError as error:
            return Payload(error.declined, {})

    def step(self, step: Step, tensors: State) -> Payload:
        """Take one step of a masked sum. After a restart, the device can still help to unmask one."""
        self._check_session(step.session)
        self._claim(step.run)
        try:
            return self._summing.step(step, bytes_in(tensors))
        except DeclinedError as error:
            return Payload(error.declined, {})

    def _check_session(self, session: str) -> None:
        if session != self.session:
            raise ReplacedError(f"another process has joined as {self.name}")

    def _term(self, task: Task, tensors: State) -> Term:
        """Do a task's work, and return what it adds to a sum."""
        if task.kind == "answer":
            return self._answer(task, tensors)
        if task.kind == "summarise":
            return self._summarise(task, tensors)
        prepared = self._prepare(task.setting)
        client, states = prepared.client, {int(dt_ns): state for dt_ns, state in grouped(tensors).items()}
        if task.kind == "validate":
            return score_term(self._validate(prepared, task, states), self.client_config.dt, task.setting.steps_ns)
        if not client:
            raise DeclinedError("only tests")
        if task.kind != "train" and not isinstance(client, PlainClient):
            raise DeclinedError("is private, and measures no statistics")
        assert task.kind != "finish"
        server = replace(prepared.model, dt_ns=task.setting.server_dt_ns, rounds=task.rounds)
        request = Request(task.kind, server_spec(server.config), server, states, tuple(task.setting.steps_ns))
        if task.kind != "train":
            return contribution_term(request, lambda asked: asked.answer(client))
        update = self._train(client, server.config, task, states[client.dt_ns])
        update = replace(update, metrics={name: update.metrics[name] for name in privacy_of(server.config).metrics})
        return contribution_term(request, lambda asked: asked.contribution(client, update))

    def _summarise(self, task: Task, tensors: State) -> Term:
        """Take part in one pass of the agreement on an encoder."""
        config = self._config(task.setting.run, task.setting.config)
        self._claim(task.setting.run)
        if self._summary is None or privacy_of(config).secret or not isinstance(config.encoder, SignalEncoder):
            raise DeclinedError("has no summary of its signals to give")
        return counts_term(config.encoder, self._summary, [tensors[key].numpy() for key in sorted(tensors, key=int)])

    def _answer(self, task: Task, tensors: State) -> Term:
        """Answer a question of a private run, with noise."""
        self._question = question = question_in(task, tensors, self._question)
        if task.setting.config.get("privacy") is None:
            raise RefusalError("the server asks a question of a private run, and its config has no [privacy]")
        if question.subject == "measures":
            respondent, data = self._about_measures(task)
        else:
            respondent, data = self._about_model(task, tensors, question)
        if self.budget.total:
            respondent = with_own_budget(respondent, task, self.identity)
        return self._answers.term(task, question, respondent, data)

    def _about_measures(self, task: Task) -> tuple[Respondent, Callable[[], Any]]:
        """Return what answers a question for the estimates, and what gives the data that it is about."""
        estimating = self._estimate(task.setting)
        if estimating.measures is None:
            raise DeclinedError("only tests")
        return estimating.respondent, lambda: estimating.measures

    def _about_model(self, task: Task, tensors: State, question: Question) -> tuple[Respondent, Callable[[], Any]]:
        """Return what answers a question about the model, and what gives the data that it is about."""
        prepared = self._prepare(task.setting)
        client, config = prepared.client, prepared.model.config
        if not isinstance(client, AnsweringClient):
            raise DeclinedError("only tests")
        if isinstance(question, Tally) and not config.validation:
            raise DeclinedError("holds out no samples, as it has its own --epsilon")
        if task.model:
            self._asked_about = _model_in(task, within("model", tensors), config)
            if not isinstance(question, Tally):
                log.info("Answering in round %d/%d", task.rounds + 1, config.federation.rounds)
        if (model := self._asked_about) is None:
            raise RefusalError("the server asks about a model that it has not sent")
        return client.respondent, lambda: client.data_for(question.subject, model)

    def _validate(self, prepared: PreparedRun, task: Task, states: dict[int, State]) -> Validated:
        tallied = len(prepared.model.class_weights)
        if not prepared.validation:
            return Validated(accuracy=0, samples=0, tally=[(0, 0, 0)] * tallied)
        config, dt_ns = prepared.model.config, self.client_config.dt
        network = prepared.model.network_at(dt_ns, self.hardware)
        network.load(states[dt_ns], dt_ns)
        scored = evaluate(network, prepared.validation, config.training.batch_size)
        if self._last.index == task.rounds - 1:
            self._last.history[-1].validation[str(config.resolutions[0])] = scored.accuracy
        tally = list(tally_of(prepared.validation.labels, scored.predictions, tallied))
        return Validated(accuracy=scored.accuracy, samples=len(prepared.validation), loss=scored.loss, tally=tally)

    def _finish(self, prepared: PreparedRun, task: Task, tensors: State) -> Finished:
        assert self.folder is not None
        config = prepared.model.config
        model = _model_in(task, tensors, config)
        held_out = {config.resolutions[0]: [prepared.validation]} if prepared.validation else {}
        model = with_temperature(model, held_out, self.hardware)
        origin = Origin.model_validate(task.model["started_from"]) if "started_from" in task.model else None
        self._answers.forget()
        self._summing.forget()
        history, only_masked = self._last.history, self._summing.only_masked
        reply = finish_on_device(model, prepared.client, prepared.dataset, history, self.folder, origin, only_masked)
        self.finished = True
        return reply

    def _train(self, client: Client, config: Config, task: Task, state: State) -> Update:
        """Train one round, or return the stored update if the server asks for the same round again."""
        assert self.folder is not None
        last, index, is_trial = self._last, task.rounds, task.setting.fold is not None
        if is_trial:  # each begins afresh, and a server may resume in the middle of one
            last = LastRound.read(self.folder.trial_file) if index else LastRound()
        digest = sha256(task.model_dump_json(include=TRAINING_DEPENDS_ON).encode())
        digest.update(repr(client.views if config.coarser_views else ()).encode())
        for name in sorted(state):
            digest.update(state[name].numpy().tobytes())
        if last.answer and last.question == digest.hexdigest():
            log.info("Round %d again: sending what was sent before.", index + 1)
            return last.answer
        if not client.can_train():
            log.warning("Skipping round %d, as the privacy budget is used up.", index + 1)
            raise DeclinedError("has used up its privacy budget", "budget")
        log.info("Training round %d/%d", index + 1, config.federation.rounds)
        if index and not last.answer:
            log.info("%s has no earlier round of this run, so the optimiser starts afresh.", self.folder.path)
        client.moments = before = last.moments_for(index)
        update = client.train(index, state)
        if fault_in({"state": update.state, "moments": client.moments}, update.metrics):
            log.warning("Round %d turned NaN, and is thrown away.", index + 1)
            raise DeclinedError("turned NaN. Try a lower training.learning_rate")
        record = RoundRecord(index + 1, update.metrics["seconds"], {client.name: update.metrics})
        history = [*(old for old in last.history if old.round <= index), record]
        done = LastRound(index, digest.hexdigest(), update, before, client.moments, history)
        done.write(self.folder.trial_file if is_trial else self.folder.round_file)
        if not is_trial:
            self._last = done
            self.folder.trial_file.unlink(missing_ok=True)
        return update

    def _claim(self, run: str) -> None:
        """Take the run's folder, and read what an earlier process has left there, unless that is done."""
        self._check_run(run)
        if self.folder is None:
            folder = DeviceFolder.of(run, self.name, self.out)
            self._held.enter_context(folder.claimed(run, self.name))
            self.folder, self._run, self._last = folder, run, LastRound.read(folder.round_file)
            self._answers, self._summing = Answers(folder.answer_file), Summing(run, folder, self.identity)

    def _check_run(self, run: str) -> None:
        if self._run not in ("", run):
            raise RunError("the server has begun another run. Join again to take part in it.")

    def _config(self, run: str, table: dict[str, Any]) -> Config:
        """Return this device's config for the server's `table`, or raise an error if it must not take part."""
        self._check_run(run)
        private = table.get("privacy") is not None
        if self.budget.total and not private:
            raise RefusalError(f"{self.name} trains only privately, and the server's config has no [privacy]")
        first = private and not self._budget_held
        if first:
            self._held.enter_context(locked(self.budget.folder, "another process is spending this privacy budget"))
            self._budget_held = True
            log.info("The privacy budget is kept in %s", self.budget.folder)
        left = self.budget.left_for(run)
        try:
            config = device_config(table, self.client_config, left, self._own)
        except InputError as error:
            raise RefusalError(str(error)) from None
        if config.privacy:
            self.budget.hold_to_method(run, privacy_of(config))
            if first and not self.budget.total:
                epsilon = config.privacy.epsilon
                log.warning("Without --epsilon, the server's ε = %g is spent, on top of any earlier run.", epsilon)
        return config

    def _open(self, context: RunContext) -> tuple[Config, Dataset]:
        """Claim the run's folder, and open the data for this context."""
        config = self._config(context.run, context.config)
        if context.fold is not None:
            privacy_of(config).refuse(Leak.CROSS_VALIDATION, error=RefusalError)
        self._claim(context.run)
        self._prepared = self._estimating = None  # so that one respondent at a time has the ledger
        dataset = with_classes(open_on_device(config, None if self.budget.total else context.shape), context.classes)
        if self.budget.total and dataset.shape != context.shape:
            raise RefusalError(f"its channels have the shape {list(dataset.shape)}, and the model's have another")
        config = config.with_found(dataset.reading)
        config.clients[0].test_only = None if dataset.train else True
        return config, dataset

    def _estimate(self, context: RunContext) -> Estimating:
        """Open the data for the estimates under this context, unless that was done for the last task."""
        if self._estimating and self._estimating.context == context:
            return self._estimating
        (config, dataset), measures = self._open(context), None
        if dataset.train:
            shard = None if lacks_reading(config) else own_samples(dataset, config, 0, self.hardware)[0]
            measures = measures_of(config, config.resolutions[0], dataset.train, shard)
        respondent = self.budget.respondent(self._run, self.name, privacy_of(config))
        self._estimating = Estimating(context, respondent, measures)
        return self._estimating

    def _prepare(self, context: RunContext) -> PreparedRun:
        """Load the data and build the client for this context, unless that was done for the last task."""
        if self._prepared and self._prepared.context == context:
            return self._prepared
        config, dataset = self._open(context)
        assert self.folder is not None
        if self._summary and dataset.train:
            assert isinstance(config.encoder, SignalEncoder)
            check_suits(config.encoder, {self.name: self._summary})
            self._summary = None
        model, client, validation = Model.initial(config, context.shape, context.classes, 0), None, None
        if dataset.train:
            shard, held_out = own_samples(dataset, config, 0, self.hardware)
            privacy, ledger = privacy_of(config), self.budget.ledger_file(self._run)
            respondents = {0: self.budget.respondent(self._run, self.name, privacy)} if privacy.secret else {}
            (client,) = make_clients(
                model,
                {0: shard},
                lambda _: ledger,
                self.hardware,
                context.steps_ns,
                respondents,
                {0: held_out} if held_out else {},
            )
            client.check_resumable(len(self._last.history))
            validation = None if privacy.protects else held_out
            if not privacy.secret:
                _keep_record(trained_on(model.classes, shard, client.dt_ns), self.folder)
            if context.fold is not None:
                client, validation = client.in_fold(context.fold)
        self._prepared = PreparedRun(context, model, dataset, client, validation)
        return self._prepared


def _model_in(task: Task, tensors: State, config: Config) -> Model:
    """Return the model that a task carries, under the device's own config."""
    return model_from_parts(task.model | {"config": config.model_dump(exclude_none=True)}, tensors)


def _keep_record(samples: TrainingData, folder: DeviceFolder) -> None:
    """Record the training samples, and warn if they have changed. A device may well have recorded more since."""
    began = TrainingData.read(folder.training_data_file)
    if began and (changes := samples.changes_since(began)):
        log.warning("The training data have changed since this device last took part: %s.", changes)
    if not began or changes:
        samples.after(began).write(folder.training_data_file)
