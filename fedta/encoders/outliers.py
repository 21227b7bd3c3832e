"""Finding sentinels and outliers, so that one bad value sets no scale."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from fedta.encoders.signals import Excerpt

log = logging.getLogger("fedta.data.outliers")  # held back with all else that is said about the data

ISOLATED = 10  # times the range of the other values, by which an isolated value lies outside that range
BEYOND_ANY_SENSOR = 2**15  # likewise, for a value beyond the range of a 16-bit converter
UNLIKE_VARIANCE = 100  # times that of the other recordings, at which a recording is taken to have another unit

# What loggers write for "no value": nines, the ends of an integer's range, or a huge number.
NINES = np.array([float("9" * whole + "." + "9" * part) for whole in range(2, 11) for part in range(11 - whole)])
CODES = np.r_[-NINES, NINES[NINES >= 9999], np.outer([-1, 1], [32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1]).flat]
HUGE = 1e30


def isolated(values: np.ndarray, factor: float = ISOLATED) -> np.ndarray:
    """Mark the few values that lie outside the others' range, by `factor` times that range. A knock may be one."""
    known = values[:: 1 + len(values) // 100_000]
    known = np.sort(known[np.isfinite(known)])
    cut = max(1, len(known) // 20)
    if len(known) < 10 or known[cut] == known[-1 - cut]:  # then it is a switch, or too short to tell
        return np.zeros(len(values), bool)
    low, high = known[cut], known[-1 - cut]
    return np.asarray((values < low - factor * (high - low)) | (values > high + factor * (high - low)))


def moments(signals: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the variances [signal, 2], with isolated values and without. NaN means no values."""
    found = np.full((2, len(signals), 2), np.nan)
    for number, values in enumerate(signals):
        known = values[np.isfinite(values)]
        if len(known):
            with np.errstate(all="ignore"):
                for place, part in enumerate((known, known[~isolated(known)])):
                    found[:, number, place] = part.mean(), np.var(part - part[0])  # exactly 0 for a constant
    return found[0], found[1]


def sentinels(values: np.ndarray) -> np.ndarray:
    """Mark the values that no sensor gave: those such as −9999 that lie far from the rest, and impossible ones.

    It needs no encoder, and so serves to find one. Once there is one, `Repair` judges the values.
    """
    others, candidates = values[np.isfinite(values)], list[float]()
    while len(others) and len(candidates) <= 4:
        found = [end for end in (others.min(), others.max()) if end in CODES or abs(end) >= HUGE]
        if not found:
            break
        others, candidates = others[~np.isin(others, found)], candidates + found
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
    leaps = np.flatnonzero(top[1:] > factor * top[:-1])
    if len(ordered) < 8 or not len(leaps):
        return np.zeros(len(sizes), bool)
    return unusual_in_class(sizes > top[leaps[0]], labels)


def unusual_in_class(marked: np.ndarray, labels: Sequence[str | None]) -> np.ndarray:
    """Keep the marks of the recordings that are exceptions in their class. What a class has in common is signal."""
    counts, sizes = Counter(compress(labels, marked)), Counter(labels)
    return marked & np.array([counts[label] < max(2, sizes[label] / 4) for label in labels], bool)


def pooled_deviation(name: str, variances: np.ndarray, excerpts: Sequence[Excerpt]) -> float:
    """Return the root of a signal's mean variance, leaving out what only a few recordings have.

    `variances` [recording, 2] are with its isolated values and without them, and NaN where it has no values.
    """
    known = ~np.isnan(variances[:, 0])
    if not known.any():
        return 0.0
    (whole, usual), excerpts = variances[known].T, list(compress(excerpts, known))
    classes = [one.label for one in excerpts]
    spoilt = unusual_in_class(whole > 2 * usual, classes) & (whole > 4 * np.median(whole))
    sizes = np.asarray(np.where(spoilt, usual, whole))
    if (unlike := far_larger(sizes, classes, UNLIKE_VARIANCE)).any():
        log.warning(
            "%s varies far more in %s than in the other recordings, so that file sets no scale. Check its unit.",
            *(name, excerpts[unlike.argmax()].name),
        )
    return float(np.sqrt(sizes[~unlike].mean()))
