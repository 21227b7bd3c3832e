"""What the round loop needs from a client, however a message reaches it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from fedta.neurons.base import State


@dataclass(frozen=True, eq=False)
class Update:
    state: State
    samples: int
    metrics: dict[str, float]


class Client(Protocol):
    name: str
    dt_ns: int

    def train(self, round_index: int, state: State) -> Update: ...


class MeasuringClient(Client, Protocol):
    """Any that is not private."""

    def measure(self, states: Mapping[int, State]) -> dict[int, Update]:
        """The batch-norm statistics of each state on its data. The keys are its own step, and multiples of it."""


def view_factors(dt_ns: int, steps_ns: Iterable[int]) -> list[int]:
    """A client can bin its frames to each of the federation's steps that is a multiple of its own."""
    return sorted({other // dt_ns for other in steps_ns if other > dt_ns and other % dt_ns == 0})
