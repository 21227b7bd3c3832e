"""What the server asks of a client, and how the client turns its answer into a contribution to the sums.

This is the same in this process, in a worker and on a device.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Self

from fedta.federation.aggregators.base import parameter_slots
from fedta.federation.client import Client, PlainClient, Update, view_factors
from fedta.federation.readout import blank_summary
from fedta.federation.server import ServerSpec
from fedta.federation.sums import Contribution, Slots
from fedta.model.global_model import GlobalModel
from fedta.model.statistics import add_squared_means
from fedta.neurons.base import State
from fedta.support.threads import one_torch_thread

Kind = Literal["train", "measure", "classes", "rates"]


@dataclass(frozen=True, eq=False)
class Request:
    """One piece of work for one client: to train, to measure statistics, or to summarise its samples."""

    kind: Kind
    spec: ServerSpec
    server: GlobalModel  # for its time step, layout and finished rounds; it needs no tensors
    states: dict[int, State]  # the model at the client's time step and, for `measure`, at multiples of it

    @classmethod
    def of(cls, kind: Kind, spec: ServerSpec, model: GlobalModel, dt_ns: int, steps_ns: Iterable[int]) -> Self:
        """Return the request for a client of the time step `dt_ns`, among clients of the time steps `steps_ns`."""
        factors = [] if kind == "classes" else [1]
        if kind == "measure" and spec.norm == "per-resolution":
            factors += view_factors(dt_ns, steps_ns)
        states = {dt_ns * factor: model.state_at(dt_ns * factor) for factor in factors}
        return cls(kind, spec, GlobalModel(model.spec, model.layout, model.dt_ns, {}, {}, model.rounds), states)

    def answer(self, client: Client) -> Contribution:
        """Have the client do the work."""
        state = self.states.get(client.dt_ns, {})
        if self.kind == "train":
            return self.contribution(client.train(self.server.rounds, state))
        assert isinstance(client, PlainClient)  # all else would leave a private client without noise
        if self.kind == "measure":
            return Contribution(self._statistics(client.measure(self.states)), client.stated_size, {})
        return Contribution({self.kind: client.summarise(self.kind, state)}, client.stated_size, {})

    @one_torch_thread()
    def contribution(self, update: Update) -> Contribution:
        """Adapt a trained state to the server's time step, and weight it."""
        spec, server, ((dt_ns, sent),) = self.spec, self.server, self.states.items()
        (start, _), (trained, measured) = server.layout.split(sent), server.layout.split(update.state)
        adapted = server.adapt(trained, dt_ns, server.dt_ns)
        slots = parameter_slots(spec.aggregator, adapted, start, server.layout.bounded)
        slots[self._slot(dt_ns)] = add_squared_means(measured, 1) if spec.align_statistics else measured
        return Contribution(slots, update.samples if spec.weighting == "size" else 1, update.metrics)

    def expected(self, template: State) -> Slots:
        """Return tensors of the names, shapes and types that an answer must have, given a network's whole state."""
        if self.kind == "train":
            (sent,) = self.states.values()
            return self.contribution(Update(template | sent, 1, {})).slots
        if self.kind == "measure":
            return self._statistics(dict.fromkeys(self.states, self.server.layout.split(template)[1]))
        return {self.kind: blank_summary(self.kind, *template["readout.synapses.weight"].shape)}

    def _statistics(self, measured: Mapping[int, State]) -> Slots:
        return {self._slot(dt_ns): add_squared_means(statistics, 1) for dt_ns, statistics in measured.items()}

    def _slot(self, dt_ns: int) -> str:
        """Name the time step under which the model keeps statistics that were measured at `dt_ns`."""
        return str(dt_ns if self.spec.norm == "per-resolution" else self.server.dt_ns)
