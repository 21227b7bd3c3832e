"""Finding the columns in which test signals have drifted from the training signals.

Each class is compared with itself, so another mix of classes is no drift. A difference counts only if it is far beyond
those between the training people or recordings, and is large enough to matter.
"""

import warnings
from collections.abc import Callable, Iterator
from math import log, sqrt
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fedta.data.profile import OFFSET, PARTNERS, SIZE, SKEW, SPECTRUM, Profile, partners_of

Kind = Literal["offset", "size", "spectrum", "sign"]
KINDS: dict[int, Kind] = {OFFSET: "offset", SIZE: "size", SPECTRUM: "spectrum"}
FEWEST_SAMPLES = 10  # of a test set, and of a cell that counts in full
FALSE_ALARMS = 0.002  # the share of test sets without drift that may show some, were the differences Gaussian
LEAST_SPREADS, MOST_SPREADS = 2.0, 7.0  # that a difference must exceed, however many or few the groups are
LEAST_FACTOR = 1.3  # of a size or a spectrum
SAME_RATE = 1.1  # the factor within which two sample rates are alike
LEAST_OFFSET = 0.02  # of the signal's deviation
LEAST_SHAPE = 0.05  # the spread of a skewness or a correlation, at least
MANY_COLUMNS = 4  # of which the median one is still sound if another has changed
FAR_SCALES = 4  # from an encoder's usual value


class Shift(NamedTuple):
    """How one column has changed."""

    column: int
    kind: Kind
    change: float  # what is added to an offset, or the factor on a size or a spectral centroid; -1 for a sign
    spreads: float | None  # how many times the spread between the training groups that is


def shifts(train: Profile, test: Profile) -> list[Shift]:
    """Return how the test signals have drifted, with the clearest change first."""
    if test.samples.sum() < FEWEST_SAMPLES or not train.has_columns_of(test):
        return []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # NaN, for no value, passes no threshold
        usual = _Usual(train)
        flipped = list(_flipped(usual, test))
        moved = [shift for shift in _moved(usual, test) if shift.column not in {each.column for each in flipped}]
    return flipped + sorted(moved, key=lambda shift: -(shift.spreads or 0))


def shifts_from_usual(offsets: np.ndarray, scales: np.ndarray, test: Profile) -> list[Shift]:
    """Return what can be told from an encoder's usual values and distances alone: a gross offset, or a gross size."""
    if test.samples.sum() < FEWEST_SAMPLES:
        return []
    found, traits = [], _weighted_mean(test.means, test.samples)
    for column, (offset, scale) in enumerate(zip(offsets, scales, strict=True)):
        change, factor = traits[column, OFFSET] - offset, np.exp(traits[column, SIZE]) / scale
        if abs(change) > FAR_SCALES * scale:
            found.append(Shift(column, "offset", float(change), None))
        if factor > FAR_SCALES and not np.isnan(offset):  # a small signal may be rest
            found.append(Shift(column, "size", float(factor), None))
    return found


