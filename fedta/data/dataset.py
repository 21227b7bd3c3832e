"""What every source returns: labelled recordings that can be binned at a chosen time step."""

import logging
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, field

import numpy as np
from typing_extensions import override

from fedta.data import Reading
from fedta.data.fingerprints import of_frames
from fedta.data.truth import Truth
from fedta.readers.recording import TableSummary
from fedta.support.units import format_duration
from fedta_hardware import InputError
from fedta_sim.frames import Binned, Frames, Indices

log = logging.getLogger(__name__)


class Recordings(ABC):
    """One split of a data set. A subclass sets `labels`, each recording's class number, and defines `binned`."""

    labels: Indices
    people: np.ndarray | None = None  # each recording's person, where that is known
    validation: "Recordings | None" = None  # of a training split, if the data come with their own
    client: str = ""  # the one that holds them, if they are the test data of one of the [[clients]]

    def __len__(self) -> int:
        return len(self.labels)

    def at(self, dt_ns: int) -> "Recordings | None":
        """Return the recordings that can be binned at this time step, or None if none can."""
        return self

    def truth(self) -> Truth:
        """Return what predictions for these recordings are scored against."""
        return Truth(self.labels, self.people)

    def fingerprints(self, dt_ns: int, duration_ns: int | None) -> np.ndarray:
        """Return a hash of each recording's frames, by which a copy of it is recognised."""
        return of_frames(self.frames(dt_ns, duration_ns=duration_ns, secret=True))

    def renumbered(self, numbers: Indices) -> "Recordings":
        """Return a copy in which label `n` is changed to `numbers[n]`."""
        changed = copy(self)
        changed.labels = numbers[self.labels]
        changed.validation = self.validation and self.validation.renumbered(numbers)
        return changed

    @abstractmethod
    def binned(self, dt_ns: int, indices: Indices, duration_ns: int | None) -> Binned:
        """Bin the recordings at `indices`, in that order, each at its own length.

        `duration_ns` matters only to still images, which are shown for that long.
        """

    def frames(
        self, dt_ns: int, indices: Indices | None = None, duration_ns: int | None = None, secret: bool = False
    ) -> Binned:
        """Return event counts or graded values in bins of `dt_ns`, from each recording's time zero.

        The last partial bin is kept. With `duration_ns`, every recording is cut or padded to that length. A warning
        counts the events that this drops, unless the recordings are `secret`, as they are under differential privacy.
        """
        frames = self.binned(dt_ns, np.arange(len(self)) if indices is None else indices, duration_ns)
        if duration_ns is None or (frames.lengths == (steps := -(-duration_ns // dt_ns))).all():
            return frames
        assert isinstance(frames, Frames)  # windows have no other duration
        fitted, events = frames.with_length(steps), int(np.abs(frames.counts.data).sum(dtype=np.int64))
        if not secret and (dropped := events - int(np.abs(fitted.counts.data).sum(dtype=np.int64))):
            log.warning(
                "Cutting %d recordings to %s drops %d of their %d events. Raise data.duration to keep them.",
                *(len(frames), format_duration(duration_ns), dropped, events),
            )
        return fitted


class SteppedRecordings(Recordings):
    """Recordings that exist only at the time step `dt_ns`, and can be binned only at its multiples."""

    dt_ns: int

    @override
    def at(self, dt_ns: int) -> Recordings | None:
        return None if dt_ns % self.dt_ns else self


class FrameRecordings(SteppedRecordings):
    """Recordings that are held in memory as frames."""

    test_people_are_new = False  # of a training split: the test split names its people, and they are others

    def __init__(self, frames: Frames, labels: Indices, dt_ns: int, people: np.ndarray | None = None) -> None:
        self._frames, self.labels, self.dt_ns, self.people = frames, labels, dt_ns, people

    @override
    def binned(self, dt_ns: int, indices: Indices, duration_ns: int | None) -> Frames:
        return self._frames.select(indices).coarsen(whole_factor(dt_ns, self.dt_ns))


def whole_factor(dt_ns: int, frames_dt_ns: int) -> int:
    """Return how many frames make one time step of `dt_ns`. Raise InputError if that is not a whole number."""
    if dt_ns % frames_dt_ns:
        raise InputError(
            f"frames of {format_duration(frames_dt_ns)} cannot be split into steps of "
            f"{format_duration(dt_ns)}. Use events, or frames whose step divides that one."
        )
    return dt_ns // frames_dt_ns


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set's shape, class names and splits. A split is None where the source lacks it."""

    name: str
    shape: tuple[int, ...]  # of one time step
    classes: tuple[str, ...]
    train: Recordings | None
    test: Recordings | None
    shape_is_least: bool = field(default=False, kw_only=True)  # found from the events: the sensor may be larger
    reading: Reading | None = field(default=None, kw_only=True)  # completed with what was found in the data
    tables: tuple[TableSummary, ...] = field(default=(), kw_only=True)  # each client's first
    dead_columns: tuple[str, ...] = field(default=(), kw_only=True)  # signals that no training recording gave a scale
    testers: tuple[str, ...] = field(default=(), kw_only=True)  # the clients that have only test data

    def split(self, name: str) -> Recordings:
        """Return the split called "train" or "test". Raise InputError if it has no samples."""
        recordings: Recordings | None = getattr(self, name)
        if recordings is None or not len(recordings):
            raise InputError(f"{self.name} has no {name} samples")
        return recordings
