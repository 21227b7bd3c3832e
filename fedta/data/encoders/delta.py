"""Delta modulation: an event whenever a signal has moved by a threshold since the last one."""

import numpy as np
from numba import njit

from fedta_sim.frames import Indices


def delta_modulate(times_ns: Indices, values: np.ndarray, threshold: float) -> tuple[Indices, Indices]:
    """Return the times of a signal's events, and for each 1 if it is a rise or 0 if it is a fall.

    The level starts at the first sample. The signal is taken to be a straight line between samples, so devices with
    different sample rates give nearly the same events.
    """
    heights = np.round((values - values[0]) / threshold, 9)  # so that 0.3 reaches three thresholds of 0.1
    levels = _levels(heights)
    moves = np.diff(levels)
    counts = np.abs(moves)
    before = np.repeat(np.arange(len(moves)), counts)
    crossed = levels[before] + np.sign(moves[before]) * (
        np.arange(len(before)) - (counts.cumsum() - counts)[before] + 1
    )
    share = (crossed - heights[before]) / (heights[before + 1] - heights[before])
    times = times_ns[before] + np.rint(share * (times_ns[before + 1] - times_ns[before])).astype(np.int64)
    return times, (moves[before] > 0).astype(np.int64)


@njit(cache=True)
def _levels(heights: np.ndarray) -> np.ndarray:
    """Return the level after each sample, in whole thresholds. It moves once the signal is a threshold away."""
    levels = np.zeros(len(heights), np.int64)
    for n in range(1, len(heights)):
        levels[n] = min(max(levels[n - 1], np.floor(heights[n])), np.ceil(heights[n]))
    return levels
