"""Recordings that are lists of events, and binning them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from typing_extensions import override

from fedta.data.cache import cached_frames
from fedta.data.cut_recordings import Binner
from fedta.data.dataset import Recordings
from fedta.data.passages import Passages
from fedta.readers.limits import check_steps
from fedta_sim.frames import Frames, Indices

CACHE_BLOCK = 64  # recordings in one file of the cache


class Events(NamedTuple):
    """One recording, as the time and the channel of each event."""

    times_ns: Indices
    channels: Indices
    duration_ns: int = 0  # where it is not known, the recording ends with its last event


def bin_events(events: Events, channels: int, dt_ns: int) -> Frames:
    """Count one recording's events in bins of `dt_ns`. Even an empty recording gets one time step."""
    steps = events.times_ns // dt_ns
    length = max(int(steps.max(initial=0)) + 1, -(-events.duration_ns // dt_ns))
    check_steps((length - 1) * dt_ns, dt_ns, "a recording")
    counts = sparse.coo_array((np.ones(len(steps), np.int32), (steps, events.channels)), (length, channels))
    return Frames.from_rows(counts, [length])


def span_binner(events: Events, channels: int) -> Binner:
    """Return a function that counts the events of any span of this recording."""
    order = events.times_ns.argsort(stable=True)
    times_ns, places = events.times_ns[order], events.channels[order]

    def binned(start_ns: int, end_ns: int, dt_ns: int) -> sparse.sparray:
        within = slice(*np.searchsorted(times_ns, [start_ns, end_ns]))
        steps, shape = (times_ns[within] - start_ns) // dt_ns, (-(-(end_ns - start_ns) // dt_ns), channels)
        return sparse.coo_array((np.ones(len(steps), np.int32), (steps, places[within])), shape)

    return binned


class EventRecordings(Recordings):
    """Recordings that `read(i)` returns one by one, so that only one is held as events at a time.

    With `stamp(i)`, a text that changes whenever recording `i` does, the frames are cached on disk.
    """

    passages: Callable[[int], Passages] | None = None  # of recording `i`, where a user may have cut it from another

    def __init__(
        self, read: Callable[[int], Events], labels: Indices, channels: int, stamp: Callable[[int], str] | None = None
    ) -> None:
        self.read, self.labels, self.channels, self.stamp = read, labels, channels, stamp

    @override
    def binned(self, dt_ns: int, indices: Indices, duration_ns: int | None) -> Frames:
        if self.stamp is None:
            return self._parse(dt_ns, indices)
        ordered, back = np.unique(indices, return_inverse=True)
        blocks, parts = ordered // CACHE_BLOCK, []
        for block in np.unique(blocks):
            members = np.arange(block * CACHE_BLOCK, min((block + 1) * CACHE_BLOCK, len(self)))
            key = "\n".join([str(dt_ns), *map(self.stamp, members)])
            frames = cached_frames(key, partial(self._parse, dt_ns, members))
            parts.append(frames.select(ordered[blocks == block] % CACHE_BLOCK))
        frames = Frames.concatenate(parts)
        return frames if np.array_equal(ordered, indices) else frames.select(back)

    def _parse(self, dt_ns: int, indices: Indices) -> Frames:
        return Frames.concatenate([bin_events(self.read(index), self.channels, dt_ns) for index in indices])
