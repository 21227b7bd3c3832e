"""Write synthetic recordings to try fedta on: python examples/make_recordings.py FOLDER

FOLDER/door has events from eight sensors in a row. FOLDER/watch and FOLDER/band have an accelerometer's signals, at
100 and 40 samples a second.
"""

import sys
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
SIZES = {"train": 60, "test": 20}  # of each class


def passing(label):
    """Somebody passes the sensors from one end or the other, or turns back in the middle."""
    path = {"in": range(8), "out": range(7, -1, -1), "turns back": [0, 1, 2, 3, 3, 2, 1, 0]}[label]
    start, pace = rng.uniform(20, 120), rng.uniform(60, 110)
    events = [(start + pace * (n + rng.random()), x) for n, x in enumerate(path) for _ in range(rng.poisson(8))]
    events += [(rng.uniform(0, 1000), rng.integers(8)) for _ in range(20)]
    return "time (ms),channel", sorted(events), ("%.2f", "%d")


def moving(label, rate_hz):
    hertz, sizes = {"walk": (2, [1, 0.5, 2]), "run": (3, [3, 1, 5]), "stir": (2, [2, 2, 0.3])}[label]
    t = np.arange(0, 1.5, 1 / rate_hz)[:, None]
    swing = np.sin(2 * np.pi * (hertz * rng.uniform(0.8, 1.2) * t + rng.random(3)))
    values = [0, 0, 9.81] + swing * sizes * rng.uniform(0.7, 1.3, 3) + rng.normal(0, 0.1, swing.shape)
    return "time (s),ax,ay,az", np.hstack([t, values]), "%.3f"


def write(folder, labels, record):
    for split, size in SIZES.items():
        for label in labels:
            (folder / split / label).mkdir(parents=True)
            for number in range(size):
                header, rows, style = record(label)
                np.savetxt(folder / split / label / f"{number}.csv", rows, style, ",", header=header, comments="")


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Give a folder that does not exist yet.")
    root = Path(sys.argv[1])
    write(root / "door", ["in", "out", "turns back"], passing)
    for name, rate_hz in (("watch", 100), ("band", 40)):
        write(root / name, ["walk", "run", "stir"], lambda label, rate_hz=rate_hz: moving(label, rate_hz))
