"""Finding the few recordings that have a burst of events, and thinning it, so that it sets no scale."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.encoders.base import Chunk
from fedta.encoders.outliers import far_larger
from fedta.readers.limits import check_size
from fedta.readers.notes import Note
from fedta.support.units import format_duration

BURST = 30  # times the busiest step of the other recordings
SILENT = Note("hold no events")


class Bursts:
    """Takes the events of each recording in turn, and remembers its busiest time step."""

    def __init__(self, reading: Reading) -> None:
        self._dt_ns, self._thins = reading.dt_ns, not reading.private
        self._files, self._counts, self._notes, self._events = list[RecordingFile](), list[int](), list[Note](), 0

    def add(self, file: RecordingFile, times_ns: np.ndarray, line: Callable[[int], int | None] | None = None) -> None:
        """Take the next recording's times of events. `line(n)` is where event `n` stands in its file."""
        self._events += len(times_ns)
        check_size(file.name, events=self._events)
        steps = times_ns // self._dt_ns
        counts = np.bincount(steps, minlength=1)
        subject = f"{counts.max():,} events at {format_duration(int(counts.argmax()) * self._dt_ns)}"
        place = line(int(np.argmax(steps == counts.argmax()))) if line and len(steps) else None
        hint = "Delete those events if they are a fault."
        if self._thins:
            hint += " Training thins them to the usual most."
        self._files.append(file)
        self._counts.append(int(counts.max()))
        self._notes.append(Note("have a burst in one time step", (subject,), place, hint))

    def found(self) -> tuple[int | None, list[tuple[str, Note]]]:
        """Return the most events to which a training step is thinned, or None, and notes with recordings' names."""
        counts, labels = np.array(self._counts), [file.label for file in self._files]
        training = np.array([file.trains for file in self._files])
        # Test recordings are named too, but must not change how the training recordings are read.
        bursts = np.zeros_like(training)
        bursts[training] = far_larger(counts[training], list(compress(labels, training)), BURST)
        names = [file.name for file in self._files]
        notes = [(name, SILENT) for name in compress(names, counts == 0)]
        notes += compress(zip(names, self._notes, strict=True), bursts | far_larger(counts, labels, BURST))
        return int(counts[training & ~bursts].max()) if bursts.any() and self._thins else None, notes


def thinned(events: Chunk, dt_ns: int, most: int) -> Chunk:
    """Return the events with at most `most` in each time step, chosen evenly from those that it has."""
    steps = events.times_ns // dt_ns
    kept = np.ones(len(steps), bool)
    for step in np.flatnonzero(np.bincount(steps) > most):
        members = np.flatnonzero(steps == step)
        kept[members] = False
        kept[members[np.linspace(0, len(members) - 1, most).astype(int)]] = True
    return events.select(kept)
