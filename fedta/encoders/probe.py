"""A quick linear classifier, which shows whether some features of the samples tell their classes apart."""

import numpy as np
import scipy  # it imports `stats` on first use

FOLDS = 3
MOST_FEATURES = 32  # the most telling are kept, so that a hum in one column is not lost among many others
SHRINKAGE = 0.1


def folds_of(labels: np.ndarray, *groupings: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return each sample's fold, and whether the folds keep groups apart, such as people or recordings.

    The first grouping that has every class in several folds is taken. Without one, each class is cut in its order.
    """
    for groups in groupings:
        folds, numbers = np.zeros(len(labels), int), np.unique(groups, return_inverse=True)[1]
        # Groups take turns in the order of their first class, since each may hold only one.
        firsts = [labels[numbers == number].min() for number in range(numbers.max() + 1)]
        folds = np.argsort(np.argsort(firsts, stable=True))[numbers] % FOLDS
        if all(len(set(folds[labels == label])) > 1 for label in set(labels)):
            return folds, True
    folds = np.zeros(len(labels), int)
    for label in set(labels):
        own = labels == label
        folds[own] = np.arange(own.sum()) * FOLDS // own.sum()
    return folds, False


def error_of(features: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> float:
    """Return the classes' mean error in cross-validation, by linear discriminant analysis. Chance gives 1.

    Features [sample, feature] are replaced by their ranks, so that neither a unit nor an outlier matters.
    """
    ranks = scipy.stats.rankdata(features, axis=0, nan_policy="omit")
    ranks = np.nan_to_num(ranks / (np.isfinite(features).sum(0) + 1), nan=0.5)
    classes, wrong = np.unique(labels), np.zeros(len(labels), bool)
    for fold in set(folds):
        tested = folds == fold
        wrong[tested] = _predicted(ranks[~tested], labels[~tested], ranks[tested]) != labels[tested]
    return float(np.mean([wrong[labels == label].mean() for label in classes]) / (1 - 1 / len(classes)))


def _predicted(features: np.ndarray, labels: np.ndarray, tested: np.ndarray) -> np.ndarray:
    classes, numbers = np.unique(labels, return_inverse=True)
    means = np.stack([features[labels == label].mean(axis=0) for label in classes])
    residuals = features - means[numbers]
    deviations = residuals.std(axis=0) + 1e-3
    kept = np.argsort(-means.std(axis=0) / deviations, stable=True)[:MOST_FEATURES]
    means, residuals, tested = (part[:, kept] / deviations[kept] for part in (means, residuals, tested))
    covariance = residuals.T @ residuals / len(residuals) + SHRINKAGE * np.eye(len(kept))
    weights = np.linalg.solve(covariance, means.T)
    return np.asarray(classes[(tested @ weights - (means.T * weights).sum(axis=0) / 2).argmax(axis=1)])
