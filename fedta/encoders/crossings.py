"""The arithmetic of the encoder "delta": when a signal crosses whole thresholds. fedta_delta.h does the same in C."""

import numpy as np
from numba import njit

LEAP = 10_000  # thresholds from one sample to the next. That is a glitch, so the level follows without any event
THRESHOLD_BITS = 30  # a sample is counted in so small parts of its threshold
GAIN_BITS = 61
HEIGHT_BITS = 16  # after the point. A height is rounded to them, so that 0.3 reaches three thresholds of 0.1


def whole_heights(distances: np.ndarray, gain: int) -> np.ndarray:
    """Return distances of 63 bits in thresholds, with `HEIGHT_BITS` after the point. The product is taken in halves."""
    product = (distances >> 31) * gain + ((distances & (2**31 - 1)) * gain >> 31)
    dropped = GAIN_BITS - 31 - HEIGHT_BITS
    return np.asarray((product + (1 << dropped - 1)) >> dropped)


def float_heights(values: np.ndarray, first: float, threshold: float) -> np.ndarray:
    """Return the distances from the `first` value in thresholds, as floats."""
    with np.errstate(over="ignore"):
        return np.asarray(((values - first) / threshold).clip(-(2**50), 2**50).round(9))


def crossings(times_ns: np.ndarray, heights: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the events of a signal with either kind of heights, from this level on, and the level after them.

    An event is a time, and 1 for a rise or 0 for a fall.
    """
    one = 1 << HEIGHT_BITS if heights.dtype.kind == "i" else 1
    count, last = _cross(times_ns, heights, one, level, np.empty(0, np.int64), np.empty(0, np.int8))
    times, rises = np.empty(count, np.int64), np.empty(count, np.int8)
    _cross(times_ns, heights, one, level, times, rises)
    return times, rises, last


@njit(cache=True)
def _cross(
    times_ns: np.ndarray, heights: np.ndarray, one: int, level: int, times: np.ndarray, rises: np.ndarray
) -> tuple[int, int]:
    """Count the whole thresholds that the signal crosses, and fill in each crossing if the arrays have room."""
    count = 0
    for n in range(1, len(heights)):
        change, span_ns = abs(heights[n] - heights[n - 1]), times_ns[n] - times_ns[n - 1]
        if change > LEAP * one:
            level = int(np.rint(heights[n])) if one == 1 else (int(heights[n]) + one // 2) // one
        while abs(heights[n] - level * one) >= one:
            rise = heights[n] > level * one
            level += 1 if rise else -1
            if count < len(times):
                part = abs(level * one - heights[n - 1])
                if one == 1:
                    since_ns = int(np.rint(part / change * span_ns))
                else:  # part * span // change, within 64 bits
                    quotient, rest = divmod(span_ns, int(change))
                    since_ns = int(part) * quotient + int(part) * rest // int(change)
                times[count], rises[count] = times_ns[n - 1] + since_ns, rise
            count += 1
    return count, level
