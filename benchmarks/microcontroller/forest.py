"""The rival random forest, which emlearn turns into C.

It has the features of `fedta run --compare`, less the spectrum, the skewness and the kurtosis. They cost the most, and
the forest was better without them on held-out training people.
"""

import emlearn
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from watch import COLUMNS, WINDOW, Watch

SOURCE, FLAGS = "forest.c", ["-DFOREST", "-isystem", emlearn.includedir]
SIZES = [(10, 64), (20, 128), (40, 256), (80, 512)]  # the trees, and the leaves of each
TURNED_COPIES = 2  # of each training window
LEVELS = 128  # of the input, for one deviation
PARTS = 8


def features(windows: np.ndarray, gains: np.ndarray) -> np.ndarray:
    values = (windows * gains).astype(np.int32).clip(-2047, 2047).swapaxes(1, 2)
    mean = values.sum(2) * 683 >> 16
    centred = values - mean[..., None]
    whole = [mean, np.minimum((centred**2).sum(2) >> 8, 2**15 - 1), centred.min(2).clip(max=0), centred.max(2).clip(0)]
    whole += [np.abs(centred).sum(2) >> 4, np.abs(np.diff(centred)).sum(2) >> 4, np.diff(centred < 0).sum(2)]
    parts = centred.reshape(-1, COLUMNS, PARTS, WINDOW // PARTS).sum(3) >> 1
    return np.concatenate([np.stack(whole, 2), parts], 2).reshape(len(windows), -1)


def train(watch: Watch, windows: np.ndarray, labels: np.ndarray, size: tuple[int, int], seed: int) -> str:
    """Return the text of model.h. The trees are emlearn's tables, which take 8 bytes for each split."""
    random, gains = np.random.default_rng(seed), np.rint(LEVELS / watch.scales)
    copies = [windows, *(watch.rotated(windows, random) for _ in range(TURNED_COPIES))]
    forest = RandomForestClassifier(size[0], max_leaf_nodes=size[1], random_state=seed)
    forest.fit(features(np.concatenate(copies), gains), np.tile(labels, len(copies)))
    for tree in forest.estimators_:  # scikit-learn asks for x <= 2.5. emlearn would round that down, and ask for x < 2
        tree.tree_.threshold[:] = np.floor(tree.tree_.threshold) + 1
    code = emlearn.convert(forest, method="loadable").save(name="forest", include_proba=False)
    return f"static const float input_gains[] = {{{', '.join(map(str, gains))}}};\n{code}\n"
