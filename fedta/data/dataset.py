"""What every source gives: labelled recordings that can be binned at a chosen step."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fedta.units import format_duration
from fedta_hardware import InputError
from fedta_sim.frames import Frames, Indices

log = logging.getLogger(__name__)


class Recordings(ABC):
    """One split of a data set."""

    labels: Indices

    def __len__(self) -> int:
        return len(self.labels)

    def can_bin(self, dt_ns: int) -> bool:
        return True

    @abstractmethod
    def _bin(self, dt_ns: int, indices: Indices) -> Frames:
        """The chosen recordings, in that order, each at its own length."""

    def frames(self, dt_ns: int, indices: Indices | None = None, duration_ns: int | None = None) -> Frames:
        """Counts in bins of `dt_ns`, from each recording's time zero. The last partial bin is kept."""
        frames = self._bin(dt_ns, np.arange(len(self)) if indices is None else indices)
        if duration_ns is None:
            return frames
        fitted = frames.with_length(-(-duration_ns // dt_ns))
        events = int(frames.channel_totals().sum())
        if dropped := events - int(fitted.channel_totals().sum()):
            log.warning(
                "Cutting %d recordings to %s drops %d of their %d events. Raise data.duration to keep them.",
                *(len(frames), format_duration(duration_ns), dropped, events),
            )
        return fitted


class FrameRecordings(Recordings):
    """Recordings that come already binned, at `dt_ns`."""

    def __init__(self, frames: Frames, labels: Indices, dt_ns: int) -> None:
        self._frames, self.labels, self.dt_ns = frames, labels, dt_ns

    def can_bin(self, dt_ns: int) -> bool:
        return dt_ns % self.dt_ns == 0

    def _bin(self, dt_ns: int, indices: Indices) -> Frames:
        return self._frames.select(indices).coarsen(whole_factor(dt_ns, self.dt_ns))


def whole_factor(dt_ns: int, frames_dt_ns: int) -> int:
    if dt_ns % frames_dt_ns:
        raise InputError(
            f"frames of {format_duration(frames_dt_ns)} cannot be split into steps of "
            f"{format_duration(dt_ns)}. Use events, or frames whose step divides that one."
        )
    return dt_ns // frames_dt_ns


@dataclass(frozen=True, eq=False)
class Dataset:
    """A split is None where the source lacks it: scoring needs no training data."""

    name: str
    shape: tuple[int, ...]  # of one step
    classes: tuple[str, ...]
    train: Recordings | None
    test: Recordings | None

    def split(self, name: str) -> Recordings:
        recordings: Recordings | None = getattr(self, name)
        if recordings is None or not len(recordings):
            raise InputError(f"{self.name} has no {name} samples")
        return recordings
