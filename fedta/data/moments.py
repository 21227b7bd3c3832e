"""The mean and the variance of each sample's raw signals, from which a private run estimates its encoder."""

import numpy as np

from fedta.encoders.outliers import CODES, HUGE, sentinels


def moments_of(values: np.ndarray) -> np.ndarray:
    """Return [3, column] for one sample's values [column, row]: the middle row's value, the mean and the variance.

    They are NaN for a column without a value. Sentinels are judged within the sample, and left out.
    """
    found = np.full((3, len(values)), np.nan)
    for column, signal in enumerate(without_codes(values)):
        known = signal[np.isfinite(signal)]
        if len(known):
            with np.errstate(all="ignore"):
                middle = known[len(known) // 2]
                found[:, column] = middle, middle + np.mean(known - middle), np.var(known - middle)
    return found


def without_codes(values: np.ndarray) -> np.ndarray:
    """Return one sample's values [column, row] with NaN for its sentinels, which are judged within the sample."""
    doubtful = (np.isin(values, CODES) | (np.abs(values) >= HUGE)).any(axis=1)
    if not doubtful.any():
        return values
    values = values.copy()
    for column in np.flatnonzero(doubtful):
        values[column, sentinels(values[column])] = np.nan
    return values
