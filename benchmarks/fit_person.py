"""What `fedta run --from` gains for a new person: python benchmarks/fit_person.py DATA RUN...

DATA is SP-SW's folder, and each RUN was trained on it with the `activity` preset. For each test person, the model is
fitted to five windows of each class from that person's first recordings, and scored at 8 bits on all their others.
At most half of the recordings give windows, so a rare class may have fewer.
"""

import argparse
import csv
import logging
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import fedta
from fedta.config.load import parse_overrides
from fedta.data.sources import open_path
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta_sim.score import score

WINDOWS, CLASSES = 5, 5


def write_person(files: list[Path], config, folder: Path) -> None:
    """Write each chosen window as a log of its own in train/, and link the recordings that gave none into test/."""
    found = defaultdict(list)
    reading = config.reading().for_scoring(None, None, config.reading().table)
    for split in ("train", "test"):
        (folder / split).mkdir(parents=True)
    for place, file in enumerate(files):
        if (len(found) == CLASSES and min(map(len, found.values())) >= WINDOWS) or place >= len(files) / 2:
            (folder / "test" / file.name).symlink_to(file.resolve())
            continue
        dataset = open_path(file, reading)
        for cut, label in zip(dataset.test.cuts, dataset.test.labels, strict=True):
            found[dataset.classes[label]].append((file, cut["start"] // 10**6, cut["end"] // 10**6))
    for label, windows in found.items():
        for number in np.unique((np.arange(WINDOWS) + 0.5) * len(windows) // WINDOWS).astype(int):
            file, start, end = windows[number]
            header, *rows = csv.reader(file.read_text(encoding="utf-8").splitlines())
            times = np.array([int(row[-2]) for row in rows]) - int(rows[0][-2])
            first, last = np.searchsorted(times, start, "right") - 1, np.searchsorted(times, end) + 1
            lines = [header, *([*row[:-1], label] for row in rows[first:last])]
            text = "\n".join(map(",".join, lines)) + "\n"
            (folder / "train" / f"{label}-{number}.csv").write_text(text, encoding="utf-8")


def accuracy(run: Path, folder: Path) -> float:
    model = load_model(run / "model.safetensors").model
    reading = model.config.reading().for_scoring(None, None, model.config.reading().table, "*.csv")
    test = open_path(folder / "test", reading).split("test")
    return float(
        np.mean(
            score(to_integer_network(model, model.config.data.dt), test.frames(model.config.data.dt)).predictions
            == test.labels
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--people", nargs="+", help="by default, each run's test people")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for run in options.runs:
        config, scores = load_model(run / "model.safetensors").model.config, {}
        for person in options.people or config.data.test_people:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name, person)
                write_person(sorted(options.data.glob(config.data.files.format(person=person))), config, folder)
                settings = {
                    "data.path": folder,
                    "data.files": "*/*.csv",
                    "federation.resolutions": [1],
                    "seed": config.seed,
                }
                settings |= parse_overrides(options.set)
                fitted = fedta.run("activity", Path(name, "run"), settings=settings, export=False, start_from=run)
                scores[person] = accuracy(run, folder), accuracy(fitted.path, folder)
        before, after = 100 * np.mean(list(scores.values()), axis=0)
        each = ", ".join(f"{person} {100 * (new - old):+.0f}" for person, (old, new) in scores.items())
        print(f"{run}: {before:.1f} -> {after:.1f} ({each})", flush=True)
