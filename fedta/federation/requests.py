"""What the server asks of a client, and how the client turns its answer into a contribution to the sums.

This is the same in this process, in a worker and on a device.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import frexp
from typing import Literal, Self

import torch
from torch import Tensor

from fedta.federation.aggregators.base import parameter_slots
from fedta.federation.client import Client, PlainClient, Update, view_factors
from fedta.federation.readout import blank_rates, class_shares, class_skew
from fedta.federation.server import ServerSpec, statistics_step
from fedta.federation.sums import (
    ACTIVITY,
    CLASSES,
    PARAMETERS,
    RATES,
    SKEW,
    TERMS,
    Contribution,
    Mean,
    Peak,
    Sheet,
    Slots,
    fewest_in_slot,
)
from fedta.model.activity import blank_activity
from fedta.model.global_model import GlobalModel
from fedta.model.roles import Role, placed_at
from fedta.model.statistics import add_squared_means, blank_statistics
from fedta.neurons.base import State
from fedta.secure import FixedPoint
from fedta.secure.packing import ANY_SIZE
from fedta.support.threads import one_torch_thread

Kind = Literal["train", "measure", "classes", "skew", "rates", "activity"]

# A client's weight times its change is rounded to 2^-16 of the tensor's scale. That leaves room for a change of 13
# scales on each of 10,000 clients with four million samples, and fewer or smaller clients have more.
CHANGE_BITS = {"size": 16, "equal": 28}  # by the weighting; equal weights are 1, which leaves more bits
PRECISE = FixedPoint(36, words=2)  # for statistics and dynamics: times the weight, from 1e-11 to 5e13


@dataclass(frozen=True, eq=False)
class Request:
    """One piece of work for one client: to train, to measure statistics, or to summarise its samples."""

    kind: Kind
    spec: ServerSpec
    server: GlobalModel  # for its time step, layout and finished rounds; it needs no tensors
    # The model at the client's time step and, for `measure`, at multiples of it. For `skew`, all clients' classes.
    # For `activity`, the model at the finest export's time step or, after the last round, at each export's.
    states: dict[int, State]
    steps_ns: tuple[int, ...]  # the federation's time steps
    group: tuple[int, ...] = ()  # the time step of each client in the sum, if it is masked. The sheet is without them

    @classmethod
    def of(
        cls,
        kind: Kind,
        spec: ServerSpec,
        model: GlobalModel,
        dt_ns: int,
        steps_ns: Iterable[int],
        group: Iterable[int] = (),
        given: State | None = None,
    ) -> Self:
        """Return the request for a client of the time step `dt_ns`, among clients of the time steps `steps_ns`.

        For `skew`, the pooled answer to `classes` is `given`.
        """
        steps_ns, factors = tuple(sorted(set(steps_ns))), [] if kind in (CLASSES, SKEW) else [1]
        if kind == "measure" and spec.norm == "per-resolution":
            factors += view_factors(dt_ns, steps_ns)
        states = {dt_ns: given} if given else {dt_ns * factor: model.state_at(dt_ns * factor) for factor in factors}
        if kind == ACTIVITY and spec.budget:
            exported = sorted({*steps_ns, *spec.budget.steps_ns})
            states = {step: model.state_at(step) for step in exported[: None if model.rounds == spec.rounds else 1]}
        server = GlobalModel(model.spec, model.layout, model.dt_ns, {}, {}, model.rounds)
        return cls(kind, spec, server, states, steps_ns, tuple(group))

    def answer(self, client: Client) -> Contribution:
        """Have the client do the work."""
        state = self.states.get(client.dt_ns, {})
        if self.kind == "train":
            return self.contribution(client, client.train(self.server.rounds, state))
        assert isinstance(client, PlainClient)  # all else would leave a private client without noise
        if self.kind == "measure":
            measured = client.measure(self._at_other_steps(state, client.dt_ns) | self.states)
            slots = {self._slot(dt_ns): add_squared_means(statistics, 1) for dt_ns, statistics in measured.items()}
        elif self.kind == ACTIVITY:
            slots = {ACTIVITY: _by_step(client.activity(self.states, self.server.rounds == self.spec.rounds))}
        elif self.kind == RATES:
            slots = {RATES: client.rate_moments(state)}
        else:
            shares = class_shares(client.samples.labels, self.server.spec.classes)
            slots = {self.kind: shares if self.kind == CLASSES else class_skew(shares, state)}
        return Contribution(slots, client.stated_size, {})

    @one_torch_thread()
    def contribution(self, client: Client, update: Update) -> Contribution:
        """Adapt a state that the client has trained to the server's time step, and weight it."""
        spec, server, ((dt_ns, sent),) = self.spec, self.server, self.states.items()
        (start, _), (trained, tracked) = server.layout.split(sent), server.layout.split(update.state)
        adapted = server.adapt(trained, dt_ns, server.dt_ns)
        slots = parameter_slots(spec.aggregator, adapted, start, server.layout.bounded)
        if tracked and not spec.freeze_statistics:
            measured = {dt_ns: tracked}
            if others := self._at_other_steps(update.state, dt_ns):
                assert isinstance(client, PlainClient)  # a private one has no batch norm
                measured |= client.measure(others, briefly=True)
            slots |= self._in_training(measured)
        return Contribution(slots, update.samples if spec.weighting == "size" else 1, update.metrics)

    @cached_property
    def sheet(self) -> Sheet:
        """The layout of the answer's vector. The requests for all clients of one sum give the same."""
        classes, layout = self.server.spec.classes, self.server.layout
        if self.kind in (CLASSES, SKEW):
            blank = {"shares": torch.zeros(classes)} if self.kind == CLASSES else {"skew": torch.zeros(())}
            return Sheet({self.kind: _means(blank, PRECISE)})
        if self.kind == ACTIVITY:  # all clients fill the one slot, whatever their own time step
            blank = _by_step(dict.fromkeys(self.states, blank_activity(self.server.spec)))
            return Sheet({ACTIVITY: _means(blank, PRECISE)})
        start, _ = layout.split(self.states[min(self.states)])
        if self.kind == RATES:
            return Sheet({RATES: _means(blank_rates(*start["readout.synapses.weight"].shape), PRECISE)})
        # In the layout's order, since a message may carry the tensors in another.
        start = {name: start[name] for name in layout.roles if name in start}
        blank, peaks = blank_statistics(layout.roles, start), layout.named(Role.PEAK)
        statistics: dict[str, Mean | Peak] = dict(_means({n: v for n, v in blank.items() if n not in peaks}, PRECISE))
        slots: dict[str, Mapping[str, Mean | Peak]] = {}
        if self.kind == "measure":
            statistics |= {name: Peak(value) for name, value in blank.items() if name in peaks}
        else:
            terms = parameter_slots(self.spec.aggregator, start, start, layout.bounded)[TERMS]
            slots[PARAMETERS] = {name: self._parameter(name, value) for name, value in start.items()}
            slots[TERMS] = _means(dict(sorted(terms.items())), ANY_SIZE)
        if statistics and (self.kind == "measure" or not self.spec.freeze_statistics):
            slots |= {self._slot(dt_ns): statistics for dt_ns in sorted(self.steps_ns)}
        return Sheet(slots)

    def expected(self, dt_ns: int) -> Slots:
        """Return tensors of the names, shapes and types that the unmasked answer of a client of this step must have."""
        filled = {self._slot(step) for step in (dt_ns, *self.states)}
        return {slot: state for slot, state in self.sheet.blank().items() if slot in filled or not slot.isdecimal()}

    def _parameter(self, name: str, sent: Tensor) -> Mean:
        role = self.server.layout.roles[name]
        if role is Role.DYNAMICS:  # clients of different time steps were sent different values
            return Mean(sent, PRECISE)
        least = self.server.dt_ns / 1e9 if role is Role.DELAY else 0.5
        _, exponent = frexp(max(float(sent.abs().max()), least))  # the scale is the next power of two
        return Mean(sent, FixedPoint(CHANGE_BITS[self.spec.weighting] - exponent), as_change=True)

    def _in_training(self, measured: Mapping[int, State]) -> Slots:
        """Return the slots for statistics that were tracked in training, which measures no peaks."""
        peaks, slots = self.server.layout.named(Role.PEAK), {}
        for dt_ns, statistics in measured.items():
            sent = add_squared_means(statistics, 1) if self.spec.align_statistics else statistics
            slots[self._slot(dt_ns)] = {name: value for name, value in sent.items() if name not in peaks}
        return slots

    def _at_other_steps(self, state: State, dt_ns: int) -> dict[int, State]:
        """Return a client's state at the other time steps, if it must measure statistics at those too.

        A slot that all others leave zero would expose its one contributor, as would the difference between two slots'
        weights. So if too few of a masked group share a time step, all fill every slot from their resampled samples.
        """
        sharing = Counter(self.group).values()
        if self.spec.norm != "per-resolution" or all(count >= fewest_in_slot(len(self.group)) for count in sharing):
            return {}
        (parameters, statistics), others = self.server.layout.split(state), sorted(set(self.steps_ns) - {dt_ns})
        return {step: self.server.adapt(parameters, dt_ns, step) | statistics for step in others}

    def _slot(self, dt_ns: int) -> str:
        return str(statistics_step(self.spec, self.server, dt_ns))


def _by_step(states: Mapping[int, State]) -> State:
    return {name: value for dt_ns in sorted(states) for name, value in placed_at(str(dt_ns), states[dt_ns]).items()}


def _means(blank: State, form: FixedPoint) -> dict[str, Mean]:
    return {name: Mean(value, form) for name, value in blank.items()}
