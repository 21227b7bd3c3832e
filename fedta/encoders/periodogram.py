"""The spectra of training samples, from which an encoder is chosen and fitted. The encoders themselves use none."""

from typing import NamedTuple

import numpy as np
from scipy import fft

LEAST_ROWS, MOST_ROWS = 4, 1 << 13  # of a sample that are analysed
# One grid of eighths of an octave serves every sample rate, so that clients can add up what they find.
GRID_HZ = np.exp2(np.arange(-48, 153) / 8)


class Periodogram(NamedTuple):
    """How the variance of one sample's signals is spread over the frequencies."""

    rate_hz: float
    powers: np.ndarray  # [column, bin], at even steps from 0 Hz. They add up to about the variance
    bin_hz: float

    @classmethod
    def of(cls, values: np.ndarray, rate_hz: float) -> "Periodogram":
        """Return the periodogram of evenly spaced values [column, row], none of which is missing."""
        rows = values.shape[1]
        window = np.sin(np.pi * (np.arange(rows) + 0.5) / rows) ** 2
        changes = values - values[:, :1]  # exactly 0 for a constant
        changes = changes - (changes @ window / window.sum())[:, None]
        powers = 2 * np.abs(fft.rfft(changes * window)) ** 2 / (rows * (window**2).sum())
        return cls(rate_hz, powers, rate_hz / rows)

    def between(self, edges_hz: np.ndarray) -> np.ndarray:
        """Return the power [column, band] between each two edges. A bin is shared by the bands that it overlaps."""
        bins = self.powers.shape[1]
        places = (np.asarray(edges_hz) / self.bin_hz + 0.5).clip(0, bins)
        # Summed from the top, a faint hum is not lost in the rounding of a large slow movement.
        above = np.pad(self.powers[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
        whole = np.minimum(places.astype(int), bins - 1)
        return np.asarray(-np.diff(above[:, whole] - (places - whole) * self.powers[:, whole], axis=1)).clip(0)

    def above(self, frequency_hz: float) -> np.ndarray:
        """Return each column's power above a frequency."""
        return self.between(np.array([frequency_hz, np.inf]))[:, 0]

    def aliased(self, step_seconds: float) -> np.ndarray:
        """Return the power that each column's mean over a time step would show at a wrong frequency."""
        frequencies = np.arange(self.powers.shape[1]) * self.bin_hz
        passed = (np.sinc(frequencies * step_seconds) / np.sinc(frequencies / self.rate_hz)) ** 2
        return np.asarray(self.powers @ (passed * (frequencies * step_seconds > 0.5)))


def middle_rows(values: np.ndarray) -> np.ndarray:
    """Return as much of a sample [column, row] as is analysed."""
    first = max(0, (values.shape[1] - MOST_ROWS) // 2)
    return values[:, first : first + MOST_ROWS]


def bridged(values: np.ndarray) -> np.ndarray:
    """Return values [column, row] with straight lines over the missing ones, or zeros where all are missing."""
    values = np.array(values, np.float64)
    for signal in values:
        known = np.isfinite(signal)
        if not known.all():
            signal[:] = np.interp(np.arange(len(signal)), np.flatnonzero(known), signal[known]) if known.any() else 0
    return values
