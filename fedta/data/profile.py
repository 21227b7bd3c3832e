"""A profile of raw signals: what each column is like, for each class of each person. Two profiles show any drift."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from fedta.data.holdout import thinned_by_class
from fedta.data.raw_windows import are_signals, raw_batches
from fedta.data.windows import Windows

# A sample's traits, for each column: its mean, the logarithms of its deviation and of its spectral centroid, its
# skewness, and then its correlation with each of the next columns.
OFFSET, SIZE, SPECTRUM, SKEW, PARTNERS = range(5)
MOST_PARTNERS = 8
MOST_RECORDINGS, MOST_SAMPLES = 400, 5000  # that are looked at
FEWEST_GROUPS = 3  # with samples of a class, that show a spread
PIECES = 4  # of each recording, which are the groups where there are too few recordings


@dataclass(frozen=True, eq=False)
class Profile:
    """Each array but `columns` has a row for each cell, which is the samples of one class in one group."""

    columns: np.ndarray  # their names
    groups: np.ndarray  # numbers
    classes: np.ndarray  # names; "" for samples without a label
    samples: np.ndarray
    rates_hz: np.ndarray  # the mean sample rate
    means: np.ndarray  # [cell, column, trait], with NaN where a trait has no value
    variances: np.ndarray  # likewise, among the cell's samples

    @classmethod
    def of_training(cls, train: Windows, classes: Sequence[str]) -> Self | None:
        """Return the profile whose groups are people or, where those are too few, recordings or pieces of them."""
        if not (train and are_signals(train)):
            return None
        train = _some(train)
        recordings = train.recordings
        place = np.arange(len(train)) - np.unique(recordings, return_index=True)[1][recordings]
        pieces = recordings * PIECES + place * PIECES // np.bincount(recordings)[recordings]
        for groups in (_numbered(sources_of(train)), recordings, pieces):
            cells = np.unique(np.c_[train.labels, groups], axis=0)
            if np.median(np.unique(cells[:, 0], return_counts=True)[1]) >= FEWEST_GROUPS:
                return cls._of(train, classes, groups)
        return None

    @classmethod
    def of_test(cls, test: Windows, classes: Sequence[str]) -> Self | None:
        """Return the profile whose groups are people, since one person's recordings may all differ alike."""
        if not (test and are_signals(test)):
            return None
        test = _some(test)
        return cls._of(test, classes, _numbered(sources_of(test)))

    @classmethod
    def _of(cls, windows: Windows, classes: Sequence[str], groups: np.ndarray) -> Self | None:
        batches = [
            (each.places, _traits(each.values, each.rate_hz), each.rate_hz, each.columns)
            for each in raw_batches(windows)
        ]
        if not batches:
            return None
        places, parts, rates, columns = zip(*batches, strict=True)
        traits, keys = np.concatenate(parts), np.c_[groups, windows.labels][np.concatenate(places)]
        cells, cell, samples = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        by_cell = np.split(traits[cell.ravel().argsort(stable=True)], samples.cumsum()[:-1])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a trait may have no value at all
            means, variances = (np.array([of(own, axis=0) for own in by_cell]) for of in (np.nanmean, np.nanvar))
        rates_hz = np.bincount(cell.ravel(), np.repeat(rates, list(map(len, places)))) / samples
        names = np.array([*classes, ""])[cells[:, 1]]
        return cls(np.array(columns[0], str), cells[:, 0], names, samples, rates_hz, means, variances)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        """Return the profile among a file's arrays, if it has one."""
        if "profile_columns" not in arrays:
            return None
        return cls(*(arrays[f"profile_{field.name}"] for field in fields(cls)))

    def as_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays by the names that they have in a file."""
        return {f"profile_{field.name}": getattr(self, field.name) for field in fields(self)}

    def has_columns_of(self, other: "Profile") -> bool:
        """Tell whether two profiles can be compared. Columns are matched by their place, as a network matches them."""
        return len(self.columns) == len(other.columns)

    def joined(self, other: "Profile") -> "Profile":
        """Return the profile of both data sets, whose groups stay apart."""
        return Profile(
            self.columns,
            np.r_[self.groups, other.groups + self.groups.max() + 1],
            np.r_[self.classes, other.classes],
            np.r_[self.samples, other.samples],
            np.r_[self.rates_hz, other.rates_hz],
            np.r_[self.means, other.means],
            np.r_[self.variances, other.variances],
        )


def sources_of(windows: Windows) -> np.ndarray:
    """Return each sample's person or else its client, or "" if it has neither."""
    people, clients = (np.full(len(windows), "") if own is None else own for own in (windows.people, windows.clients))
    return np.where(people != "", people, clients)


def partners_of(columns: int) -> np.ndarray:
    """Return the columns [column, partner] with which each one's correlation is taken."""
    return (np.arange(columns)[:, None] + np.arange(1, min(columns, MOST_PARTNERS + 1))) % columns


def _traits(values: np.ndarray, rate_hz: float) -> np.ndarray:
    """Return [sample, column, trait] for signals [sample, column, row]. A constant signal has only its offset."""
    mean, deviation = values.mean(-1), np.where(np.ptp(values, axis=-1) > 0, values.std(-1), np.nan)
    standard = (values - mean[..., None]) / deviation[..., None]
    power = np.abs(np.fft.rfft(standard)) ** 2
    centroid = power @ np.fft.rfftfreq(values.shape[-1], 1 / rate_hz) / power.sum(-1)
    correlations = [(standard * standard[:, others]).mean(-1) for others in partners_of(values.shape[1]).T]
    return np.stack([mean, np.log(deviation), np.log(centroid), (standard**3).mean(-1), *correlations], -1)


def _some(windows: Windows) -> Windows:
    """Return enough samples for a profile. The choice is the same in every run."""
    random, recordings = np.random.default_rng(0), windows.recordings
    windows = windows.select(np.isin(recordings, random.permutation(recordings.max() + 1)[:MOST_RECORDINGS]))
    windows = windows.select(thinned_by_class(windows.labels, MOST_SAMPLES, random))
    return windows.select(np.lexsort([windows.spans["start"], windows.recordings]))


def _numbered(names: np.ndarray) -> np.ndarray:
    return np.unique(names, return_inverse=True)[1]
