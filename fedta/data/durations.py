"""How long the clients' recordings are. Time constants and delays that the user left unset are derived from this."""

import logging
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fedta.data.batches import Samples
from fedta.support.units import format_duration

log = logging.getLogger(__name__)

SUSPECT_RATIO = 1.8  # frames that are read at the wrong step are off by a factor of 2 or more


class Durations(NamedTuple):
    """One client's time step, and the median and the longest duration of its recordings."""

    dt_ns: int
    typical_ns: int
    longest_ns: int

    @classmethod
    def of(cls, samples: Samples, dt_ns: int) -> Self:
        """Measure the durations of samples that were binned at `dt_ns`."""
        return cls(dt_ns, int(np.median(samples.lengths * dt_ns)), int(samples.lengths.max()) * dt_ns)


def overall(clients: Sequence[Durations]) -> tuple[int, int]:
    """Return the federation's typical and longest duration.

    The typical one is taken from the first client with the finest time step, which measures it most precisely.
    """
    finest = min(clients, key=lambda client: client.dt_ns)
    return finest.typical_ns, max(client.longest_ns for client in clients)


def warn_if_unlike(clients: Sequence[Durations]) -> None:
    """Warn if the clients' typical durations differ so much that a time unit or a time step is probably wrong."""
    short, long = min(clients, key=lambda client: client.typical_ns), max(clients, key=lambda client: client.typical_ns)
    if long.typical_ns - long.dt_ns >= SUSPECT_RATIO * (short.typical_ns - short.dt_ns) > 0:
        log.warning(
            "Recordings last about %s on a client at %s, but %s on one at %s. Check the time units; and where "
            "frames are finer than their client's step, give the frames' step as data_dt or --data-dt.",
            *map(format_duration, (long.typical_ns, long.dt_ns, short.typical_ns, short.dt_ns)),
        )


def unlike_the_run(typical_ns: int, dt_ns: int, run_ns: int) -> str | None:
    """Describe a latecomer whose recordings are far longer or shorter than the run's, in words that follow its name."""
    if SUSPECT_RATIO * typical_ns > run_ns and typical_ns - dt_ns < SUSPECT_RATIO * run_ns:
        return None
    return (
        f"has recordings of about {format_duration(typical_ns)}, and the model is learning from ones of about "
        f"{format_duration(run_ns)}. Check --time-unit and --data-dt, or cut the recordings to that length."
    )
