"""A federation whose clients are on this machine. They take turns in this process, or train side by side."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from torch import Tensor
from typing_extensions import override

from fedta.data.batches import Samples
from fedta.federation.client import Client, PlainClient
from fedta.federation.history import RoundRecord
from fedta.federation.questions import Answer, group_of, summed
from fedta.federation.requests import Kind, Request
from fedta.federation.rounds import Checkpoint, Federation, Offsets, run_rounds
from fedta.federation.scores import Score, with_scores
from fedta.federation.server import Model, ServerSpec, draw_size, participants
from fedta.federation.sums import Contribution, Pooled, fault_in, pool
from fedta.federation.workers import Job, Workers
from fedta.model.evaluate import evaluate
from fedta.model.global_model import GlobalModel, initial_network
from fedta.model.tally import tally_of
from fedta.neurons.base import State
from fedta.secure import OutOfRange
from fedta.support.threads import thread_count
from fedta.support.units import resolution_of, step_ns
from fedta_hardware.errors import RunError

log = logging.getLogger(__name__)


MAX_WORKERS = 16  # each takes about half a GB
MIN_STEPS = 1500  # with fewer, starting the workers takes longer than they save
MAX_VALUES = 1 << 24  # of a training step or a shard. Beyond that, threads fill the cores, and copies cost much memory
Answers = Iterable[tuple[Client, Contribution]]


def worker_count(
    spec: ServerSpec, model: GlobalModel, shards: Sequence[Samples], local_epochs: int, batch_size: int
) -> int:
    """Return how many clients without privacy train side by side. `FEDTA_WORKERS` overrules the choice."""
    # Another process could not import a user's neuron or aggregator.
    built_in = all(part.__module__.startswith("fedta.") for part in (model.spec.neuron, spec.aggregator))
    if shards[0].device.type != "cpu" or not built_in:
        return 1
    drawn = draw_size(spec, len(shards))
    if (chosen := os.environ.get("FEDTA_WORKERS", "")).isdecimal():
        return max(1, min(int(chosen), drawn))
    epochs = (spec.rounds - model.rounds) * local_epochs * drawn / len(shards)
    steps = epochs * sum(shard.steps_per_epoch(batch_size) for shard in shards)
    neurons = sum(layer.synapses.outputs for layer in initial_network(model.spec).layers)
    sizes = [batch_size * int(shard.lengths.max()) * neurons for shard in shards]
    sizes += [sum(map(Tensor.numel, model.parameters.values())), *(shard.filled_bins // 4 for shard in shards)]
    return min(thread_count(), drawn, MAX_WORKERS) if steps >= MIN_STEPS and max(sizes) <= MAX_VALUES else 1


def checked(model: GlobalModel, answers: Answers) -> Answers:
    """Pass on the clients' updates. On one machine a NaN is no single device's fault, so it ends the run."""
    for client, update in answers:
        if fault_in(update.slots, update.metrics):
            raise _diverged(model, f"the loss or the weights of {client.name} turned NaN")
        yield client, update


def _diverged(model: GlobalModel, how: str) -> RunError:
    kept = f"The model of round {model.rounds} is kept" if model.rounds else "No round had finished"
    return RunError(f"{how} in round {model.rounds + 1}. {kept}. Try a lower training.learning_rate.")


@dataclass(eq=False)
class LocalFederation(Federation[Model]):
    """Reaches clients that are objects in this process."""

    spec: ServerSpec
    clients: list[Client]
    validation: dict[float, list[Samples]]  # by resolution
    batch_size: int
    _drawn: list[Client] = field(default_factory=list)
    _answered: dict[str, None] = field(default_factory=dict)  # the names, in order
    _workers: Workers | None = None

    def run(
        self, last: Checkpoint[Model], save: Callable[[Checkpoint[Model]], None], offsets: Offsets[Model] | None = None
    ) -> Checkpoint[Model]:
        """Do as `run_rounds`, with worker processes if they are worth starting."""
        if isinstance(first := self.clients[0], PlainClient):
            shards = [client.samples for client in self.clients]
            count = worker_count(self.spec, last.model, shards, first.spec.local_epochs, self.batch_size)
            self._workers = Workers(count, first.trainers) if count > 1 else None
        try:
            return run_rounds(self.spec, self, last, save, offsets)
        finally:
            if self._workers:
                self._workers.close()

    def _pooled(self, model: Model, kind: Kind, clients: Sequence[Client], given: State | None = None) -> Pooled:
        """Let each client answer when its turn comes, so that only a few answers are in memory at once.

        Clients answer as they would under masks, which are left out since they cancel.
        """
        steps_ns = {client.dt_ns for client in self.clients}
        group = tuple(client.dt_ns for client in clients) if self.spec.secure_aggregation else ()
        requests = {dt_ns: Request.of(kind, self.spec, model, dt_ns, steps_ns, group, given) for dt_ns in steps_ns}
        jobs = (Job(client, replace(requests[client.dt_ns])) for client in clients)  # a copy, without the sheet
        results = (
            self._workers.results(jobs) if self._workers and kind not in ("classes", "skew") else map(Job.run, jobs)
        )
        answers, sheet = zip(clients, results, strict=True), requests[clients[0].dt_ns].sheet
        return pool(sheet, checked(model, answers) if kind == "train" else answers, len(clients))

    @override
    def draw(self, model: Model) -> Model:
        drawn = participants(self.spec, model.rounds, self.clients)
        if refusing := [client.name for client in drawn if not client.can_train()]:
            names = ", ".join(refusing)
            log.warning("Left out, as rounds that were lost have used up their privacy budget: %s.", names)
        self._drawn = [client for client in drawn if client.can_train()]
        self._answered = {}
        return model

    @override
    def train(self, model: Model, start: Callable[[int], Callable[[], None]]) -> Pooled | None:
        if not self._drawn:
            return None
        on_epoch = start(sum(client.spec.local_epochs for client in self._drawn))
        for client in self._drawn:
            client.on_epoch = on_epoch
        try:
            return self._pooled(model, "train", self._drawn)
        except OutOfRange as error:
            raise _diverged(model, "the loss or the weights grew too large to be summed") from error

    @override
    def gather(self, model: Model, kind: Kind, given: State | None = None) -> Pooled:
        return self._pooled(model, kind, self.clients, given)

    @override
    def ask(self, model: Model, question: Any, everyone: bool = False) -> Answer | None:
        able = [client for client in (self.clients if everyone else self._drawn) if client.can_answer(question)]
        if not everyone:
            self._answered |= dict.fromkeys(client.name for client in able)
        if not able:
            return None
        group = group_of(len(able), self.spec.secure_aggregation)
        return summed(client.answer(question, model, group) for client in able)

    @override
    def share_left(self) -> float:
        return min(client.share_left for client in self.clients)

    @override
    def answered(self) -> Collection[str]:
        return self._answered

    @override
    def validate(self, model: Model) -> dict[str, Score]:
        scores = {}
        for resolution, parts in self.validation.items():
            network = model.network_at(step_ns(resolution, model.spec.dt_ns), self.clients[0].samples.device)
            for number, part in enumerate(parts):
                scored = evaluate(network, part, self.batch_size)
                tally = tally_of(part.labels, scored.predictions, len(model.class_weights))
                scores[f"{number} at {resolution}"] = Score(resolution, scored.accuracy, scored.loss, len(part), tally)
        return scores

    @override
    def in_fold(self, fold: int, model: Model) -> Self:
        clients, validation = [], defaultdict(list)
        for client in self.clients:
            trainer, held_out = client.in_fold(fold)
            clients.append(trainer)
            if held_out:
                validation[resolution_of(client.dt_ns, model.spec.dt_ns)].append(held_out)
        return type(self)(self.spec, clients, validation, self.batch_size)

    @override
    def review(self, model: Model, record: RoundRecord) -> RoundRecord:
        return with_scores(record, self.validate(model).values())

    @override
    def to_save(self) -> tuple[State, dict[str, Any]]:
        return {
            f"{_key(client)}/{name}": value for client in self.clients for name, value in client.moments.items()
        }, {}

    def restore(self, saved: Mapping[str, State]) -> None:
        """Give the clients their optimisers' moments back, from the saved tensors grouped by their first name."""
        for client in self.clients:
            client.moments = saved.get(_key(client), {})


def _key(client: Client) -> str:
    return f"client {client.index}"
