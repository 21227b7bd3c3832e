"""The one round loop, for clients in this process and for devices behind Flower."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any, Generic, Self

import torch
from torch import Tensor

from fedta.federation.history import RoundRecord
from fedta.federation.progress import round_progress
from fedta.federation.pruning import pruned, trimmed
from fedta.federation.questions import Answer, Survey
from fedta.federation.readout import MAX_WIDTH, readout_shape, with_discriminant
from fedta.federation.requests import Kind
from fedta.federation.retention import with_offsets, without_offsets
from fedta.federation.scores import Score
from fedta.federation.server import Model, ServerSpec, aggregate, settle_statistics
from fedta.federation.sums import ACTIVITY, CLASSES, RATES, SKEW, Pooled
from fedta.model.roles import part_of
from fedta.neurons.base import State
from fedta.support.threads import one_torch_thread

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Checkpoint(Generic[Model]):
    """All that the loop needs in order to resume after a round."""

    model: Model
    history: Sequence[RoundRecord] = ()
    aggregator_state: State = field(default_factory=dict)


class Federation(ABC, Generic[Model]):
    """The interface through which the round loop reaches its clients. It hands on sums, and no single update."""

    spec: ServerSpec

    @abstractmethod
    def draw(self, model: Model) -> Model:
        """Choose the next round's clients, and return the model with a note of any that are new."""

    @abstractmethod
    def train(self, model: Model, start: Callable[[int], Callable[[], None]]) -> Pooled | None:
        """Pool the sound updates of those drawn, in a fixed order. Return None if their budgets allow no more.

        `start` takes the number of pieces of work in the round, and returns what to call after each.
        """

    @abstractmethod
    def gather(self, model: Model, kind: Kind, given: State | None = None) -> Pooled:
        """Pool what all clients measure of their samples, for a request other than `train`. See `Request.of`."""

    @abstractmethod
    def validate(self, model: Model) -> dict[str, Score]:
        """Score the model on each set of held-out samples. The keys tell the sets apart."""

    @abstractmethod
    def in_fold(self, fold: int, model: Model) -> Self:
        """Return a federation in which each client trains without this fold of its samples, and validates on it."""

    @abstractmethod
    def review(self, model: Model, record: RoundRecord) -> RoundRecord:
        """Validate the new model, and return the round's record with the outcome."""

    @abstractmethod
    def to_save(self) -> tuple[State, dict[str, Any]]:
        """Return the tensors and notes of its own that a checkpoint file must hold."""

    @abstractmethod
    def ask(self, model: Model, question: Any, everyone: bool = False) -> Answer | None:
        """Return the sum of the answers of the drawn clients, or of all. Return None if none can afford it."""

    @abstractmethod
    def share_left(self) -> float:
        """Return the largest share of a privacy budget that every client can still spend on training."""

    @abstractmethod
    def answered(self) -> Collection[str]:
        """Return the names of the drawn clients that have answered a question in this round."""

    def survey(self, model: Model) -> Survey:
        """Return the means of asking questions while the server has this model."""
        return Survey(partial(self.ask, model), partial(self.ask, model, everyone=True), self.share_left)

    def activities(self, model: Model) -> dict[int, State]:
        """Return the events that a mean sample of all clients causes, by time step, or nothing if none answers."""
        means = self.gather(model, "activity").means.get(ACTIVITY, {})
        return {int(step): part_of(means, step) for step in {name.partition(".")[0] for name in means}}

    def class_counts(self, model: Model) -> Tensor:
        """Return how many training samples each class has, over all clients that answer."""
        counted = self.gather(model, "classes")
        if CLASSES not in counted.means:
            return torch.zeros(model.spec.classes)
        return (counted.means[CLASSES]["shares"] * counted.weights[CLASSES]).round()


# What to add to the logits in a round that is about to begin, as `class_offsets` returns it.
Offsets = Callable[[Federation[Model], Model], Tensor]


def run_rounds(
    spec: ServerSpec,
    federation: Federation[Model],
    last: Checkpoint[Model],
    save: Callable[[Checkpoint[Model]], None],
    offsets: Offsets[Model] | None = None,
) -> Checkpoint[Model]:
    """Run the rounds that remain after `last`, and call `save` after each."""
    with round_progress(spec.rounds, last.model.rounds) as progress, one_torch_thread():
        while last.model.rounds < spec.rounds:
            last, started = replace(last, model=federation.draw(last.model)), perf_counter()
            if (trained := _train_round(spec, federation, last, offsets, progress.start)) is None:
                log.warning("Training ends after round %d.", last.model.rounds)
                break
            model, state, record = trained
            if model.rounds == spec.rounds:
                model, record = _finished(spec, federation, model, record)
            record = federation.review(model, record)
            if model.rounds == spec.rounds:
                trainers = {name for each in (*last.history, record) for name in each.clients}
                if refitted := _refitted(spec, federation, model, len(trainers)):
                    model, record = _better(federation, model, record, refitted)
            record = replace(record, seconds=perf_counter() - started)
            last = Checkpoint(model, [*last.history, record], state)
            save(last)
            progress.finish(record)
        if spec.inquiry and last.model.rounds:
            concluded = spec.inquiry.conclude(last.model, last.aggregator_state, federation.survey(last.model))
            if concluded:
                last = replace(last, aggregator_state=concluded)
                save(last)
    return last


