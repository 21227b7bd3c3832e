"""Graded input: a signal's mean over each time step, as a signed whole number."""

import numpy as np
from numba import njit

from fedta.encoders.fixed_point import FRAME_BITS, MISSING
from fedta_hardware.inputs import TOP_LEVEL

TIME_BITS = 31  # of a time within a step. A longer step counts in units of several nanoseconds
SHARE_BITS = 30  # after the point, in how far a time lies between two samples
LEVEL_BITS = 12  # after the point, in the size of a level


def rounded(levels: np.ndarray, top: int = TOP_LEVEL) -> np.ndarray:
    """Round levels to the whole numbers that the chip receives. A signal that is missing sends nothing."""
    return np.asarray(np.rint(np.nan_to_num(levels).clip(-top, top)), np.int32)


@njit(cache=True)
def step_means(times_ns: np.ndarray, values: np.ndarray, edges_ns: np.ndarray, hold: bool) -> np.ndarray:
    """Return the means [step, column] of signals [sample, column] between each two edges, or NaN if there is none.

    A signal is a straight line between its samples or, with `hold`, keeps each value until the next. So devices with
    different sample rates give nearly the same means. Before its first sample and after its last, it is constant.
    A sample that is NaN is passed over.
    """
    means, count = np.zeros((len(edges_ns) - 1, values.shape[1])), len(times_ns)
    first = np.searchsorted(times_ns, edges_ns[0])
    for column, signal in enumerate(values.T):
        previous, following = first - 1, first
        while previous >= 0 and np.isnan(signal[previous]):
            previous -= 1
        for step in range(len(means)):
            now, end = edges_ns[step], edges_ns[step + 1]
            while now < end:
                while following < count and (times_ns[following] <= now or np.isnan(signal[following])):
                    if not np.isnan(signal[following]):
                        previous = following
                    following += 1
                before = previous if previous >= 0 else following
                if before == count:
                    means[step, column] = np.nan
                    break
                after = following if following < count else before
                until = min(times_ns[following], end) if following < count else end
                middle = (now - times_ns[before]) + (until - now) / 2
                share = 0.0 if hold or before == after else middle / (times_ns[after] - times_ns[before])
                weight = (until - now) / (end - edges_ns[step])
                means[step, column] += weight * (signal[before] + share * (signal[after] - signal[before]))
                now = until
    return means


def time_shift(dt_ns: int) -> int:
    """Return the bits that times within a step of this length lose, so that `step_levels` needs only 64."""
    return max(dt_ns.bit_length() - TIME_BITS + 1, 0)


@njit(cache=True)
def step_levels(
    times_ns: np.ndarray, samples: np.ndarray, edges_ns: np.ndarray, shift: int, level_sizes: np.ndarray
) -> np.ndarray:
    """Return the means of `step_means` as levels, in whole numbers throughout. fedta_value.h does the same in C.

    The samples are as `Scaling` gives them, and `level_sizes` is one level of each column in their unit.
    """
    levels, count = np.zeros((len(edges_ns) - 1, samples.shape[1]), np.int32), len(times_ns)
    first, round_up = np.searchsorted(times_ns, edges_ns[0]), (1 << shift) - 1
    for column, signal in enumerate(samples.T):
        previous, following = first - 1, first
        while previous >= 0 and signal[previous] == MISSING:
            previous -= 1
        for step in range(len(levels)):
            start, end = edges_ns[step], edges_ns[step + 1]
            now, area, length = start, 0, 0  # twice the area under the signal
            while now < end:
                while following < count and (times_ns[following] <= now or signal[following] == MISSING):
                    if signal[following] != MISSING:
                        previous = following
                    following += 1
                before = previous if previous >= 0 else following
                if before == count:
                    break
                after = following if following < count else before
                until = min(times_ns[following], end) if following < count else end
                low, high, span = np.int64(signal[before]), np.int64(signal[after]), times_ns[after] - times_ns[before]
                left = _between(low, high, now - times_ns[before], span)
                right = _between(low, high, until - times_ns[before], span)
                reached = (until - start + round_up) >> shift
                area, length, now = area + (left + right) * (reached - length), reached, until
            if length:
                levels[step, column] = _nearest(area, level_sizes[column] * length >> (LEVEL_BITS - 1))
    return levels


@njit(cache=True, inline="always")
def _between(low: int, high: int, part: int, span: int) -> int:
    """Return the value that lies `part` of the way along the `span` from `low` to `high`."""
    if part <= 0 or part >= span:
        return low if part <= 0 else high
    while span >> 32:
        part, span = part >> 1, span >> 1
    share = (part << SHARE_BITS) // span
    return low + (((high - low) * share + (1 << (SHARE_BITS - 1))) >> SHARE_BITS)


@njit(cache=True, inline="always")
def _nearest(total: int, divisor: int) -> int:
    """Return the level that is nearest to a quotient. A half goes to the even one."""
    level, rest = divmod(abs(total), divisor)
    level = min(level + (2 * rest + level % 2 > divisor), TOP_LEVEL)
    return level if total >= 0 else -level


@njit(cache=True)
def held_means(times_ns: np.ndarray, frames: np.ndarray, edges_ns: np.ndarray) -> np.ndarray:
    """Return the mean level [step, channel] of frames that each hold until the next, in whole numbers throughout.

    The frames have `FRAME_BITS` after the point, and a half is rounded up. The first also holds before its time.
    """
    means, total = np.zeros((len(edges_ns) - 1, frames.shape[1]), np.int32), np.zeros(frames.shape[1], np.int64)
    frame = max(np.searchsorted(times_ns, edges_ns[0], side="right") - 1, 0)
    for step in range(len(means) if len(frames) else 0):
        now, end = edges_ns[step], edges_ns[step + 1]
        whole = max(end - now, 1) << FRAME_BITS
        total[:] = whole // 2
        while now < end:
            while frame + 1 < len(frames) and times_ns[frame + 1] <= now:
                frame += 1
            until = min(times_ns[frame + 1], end) if frame + 1 < len(frames) else end
            for channel in range(len(total)):
                total[channel] += frames[frame, channel] * (until - now)
            now = until
        for channel in range(len(total)):
            means[step, channel] = total[channel] // whole
    return means
