"""The clients' contributions, and their sum, from which the server makes the next model.

Each contribution becomes one vector of integers, and only the total of those is decoded. Masks change nothing in
that, so a run gives the same bits with them and without, in one process and across machines.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from math import isfinite
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from fedta.federation.client import Member
from fedta.model.statistics import are_possible
from fedta.neurons.base import State, all_finite
from fedta.secure import FixedPoint, Group
from fedta.secure.packing import ANY_SIZE, COUNT, Field, Packing

# Each slot is summed over the clients that fill it. Statistics have one for each time step, named by its nanoseconds.
Slots = dict[str, State]
PARAMETERS, TERMS, CLASSES, SKEW, RATES = "parameters", "terms", "classes", "skew", "rates"
ACTIVITY = "activity"
MEAN_METRICS, TOTAL_METRICS = ("loss", "clip_norm"), ("seconds", "macs", "additions", "energy_joules")

# A maximum cannot be summed. The 16th root of a sum of 16th powers is never less, and at most n^(1/16) times as much.
PEAK_SQUARINGS = 4
PEAK_POWERS = FixedPoint(256, words=16)  # for peaks up to 1e7
LEAST_PEAK = 2.0**-14  # to which smaller ones are raised, so that none is rounded away


class Contribution(NamedTuple):
    """What one client adds to the sums: its weight times each tensor, and figures about its training."""

    slots: Slots
    weight: float
    metrics: dict[str, float]


class Mean(NamedTuple):
    """A tensor that is averaged over the clients, by their weights."""

    like: Tensor  # has its shape and its number type
    form: FixedPoint  # of a client's weight times its value
    as_change: bool = False  # whether only the difference from `like` is summed, which needs fewer bits

    def term(self, value: Tensor, weight: float) -> NDArray[np.float64]:
        """Return what a client adds to the sum."""
        values = _real(value).numpy().astype(np.float64)
        if self.as_change:
            values -= _real(self.like).numpy()
        values *= weight
        return values

    def pooled(self, total: NDArray[np.float64], weight: float) -> Tensor:
        """Return the mean, given the sums of the terms and of the weights."""
        mean = torch.as_tensor(total / weight + _real(self.like).numpy() if self.as_change else total / weight)
        return (torch.view_as_complex(mean) if self.like.is_complex() else mean).to(self.like.dtype)


class Peak(NamedTuple):
    """A tensor of maxima, for which the sum gives a close upper bound over all clients."""

    like: Tensor
    form: FixedPoint = PEAK_POWERS

    def term(self, value: Tensor, weight: float) -> NDArray[np.float64]:
        """Return what a client adds to the sum. Squares and roots, unlike `pow`, round alike on all machines."""
        values = value.double().numpy()
        values = np.where(values > 0, np.maximum(values, LEAST_PEAK), 0)
        for _ in range(PEAK_SQUARINGS):
            with np.errstate(over="ignore"):  # which the encoding reports
                values = np.square(values)
        return values

    def pooled(self, total: NDArray[np.float64], weight: float) -> Tensor:
        """Return the bound, given the sum of the terms."""
        for _ in range(PEAK_SQUARINGS):
            total = np.sqrt(total.clip(min=0))
        return torch.from_numpy(total).to(self.like.dtype)


def _real(value: Tensor) -> Tensor:
    return torch.view_as_real(value) if value.is_complex() else value


class Pooled(NamedTuple):
    """All that the round loop learns from the clients' answers to one request."""

    means: Slots  # of the slots that any client filled
    weights: dict[str, float]  # the total weight in each of those
    metrics: dict[str, float]  # the group's means and totals
    steps_ns: dict[str, int]  # the time step of each client in the sum, by its name
    clients: dict[str, dict[str, float]]  # each one's own metrics, which are empty if they were masked

    def statistics(self) -> dict[int, State]:
        """Return the batch-norm statistics for each time step that has any."""
        return {int(slot): state for slot, state in self.means.items() if slot.isdecimal()}


