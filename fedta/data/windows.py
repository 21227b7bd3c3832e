"""`Windows`: a table of labelled samples, each a span of a recording, which gives their frames at any time step."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fedta.data.fingerprints import of_frames, of_images
from fedta.data.images import Images
from fedta.data.marks import MARKS
from fedta.encoders.base import Chunk
from fedta.readers.recording import Recording, Sound
from fedta.support.units import format_duration
from fedta_hardware import InputError
from fedta_sim.frames import Binned, Frames, Indices, OverlappingFrames

log = logging.getLogger(__name__)

NEGLIGIBLE_CUT = 0.005  # of the events
NO_LABEL = -1

# A sample's recording, within one of the table's sources, its label, and its times in nanoseconds. Time steps count
# from `anchor`, so that overlapping windows share them. A recording that is taken whole and unread has no times.
SPAN = np.dtype([(field, np.int64) for field in ("source", "recording", "label", "anchor", "start", "end")])
Spans = np.ndarray  # of SPAN

# Given a start, an end and a time step in nanoseconds, it returns that span of one recording as [step, channel].
Binner = Callable[[int, int, int], np.ndarray | sparse.sparray]


@dataclass(frozen=True, eq=False)
class FrameSource:
    """Numbered recordings, which are read only when frames are asked for. `fedta.data.binning` makes the usual ones."""

    # Given spans, a time step and a duration, it bins each span at its own length. Only still images need the duration.
    binned: Callable[[Spans, int, int | None], Binned]
    marks: Callable[[Spans], np.ndarray] | None = None  # where a user may have cut the recordings from others
    step_ns: int = 0  # if the recordings exist only as frames. They can be binned only at its multiples
    window_ns: int | None = None  # the length of all spans, if they are windows
    binner: Callable[[int], Binner] | None = None  # opens recording `n`, if any span of it can be binned
    images: Images | None = None
    read_late: bool = False  # a damaged recording shows only when it is binned
    moments: Callable[[Spans], np.ndarray] | None = None  # of signals, as `Windows.moments` returns them
    signals: Callable[[int], Recording] | None = None  # reads recording `n`, if the recordings are sampled signals
    sound: Callable[[int], Sound] | None = None  # likewise, if they are audio
    events: Callable[[int], Chunk] | None = None  # likewise, if they are lists of events

    def suits(self, dt_ns: int) -> bool:
        """Tell whether the recordings can be binned at this time step."""
        return dt_ns % (self.step_ns or dt_ns) == 0 and dt_ns <= (self.window_ns or dt_ns)


@dataclass(frozen=True, eq=False)
class Windows:
    """Samples, in the order of their recordings and of time. Each array has a row for each sample."""

    sources: tuple[FrameSource, ...]
    spans: Spans
    people: np.ndarray | None = None  # names, where any are known; "" where one is not
    clients: np.ndarray | None = None  # likewise, in the data of [[clients]]
    frozen: np.ndarray | None = None  # marks the test samples in which a sensor had stopped measuring

    @classmethod
    def whole(cls, source: FrameSource, labels: Indices, people: np.ndarray | None = None) -> "Windows":
        """Return a sample for each recording of the source."""
        spans = np.zeros(len(labels), SPAN)
        spans["recording"], spans["label"] = np.arange(len(labels)), labels
        return cls((source,), spans, people)

    @classmethod
    def concat(cls, parts: Sequence["Windows"]) -> "Windows":
        """Return the samples of all `parts`, in order."""
        sources = tuple(dict.fromkeys(source for part in parts for source in part.sources))
        spans = np.concatenate([part.spans for part in parts])
        numbers = [np.array([sources.index(own) for own in part.sources])[part.spans["source"]] for part in parts]
        spans["source"] = np.concatenate(numbers)

        def column(name: str, blank: str | bool) -> np.ndarray | None:
            found = [getattr(part, name) for part in parts]
            if all(own is None for own in found):
                return None
            pairs = zip(parts, found, strict=True)
            return np.concatenate([np.full(len(part), blank) if own is None else own for part, own in pairs])

        return cls(sources, spans, column("people", ""), column("clients", ""), column("frozen", False))

    def __len__(self) -> int:
        return len(self.spans)

    @cached_property
    def labels(self) -> Indices:
        """Each sample's class number, or `NO_LABEL`."""
        return self.spans["label"].copy()

    @property
    def recordings(self) -> Indices:
        """Each sample's recording, numbered from 0 throughout all sources."""
        keys = self.spans["source"] << 32 | self.spans["recording"]
        return np.unique(keys, return_inverse=True)[1]

    @property
    def window_ns(self) -> int | None:
        """The length of all samples, if they are windows."""
        return self.sources[0].window_ns

    @property
    def step_ns(self) -> int:
        """The time step of samples that exist only as frames, and otherwise 0."""
        return self.sources[0].step_ns

    @property
    def images(self) -> Images | None:
        """The samples as still images, if they are those of one set."""
        images = self.sources[0].images
        return images.select(self.spans["recording"]) if images and len(self.sources) == 1 else None

    def select(self, chosen: np.ndarray | slice) -> "Windows":
        """Return the samples that these indices, or this mask, choose. No recording is read or copied."""
        columns = (None if column is None else column[chosen] for column in (self.people, self.clients, self.frozen))
        return Windows(self.sources, self.spans[chosen], *columns)

    def at(self, dt_ns: int) -> "Windows":
        """Return the samples that can be binned at this time step, which may be none."""
        return self.select(np.array([source.suits(dt_ns) for source in self.sources])[self.spans["source"]])

    def relabelled(self, labels: Indices | int) -> "Windows":
        """Return the samples with these labels."""
        spans = self.spans.copy()
        spans["label"] = labels
        return replace(self, spans=spans)

    def renumbered(self, numbers: Sequence[int]) -> "Windows":
        """Return the samples with each label `n` changed to `numbers[n]`. Those without a label stay so."""
        return self.relabelled(np.array([*numbers, NO_LABEL])[self.labels])

    def by_source(self) -> Iterator["Windows"]:
        """Yield each run of samples that have one source, as a table with that source alone."""
        firsts = np.flatnonzero(np.diff(self.spans["source"], prepend=-1))
        for first, after in zip(firsts, [*firsts[1:], len(self)], strict=True):
            part = self.select(np.arange(first, after))
            source = self.sources[part.spans["source"][0]]
            part.spans["source"] = 0
            yield replace(part, sources=(source,))

    def frames(self, dt_ns: int, duration_ns: int | None = None, secret: bool = False) -> Binned:
        """Return event counts or graded values in bins of `dt_ns`, from each sample's start.

        The last partial bin is kept. With `duration_ns`, every sample is cut or padded to that length. A warning
        counts the events that this drops, unless the samples are `secret`, as they are under differential privacy.
        """
        frames = _joined([part.sources[0].binned(part.spans, dt_ns, duration_ns) for part in self.by_source()])
        steps = -(-(duration_ns or 0) // dt_ns)
        if duration_ns is None or (frames.lengths == steps).all():
            return frames
        assert isinstance(frames, Frames)  # windows have no other duration
        fitted = frames.with_length(steps)
        events, kept = (int(np.abs(each.counts.data).sum(dtype=np.int64)) for each in (frames, fitted))
        if events - kept > NEGLIGIBLE_CUT * events and not secret:
            log.warning(
                "Cutting %d recordings to %s drops %d of their %d events. Raise data.duration to keep them.",
                *(len(frames), format_duration(duration_ns), events - kept, events),
                extra={"topic": "cut"},  # the counts differ with the time step
            )
        return fitted

    def fingerprints(self, dt_ns: int, duration_ns: int | None) -> np.ndarray:
        """Return a hash of each sample's frames or pixels, by which a copy of it is recognised."""
        hashes = []
        for part in self.by_source():
            if images := part.images:
                hashes.append(of_images(images.pixels))
            else:
                hashes.append(of_frames(part.frames(dt_ns, duration_ns, secret=True)))
        return np.concatenate(hashes)

    def durations_ns(self, dt_ns: int) -> Indices:
        """Return each sample's own duration. That of a recording that is still unread is rounded up to this step."""
        if self.spans["end"].all():
            return np.asarray(self.spans["end"] - self.spans["start"])
        return self.frames(dt_ns, secret=True).lengths * dt_ns

    def moments(self) -> np.ndarray:
        """Return [sample, 3, column]: one value of each raw signal, its mean and its variance. It needs no encoder."""
        parts = []
        for part in self.by_source():
            if not part.sources[0].moments:
                raise InputError("these data are no signals, so they cannot help to find the signals' scales")
            parts.append(part.sources[0].moments(part.spans))
        return np.concatenate(parts)

    def marks(self) -> np.ndarray:
        """Return hashes [sample, mark] of passages, by which a sample is recognised even if it was cut elsewhere."""
        marks = np.zeros((len(self), MARKS), np.uint64)
        for number, source in enumerate(self.sources):
            own = self.spans["source"] == number
            if source.marks and own.any():
                marks[own] = source.marks(self.spans[own])
        return marks


def _joined(parts: Sequence[Binned]) -> Binned:
    if len(parts) == 1:
        return parts[0]
    separate = [part for part in parts if isinstance(part, Frames)]
    return Frames.concatenate(separate) if len(separate) == len(parts) else OverlappingFrames.concatenate(parts)
