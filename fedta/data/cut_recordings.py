"""Samples that are spans of longer recordings, and binning them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import sparse
from typing_extensions import override

from fedta.data.cutting import Spans
from fedta.data.dataset import Recordings
from fedta.data.passages import Passages
from fedta.data.truth import Truth
from fedta.support.units import format_duration
from fedta_hardware import InputError
from fedta_sim.frames import Binned, Frames, Indices, OverlappingFrames

# Given a start, an end and a time step in nanoseconds, it returns that span of one recording as [step, channel].
Binner = Callable[[int, int, int], np.ndarray | sparse.sparray]


@dataclass(eq=False)
class CutRecordings(Recordings):
    """Samples that are spans of recordings. `binner(n)` opens recording `n`."""

    cuts: Spans
    labels: Indices
    binner: Callable[[int], Binner]
    people: np.ndarray | None = None
    window_ns: int | None = None  # the length of all samples, if they are windows
    validation: Recordings | None = None
    passages: Callable[[int], Passages] | None = None  # of recording `n`, by which a copy of it is found
    frozen: np.ndarray | None = None  # marks the test samples in which a sensor had stopped measuring

    def is_one_recording(self) -> bool:
        """Tell whether all samples are cut from the same recording."""
        return not np.ptp(self.cuts["recording"])

    @override
    def truth(self) -> Truth:
        return Truth(self.labels, self.people, self.cuts)

    @override
    def at(self, dt_ns: int) -> Recordings | None:
        return None if self.window_ns and self.window_ns < dt_ns else self

    @override
    def binned(self, dt_ns: int, indices: Indices, duration_ns: int | None) -> Binned:
        if self.window_ns and self.window_ns < dt_ns:
            window, step = format_duration(self.window_ns), format_duration(dt_ns)
            raise InputError(f"a window of {window} is shorter than a time step of {step}. Use a shorter step.")
        cuts = self.cuts[indices]
        _, first, stretch = np.unique(cuts[["recording", "anchor"]], return_index=True, return_inverse=True)
        ends, parts = np.zeros(len(first), np.int64), []
        np.maximum.at(ends, stretch, cuts["end"])
        for recording, numbers in groupby(range(len(first)), lambda number: int(cuts["recording"][first[number]])):
            binner = self.binner(recording)
            for number in numbers:
                rows = binner(int(cuts["anchor"][first[number]]), int(ends[number]), dt_ns)
                parts.append(Frames.from_rows(rows, rows.shape[:1]))
        stretches = Frames.concatenate(parts)
        if not self.window_ns:
            return stretches.select(stretch)
        starts = stretches.starts[stretch] + (cuts["start"] - cuts["anchor"]) // dt_ns
        return OverlappingFrames(stretches.counts, starts, np.full(len(cuts), self.window_ns // dt_ns))
