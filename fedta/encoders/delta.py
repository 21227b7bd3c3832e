"""Delta modulation: an event whenever a signal has moved by a threshold since the last one."""

import numpy as np
from numba import njit

from fedta.readers.limits import MAX_RECORDING_EVENTS
from fedta_sim.frames import Indices

LEAP = 10_000  # thresholds from one sample to the next. That is a glitch, so the level follows without any event


def delta_modulate(times_ns: Indices, values: np.ndarray, threshold: float) -> tuple[Indices, np.ndarray]:
    """Return the times of a signal's events, and for each 1 if it is a rise or 0 if it is a fall.

    The level starts at the first sample. The signal is taken to be a straight line between samples, so devices with
    different sample rates give nearly the same events.
    """
    with np.errstate(over="ignore"):
        heights = values - values[0]
        heights /= threshold
    return crossings(times_ns, heights, 0)[:2]


def floods(values: np.ndarray, threshold: float, columns: int) -> bool:
    """Tell whether one of so many columns would give more than its share of the events that fit in memory."""
    with np.errstate(over="ignore"):
        return bool(np.minimum(np.abs(np.diff(values)) / threshold, LEAP).sum() > MAX_RECORDING_EVENTS / columns)


def crossings(times_ns: Indices, heights: np.ndarray, level: int) -> tuple[Indices, np.ndarray, int]:
    """Return the events of a signal that is given in thresholds, from this level on, and the level after them.

    It rounds `heights` in place.
    """
    heights.clip(-(2**50), 2**50, out=heights)
    heights.round(9, out=heights)  # so that 0.3 reaches three thresholds of 0.1
    count, last = _cross(times_ns, heights, level, np.empty(0, np.int64), np.empty(0, np.int8))
    times, rises = np.empty(count, np.int64), np.empty(count, np.int8)
    _cross(times_ns, heights, level, times, rises)
    return times, rises, last


@njit(cache=True)
def _cross(
    times_ns: np.ndarray, heights: np.ndarray, level: int, times: np.ndarray, rises: np.ndarray
) -> tuple[int, int]:
    """Count the whole thresholds that the signal crosses, and fill in each crossing if the arrays have room."""
    count = 0
    for n in range(1, len(heights)):
        if abs(heights[n] - heights[n - 1]) > LEAP:
            level = int(np.rint(heights[n]))
        while abs(heights[n] - level) >= 1:
            rise = heights[n] > level
            level += 1 if rise else -1
            if count < len(times):
                share = (level - heights[n - 1]) / (heights[n] - heights[n - 1])
                times[count] = times_ns[n - 1] + int(np.rint(share * (times_ns[n] - times_ns[n - 1])))
                rises[count] = rise
            count += 1
    return count, level
