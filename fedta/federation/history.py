"""The record of a round. It stands apart from the round loop so that reading a run's results needs no torch."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class RoundRecord:
    """What happened in one round. The last three fields are set only for a federation across machines."""

    round: int  # counted from 1
    seconds: float
    clients: dict[str, dict[str, float]]  # the metrics that each client reported, by name; empty ones if masked
    validation: dict[str, float] = field(default_factory=dict)  # the accuracy, by resolution
    group: dict[str, float] | None = None  # the mean loss, the total cost, and the scores on all held-out samples
    left_out: dict[str, str] | None = None  # the reason, by client
    sent_bytes: int | None = None
    received_bytes: int | None = None

    def as_json(self) -> dict[str, Any]:
        """Return it as files store it. `RoundRecord(**stored)` reads it back."""
        return {name: value for name, value in asdict(self).items() if value is not None}
