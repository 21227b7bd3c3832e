"""A federation whose clients take turns in this process."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from typing_extensions import override

from fedta.data.batches import Samples
from fedta.federation.client import Client, Member, PlainClient, Update
from fedta.federation.history import RoundRecord
from fedta.federation.readout import Summary
from fedta.federation.rounds import Federation, pooled_accuracy
from fedta.federation.server import Model, ServerSpec, participants, states_to_measure
from fedta.model.evaluate import evaluate
from fedta.model.global_model import GlobalModel
from fedta.neurons.base import State
from fedta.support.units import step_ns
from fedta_hardware.errors import RunError

log = logging.getLogger(__name__)


def in_turn(model: GlobalModel, clients: Iterable[Client]) -> Iterator[tuple[Member, Update]]:
    """Train the clients one after another. In one process a NaN is no single device's fault, so it ends the run."""
    for client in clients:
        update = client.train(model.rounds, model.state_at(client.dt_ns))
        if not update.is_finite():
            kept = f"The model of round {model.rounds} is kept" if model.rounds else "No round had finished"
            raise RunError(
                f"the loss or the weights of {client.name} turned NaN in round {model.rounds + 1}. {kept}. "
                "Try a lower training.learning_rate."
            )
        yield client, update


@dataclass(eq=False)
class LocalFederation(Federation[Model]):
    """Reaches clients that are objects in this process."""

    spec: ServerSpec
    clients: list[Client]
    validation: dict[float, list[Samples]]  # by resolution
    batch_size: int
    _drawn: list[Client] = field(default_factory=list)

    @override
    def draw(self, model: Model) -> Model:
        drawn = participants(self.spec, model.rounds, self.clients)
        if refusing := [client.name for client in drawn if not client.can_train()]:
            names = ", ".join(refusing)
            log.warning("Left out, as rounds that were lost have used up their privacy budget: %s.", names)
        self._drawn = [client for client in drawn if client.can_train()]
        return model

    @override
    def train(self, model: Model, start: Callable[[int], Callable[[], None]]) -> Iterable[tuple[Member, Update]] | None:
        if not self._drawn:
            return None
        on_epoch = start(sum(client.spec.local_epochs for client in self._drawn))
        for client in self._drawn:
            client.on_epoch = on_epoch
        return in_turn(model, self._drawn)

    @override
    def measure(self, model: Model) -> Iterable[Mapping[int, Update]]:
        steps = {client.dt_ns for client in self.clients}
        for client in self.clients:
            assert isinstance(client, PlainClient)  # a private network has no batch norm
            yield client.measure(states_to_measure(self.spec, model, client.dt_ns, steps))

    @override
    def summarise(self, model: Model, summary: Summary) -> Iterable[Update]:
        for client in self.clients:
            assert isinstance(client, PlainClient)
            yield client.summarise(summary, model.state_at(client.dt_ns))

    @override
    def review(self, model: Model, record: RoundRecord) -> RoundRecord:
        scores = {}
        for resolution, parts in self.validation.items():
            network = model.network_at(step_ns(resolution, model.spec.dt_ns), self.clients[0].samples.device)
            scores[resolution] = [(evaluate(network, part, self.batch_size).accuracy, len(part)) for part in parts]
        return replace(record, validation=pooled_accuracy(scores))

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
