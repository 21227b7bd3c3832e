"""Synthetic continuous logs of a three-axis sensor, in which each posture has its own direction of gravity."""

import numpy as np

POSTURES = {"lie": (9.8, 0, 0), "sit": (0, 9.8, 0), "stand": (0, 0, -9.8)}
CONTINUOUS = {"source": "signals", "files": "{person}/*.csv", "label_column": "label", "window": "400ms", "dt": "20ms"}


def write_log(path, rate_hz=50, seconds=2, seed=0):
    """Write each posture for so many seconds, with a clock in Unix milliseconds."""
    rng, labels = np.random.default_rng(seed), np.repeat(list(POSTURES), seconds * rate_hz)
    values = np.array([POSTURES[label] for label in labels]) + rng.normal(0, 0.5, (len(labels), 3))
    stamps = 1_700_000_000_000 + np.arange(len(labels)) * 1000 // rate_hz
    rows = (
        f"{x:.3f},{y:.3f},{z:.3f},{t},{label}\n" for (x, y, z), t, label in zip(values, stamps, labels, strict=True)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("ax,ay,az,timestamp,label\n" + "".join(rows))
    return path


def write_people(root, people=5, files=2):
    """Write logs for p1, p2 and so on, who take turns at 50 and 100 Hz."""
    for person in range(1, people + 1):
        for n in range(files):
            write_log(root / f"p{person}" / f"{n}.csv", 100 // (1 + person % 2), seed=100 * person + n)
    return root
