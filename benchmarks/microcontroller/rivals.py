"""The watch's rivals, a random forest and an int8 CNN: python benchmarks/microcontroller/rivals.py FOLDER

FOLDER is that of train.py. Each size of a rival is scored by cross-validation over the training people, and the
smallest one within half a point of the best is chosen. Then each size is trained on the people whom our network of the
same seed trained on, and measured on the test people. Every accuracy is that of the C code. Trained models are reused.
"""

import argparse
import logging
import shutil
from functools import cache
from pathlib import Path
from types import ModuleType

import cnn
import forest
import numpy as np
from classifier import Classifier
from emulator import HERE, STRICT
from table import HEADER, row
from train import SEEDS
from watch import COLUMNS, Watch

from fedta.support.threads import one_torch_thread

FOLDS, MARGIN = 4, 0.005


def trained(rival: ModuleType, size: object, watch: Watch, samples: tuple, seed: int, folder: Path) -> Classifier:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "model.h").exists():
        (folder / "model.h").write_text(rival.train(watch, *samples, size, seed))
    shutil.copy(HERE / "rival.h", folder)
    shutil.copy(HERE / rival.SOURCE, folder / "rival.c")
    return Classifier(folder / "rival.c", "signals", COLUMNS, watch.classes, [*STRICT, *rival.FLAGS])


def cross_validated(rival: ModuleType, size: object, watch: Watch, folder: Path) -> float:
    if (file := folder / "held-out.txt").exists():
        return float(file.read_text())
    splits = watch.train, watch.validation
    windows, labels = np.concatenate([one.windows() for one in splits]), np.concatenate([one.labels for one in splits])
    folds = np.unique(np.concatenate([one.people for one in splits]), return_inverse=True)[1] % FOLDS
    hits = 0
    for fold in range(FOLDS):
        held = folds == fold
        classifier = trained(rival, size, watch, (windows[~held], labels[~held]), fold, folder / f"fold-{fold}")
        hits += np.sum(classifier.on_host(windows[held], ["-O1"]).classes == labels[held])
    file.write_text(str(hits / len(labels)))
    return hits / len(labels)


@one_torch_thread()
def main(out: Path) -> None:
    watch_of = cache(lambda seed: Watch.of(out / f"watch-{seed}"))
    print(HEADER)
    for rival in (forest, cnn):
        folders = [out / "rivals" / f"{rival.__name__}-{number}" for number in range(len(rival.SIZES))]
        scores = [cross_validated(rival, size, watch_of(0), at) for size, at in zip(rival.SIZES, folders, strict=True)]
        chosen = next(size for size, score in zip(rival.SIZES, scores, strict=True) if score >= max(scores) - MARGIN)
        for size, folder, score in zip(rival.SIZES, folders, scores, strict=True):
            measures = []
            for seed in SEEDS:
                watch = watch_of(seed)
                samples = watch.train.windows(), watch.train.labels
                measures.append(watch.test.measure(trained(rival, size, watch, samples, seed, folder / f"seed-{seed}")))
            name = f"{rival.__name__} {size}, {100 * score:.1f} held out{', chosen' if size == chosen else ''}"
            print(row(name, measures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    logging.disable(logging.INFO)
    main(parser.parse_args().folder)
