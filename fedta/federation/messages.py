"""What the round loop needs from a client, however a message reaches it."""

from dataclasses import dataclass
from typing import Protocol

from fedta.neurons.base import State


@dataclass(frozen=True, eq=False)
class Update:
    state: State  # at the client's own step
    samples: int
    metrics: dict[str, float]


class Client(Protocol):
    name: str
    dt_ns: int

    def train(self, round_index: int, state: State) -> Update: ...
