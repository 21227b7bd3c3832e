"""The rows of the table of costs. Each cell is the mean over the seeds."""

import numpy as np
from emulator import CORES

HEADER = (
    "| | Accuracy | " + " | ".join(f"{core}: flash, kB | RAM, kB | M instructions a second" for core in CORES) + " |"
)


def row(name: str, measures: list[dict]) -> str:
    accuracies = [100 * measure["accuracy"] for measure in measures]
    cells = [name, f"{np.mean(accuracies):.1f}" + (f" ± {np.std(accuracies):.1f}" if len(measures) > 1 else "")]
    for core in CORES:
        for key, unit, digits in (("flash", 1e3, 1), ("ram", 1e3, 2), ("instructions", 1e6, 3)):
            cells.append(f"{np.mean([measure[core][key] for measure in measures]) / unit:.{digits}f}")
    return f"| {' | '.join(cells)} |"
