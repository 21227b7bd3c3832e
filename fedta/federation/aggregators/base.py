"""What an aggregator must do, and the one way in which every transport calls it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import torch

from fedta.neurons.base import State


class Contribution(NamedTuple):
    """One client's result of a round."""

    parameters: State  # already adapted to the server's time step
    weight: float  # its number of samples, or 1 where clients count equally
    statistics: State
    time_step: float  # statistics are pooled among the clients that give the same one


class Aggregator(ABC):
    """A rule for the next global parameters.

    It keeps nothing in itself. What it must remember is a state that goes in and comes out, as in Optax, so that a
    checkpoint can hold it and a resumed run is exact. Tensors are on the CPU, and must not be changed in place.
    """

    @abstractmethod
    def aggregate(self, parameters: State, contributions: Iterable[Contribution], state: State) -> tuple[State, State]:
        """Return the next parameters and the next state.

        `parameters` are those that the round began with, and `state` is empty in the first round. Go through all
        `contributions` exactly once: a client in this process trains when its turn comes.
        """


class WeightedMean:
    """A running weighted mean of states, so that memory does not grow with the clients."""

    def __init__(self, peaks: Collection[str] = ()) -> None:
        """Start with no states. The tensors named in `peaks` take the largest value, and not the mean."""
        self._peaks, self._weight = peaks, 0.0
        self._totals: State = {}
        self._types: dict[str, torch.dtype] = {}

    def add(self, state: State, weight: float) -> None:
        """Take in one more state."""
        for name, value in state.items():
            if name in self._peaks:
                self._totals[name] = value.maximum(self._totals.get(name, value))
            elif name in self._totals:
                self._totals[name].add_(value, alpha=weight)
            else:
                self._totals[name] = value.to(torch.promote_types(value.dtype, torch.float64)) * weight
                self._types[name] = value.dtype
        self._weight += weight

    def result(self) -> State:
        """Return the mean of all states so far, in their own number types."""
        return self._totals | {name: (self._totals[name] / self._weight).to(to) for name, to in self._types.items()}


class Aggregate(NamedTuple):
    """The outcome of a round."""

    parameters: State
    state: State  # the aggregator's
    statistics: dict[float, State]  # by time step


def aggregate_round(
    aggregator: Aggregator,
    parameters: State,
    contributions: Iterable[Contribution],
    state: State,
    peaks: Collection[str] = (),
    averaged: Collection[str] = (),
) -> Aggregate:
    """Hand the parameters to the aggregator, and average the statistics among the clients of each time step.

    The parameters named in `averaged` take the plain mean, since any other rule could leave their range.
    """
    statistics: dict[float, WeightedMean] = defaultdict(lambda: WeightedMean(peaks))
    bounded = WeightedMean()

    def unbounded(all_parameters: State) -> State:
        return {name: value for name, value in all_parameters.items() if name not in averaged}

    def noting_means() -> Iterator[Contribution]:
        for contribution in contributions:
            statistics[contribution.time_step].add(contribution.statistics, contribution.weight)
            bounded.add({name: contribution.parameters[name] for name in averaged}, contribution.weight)
            yield contribution._replace(parameters=unbounded(contribution.parameters))

    result, state = aggregator.aggregate(unbounded(parameters), noting_means(), state)
    pooled = {time_step: mean.result() for time_step, mean in statistics.items()}
    return Aggregate(parameters | result | bounded.result(), state, pooled)
