"""Recordings that are lists of events, and binning them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedta.data.dataset import Recordings
from fedta.units import format_duration
from fedta_hardware import InputError
from fedta_sim.frames import Frames, Indices

MAX_STEPS = 1_000_000


class Events(NamedTuple):
    times_ns: Indices
    channels: Indices
    duration_ns: int = 0  # where it is not known, the recording ends with its last event


def bin_events(events: Events, channels: int, dt_ns: int) -> Frames:
    """One recording. Even an empty one has a step."""
    steps = events.times_ns // dt_ns
    length = max(int(steps.max(initial=0)) + 1, -(-events.duration_ns // dt_ns))
    if length > MAX_STEPS:
        raise InputError(
            f"a recording has {length:,} steps of {format_duration(dt_ns)}, and the limit is {MAX_STEPS:,}. "
            "Check data.dt and the unit of the times."
        )
    counts = sparse.coo_array((np.ones(len(steps), np.int32), (steps, events.channels)), (length, channels))
    return Frames.from_rows(counts, [length])


class EventRecordings(Recordings):
    """`read(i)` gives recording `i`, so that only one is held as events at a time."""

    def __init__(self, read: Callable[[int], Events], labels: Indices, channels: int) -> None:
        self.read, self.labels, self.channels = read, labels, channels

    def _bin(self, dt_ns: int, indices: Indices) -> Frames:
        return Frames.concatenate([bin_events(self.read(index), self.channels, dt_ns) for index in indices])
