"""What the round loop needs from a client, however a message reaches it."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isfinite
from typing import Protocol

from fedta.neurons.base import State, all_finite


@dataclass(frozen=True, eq=False)
class Update:
    state: State
    samples: int
    metrics: dict[str, float]


class Member(Protocol):
    name: str
    dt_ns: int


class Client(Member, Protocol):
    def train(self, round_index: int, state: State) -> Update: ...


def fault_of(update: Update) -> str | None:
    # A NaN voltage never fires, so the weights can be lost while the loss still looks well.
    sound = all(map(isfinite, update.metrics.values())) and all_finite(update.state)
    return None if sound else "turned NaN"


def view_factors(dt_ns: int, steps_ns: Iterable[int]) -> list[int]:
    """A client can bin its frames to each of the federation's steps that is a multiple of its own."""
    return sorted({other // dt_ns for other in steps_ns if other > dt_ns and other % dt_ns == 0})
