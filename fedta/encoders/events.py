"""Events need no encoding: the input is each channel's count in each time step."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from typing_extensions import override

from fedta.encoders.base import Chunk, Encoder, Steps


@dataclass(frozen=True)
class EventEncoder(Encoder):
    """Counts the events of a sensor that sends some. Data that are already frames have this encoder too."""

    kind, takes = "events", "events"

    @override
    def steps(self, output: Chunk, edges_ns: np.ndarray, channels: int) -> Steps:
        return step_counts(output, edges_ns, channels)


def step_counts(events: Chunk, edges_ns: np.ndarray, channels: int) -> Steps:
    """Return the counts [step, channel] of events, which are in order of time, between each two edges."""
    bounds = np.searchsorted(events.times_ns, edges_ns)
    steps = np.repeat(np.arange(len(edges_ns) - 1), np.diff(bounds))
    places = steps, events.values[bounds[0] : bounds[-1]]
    return sparse.coo_array((np.ones(len(steps), np.int32), places), (len(edges_ns) - 1, channels))
