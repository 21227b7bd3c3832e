"""Finding sentinels, outliers and bursts, so that one bad value sets no scale."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from fedta.data.binning import Events
from fedta.data.repair import is_code

ISOLATED = 10  # times the range of the other values, by which an isolated value lies outside that range
BEYOND_ANY_SENSOR = 2**15  # likewise, for a value beyond the range of a 16-bit converter
BURST = 30  # times the busiest step of the other recordings


def isolated(values: np.ndarray, factor: float = ISOLATED) -> np.ndarray:
    """Mark the few values that lie outside the others' range, by `factor` times that range. A knock may be one."""
    known = values[:: 1 + len(values) // 100_000]
    known = np.sort(known[np.isfinite(known)])
    cut = max(1, len(known) // 20)
    if len(known) < 10 or (low := known[cut]) == (high := known[-1 - cut]):  # then it is a switch, or too short to tell
        return np.zeros(len(values), bool)
    return np.asarray((values < low - factor * (high - low)) | (values > high + factor * (high - low)))


def sentinels(values: np.ndarray) -> np.ndarray:
    """Mark the values that no sensor gave: those such as −9999 that lie far from the rest, and impossible ones.

    It needs no encoder, and so serves to find one. Once there is one, `Repair` judges the values.
    """
    others, candidates = values[np.isfinite(values)], list[float]()
    while len(others) and (found := [x for x in (others.min(), others.max()) if is_code(x)]):
        others, candidates = others[~np.isin(others, found)], candidates + found
        if len(candidates) > 4:
            break
    marked = isolated(values, BEYOND_ANY_SENSOR)
    for value in candidates if len(others) else ():
        nines = f"{value:g}".startswith("-999")
        # A switch may be written as 0 and 65535, but hardly as 0 and −9999.
        if (nines or np.ptp(others) > 0) and np.abs(others - value).min() > (2 if nines else ISOLATED) * np.ptp(others):
            marked |= values == value
    return marked


def far_larger(sizes: np.ndarray, labels: Sequence[str | None], factor: float) -> np.ndarray:
    """Mark the few recordings whose size is `factor` times that of all the rest, unless it is usual in their class."""
    ordered = np.sort(sizes[sizes > 0])
    top = ordered[-1 - max(1, len(ordered) // 20) :]
    if len(ordered) < 8 or not len(leaps := np.flatnonzero(top[1:] > factor * top[:-1])):
        return np.zeros(len(sizes), bool)
    return unusual_in_class(sizes > top[leaps[0]], labels)


def unusual_in_class(marked: np.ndarray, labels: Sequence[str | None]) -> np.ndarray:
    """Keep the marks of the recordings that are exceptions in their class. What a class has in common is signal."""
    counts, sizes = Counter(compress(labels, marked)), Counter(labels)
    return marked & np.array([counts[label] < max(2, sizes[label] / 4) for label in labels], bool)


def thinned(events: Events, dt_ns: int, most: float) -> Events:
    """Return the recording with at most `most` events in each time step, chosen evenly from those that it has."""
    steps = events.times_ns // dt_ns
    kept = np.ones(len(steps), bool)
    for step in np.flatnonzero(np.bincount(steps) > most):
        members = np.flatnonzero(steps == step)
        kept[members] = False
        kept[members[np.linspace(0, len(members) - 1, int(most)).astype(int)]] = True
    return Events(events.times_ns[kept], events.channels[kept], events.duration_ns)
