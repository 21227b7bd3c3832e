"""The `Federation` whose clients are devices on other machines. Every reply is checked before it is used."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from typing_extensions import override

from fedta.config.specs import server_spec
from fedta.federation.client import Member, Update
from fedta.federation.history import RoundRecord
from fedta.federation.readout import Summary, blank_summary, readout_shape
from fedta.federation.rounds import Federation, Score, pooled_accuracy
from fedta.federation.server import draw_size, participants, states_to_measure
from fedta.model.statistics import are_possible
from fedta.neurons.base import State
from fedta.remote.protocol.configs import shared_table, with_clients
from fedta.remote.protocol.messages import (
    Finished,
    Payload,
    RunContext,
    Task,
    TaskKind,
    Trained,
    UnreadableError,
    Validated,
    misfit,
)
from fedta.remote.server.exchange import GRACE_SECONDS, Exchange
from fedta.remote.server.roster import Peer, Roster, client_config
from fedta.runs.model import RunModel
from fedta.runs.model_file import model_parts, prefixed, within
from fedta.runs.results import COSTS, Origin
from fedta.support.units import resolution_of
from fedta_hardware.errors import RunError

log = logging.getLogger(__name__)

Expected = TypeVar("Expected", Trained, Validated, Finished)
FINISH_SECONDS = 600  # the shortest deadline for `finish`, since a device also checks its file in Lava


@dataclass(frozen=True)
class RoundPolicy:
    """How many updates a round needs, and how long it waits for them."""

    quorum: int | None  # None means more than half of the clients that a round draws
    deadline_seconds: float


class RemoteFederation(Federation[RunModel]):
    """A federation that sends the work of each round to the devices of a roster."""

    def __init__(self, roster: Roster, rules: RoundPolicy, model: RunModel, notes: dict[str, Any]) -> None:
        """`notes` are saved in every checkpoint. Their `first_clients` is how many clients the run began with."""
        self.roster, self.rules, self.notes, self.spec = roster, rules, notes, server_spec(model.config)
        self.quorum = rules.quorum or draw_size(self.spec, notes["first_clients"]) // 2 + 1
        self._template = model.network_at(model.dt_ns).snapshot()
        self._drawn: list[Peer] = []
        self._left_out: dict[str, str] = {}
        self._traffic = 0, 0
        self._fold: int | None = None

    @override
    def draw(self, model: RunModel) -> RunModel:
        patience_seconds = min(self.rules.deadline_seconds, GRACE_SECONDS)
        self.roster.poll()
        self.roster.poll_until(lambda: len(self.roster.trainers()) >= self.quorum, patience_seconds)
        ready, peers = self.roster.trainers(), self.roster.peers.values()
        self._left_out = {
            p.name: "is late" if p.connection else "has gone" for p in peers if p.about.samples and not p.ready
        }
        self._require(len(ready), self.quorum, model, self._left_out)
        model = self.with_newcomers(model)
        self._drawn, gate = participants(self.spec, model.rounds, ready, self.quorum), self.roster.link.gate
        self._traffic = gate.sent_bytes, gate.received_bytes
        return model

    @override
    def train(
        self, model: RunModel, start: Callable[[int], Callable[[], None]]
    ) -> Iterable[tuple[Member, Update]] | None:
        wanted = {"clip_norm"} if model.config.privacy else {"loss", *COSTS}

        def accept(peer: Peer, reply: Payload) -> Update:
            metrics = {str(name): value for name, value in _expect(Trained, reply).metrics.items()}
            if metrics.keys() not in (wanted, wanted | {"seconds"}):  # a private device may keep its time to itself
                raise UnreadableError("did not report on its training")
            update = _checked(Update(reply.tensors, peer.about.samples, metrics), self._template, model)
            _checked(replace(update, state=model.adapt(update.state, peer.dt_ns, model.dt_ns)), self._template, model)
            return update

        ask = self._asker("train", model, lambda peer: model.state_at(peer.dt_ns))
        exchange = Exchange(self.roster, ask, accept, start(len(self._drawn)))
        asked = self._drawn
        reserve = [peer for peer in self._members(model, self.roster.trainers()) if peer not in asked]
        while asked:  # devices that were not drawn replace those that fail, until the quorum is met
            exchange.run(asked, 0 if reserve else self.quorum, self.rules.deadline_seconds)
            lacking = max(0, self.quorum - len(exchange.answers))
            asked, reserve = reserve[:lacking], reserve[lacking:]
        self._left_out |= exchange.faults
        trainers = [peer for peer in self.roster.peers.values() if peer.about.samples]
        if sum(not peer.spent for peer in trainers) < min(self.quorum, len(trainers)) and model.rounds:
            log.warning("Rounds that were lost have used up the privacy budget of too many devices.")
            return None
        self._require(len(exchange.answers), self.quorum, model, self._left_out)
        for name, fault in self._left_out.items():
            log.warning("Round %d leaves out %s, which %s.", model.rounds + 1, name, fault)
        self._drawn = sorted(exchange.answers, key=lambda peer: peer.name)
        return [(peer, exchange.answers[peer]) for peer in self._drawn]

    @override
    def measure(self, model: RunModel) -> Iterable[Mapping[int, Update]]:
        peers, (_, template) = self._members(model, self.roster.trainers()), model.layout.split(self._template)
        steps = {client.dt for client in model.config.clients if not client.test_only}

        def states(peer: Peer) -> State:
            wanted = states_to_measure(self.spec, model, peer.dt_ns, steps).items()
            return {name: value for dt_ns, state in wanted for name, value in prefixed(str(dt_ns), state).items()}

        def accept(peer: Peer, reply: Payload) -> dict[int, Update]:
            return {
                dt_ns: _checked(Update(within(str(dt_ns), reply.tensors), peer.about.samples, {}), template, model)
                for dt_ns in states_to_measure(self.spec, model, peer.dt_ns, steps)
            }

        exchange = Exchange(self.roster, self._asker("measure", model, states), accept)
        exchange.run(peers, 1, self.rules.deadline_seconds)
        self._require(len(exchange.answers), 1, replace(model, rounds=model.rounds - 1), exchange.faults)
        for name, fault in exchange.faults.items():
            log.warning("The final statistics leave out %s, which %s.", name, fault)
        return [exchange.answers[peer] for peer in peers if peer in exchange.answers]

    @override
    def summarise(self, model: RunModel, summary: Summary) -> Iterable[Update]:
        peers, template = self._members(model, self.roster.trainers()), blank_summary(summary, *readout_shape(model))

        def accept(peer: Peer, reply: Payload) -> Update:
            if fault := misfit(reply.tensors, template):
                raise UnreadableError(fault)
            if not (update := Update(reply.tensors, peer.about.samples, {})).is_finite():
                raise UnreadableError("turned NaN")
            return update

        ask = self._asker(summary, model, lambda peer: model.state_at(peer.dt_ns) if summary == "rates" else {})
        exchange = Exchange(self.roster, ask, accept)
        exchange.run(peers, 0, self.rules.deadline_seconds)
        for name, fault in exchange.faults.items():
            log.warning("The summary for the readout leaves out %s, which %s.", name, fault)
        return [exchange.answers[peer] for peer in peers if peer in exchange.answers]

    @override
    def validate(self, model: RunModel) -> dict[str, Score]:
        ask = self._asker("validate", model, lambda peer: model.state_at(peer.dt_ns))
        exchange = Exchange(self.roster, ask, lambda _, reply: _expect(Validated, reply))
        # All devices validate the last model, since that may decide which one the run keeps.
        asked = self._members(model, self.roster.trainers()) if model.rounds == self.spec.rounds else self._drawn
        exchange.run(peers := [peer for peer in asked if peer.ready], 0, self.rules.deadline_seconds)
        return {
            peer.name: Score(
                resolution_of(peer.dt_ns, model.config.data.dt), answer.accuracy, answer.loss, answer.samples
            )
            for peer in peers
            if (answer := exchange.answers.get(peer)) and answer.samples
        }

    @override
    def in_fold(self, fold: int, model: RunModel) -> Self:
        federation = copy(self)
        federation._fold = fold
        return federation

    @override
    def review(self, model: RunModel, record: RoundRecord) -> RoundRecord:
        scores, gate = self.validate(model) if model.config.validation else {}, self.roster.link.gate
        sent, received = gate.sent_bytes - self._traffic[0], gate.received_bytes - self._traffic[1]
        return replace(
            record,
            validation=pooled_accuracy(scores.values()),
            left_out=self._left_out,
            sent_bytes=sent,
            received_bytes=received,
        )

    @override
    def to_save(self) -> tuple[State, dict[str, Any]]:
        return {}, self.notes | {"members": [peer.about.model_dump() for peer in self.roster.peers.values()]}

    def finish(self, model: RunModel, origin: Origin | None) -> dict[str, Finished]:
        """Send every device the final model and what it started from, and return their reports by name."""
        header, tensors = model_parts(model)
        if origin:
            header["started_from"] = origin.model_dump()
        peers = self._members(model, self.roster.peers.values())
        ask = self._asker("finish", model, lambda _: tensors, {k: v for k, v in header.items() if k != "config"})
        log.info("The devices now export and score their files.")
        self.roster.poll_until(lambda: not any(peer.overdue for peer in peers), GRACE_SECONDS)  # the late need it too
        exchange = Exchange(self.roster, ask, lambda _, reply: _expect(Finished, reply))
        exchange.run([peer for peer in peers if not peer.overdue], 0, max(self.rules.deadline_seconds, FINISH_SECONDS))
        for peer in (peer for peer in peers if peer not in exchange.answers):
            fault = exchange.faults.get(peer.name, "is late")
            log.warning("%s %s. If it lacks its file, send it the one for its step from export/.", peer.name, fault)
        return {peer.name: answer for peer, answer in exchange.answers.items()}

    def with_newcomers(self, model: RunModel) -> RunModel:
        """Return the model with the devices that have newly joined added to its config."""
        known = {client.name for client in model.config.clients}
        if not (new := [peer.about for name, peer in self.roster.peers.items() if name not in known]):
            return model
        config = with_clients(shared_table(model.config), [*model.config.clients, *map(client_config, new)])
        return replace(model, config=config, longest_ns=max(model.longest_ns, *(about.longest_ns for about in new)))

    def _members(self, model: RunModel, peers: Iterable[Peer]) -> Sequence[Peer]:
        known = {client.name for client in model.config.clients}
        return [peer for peer in peers if peer.name in known]

    def _asker(
        self,
        kind: TaskKind,
        model: RunModel,
        tensors: Callable[[Peer], State],
        header: dict[str, Any] | None = None,
    ) -> Callable[[Peer], Payload]:
        steps = sorted({client.dt for client in model.config.clients if not client.test_only})
        run, config = self.roster.run, shared_table(model.config)

        def ask(peer: Peer) -> Payload:
            context = RunContext(
                run=run,
                session=peer.about.session,
                config=config,
                shape=model.shape,
                classes=model.classes,
                steps_ns=steps,
                fold=self._fold,
            )
            return Payload(Task(kind=kind, setting=context, rounds=model.rounds, model=header or {}), tensors(peer))

        return ask

    def _require(self, count: int, needed: int, model: RunModel, faults: Mapping[str, str]) -> None:
        if count < needed:
            causes = "".join(f"; {name} {fault}" for name, fault in faults.items())
            raise RunError(
                f"round {model.rounds + 1} is below its quorum, with {count} of {needed} clients{causes}. "
                f"The state after round {model.rounds} is saved. Go on with --resume."
            )


def _expect(kind: type[Expected], reply: Payload) -> Expected:
    if not isinstance(reply.record, kind):
        raise UnreadableError("answered another question")
    return reply.record


def _checked(update: Update, template: State, model: RunModel) -> Update:
    if fault := misfit(update.state, template):
        raise UnreadableError(fault)
    if not update.is_finite():
        raise UnreadableError("turned NaN")
    if not are_possible(model.layout.split(update.state)[1]):
        raise UnreadableError("sent impossible statistics")
    return update
