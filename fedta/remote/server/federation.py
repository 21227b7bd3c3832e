"""The `Federation` whose clients are devices on other machines. Every reply is checked before it is used."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import fsum
from typing import Any, Self

import numpy as np
from typing_extensions import override

from fedta.config.specs import privacy_of, server_spec
from fedta.federation.history import RoundRecord
from fedta.federation.questions import Answer
from fedta.federation.requests import Kind, Request
from fedta.federation.rounds import Federation
from fedta.federation.scores import Score, ScoreSheet, with_scores
from fedta.federation.server import draw_size, participants
from fedta.federation.sums import Contribution, Pooled, Sheet, fault_in
from fedta.model.tally import as_tally
from fedta.neurons.base import State
from fedta.privacy.questions import Question
from fedta.privacy.validation import VALIDATION_SHARE, Tally
from fedta.remote.protocol.configs import shared_table, with_clients
from fedta.remote.protocol.digests import digest_of
from fedta.remote.protocol.messages import (
    Finished,
    Payload,
    RunContext,
    Task,
    TaskKind,
    Trained,
    UnreadableError,
    Validated,
    flattened,
    misfit,
    record_in,
)
from fedta.remote.server.exchange import GRACE_SECONDS, Exchange
from fedta.remote.server.journal import Sum
from fedta.remote.server.questions import Questions, answer_in
from fedta.remote.server.roster import Peer, client_config, training_steps
from fedta.remote.server.sums import Part, Sums, Wanted
from fedta.runs.model import Model
from fedta.runs.model_file import model_parts, within
from fedta.runs.results import Origin
from fedta.secure import OutOfRange
from fedta.support.units import resolution_of
from fedta_hardware.errors import RunError

log = logging.getLogger(__name__)

FINISH_SECONDS = 600  # the shortest deadline for `finish`, since a device also checks its file in Lava


@dataclass(frozen=True)
class RoundPolicy:
    """How many updates a round needs, and how long it waits for them."""

    quorum: int | None  # None means more than half of the clients that a round draws
    deadline_seconds: float


class RemoteFederation(Federation[Model]):
    """A federation that sends the work of each round to the devices of a roster."""

    def __init__(self, sums: Sums, rules: RoundPolicy, model: Model, notes: dict[str, Any]) -> None:
        """`notes` are saved in every checkpoint. Their `first_clients` is how many clients the run began with."""
        self.sums, self.roster, self.rules, self.notes = sums, sums.roster, rules, notes
        self.spec, self._questions = server_spec(model.config), Questions(sums.roster)
        self._saved = 0  # how many sums the last checkpoint covers
        self._held_back = VALIDATION_SHARE if model.config.validation else 0.0
        self._drawn: list[Peer] = []
        self._left_out: dict[str, str] = {}
        self._named: set[str] = set()  # those of them that the log has named in this round
        self._answered: set[str] = set()  # the drawn devices that have answered a question in this round
        self._traffic = 0, 0
        self._fold: int | None = None

    @property
    def quorum(self) -> int:
        """The fewest devices whose sum makes a round."""
        return max(self.sums.fewest, self.rules.quorum or draw_size(self.spec, self.notes["first_clients"]) // 2 + 1)

    @override
    def draw(self, model: Model) -> Model:
        self.sums.journal.drop_before(self._saved)
        patience_seconds = min(self.rules.deadline_seconds, GRACE_SECONDS)
        self.roster.poll()
        self.roster.poll_until(lambda: len(self.roster.trainers()) >= self.quorum, patience_seconds)
        ready, peers = self.roster.trainers(), self.roster.peers.values()
        self._left_out = {
            p.name: "is late" if p.connection else "has gone" for p in peers if p.about.trains and not p.ready
        }
        self._require(len(ready), self.quorum, model.rounds, self._left_out)
        model = self.with_newcomers(model)
        self.roster.config = model.config  # a third device turns the masks on
        self._drawn, gate = participants(self.spec, model.rounds, ready, self.quorum), self.roster.link.gate
        self._traffic, self._named, self._answered = (gate.sent_bytes, gate.received_bytes), set(), set()
        return model

    @override
    def train(self, model: Model, start: Callable[[int], Callable[[], None]]) -> Pooled | None:
        wanted, sheet = self._contributions("train", model)
        wanted = replace(wanted, on_reply=partial(_count, start(len(self._drawn)), set()), repeatable=False)
        opened = self.sums.open(wanted, partial(self._reach_quorum, model, self._drawn), self.quorum)
        if opened is None:
            return None
        self._leave_out(model, opened.faults)
        self._drawn = [peer for name, peer in sorted(self.roster.peers.items()) if name in opened.steps_ns]
        return _pooled(sheet, opened)

    @override
    def ask(self, model: Model, question: Question, everyone: bool = False) -> Answer | None:
        peers = self._members(model, self.roster.peers.values()) if everyone else self._drawn
        asked = [peer for peer in peers if peer.about.trains]
        wanted = self._questions.wanted(question, self._context(model), model)
        if isinstance(question, Tally):  # a run can do without its score
            opened = self._from_any(wanted, asked, "The validation score leaves")
        elif opened := self.sums.open(wanted, partial(self._reach_quorum, model, asked), self.quorum):
            self._leave_out(model, opened.faults)
        if opened and not everyone:
            self._answered.update(opened.steps_ns)
        return answer_in(opened, question) if opened else None

    @override
    def share_left(self) -> float:
        return 1 - fsum(self.sums.shares) - self._held_back

    @override
    def answered(self) -> Collection[str]:
        return sorted(self._answered)

    @override
    def gather(self, model: Model, kind: Kind, given: State | None = None) -> Pooled:
        (wanted, sheet), asked = self._contributions(kind, model, given), self._members(model, self.roster.trainers())
        if kind != "measure":  # a run can do without a summary, but not without statistics
            what = "The count of events" if kind == "activity" else "The summary for the readout"
            return _pooled(sheet, self._from_any(wanted, asked, f"{what} leaves"))

        def collect(exchange: Exchange[Any]) -> bool:
            exchange.run(asked, self.sums.fewest, self.rules.deadline_seconds)
            self._require(len(exchange.answers), self.sums.fewest, model.rounds - 1, exchange.faults)
            exchange.log_faults("The final statistics leave")
            return True

        return _pooled(sheet, self.sums.open(wanted, collect, self.sums.fewest))

    @override
    def validate(self, model: Model) -> dict[str, Score]:
        steps_ns, base_ns = training_steps(model.config), model.config.data.dt
        tallied = len(model.class_weights)
        length = ScoreSheet(steps_ns, steps_ns, tallied).length  # which is the same for any group

        def unmasked(_: Peer, reply: Payload) -> Part:
            score = record_in(Validated, reply)
            if len(score.tally) != tallied:
                raise UnreadableError("did not count its answers by class")
            counts = {f"tally {place}": count for place, count in enumerate(chain(*score.tally))}
            return Part(np.zeros(length, np.int64), score.model_dump(exclude={"kind", "tally"}) | counts)

        ask = self._asker("validate", model, lambda peer: flattened({peer.dt_ns: model.state_at(peer.dt_ns)}))
        # All devices validate the last model, since that may decide which one the run keeps.
        asked = self._members(model, self.roster.trainers()) if model.rounds == self.spec.rounds else self._drawn
        wanted = Wanted(self._digest("validate", model), length, ask, unmasked)
        if (opened := self._from_any(wanted, [peer for peer in asked if peer.ready])) is None:
            return {}
        if opened.group:
            assert opened.total is not None
            return ScoreSheet(steps_ns, opened.group, tallied).decode(opened.total, opened.steps_ns, base_ns)
        return {
            name: Score(
                resolution_of(opened.steps_ns[name], base_ns),
                own["accuracy"],
                own["loss"],
                int(own["samples"]),
                as_tally(np.array([own[f"tally {place}"] for place in range(3 * tallied)])),
            )
            for name, own in opened.figures.items()
            if own["samples"]
        }

    @override
    def in_fold(self, fold: int, model: Model) -> Self:
        federation = copy(self)
        federation._fold = fold
        return federation

    @override
    def review(self, model: Model, record: RoundRecord) -> RoundRecord:
        validates = model.config.validation and not privacy_of(model.config).protects  # which asks for a noised score
        scores, gate = self.validate(model) if validates else {}, self.roster.link.gate
        sent, received = gate.sent_bytes - self._traffic[0], gate.received_bytes - self._traffic[1]
        return replace(
            with_scores(record, scores.values()),
            left_out=self._left_out,
            sent_bytes=sent,
            received_bytes=received,
        )

    @override
    def to_save(self) -> tuple[State, dict[str, Any]]:
        members = [peer.about.model_dump() for peer in self.roster.peers.values()]
        self._saved = len(self.sums.shares)
        return {}, self.notes | {"members": members, "shares": self.sums.shares}

    def finish(self, model: Model, origin: Origin | None) -> dict[str, Finished]:
        """Send every device the final model and what it started from, and return their reports by name."""
        header, tensors = model_parts(model)
        if origin:
            header["started_from"] = origin.model_dump()
        peers = self._members(model, self.roster.peers.values())
        ask = self._asker("finish", model, lambda _: tensors, {k: v for k, v in header.items() if k != "config"})
        log.info("The devices now export and score their files.")
        self.roster.poll_until(lambda: not any(peer.overdue for peer in peers), GRACE_SECONDS)  # the late need it too
        exchange = Exchange(self.roster, ask, lambda _, reply: record_in(Finished, reply))
        exchange.run([peer for peer in peers if not peer.overdue], 0, max(self.rules.deadline_seconds, FINISH_SECONDS))
        for peer in (peer for peer in peers if peer not in exchange.answers):
            fault = exchange.faults.get(peer.name, "is late")
            log.warning("%s %s. If it lacks its file, send it the one for its step from export/.", peer.name, fault)
        return {peer.name: answer for peer, answer in exchange.answers.items()}

    def with_newcomers(self, model: Model) -> Model:
        """Return the model with the devices that have newly joined added to its config."""
        known = {client.name for client in model.config.clients}
        new = [peer.about for name, peer in self.roster.peers.items() if name not in known]
        if not new:
            return model
        config = with_clients(shared_table(model.config), [*model.config.clients, *map(client_config, new)])
        longest_ns = max(model.longest_ns, *(about.longest_ns or 0 for about in new))
        return replace(model, config=config, longest_ns=longest_ns)

    def _reach_quorum(self, model: Model, asked: Sequence[Peer], exchange: Exchange[Any]) -> bool:
        """Get the answers of a quorum, or raise an error. Return False if too few devices have privacy budget left."""
        reserve = [peer for peer in self._members(model, self.roster.trainers()) if peer not in asked]
        while asked:  # devices that were not drawn replace those that fail, until the quorum is met
            exchange.run(asked, 0 if reserve else self.quorum, self.rules.deadline_seconds)
            lacking = max(0, self.quorum - len(exchange.answers))
            asked, reserve = reserve[:lacking], reserve[lacking:]
        self._left_out |= exchange.faults
        trainers = [peer for peer in self.roster.peers.values() if peer.about.trains]
        if sum(not peer.spent for peer in trainers) < min(self.quorum, len(trainers)) and model.rounds:
            log.warning("Rounds that were lost have used up the privacy budget of too many devices.")
            return False
        self._require(len(exchange.answers), self.quorum, model.rounds, self._left_out)
        self._leave_out(model, {})
        return True

    def _leave_out(self, model: Model, faults: Mapping[str, str]) -> None:
        """Note more devices that this round leaves out, and name all that the log has not yet named."""
        self._left_out |= faults
        for name in sorted(self._left_out.keys() - self._named):
            log.warning("Round %d leaves out %s, which %s.", model.rounds + 1, name, self._left_out[name])
            self._named.add(name)

    def _from_any(self, wanted: Wanted, asked: Sequence[Peer], what: str | None = None) -> Sum | None:
        """Open a sum that needs no quorum. `what` begins the warnings about devices that are not in it."""

        def collect(exchange: Exchange[Any]) -> bool:
            exchange.run(asked, 0, self.rules.deadline_seconds)
            if what:
                exchange.log_faults(what)
            return True

        return self.sums.open(wanted, collect, 0)

    def _members(self, model: Model, peers: Iterable[Peer]) -> Sequence[Peer]:
        known = {client.name for client in model.config.clients}
        return [peer for peer in peers if peer.name in known]

    def _contributions(self, kind: Kind, model: Model, given: State | None = None) -> tuple[Wanted, Sheet]:
        """Return the sum of the devices' contributions as the server asks for it, and the layout of its vector."""
        metrics = set(privacy_of(model.config).metrics if kind == "train" else ())

        def request(dt_ns: int) -> Request:
            return Request.of(kind, self.spec, model, dt_ns, training_steps(model.config), (), given)

        def unmasked(peer: Peer, reply: Payload) -> Part:
            record, expected = record_in(Trained, reply), request(peer.dt_ns).expected(peer.dt_ns)
            reported = {str(name): value for name, value in record.metrics.items()}
            if reported.keys() != metrics:
                raise UnreadableError("did not report on its training")
            slots = {slot: within(slot, reply.tensors) for slot in expected}
            if fault := misfit(reply.tensors, flattened(expected)) or fault_in(slots, reported):
                raise UnreadableError(fault)
            most = 1 if kind == "train" and self.spec.weighting == "equal" else peer.about.samples or record.weight
            try:
                contribution = Contribution(slots, min(record.weight, most), reported)
                return Part(sheet.encode(contribution, len(self.roster.peers)), reported)
            except OutOfRange:
                raise UnreadableError("has values too large to be summed") from None

        sheet, ask = request(model.dt_ns).sheet, self._asker(kind, model, lambda p: flattened(request(p.dt_ns).states))
        return Wanted(self._digest(kind, model), sheet.length, ask, unmasked), sheet

    def _digest(self, kind: TaskKind, model: Model) -> str:
        tensors = {name: value.numpy() for name, value in model_parts(model)[1].items()}
        return digest_of([kind, model.rounds, self._fold, training_steps(model.config)], tensors)

    def _asker(
        self,
        kind: TaskKind,
        model: Model,
        tensors: Callable[[Peer], State],
        header: dict[str, Any] | None = None,
    ) -> Callable[[Peer], Payload]:
        context = self._context(model)

        def ask(peer: Peer) -> Payload:
            task = Task(kind=kind, setting=context(peer), rounds=model.rounds, model=header or {})
            return Payload(task, tensors(peer))

        return ask

    def _context(self, model: Model) -> Callable[[Peer], RunContext]:
        return self.roster.context(model.config, model.dt_ns, self._fold)

    def _require(self, count: int, needed: int, rounds: int, faults: Mapping[str, str]) -> None:
        if count < needed:
            causes = "".join(f"; {name} {fault}" for name, fault in faults.items())
            alone = "One device's update is never unmasked. " if self.sums.masked and count == 1 else ""
            raise RunError(
                f"round {rounds + 1} is below its quorum, with {count} of {needed} clients{causes}. {alone}"
                f"The state after round {rounds} is saved. Go on with --resume."
            )


def _count(on_done: Callable[[], None], done: set[Peer], peer: Peer) -> None:
    """Count a device's work once, in however many attempts it replies."""
    if peer not in done:
        done.add(peer)
        on_done()


def _pooled(sheet: Sheet, opened: Sum | None) -> Pooled:
    """Return what a sum says. One that is missing or lost has no clients."""
    if opened is None or opened.total is None:
        return sheet.decode(np.zeros(sheet.length, np.int64), {})
    return sheet.decode(opened.total, opened.steps_ns)._replace(clients=opened.figures)
