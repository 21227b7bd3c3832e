"""Collecting recordings of sampled values, which are signals or the bands of audio, into a data set."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.files.folders import RecordingFile
from fedta.data.files.samples import plan_samples
from fedta.data.passages import Passages, of_tracks
from fedta.data.windows import Binner
from fedta.encoders.means import step_edges, step_means
from fedta.readers.limits import check_size
from fedta.readers.notes import Note, log_notes, summarised
from fedta.readers.recording import Sound, TableSummary, Timing
from fedta.support.units import format_duration
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

HELD_BYTES = 1 << 30  # stay in memory, so that they are not read again for each time step
SHORT = "are shorter than one time step"


class Track(NamedTuple):
    """Signals that were sampled at the same times."""

    times_ns: Indices
    values: np.ndarray  # [sample, column]


@dataclass(frozen=True, eq=False)
class Sampled:
    """One recording's values, before they are encoded. The tracks' columns, side by side, are the channels."""

    tracks: Sequence[Track]
    timing: Timing
    notes: tuple[Note, ...] = ()
    table: TableSummary | None = None
    hold: bool = False  # whether a value lasts until the next, or changes towards it
    sound: Sound | None = None  # from which the values were made


Kind = TypeVar("Kind", bound=Sampled)


def span_means(tracks: Sequence[Track], span_ns: Sequence[int], hold: bool) -> np.ndarray:
    """Return each channel's mean over each time step of a span, which is its start, its end and the step."""
    edges = step_edges(*span_ns)
    return np.hstack([step_means(*track, edges, hold) for track in tracks])


class GradedFiles(Generic[Kind]):
    """Reads every recording once, so that a bad one is found before training, and keeps those that fit in memory."""

    def __init__(
        self, name: str, recordings: Sequence[RecordingFile], read: Callable[[RecordingFile], Kind], reading: Reading
    ) -> None:
        self.name, self.recordings, self._read = name, recordings, read
        self._held, self._table = dict[int, Kind](), tuple[TableSummary, ...]()
        notes, timings, size, steps = list[tuple[str, Note]](), [], 0, 0
        if len(recordings) >= 1000:
            log.info("Reading %d recordings", len(recordings))
        short = Note(SHORT, (format_duration(reading.dt_ns),), hint="Check their time unit.")
        for index, recording in enumerate(recordings):
            timings.append((sampled := read(recording)).timing)
            is_short = 0 < sampled.timing.duration_ns < reading.dt_ns
            notes += [(recording.name, note) for note in (*sampled.notes, *[short] * is_short)]
            steps += sampled.timing.duration_ns // reading.dt_ns
            check_size(recording.name, 0, 0, steps)
            if (size := size + sum(track.values.nbytes for track in sampled.tracks)) <= HELD_BYTES:
                self._held[index] = sampled
            if sampled.table and not self._table and (recording.trains or index == len(recordings) - 1):
                self._table = (sampled.table,)
        self.plan = plan_samples(name, recordings, timings, reading)
        log_notes(name, summarised(notes, len(recordings)))

    def sampled(self, index: int) -> Kind:
        """Return a recording's values."""
        return self._held.get(index) or self._read(self.recordings[index])

    def dataset(
        self, reading: Reading, binner: Callable[[int], Binner], passages: Callable[[int], Passages] | None = None
    ) -> Dataset:
        """Return the data set whose recording `n` is encoded by `binner(n)`, and recognised by `passages(n)`."""
        assert reading.shape is not None
        passages = passages or (lambda index: of_tracks(self.sampled(index).tracks))
        train, test, held = (
            self.plan.windows(split, binner, reading, passages) for split in ("train", "test", "validation")
        )
        return Dataset(
            self.name, reading.shape, self.plan.classes, train, test, held, reading=reading, tables=self._table
        )