class _Usual:
    """What each class is like in training, and how far groups differ from that. Traits are [column, trait]."""

    def __init__(self, train: Profile) -> None:
        weights, residuals = _weights(train), np.full_like(train.means, np.nan)
        self.centres: dict[str, np.ndarray] = {}
        for name in np.unique(train.classes).tolist():
            own = np.flatnonzero(train.classes == name)
            self.centres[name] = _weighted_mean(train.means[own], weights[own])
            if len(own) > 1:  # the factor makes up for each cell's own part in the centre
                residuals[own] = (train.means[own] - self.centres[name]) * np.sqrt(len(own) / (len(own) - 1))
        self.train, self.own_residuals, self.groups = train, residuals, len(np.unique(train.groups))
        self.sample_variance = _weighted_mean(train.variances, train.samples)
        self.overall = _weighted_mean(train.means, weights)
        self.least_offset = LEAST_OFFSET * np.exp(self.overall[:, SIZE])

    def residuals(self, test: Profile) -> np.ndarray:
        """Return each cell's traits less its class's. Without a known class, that is how far it lies outside all."""
        every = np.array([*self.centres.values()])
        lowest, highest = np.nanmin(every, axis=0), np.nanmax(every, axis=0)
        cells = zip(test.classes.tolist(), test.means, strict=True)
        return np.array([means - self.centres.get(name, means.clip(lowest, highest)) for name, means in cells])

    def changes(self, test: Profile, view: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the typical test group's residuals in this view, and the spread of such a group in training."""
        own, groups = view(self.own_residuals), len(np.unique(test.groups))
        of_groups = np.nanmean(_by_group(own, self.train) ** 2, axis=0)
        of_few_classes = _weighted_mean(own**2, _weights(self.train)) * groups / len(test.classes)
        of_few_samples = self.sample_variance * groups / test.samples.sum()
        change = np.nanmedian(_by_group(view(self.residuals(test)), test), axis=0)
        return change, np.sqrt(np.maximum(of_groups, of_few_classes) + of_few_samples)


def _moved(usual: _Usual, test: Profile) -> Iterator[Shift]:
    """Yield the offsets, sizes and spectra in which the typical test group differs from the training groups."""
    change, spread = usual.changes(test, lambda residuals: residuals)
    least = np.full(change.shape, log(LEAST_FACTOR))
    least[:, OFFSET] = np.fmax(np.sqrt(usual.sample_variance[:, OFFSET]), usual.least_offset)
    spreads = np.abs(change) / np.maximum(spread, least / 100)
    if len(change) >= MANY_COLUMNS:  # a strong person is large in all columns, and a sensor's gain changes only one
        own, own_spread = usual.changes(test, lambda residuals: residuals - np.nanmedian(residuals, 1, keepdims=True))
        own_spreads = np.sign(change) * own / np.maximum(own_spread, least / 100)
        spreads[:, SIZE] = np.fmax(spreads[:, SIZE], own_spreads[:, SIZE])

    # A t-test of two sets of groups, with Bonferroni's correction.
    quantile = stdtrit(usual.groups - 1, 1 - FALSE_ALARMS / (2 * len(KINDS) * len(change)))
    needed = np.clip(quantile * _standard_error(usual, test), LEAST_SPREADS, MOST_SPREADS)
    large = (np.abs(change) > least) & (least > 0)
    # A lower sample rate loses the upper bands, which lowers the size and the centroid. A higher one raises them.
    faster = log(np.median(test.rates_hz) / np.median(usual.train.rates_hz))
    if abs(faster) > log(SAME_RATE):
        large[:, [SIZE, SPECTRUM]] &= change[:, [SIZE, SPECTRUM]] * faster < 0
    clear = large & (spreads > needed)
    for column in range(len(change)):
        offset, factor = change[column, OFFSET], np.exp(change[column, SIZE])
        by_gain = (factor - 1) * usual.overall[column, OFFSET]
        if clear[column, OFFSET] and large[column, SIZE] and abs(offset - by_gain) < abs(offset) / 2:
            clear[column, [OFFSET, SIZE]] = False, True  # the offset has only moved with the gain
            spreads[column, SIZE] = spreads[column, [OFFSET, SIZE]].max()
        for trait, kind in KINDS.items():
            if clear[column, trait]:
                size = offset if trait == OFFSET else np.exp(change[column, trait])
                yield Shift(column, kind, float(size), float(spreads[column, trait]))


def _standard_error(usual: _Usual, test: Profile) -> float:
    """Return that of the difference between the training and the test groups, in spreads."""
    return sqrt(1 / usual.groups + 1 / len(np.unique(test.groups)))


def _flipped(usual: _Usual, test: Profile) -> Iterator[Shift]:
    """Yield the columns whose signed traits are those of training with the other sign."""
    names = [name for name in usual.centres if test.samples[test.classes == name].sum() >= FEWEST_SAMPLES / 2]
    if not names:
        return
    spread = np.sqrt(
        _weighted_mean(usual.own_residuals**2, _weights(usual.train)) + usual.sample_variance / FEWEST_SAMPLES
    )
    spread[:, OFFSET] = np.fmax(spread[:, OFFSET], usual.least_offset)
    spread[:, SKEW:] = np.maximum(spread[:, SKEW:], LEAST_SHAPE)
    spread[:, [SIZE, SPECTRUM]] = np.inf  # they have no sign
    before = np.array([usual.centres[name] for name in names]) / spread
    after = np.array([np.nanmedian(test.means[test.classes == name], axis=0) for name in names]) / spread
    telling = (np.abs(before) > 1) & np.isfinite(after)
    before, after = np.where(telling, before, 0), np.where(telling, after, 0)
    same, opposite = ((after - before) ** 2).mean(0), ((after + before) ** 2).mean(0)

    # A flip also changes the partners' correlations, so the clearest is taken first, and then left out of theirs.
    partners = partners_of(len(spread))
    needed = max(MOST_SPREADS * _standard_error(usual, test), LEAST_SPREADS) ** 2
    while True:
        gain = np.where(same.sum(1) > 4 * opposite.sum(1), same.sum(1) - opposite.sum(1), 0)
        if gain.max() < needed:
            return
        clearest = np.flatnonzero(gain > 0.95 * gain.max())  # a correlation alone does not tell which of two it is
        yield from (Shift(int(column), "sign", -1.0, float(np.sqrt(gain[column]))) for column in clearest)
        for distances in (same, opposite):
            distances[clearest] = 0
            distances[:, PARTNERS:][np.isin(partners, clearest)] = 0


def _by_group(residuals: np.ndarray, profile: Profile) -> np.ndarray:
    """Return each group's mean over its classes."""
    weights, masks = _weights(profile), (profile.groups == group for group in np.unique(profile.groups))
    return np.array([_weighted_mean(residuals[own], weights[own]) for own in masks])


def _weights(profile: Profile) -> np.ndarray:
    """Return what each cell counts for. All count alike, but for those that have only a few samples."""
    return np.asarray(np.minimum(profile.samples, FEWEST_SAMPLES))


def _weighted_mean(traits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean over cells, leaving out those without a value."""
    return np.ma.filled(np.ma.average(np.ma.masked_invalid(traits), axis=0, weights=weights), np.nan)
