"""How long the clients' recordings are. Unset time constants and delays follow from it."""

import logging
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fedta.data.batches import Samples
from fedta.support.units import format_duration

log = logging.getLogger(__name__)

SUSPECT_RATIO = 1.8  # frames that are read at the wrong step are off by a factor of 2 or more


class Durations(NamedTuple):
    dt_ns: int
    typical_ns: int
    longest_ns: int

    @classmethod
    def of(cls, samples: Samples, dt_ns: int) -> Self:
        return cls(dt_ns, int(np.median(samples.lengths * dt_ns)), int(samples.lengths.max()) * dt_ns)


def overall(clients: Sequence[Durations]) -> tuple[int, int]:
    """The typical duration, which the first of the finest clients knows best, and the longest."""
    finest = min(clients, key=lambda own: own.dt_ns)
    return finest.typical_ns, max(own.longest_ns for own in clients)


def warn_if_unlike(clients: Sequence[Durations]) -> None:
    short, long = min(clients, key=lambda own: own.typical_ns), max(clients, key=lambda own: own.typical_ns)
    if long.typical_ns - long.dt_ns >= SUSPECT_RATIO * (short.typical_ns - short.dt_ns) > 0:
        log.warning(
            "Recordings last about %s on a client at %s, but %s on one at %s. Check the time units; and where "
            "frames are finer than their client's step, give their own as data_dt or --data-dt.",
            *map(format_duration, (long.typical_ns, long.dt_ns, short.typical_ns, short.dt_ns)),
        )
