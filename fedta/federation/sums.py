"""The clients' contributions, and their sums, from which the server makes the next model."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import torch

from fedta.federation.client import Member
from fedta.federation.disclosed import Disclosed
from fedta.neurons.base import State

# Each slot is summed over the clients that fill it. Statistics have one for each time step, named by its nanoseconds.
Slots = dict[str, State]
PARAMETERS, TERMS, CLASSES, RATES = "parameters", "terms", "classes", "rates"


class Contribution(NamedTuple):
    """What one client adds to the sums: its weight times each tensor.

    The two stay apart until they are added, since their exact product would take twice the bytes.
    """

    slots: Slots
    weight: float
    metrics: dict[str, float]


class Sums:
    """Running weighted sums, so that memory does not grow with the clients."""

    def __init__(self) -> None:
        self.totals: Slots = defaultdict(dict)
        self._weights: dict[str, float] = defaultdict(float)
        self._types: dict[tuple[str, str], torch.dtype] = {}

    def add(self, slots: Slots, weight: float) -> None:
        """Take in one more client."""
        for slot, state in slots.items():
            totals = self.totals[slot]
            self._weights[slot] += weight
            for name, value in state.items():
                if name in totals:
                    totals[name].add_(value, alpha=weight)
                else:
                    totals[name] = value.to(torch.promote_types(value.dtype, torch.float64)) * weight
                    self._types[slot, name] = value.dtype

    def mean(self, slot: str) -> State:
        """Return the weighted mean of a slot, in its tensors' own number types. It is empty if nobody filled it."""
        totals = self.totals.get(slot, {})
        return {name: (total / self._weights[slot]).to(self._types[slot, name]) for name, total in totals.items()}


class Pooled(NamedTuple):
    """All that the round loop learns from the clients' answers to one request."""

    sums: Sums
    disclosed: Disclosed

    def statistics(self) -> dict[int, State]:
        """Return the batch-norm statistics for each time step that has any."""
        steps = filter(str.isdecimal, self.sums.totals)
        return {int(slot): self.sums.mean(slot) | self.disclosed.peaks[slot] for slot in steps}


def pool(answers: Iterable[tuple[Member, Contribution]], peaks: Collection[str]) -> Pooled:
    """Add up the contributions, in their order. The tensors named in `peaks` are maxima, and are kept apart."""
    sums, disclosed = Sums(), Disclosed()
    for client, (slots, weight, metrics) in answers:
        disclosed.steps_ns.append(client.dt_ns)
        disclosed.metrics[client.name] = metrics
        if CLASSES in slots:
            disclosed.classes.append((slots[CLASSES]["shares"], weight))
        for slot, state in slots.items():
            disclosed.add_peaks(slot, {name: value for name, value in state.items() if name in peaks})
            sums.add({slot: {name: value for name, value in state.items() if name not in peaks}}, weight)
    return Pooled(sums, disclosed)
