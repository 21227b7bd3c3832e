"""Heartbeats of new people, as AAMI's N, S and V: python benchmarks/heart.py FOLDER --out FOLDER

The first folder has WFDB records in train/ and test/. The preset "heart" trains on them as they are. Each run is scored
at 8 bits and checked in Lava, and the forest of `--compare` is scored beside it. With --folds, the records of train/
take turns as the test set, and test/ is not read: that is for choosing settings. Finished runs are reused.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import wfdb

import fedta
from fedta.config.load import load_config, parse_overrides
from fedta.runs.measures import confusion_of
from fedta.stages.forest import forest_predictions
from fedta.stages.prepare import prepare

CLASSES = ("N", "S", "V")
WHOLE_WINDOW = {"data.encoder": "rhythm", "data.encoder_settings": {"labelled_pulses": False}}


def matrix_of(confusion: list, classes: tuple[str, ...]) -> np.ndarray:
    """Return the counts [true, predicted], in the order of `CLASSES`."""
    matrix = np.zeros((len(CLASSES), len(CLASSES)), np.int64)
    for true, predicted, count in confusion:
        matrix[CLASSES.index(classes[true]), CLASSES.index(classes[predicted])] = count
    return matrix


def network(settings: dict, out: Path, export: bool) -> tuple[np.ndarray, int]:
    """Return the network's counts, and the samples on which Lava differs."""
    run = fedta.run("heart", out, settings=settings, resume=True, export=export)
    entry = run.results["resolutions"][0]
    confusion = entry["confusion"]["quantized" if export else "float"]
    return matrix_of(confusion, run.classes), entry["lava"]["mismatches"] if export else 0


def forest(settings: dict) -> np.ndarray:
    """Return the forest's counts. It has no encoder to carry the past, so it gets the whole window."""
    config = load_config("heart", settings | WHOLE_WINDOW)
    data = prepare(config, torch.device("cpu")).dataset
    answers, _ = forest_predictions(data.train, data.test, data.shape, config.data.dt, seed=config.seed)
    return matrix_of(confusion_of(data.test.labels, answers), data.classes)


def by_rare_beats(folder: Path) -> list[str]:
    """Return the folder's records, in order of how many S beats they have."""
    symbols, sizes = load_config("heart").data.labels["S"], {}
    for file in sorted(folder.glob("*.hea")):
        sizes[file.stem] = np.isin(wfdb.rdann(str(file.with_suffix("")), "atr").symbol, symbols).sum()
    return sorted(sizes, key=sizes.get)


def described(matrix: np.ndarray) -> str:
    hits, sizes, answers = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    each = zip(CLASSES, hits / sizes, hits / answers.clip(1), strict=True)
    scores = "; ".join(f"{name} recall {recall:.1%}, precision {precision:.1%}" for name, recall, precision in each)
    return f"macro F1 {np.mean(2 * hits / (sizes + answers)):.3f}; {scores}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=int, help="cross-validate the float network over train/")
    parser.add_argument("--set", action="append", default=[], help="a setting, as for `fedta run`")
    arguments = parser.parse_args()
    records = by_rare_beats(arguments.data / "train")  # dealt to the folds in turn, so that each has some
    for seed in range(arguments.seeds):
        common = parse_overrides(arguments.set) | {"seed": seed}
        if arguments.folds:
            total = np.zeros((len(CLASSES), len(CLASSES)), np.int64)
            for fold in range(arguments.folds):
                tested = {
                    "data.path": str(arguments.data / "train"),
                    "data.test_people": records[fold :: arguments.folds],
                }
                total += network(common | tested, arguments.out / f"seed-{seed}-fold-{fold}", export=False)[0]
            print(f"seed {seed}, over {arguments.folds} folds: {described(total)}", flush=True)
            continue
        settings = common | {"data.path": str(arguments.data)}
        matrix, mismatches = network(settings, arguments.out / f"seed-{seed}", export=True)
        print(f"seed {seed}, network: {described(matrix)}; {mismatches} Lava mismatches", flush=True)
        print(f"seed {seed}, forest: {described(forest(settings))}", flush=True)
