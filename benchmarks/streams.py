"""Networks without resets, on SP-SW: python benchmarks/streams.py DATA RUN...

Each RUN was trained on DATA with the `activity` preset, and gets a continuous export. The test people's recordings are
then pushed through `fedta.Stream`, over and over and a second at a time, until an hour of signal has passed.
"""

import argparse
import logging
import tracemalloc
from itertools import cycle
from pathlib import Path
from time import perf_counter

import numpy as np

import fedta
from fedta.runs.folder import RunFolder
from fedta.stages.given_data import TestData, open_given
from fedta.stages.simulate import simulate

HOUR = 3600
COLUMNS = ["x_acc", "y_acc", "z_acc", "x_gyro", "y_gyro", "z_gyro"]


def an_hour(file: Path, logs: list[np.ndarray], traced: bool) -> tuple[float, int, list[int]]:
    """Return the seconds that an hour takes, the overflows, and the memory in use after each tenth of it."""
    stream, now, sizes = fedta.Stream(file, columns=COLUMNS), 0.0, []
    stream.push(np.zeros((100, 6)), np.arange(-100, 0) / 100)  # compiles the kernels
    if traced:
        tracemalloc.start()
    started = perf_counter()
    for log in cycle(logs):
        seconds = now + (log[:, 6] - log[0, 6]) / 1000
        for start in range(0, len(log), 100):
            stream.push(log[start : start + 100, :6], seconds[start : start + 100])
        if (now := seconds[-1] + 0.01) > HOUR * (len(sizes) + 1) / 10:
            sizes.append(tracemalloc.get_traced_memory()[0])
        if now > HOUR:
            tracemalloc.stop()
            return perf_counter() - started, stream.overflows, sizes
    raise ValueError("there are no recordings")


def confidence_and_hits(file: Path, data: Path) -> np.ndarray:
    given = open_given(file, TestData(str(data)))
    _, result = simulate(given)
    return np.array([result.confidences, given.test.labels == result.predictions])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    runs, found = [fedta.load(path) for path in options.runs], {"r1.net": [], "r1-continuous.net": []}
    for run in runs:
        for resolution in (1, 4):
            run.export(resolution, continuous=True)
        for entry in run.results["continuous"]:
            scores = [round(100 * entry[key], 1) for key in ("windowed_accuracy", "accuracy")]
            power = [round(1e6 * entry[key]["simulated_loihi"], 2) for key in ("windowed_power_watts", "power_watts")]
            print(
                f"{run.path.name}, r = {entry['resolution']}: windowed and continuous",
                scores,
                "%,",
                power,
                "µW,",
                entry["lava"],
                entry["fit"]["fits"],
            )
        for name, parts in found.items():
            parts.append(confidence_and_hits(run.path / "export" / name, options.data))
    data = RunFolder(runs[0].path).read_config().data
    files = [
        file for person in data.test_people for file in sorted(options.data.glob(data.files.format(person=person)))
    ]
    logs = [np.loadtxt(file, delimiter=",", skiprows=1, usecols=range(7)) for file in files]
    for name, parts in found.items():
        sure, hits = np.concatenate(parts, axis=1)
        for low, high in ((0, 0.7), (0.7, 0.85), (0.85, 0.95), (0.95, 1.01)):
            within = (sure >= low) & (sure < high)
            print(
                f"{name}: {within.mean():.0%} of windows, confidence {sure[within].mean():.2f},",
                f"{hits[within].mean():.1%} right",
            )
        (seconds, overflows, _), (_, _, sizes) = (
            an_hour(runs[0].path / "export" / name, logs, traced) for traced in (False, True)
        )
        print(
            f"{name}: an hour at {HOUR / seconds:.0f} times real time, {overflows} overflows; kB in use:",
            [size // 1000 for size in sizes],
        )
