"""Graded input: a signal's mean over each time step, as a signed whole number."""

import numpy as np
from numba import njit

from fedta_hardware.inputs import TOP_LEVEL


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
