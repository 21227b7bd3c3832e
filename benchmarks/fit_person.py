"""What `fedta run --from` gains for a new person: python benchmarks/fit_person.py DATA RUN...

DATA is SP-SW's folder, and each RUN was trained on it with the `activity` preset. For each test person, the model is
fitted to five windows of each class from that person's first recordings, and scored at 8 bits on all their others.
At most half of the recordings give windows, so a rare class may have fewer. A second fit lacks the windows of one
class, which the people take in turn, and is scored on all classes too.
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
from fedta.data.joined import with_classes
from fedta.data.sources import open_path
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta_sim.score import score

WINDOWS, CLASSES = 5, 5


def write_person(files: list[Path], config, folder: Path) -> None:
    """Write each chosen window as a log of its own in train/, and link the recordings that gave none into test/."""
    found = defaultdict(list)
    reading = config.reading().for_scoring()
    for split in ("train", "test"):
        (folder / split).mkdir(parents=True)
    for place, file in enumerate(files):
        if (len(found) == CLASSES and min(map(len, found.values())) >= WINDOWS) or place >= len(files) / 2:
            (folder / "test" / file.name).symlink_to(file.resolve())
            continue
        dataset = open_path(file, reading)
        for cut, label in zip(dataset.test.spans, dataset.test.labels, strict=True):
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


def correct(run: Path, folder: Path) -> dict[str, np.ndarray]:
    """Return which of each class's test windows the run's integer network gets right."""
    model = load_model(run / "model.safetensors").model
    reading = model.config.reading().for_scoring(files="*.csv")
    dataset = with_classes(open_path(folder / "test", reading), model.classes)
    test, dt_ns = dataset.split("test"), model.config.data.dt
    right = score(to_integer_network(model, dt_ns), test.frames(dt_ns)).predictions == test.labels
    return {name: right[test.labels == label] for label, name in enumerate(model.classes)}


def measure(run: Path, folder: Path, absent: str, settings: dict) -> dict[str, float]:
    """Fit the run to the person in `folder`, with all classes and then without one, and return the scores."""
    scores, before = {}, correct(run, folder)
    scores["before"], scores["its recall before"] = np.concatenate([*before.values()]).mean(), before[absent].mean()
    for case in ("all classes", "one absent"):
        fitted = fedta.run("activity", folder.parent / case, settings=settings, export=False, start_from=run)
        after = correct(fitted.path, folder)
        scores[case] = np.concatenate([*after.values()]).mean()
        scores[f"{case}, kept earlier"] = fitted.results["started_from"]["fitting"]["kept_earlier"]
        for file in folder.glob(f"train/{absent}-*.csv"):
            file.unlink()
    return scores | {"its recall after": after[absent].mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--people", nargs="+", help="by default, each run's test people")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for run in options.runs:
        model, scores = load_model(run / "model.safetensors").model, {}
        config = model.config
        for turn, person in enumerate(options.people or config.data.test_people, start=config.seed):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name, person)
                write_person(sorted(options.data.glob(config.data.files.format(person=person))), config, folder)
                settings = {"data.path": folder, "data.files": "*/*.csv", "federation.resolutions": [1]}
                settings |= {"seed": config.seed} | parse_overrides(options.set)
                scores[person] = measure(run, folder, model.classes[turn % CLASSES], settings)
        print(run)
        for key in scores[person]:
            each = ", ".join(f"{person} {100 * own[key]:.1f}" for person, own in scores.items())
            print(f"  {key}: {100 * np.mean([own[key] for own in scores.values()]):.2f}% ({each})", flush=True)
