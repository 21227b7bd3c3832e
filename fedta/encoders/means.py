"""Graded input: a signal's mean over each time step, as a signed whole number."""

import numpy as np
from numba import njit

from fedta_hardware.inputs import LEVELS, TOP_LEVEL, ValueEncoder
from fedta_sim.frames import Indices


def step_edges(start_ns: int, end_ns: int, dt_ns: int) -> Indices:
    """Return the edges of the time steps in a span. The last step may be shorter."""
    return np.r_[np.arange(start_ns, end_ns, dt_ns), end_ns]


def to_levels(means: np.ndarray, encoder: ValueEncoder) -> np.ndarray:
    """Convert the signals' means [step, column] to graded input. A signal that is missing sends nothing."""
    with np.errstate(over="ignore"):
        return rounded(np.nan_to_num(LEVELS * (means - encoder.offsets) / encoder.scales), encoder.top_level)


def rounded(levels: np.ndarray, top: int = TOP_LEVEL) -> np.ndarray:
    """Round levels to the whole numbers that the chip receives."""
    return np.asarray(np.rint(levels.clip(-top, top)), np.int32)


@njit(cache=True)
def step_means(times_ns: Indices, values: np.ndarray, edges_ns: Indices, hold: bool) -> np.ndarray:
    """Return the means [step, column] of signals [sample, column] between each two edges, or NaN if there is none.

    A signal is a straight line between its samples or, with `hold`, keeps each value until the next. So devices with
    different sample rates give nearly the same means. Before its first sample and after its last, it is constant.
    """
    means = np.full((len(edges_ns) - 1, values.shape[1]), 0.0 if len(times_ns) else np.nan)
    following = np.searchsorted(times_ns, edges_ns[0])
    for step in range(len(means) if len(times_ns) else 0):
        now, end = edges_ns[step], edges_ns[step + 1]
        while now < end:
            while following < len(times_ns) and times_ns[following] <= now:
                following += 1
            before, after = max(following - 1, 0), min(following, len(times_ns) - 1)
            until = min(times_ns[following], end) if following < len(times_ns) else end
            middle = (now - times_ns[before]) + (until - now) / 2
            share = 0.0 if hold or before == after else middle / (times_ns[after] - times_ns[before])
            weight = (until - now) / (end - edges_ns[step])
            for column in range(values.shape[1]):
                first = values[before, column]
                means[step, column] += weight * (first + share * (values[after, column] - first))
            now = until
    return means
