"""Encoders that take a recording in pieces. Each keeps only what the time steps that are still open need."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fedta.encoders.delta import crossings
from fedta.encoders.means import step_means
from fedta_hardware.inputs import DeltaEncoder
from fedta_sim.frames import Indices


class StepEncoder(ABC):
    """Turns samples, which are added in order of time, into the input of each time step."""

    @abstractmethod
    def add(self, times_ns: Indices, samples: np.ndarray) -> None:
        """Take the next samples."""

    @abstractmethod
    def steps(self, edges_ns: Indices) -> np.ndarray:
        """Return the input [step, channel] between these edges, and forget what came before the last."""


class MeanSteps(StepEncoder):
    """Gives the mean of sampled values over each step, as graded input."""

    def __init__(self, channels: int, encode: Callable[[np.ndarray], np.ndarray], hold: bool) -> None:
        self._encode, self._hold = encode, hold
        self._times_ns, self._values = np.zeros(0, np.int64), np.zeros((0, channels))

    def add(self, times_ns: Indices, samples: np.ndarray) -> None:
        """Take the next values [sample, channel]."""
        self._times_ns, self._values = np.r_[self._times_ns, times_ns], np.concatenate([self._values, samples])

    def steps(self, edges_ns: Indices) -> np.ndarray:
        """Return the levels between these edges. The last sample before the next step is kept, to interpolate from."""
        means = step_means(self._times_ns, self._values, edges_ns, self._hold)
        kept = max(int(np.searchsorted(self._times_ns, edges_ns[-1])) - 1, 0)
        self._times_ns, self._values = self._times_ns[kept:], self._values[kept:]
        return self._encode(means)


class EventSteps(StepEncoder):
    """Counts events in each step."""

    def __init__(self, channels: int) -> None:
        self._channels = channels
        self._times_ns, self._places = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def add(self, times_ns: Indices, samples: np.ndarray) -> None:
        """Take the next events, each as the number of its channel."""
        self._times_ns, self._places = np.r_[self._times_ns, times_ns], np.r_[self._places, samples]

    def steps(self, edges_ns: Indices) -> np.ndarray:
        """Return the counts between these edges."""
        steps, count = np.searchsorted(edges_ns, self._times_ns, side="right") - 1, len(edges_ns) - 1
        bins = (steps * self._channels + self._places)[(steps >= 0) & (steps < count)]
        self._times_ns, self._places = self._times_ns[steps == count], self._places[steps == count]
        return np.bincount(bins, minlength=count * self._channels).reshape(count, -1)


class DeltaSteps(EventSteps):
    """Delta-modulates sampled values, and counts the events in each step."""

    def __init__(self, encoder: DeltaEncoder) -> None:
        super().__init__(2 * len(encoder.columns))
        self._thresholds, self._levels = np.array(encoder.thresholds), [0] * len(encoder.columns)
        self._first = np.full(len(encoder.columns), np.nan)
        self._last_ns, self._last = np.zeros(0, np.int64), np.zeros((0, len(encoder.columns)))

    def add(self, times_ns: Indices, samples: np.ndarray) -> None:
        """Take the next values [sample, column]. A column may be NaN until its first value."""
        first = samples[np.isfinite(samples).argmax(axis=0), np.arange(samples.shape[1])]
        self._first = np.where(np.isnan(self._first), first, self._first)
        times_ns, samples = np.r_[self._last_ns, times_ns], np.concatenate([self._last, samples])
        heights = np.nan_to_num((samples - self._first) / self._thresholds)
        for column, level in enumerate(self._levels):
            event_times, rises, self._levels[column] = crossings(times_ns, heights[:, column].copy(), level)
            super().add(event_times, rises.astype(np.int64) * len(self._levels) + column)
        self._last_ns, self._last = times_ns[-1:], samples[-1:]
