"""What loading any kind of recording shares: reading each once before training, and encoding spans of it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from fedta.data import Reading
from fedta.data.binning import from_spans
from fedta.data.dataset import Dataset
from fedta.data.discretion import tellable
from fedta.data.files.folders import RecordingFile
from fedta.data.files.samples import SamplePlan
from fedta.data.loader.bursts import thinned
from fedta.data.passages import Passages
from fedta.data.windows import Binner, Windows
from fedta.encoders.base import Chunk, Steps
from fedta.readers import Recording
from fedta.readers.limits import check_size
from fedta.readers.notes import Note, log_notes, summarised
from fedta.readers.recording import TableSummary, Timing
from fedta.support.units import format_duration

log = logging.getLogger(__name__)

HELD_BYTES = 1 << 30  # stay in memory, so that they are not read again for each time step
SHORT = "are shorter than one time step"


class Loader:
    """Loads the recordings of one data set, which it knows by their numbers. A subclass knows one kind of recording."""

    def __init__(self, name: str, files: Sequence[RecordingFile], reading: Reading) -> None:
        self.name, self.files, self.reading = name, files, reading
        self.options = reading.read_options  # as they were before anything was found in the data
        self.notes: list[tuple[str, Note]] = []  # each with its recording's name
        self.table: TableSummary | None = None  # of the first training recording
        self.most_events: int | None = None  # in a time step of a training sample, if some have a burst
        self._held, self._held_bytes = dict[int, Recording](), 0

    def read(self, index: int) -> Recording:
        """Read a recording, and check it."""
        return replace(self.files[index].read(self.options), source=self.files[index].name)

    def encoded(self, recording: Recording, span_ns: tuple[int, int] | None = None) -> Chunk:
        """Pass a recording through the encoder or, with times from zero and as if there were no more, a span of it."""
        raise NotImplementedError

    def passages(self, index: int) -> Passages:
        """Return the passages of a recording's raw values. Encoded ones would depend on where it begins."""
        raise NotImplementedError

    def survey(self) -> list[Timing]:
        """Read every recording, so that a bad one is found before training, and return what is needed to cut them."""
        timings = [recording.timing for recording in self.read_all()]
        self.log_notes()
        return timings

    def fit(self, plan: SamplePlan) -> None:
        """Find from these samples what the encoder lacks."""

    def dataset(self, plan: SamplePlan) -> Dataset:
        """Return the data set with these samples."""
        shape, tables = self.reading.encoder.shape or self.reading.shape, (self.table,) if self.table else ()
        assert shape is not None
        self.reading = replace(self.reading, shape=shape)
        train, test, validation = (self.windows(plan, split) or None for split in ("train", "test", "validation"))
        dataset = Dataset(self.name, shape, plan.classes, train, test, validation, reading=self.reading, tables=tables)
        return replace(dataset, trainees=tuple({file.person: 0 for file in self.files if file.person and file.trains}))

    def windows(self, plan: SamplePlan, split: str) -> Windows:
        """Return the samples of one split."""
        binner, window_ns = partial(self.binner, split), self.reading.selection.window_ns
        return from_spans(plan.splits[split], binner, window_ns, self.passages, plan.people_of(split))

    def binner(self, split: str, index: int) -> Binner:
        """Return the function that gives the input for any span of a recording."""
        if self.is_private(index):
            return partial(self._alone, self.recording(index))
        return partial(self._steps, self.reading.encoder.in_order(self.output(split, index)))

    def output(self, split: str, index: int) -> Chunk:
        """Return a whole recording after the encoder. For training, any burst of events is thinned."""
        output = self.encoded(self.recording(index))
        if self.most_events and split == "train":
            return thinned(output, self.reading.dt_ns, self.most_events)
        return output

    def is_private(self, index: int) -> bool:
        """Tell whether a recording is private. The test set is public, and is read as `fedta simulate` will read it."""
        return self.reading.private and self.files[index].split != "test"

    def recording(self, index: int) -> Recording:
        """Return a recording, from memory if it is still there."""
        return self._held.get(index) or self.read(index)

    def read_all(self) -> Iterator[Recording]:
        """Yield every recording, gather the notes on them, and keep those that fit in memory."""
        if len(self.files) >= 1000:
            log.info("Reading %d recordings", len(self.files))
        dt_ns, steps = self.reading.dt_ns, 0
        for index, file in enumerate(self.files):
            recording = self.read(index)
            self.notes += [(file.name, note) for note in recording.notes]
            if 1 < recording.timing.duration_ns < dt_ns:
                self.notes.append((file.name, Note(SHORT, (format_duration(dt_ns),), hint="Check their time unit.")))
            steps += -(-recording.timing.duration_ns // dt_ns)
            check_size(file.name, steps=steps)
            if self.has_room_for(recording.times_ns, recording.values, recording.lines, *(recording.events or ())):
                self._held[index] = recording
            if not self.table and (file.trains or index == len(self.files) - 1):
                self.table = recording.table
            yield recording

    def has_room_for(self, *arrays: object) -> bool:
        """Count these arrays as held in memory, and tell whether all so far fit."""
        self._held_bytes += sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))
        return self._held_bytes <= HELD_BYTES

    def log_notes(self) -> None:
        """Log the notes so far, and forget them."""
        log_notes(self.name, summarised(tellable(self.notes, self.files, self.reading), len(self.files)))
        self.notes = []

    def _alone(self, recording: Recording, start_ns: int, end_ns: int, dt_ns: int) -> Steps:
        """Encode a span as a stream of its own, since one private sample must not change another's input."""
        output = self.encoded(recording, (start_ns, end_ns))
        return self._steps(self.reading.encoder.in_order(output), 0, end_ns - start_ns, dt_ns)

    def _steps(self, output: Chunk, start_ns: int, end_ns: int, dt_ns: int) -> Steps:
        edges_ns = np.append(np.arange(start_ns, end_ns, dt_ns), end_ns)  # the last step may be shorter
        return self.reading.encoder.steps(output, edges_ns, prod(self.reading.shape or ()))
