"""SP-SW's watch from arrays, against the same run from files: python benchmarks/arrays.py DATA [--seeds 3]

Both have three clients at resolutions 1, 2 and 4, and are scored with the integer network on every third person. The
arrays are cut as a user would: resampled to 100 Hz, in windows of 960 ms every 480 ms, with the commonest label.
"""

import argparse
import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl

import fedta

TEST_PEOPLE = [f"s{number:02}" for number in range(3, 22, 3)]
COLUMNS = ["x_acc", "y_acc", "z_acc", "x_gyro", "y_gyro", "z_gyro"]
RESOLUTIONS = [1, 2, 4]
ROWS, HOP = 96, 48


def windows(data: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y and each window's person."""
    samples, labels, people = [], [], []
    for file in sorted(data.glob("*/*_sw.csv")):
        table = pl.read_csv(file).sort("timestamp")
        stamps = table["timestamp"].to_numpy()
        grid = np.arange(stamps[0], stamps[-1] + 1, 10)
        values = np.stack([np.interp(grid, stamps, table[name]) for name in COLUMNS], axis=1)
        names = table["label"].to_numpy()[np.searchsorted(stamps, grid, side="right") - 1]
        for start in range(0, len(grid) - ROWS + 1, HOP):
            found, counts = np.unique(names[start : start + ROWS], return_counts=True)
            samples.append(values[start : start + ROWS])
            labels.append(found[counts.argmax()])
            people.append(file.parent.name)
    return np.array(samples), np.array(labels), np.array(people)


def from_arrays(data: Path, seed: int) -> list[float]:
    X, y, people = windows(data)
    test = np.isin(people, TEST_PEOPLE)
    clf = fedta.SpikingClassifier(
        rate_hz=100,
        dt="20ms",
        hidden=[64, 64],
        resolutions=RESOLUTIONS,
        epochs=2,
        columns=COLUMNS,
        seed=seed,
        settings={"augment.rotation": 40},
    )
    clf.fit(X[~test], y[~test], clients=np.arange(np.sum(~test)) % len(RESOLUTIONS))
    return [clf.score(X[test], y[test], resolution=resolution) for resolution in RESOLUTIONS]


def from_files(data: Path, seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"data.path": data, "data.test_people": TEST_PEOPLE, "seed": seed}
        results = fedta.run("activity", Path(folder) / "run", settings=settings).results
    return [entry["accuracy"]["quantized"] for entry in results["resolutions"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for seed in range(arguments.seeds):
        for way in (from_arrays, from_files):
            started, scores = process_time(), way(arguments.data, seed)
            each = ", ".join(f"r{r} {score:.1%}" for r, score in zip(RESOLUTIONS, scores, strict=True))
            print(f"seed {seed}, {way.__name__}: {each}; {process_time() - started:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main()
