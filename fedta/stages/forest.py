"""The rival of `fedta run --compare`: a random forest on standard features, trained on all data pooled."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fedta.data.features import band_edges, frame_features, signal_features
from fedta.data.holdout import thinned_by_class
from fedta.data.raw_windows import are_signals, raw_batches
from fedta.data.windows import Windows
from fedta.support.seeds import generator
from fedta.support.threads import thread_count
from fedta_sim.frames import Indices

TREES = 200
MOST_SAMPLES, MOST_VALUES = 20_000, 1 << 24  # to train on, and of their features. They bound the time
MOST_LEAF_VALUES = 1 << 15  # in a tree, whose leaves hold a value for each class. It bounds the memory
FRAMES_AT_ONCE = 256  # samples


def forest_predictions(
    train: Windows, test: Windows, shape: tuple[int, ...], dt_ns: int, duration_ns: int | None = None, seed: int = 0
) -> tuple[Indices, int]:
    """Return the forest's class for each test sample, and the number of samples that it trained on.

    Signals are taken raw, and other data as frames of this shape, time step and duration.
    """
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.preprocessing import StandardScaler

    random = generator(seed, "forest")
    features: Callable[[Windows], np.ndarray] = partial(_of_frames, shape, dt_ns, duration_ns)
    if are_signals(train):
        rate_hz = max(next(raw_batches(part)).rate_hz for part in train.by_source())
        features = partial(_of_signals, band_edges(float(np.median(train.durations_ns(dt_ns))) / 1e9, rate_hz))
    at_once = min(MOST_SAMPLES, MOST_VALUES // features(train.select(slice(1))).shape[1])
    train = train.select(thinned_by_class(train.labels, at_once, random))
    sizes = np.unique(train.labels, return_counts=True)[1]
    scaler = StandardScaler()  # a tree takes values within 1e-7 as equal, and signals in volts may be that small
    known = scaler.fit_transform(features(train))

    # Each tree draws as many samples as if all classes were of the median size, so a common one cannot swamp the rest.
    forest = RandomForestClassifier(
        TREES,
        class_weight="balanced",
        max_samples=min(int(np.median(sizes)) * len(sizes), len(train)),
        max_leaf_nodes=max(MOST_LEAF_VALUES // len(sizes), 2 * len(sizes)),
        random_state=int(random.integers(2**32)),
        n_jobs=thread_count(),
    ).fit(known, train.labels)
    forest.set_params(n_jobs=1)  # threads would add up the trees' votes in any order
    parts = (test.select(slice(first, first + at_once)) for first in range(0, len(test), at_once))
    return np.concatenate([forest.predict(scaler.transform(features(part))) for part in parts]), len(train)


def _of_signals(edges_hz: np.ndarray, windows: Windows) -> np.ndarray:
    places, parts = [], []
    for batch in raw_batches(windows):
        places.append(batch.places)
        parts.append(signal_features(batch.values, batch.rate_hz, edges_hz))
    features = np.full((len(windows), parts[0].shape[1]), np.nan)
    features[np.concatenate(places)] = np.concatenate(parts)
    return features


def _of_frames(shape: tuple[int, ...], dt_ns: int, duration_ns: int | None, windows: Windows) -> np.ndarray:
    frames, still = windows.frames(dt_ns, duration_ns, secret=True), windows.images is not None
    return np.concatenate([frame_features(part, shape, still) for part in frames.chunks(FRAMES_AT_ONCE)])
