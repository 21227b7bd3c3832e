"""What is measured in a signal, in seconds and hertz, and the tables with which that is done at one sample rate."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import ceil
from typing import Annotated, NamedTuple

import numpy as np
from numba import njit
from pydantic import Field

from fedta.encoders.fixed_point import FRACTION_BITS, MISSING, log_gain, log_powers, window_means

FINEST_PLACE = 128  # a frame is placed to within this part of its length, even between two samples
RATE_TOLERANCE = 0.02  # by which a device may be slower than it should be

Decibels = Annotated[float, Field(gt=-1000, lt=1000)]


class Band(NamedTuple):
    """A range of frequencies, and how it is measured."""

    corners_hz: tuple[float, float, float, float]  # where its weight leaves 0, reaches 1, leaves 1 and reaches 0
    frame_ns: int
    lowest_rate_hz: float  # under which it is missing


@dataclass(frozen=True)
class Analysis:
    """What is measured in each hop: the power in some bands and, if `level_ns` is not 0, the mean over that time."""

    bands: tuple[Band, ...]
    level_ns: int = 0

    @cached_property
    def longest_ns(self) -> int:
        """How far back it looks."""
        return max([self.level_ns, *(band.frame_ns for band in self.bands)])


def reaches(rate_hz: float | np.ndarray, needed_hz: float | np.ndarray) -> np.ndarray:
    """Tell whether a sample rate is as high as is needed, allowing for a clock that runs a little slowly."""
    return np.asarray(rate_hz >= (1 - RATE_TOLERANCE) * needed_hz)


class Window:
    """A Hann window of a length in time. It has a row of weights for each place of its end between two samples.

    Its width is a whole number of places, so that all rows are taken from one symmetric table.
    """

    def __init__(self, length_ns: int, rate_hz: float) -> None:
        samples = length_ns * rate_hz / 1e9
        self.length_ns, self.places = length_ns, ceil(FINEST_PLACE / samples)
        self.width, self.place_ns = round(samples * self.places), max(round(1e9 / rate_hz / self.places), 1)
        self.length = -(-self.width // self.places)  # in samples
        ages = np.arange(self.places + 1)[:, None] + self.places * np.arange(self.length)[::-1]
        from_middle = np.abs(2 * ages - self.width) // 2
        halves = 2 * np.arange(from_middle.max() + 1) + self.width % 2
        self.half = _fractions(np.cos(np.pi / 2 * np.minimum(halves / self.width, 1)) ** 2)  # from the middle outwards
        self.weights = self.half[from_middle]
        self.rounding_ns = self.place_ns * 51 // 100  # not a half, at which usual rates would have ties

    def frames(self, times_ns: np.ndarray, ends_ns: np.ndarray, start_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """Return where the frames with these ends stop among the samples, and each one's row of weights.

        Those that would begin before the signal's start are all its first whole frame, which spares them a transient.
        """
        ends_ns = np.maximum(ends_ns, start_ns + self.length_ns)
        return _placed(times_ns, ends_ns, self.rounding_ns, self.place_ns, self.places)


class Transform:
    """The FFT of one length of frame, and the weights of its bins in the bands that have this length."""

    def __init__(self, bands: dict[int, Band], frame_ns: int, rate_hz: float) -> None:
        self.numbers, self.window = list(bands), Window(frame_ns, rate_hz)
        self.size = size = max(1 << (self.window.length - 1).bit_length(), 8)
        self.sines = _fractions(np.sin(2 * np.pi * np.arange(3 * size // 4 + 1) / size))
        frequencies = np.fft.rfftfreq(size, 1 / rate_hz)
        weights = np.array([np.interp(frequencies, band.corners_hz, [0, 1, 1, 0]) for band in bands.values()])
        weights[:, [0, -1]] /= 2  # these bins have no twin at a negative frequency
        self.weights = _fractions(weights)
        used = self.weights > 0
        self.bins = np.c_[used.argmax(axis=1), len(frequencies) - used[:, ::-1].argmax(axis=1)]
        self.log_gain = log_gain(size, 3 / 8 * self.window.width / self.window.places)


class Spectrum:
    """An analysis at one sample rate. A rate of 0 stands for samples that are too few to have one."""

    def __init__(self, analysis: Analysis, rate_hz: float) -> None:
        self._analysis = analysis
        by_frame: dict[int, dict[int, Band]] = {}
        for number, band in enumerate(analysis.bands):
            if reaches(rate_hz, band.lowest_rate_hz) and band.frame_ns * rate_hz >= 2e9:
                by_frame.setdefault(band.frame_ns, {})[number] = band
        self.transforms = [Transform(bands, frame_ns, rate_hz) for frame_ns, bands in by_frame.items()]
        self.level = Window(analysis.level_ns, rate_hz) if analysis.level_ns * rate_hz >= 2e9 else None
        self.history = ceil(analysis.longest_ns * rate_hz / 1e9) + 1  # samples that a frame may need

    def measure(self, times_ns: np.ndarray, samples: np.ndarray, ends_ns: np.ndarray, start_ns: int) -> np.ndarray:
        """Return [frame, band + 1] the log powers of the frames with these ends, and last their levels.

        The samples are taken as evenly spaced, and at least `history` of them must come before each end.
        """
        found = np.full((len(ends_ns), len(self._analysis.bands) + 1), MISSING, np.int32)
        for one in self.transforms:
            frames = one.window.frames(times_ns, ends_ns, start_ns)
            logs = log_powers(samples, *frames, one.window.weights, one.sines, one.weights, one.bins)
            found[:, one.numbers] = logs - one.log_gain
        if self.level:
            found[:, -1] = window_means(samples, *self.level.frames(times_ns, ends_ns, start_ns), self.level.weights)
        elif self._analysis.level_ns:  # a slow signal has nothing to filter out
            found[:, -1] = samples[np.searchsorted(times_ns, ends_ns) - 1]
        return found


@lru_cache(maxsize=256)
def spectrum_at(analysis: Analysis, rate_hz: float) -> Spectrum:
    """Return the tables for a sample rate, which are computed once."""
    return Spectrum(analysis, rate_hz)


@njit(cache=True)
def _placed(
    times_ns: np.ndarray, ends_ns: np.ndarray, rounding_ns: int, place_ns: int, places: int
) -> tuple[np.ndarray, np.ndarray]:
    """Count the samples before each end, and the places from the last of them to the end."""
    stops, phases = np.empty_like(ends_ns), np.empty_like(ends_ns)
    stop = np.searchsorted(times_ns, ends_ns[0]) if len(ends_ns) else 0
    for frame, end_ns in enumerate(ends_ns):
        while stop < len(times_ns) and times_ns[stop] < end_ns:
            stop += 1
        stops[frame], phases[frame] = stop, min((end_ns - times_ns[stop - 1] + rounding_ns) // place_ns, places)
    return stops, phases


def _fractions(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(values * (1 << FRACTION_BITS)), np.int32)