class Sheet:
    """The layout of the vector that answers one request. It is the same for all clients, whatever their time step."""

    def __init__(self, slots: Mapping[str, Mapping[str, Mean | Peak]]) -> None:
        self._slots = slots

    @cached_property
    def _packing(self) -> Packing:
        fields = {name: Field((2,), ANY_SIZE) for name in MEAN_METRICS + TOTAL_METRICS}  # a sum, and its weight
        for slot, tensors in self._slots.items():
            fields[slot] = Field((), COUNT)
            for name, tensor in tensors.items():
                fields[f"{slot}/{name}"] = Field(tuple(_real(tensor.like).shape), tensor.form)
        return Packing(fields)

    @property
    def length(self) -> int:
        """The number of integers in the vector."""
        return self._packing.length

    def blank(self) -> Slots:
        """Return a tensor of the right shape and type for each place in each slot."""
        return {slot: {name: one.like for name, one in tensors.items()} for slot, tensors in self._slots.items()}

    def encode(self, contribution: Contribution, members: int) -> NDArray[np.int64]:
        """Return the vector of one of these many clients. Raise `OutOfRange` if their sum could wrap."""
        slots, weight, metrics = contribution
        arrays: dict[str, ArrayLike] = {}
        for name, value in metrics.items():
            arrays[name] = (weight * value, weight) if name in MEAN_METRICS else (value, 1)
        for slot, state in slots.items():
            arrays[slot] = weight
            for name, tensor in state.items():
                arrays[f"{slot}/{name}"] = self._slots[slot][name].term(tensor, weight)
        return self._packing.encode(arrays, members)

    def decode(self, total: NDArray[np.int64], steps_ns: Mapping[str, int]) -> Pooled:
        """Return what the sum of the vectors says. `steps_ns` has the time step of each client in it, by name."""
        sums, means, metrics = self._packing.decode(total), {}, {}
        weights = {slot: float(sums[slot]) for slot in self._slots if sums[slot] > 0}
        for slot, weight in weights.items():
            means[slot] = {name: one.pooled(sums[f"{slot}/{name}"], weight) for name, one in self._slots[slot].items()}
        for name in MEAN_METRICS + TOTAL_METRICS:
            value, weight = sums[name].tolist()
            if weight > 0:
                metrics[name] = value / weight if name in MEAN_METRICS else value
        return Pooled(means, weights, metrics, dict(steps_ns), {name: {} for name in steps_ns})


def pool(sheet: Sheet, answers: Iterable[tuple[Member, Contribution]], members: int) -> Pooled:
    """Add up the contributions of at most these many clients, where they are not masked."""
    total, steps_ns, metrics = np.zeros(sheet.length, np.int64), {}, {}
    for client, contribution in answers:
        total += sheet.encode(contribution, members)
        steps_ns[client.name], metrics[client.name] = client.dt_ns, contribution.metrics
    return sheet.decode(total, steps_ns)._replace(clients=metrics)


def fewest_in_slot(members: int) -> int:
    """Return how many of a masked group must fill a slot, so that no dropouts can leave one of them alone in it."""
    return Group(members).dropouts + 2


def fault_in(slots: Mapping[str, State], metrics: Mapping[str, float]) -> str | None:
    """Say why one client's contribution would spoil the sums, in words that follow its name, or return None.

    A NaN voltage never fires, so the loss alone would not show lost weights.
    """
    if not (all(map(isfinite, metrics.values())) and all(map(all_finite, slots.values()))):
        return "turned NaN"
    if not all(are_possible(state) for slot, state in slots.items() if slot.isdecimal()):
        return "sent impossible statistics"
    return None


class RunningMeans:
    """Weighted means in floating point, for the tensors of a model that is not fedta's and so has no known scale."""

    def __init__(self) -> None:
        self._totals: Slots = defaultdict(dict)
        self._weights: dict[str, float] = defaultdict(float)
        self._types: dict[tuple[str, str], torch.dtype] = {}

    def add(self, slots: Slots, weight: float) -> None:
        """Take in one more client."""
        for slot, state in slots.items():
            totals = self._totals[slot]
            self._weights[slot] += weight
            for name, value in state.items():
                if name in totals:
                    totals[name].add_(value, alpha=weight)
                else:
                    totals[name] = value.to(torch.promote_types(value.dtype, torch.float64)) * weight
                    self._types[slot, name] = value.dtype

    def means(self) -> Slots:
        """Return the mean of each slot, in its tensors' own number types."""
        return {
            slot: {name: (total / self._weights[slot]).to(self._types[slot, name]) for name, total in totals.items()}
            for slot, totals in self._totals.items()
        }