@one_torch_thread()
def trial_rounds(federation: Federation[Model], model: Model, offsets: Offsets[Model]) -> Model:
    """Return the model after all rounds, without validating, saving or logging any."""
    state: State = {}
    while model.rounds < federation.spec.rounds:
        last = Checkpoint(federation.draw(model), (), state)
        trained = _train_round(federation.spec, federation, last, offsets, lambda _: lambda: None)
        assert trained  # only a privacy budget ends training early
        model, state, _ = trained
    return model


def _train_round(
    spec: ServerSpec,
    federation: Federation[Model],
    last: Checkpoint[Model],
    offsets: Offsets[Model] | None,
    start: Callable[[int], Callable[[], None]],
) -> tuple[Model, State, RoundRecord] | None:
    """Have the drawn clients train, and return the outcome, or None if their budgets allow no more."""
    if spec.inquiry and spec.inquiry.trains:
        on_done = start(1)
        outcome = spec.inquiry.round(last.model, last.aggregator_state, federation.survey(last.model))
        on_done()
        record = RoundRecord(last.model.rounds + 1, 0, {name: {} for name in federation.answered()})
        return (*outcome, record) if outcome else None
    before = pruned(last.model, spec, federation.activities)
    added = offsets(federation, before) if offsets else None
    sent = before if added is None else with_offsets(before, added)
    if (pooled := federation.train(sent, start)) is None:
        return None
    record = RoundRecord(before.rounds + 1, 0, pooled.clients, group=pooled.metrics or None)
    if not pooled.clients:  # the sum was lost while it was being unmasked, and must not be asked for again
        return replace(before, rounds=before.rounds + 1), last.aggregator_state, record
    model, state = aggregate(spec, sent, pooled, last.aggregator_state)
    return model if added is None else without_offsets(model, before, added), state, record


def _finished(
    spec: ServerSpec, federation: Federation[Model], model: Model, record: RoundRecord
) -> tuple[Model, RoundRecord]:
    """Return the last round's model with statistics for its weights, and within any budget."""

    def settled(model: Model) -> Model:
        measures = model.spec.batch_norm and not spec.inquiry
        return settle_statistics(spec, model, federation.gather(model, "measure")) if measures else model

    if not spec.budget:
        return settled(model), record
    model, figures = trimmed(settled(model), spec.budget, federation.activities, settled)
    return model, replace(record, group=(record.group or {}) | figures or None)


def _refitted(spec: ServerSpec, federation: Federation[Model], model: Model, clients: int) -> Model | None:
    """Return the model with a closed-form readout, if the classes of these many clients differ enough for that."""
    if spec.refit_from_skew is None or readout_shape(model)[0] > MAX_WIDTH:
        return None
    if spec.refit_from_skew and _class_skew(federation, model) < spec.refit_from_skew:
        return None
    answered = federation.gather(model, "rates")
    moments = answered.means.get(RATES)
    if not moments or (len(answered.clients) < clients and not moments["shares"].all()):
        log.warning("The readout is not fitted again, as it would forget the classes of a client that has gone.")
        return None
    return with_discriminant(model, moments)


def _class_skew(federation: Federation[Model], model: Model) -> float:
    """Return the share of all samples that would have to change class, for all clients to have the same classes.

    It takes two sums: the classes of all clients, and then how far each one is from those.
    """
    overall = federation.gather(model, "classes").means.get(CLASSES)
    skew = federation.gather(model, "skew", overall).means.get(SKEW) if overall else None
    return float(skew["skew"]) if skew else 0.0


def _better(
    federation: Federation[Model], averaged: Model, record: RoundRecord, refitted: Model
) -> tuple[Model, RoundRecord]:
    """Return the refitted model and its record, unless it validates worse than the averaged one."""
    second = federation.review(refitted, record)
    measure = "macro_f1" if averaged.class_weights else "accuracy"
    if (second.group or {}).get(measure, 0) < (record.group or {}).get(measure, 0):
        return averaged, federation.review(averaged, record)  # again, as devices record the last score that they gave
    log.info("The readout was fitted again, to all clients' classes at once.")
    return refitted, second
