"""What pruning and fewer bits cost the reference run in accuracy, and save in modelled energy.

python benchmarks/chip_tradeoffs.py digits.npz. Runs that the folder already holds are reused.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fedta
from fedta.support.system import keep_freed_memory
from fedta.sweep.plots import COLOURS

CONFIG = Path(__file__).parent.parent / "examples/digits.toml"
# Each variant's settings and number of seeds.
VARIANTS = {
    "0": ({}, 3),
    "0.5": ({"training.sparsity": 0.5}, 1),
    "0.6": ({"training.sparsity": 0.6}, 3),
    "0.7": ({"training.sparsity": 0.7}, 3),
    "0.85": ({"training.sparsity": 0.85}, 1),
    "0.95": ({"training.sparsity": 0.95}, 1),
    "4-bit": ({"export.weight_bits": 4}, 1),
}


def measure(options: argparse.Namespace, name: str) -> np.ndarray:
    """Print a variant's row, and return its accuracy and its µJ as [2, resolution]."""
    settings, seeds = VARIANTS[name]
    runs = []
    for seed in range(seeds):
        out, given = options.out / f"{name}-{seed}", settings | {"data.path": options.data, "seed": seed}
        run = (
            fedta.load(out) if (out / "report.html").is_file() else fedta.run(CONFIG, out, settings=given, resume=True)
        )
        runs.append(run.results["resolutions"])
    entries = [entry for run in runs for entry in run]
    figures = [(100 * entry["accuracy"]["quantized"], 1e6 * entry["energy"]["simulated_loihi"]) for entry in entries]
    means = np.reshape(figures, (seeds, -1, 2)).mean(0).T
    cells = [", ".join(f"{value:.1f}" for value in row) for row in means]
    memory = max(entry["fit"]["synapse_bytes"] for entry in entries) / 1000
    print("", name, seeds, *cells, f"{memory:.0f}", sum(e["lava"]["mismatches"] for e in entries), "", sep=" | ")
    return means


def draw(found: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((6.5, 3.8), layout="constrained")
    panel, pruned = figure.subplots(), {name: means for name, means in found.items() if name != "4-bit"}
    for index, resolution in enumerate((1, 2, 4)):
        accuracy, energy = np.array(list(pruned.values()))[:, :, index].T
        panel.plot(energy, accuracy, marker="o", color=COLOURS[index], label=f"r = {resolution}")
    for name, (accuracy, energy) in pruned.items():
        panel.annotate(name, (energy[0], accuracy[0]), (0, 7), textcoords="offset points", ha="center")
    panel.set(xlabel="Modelled energy per sample, Loihi's costs (µJ)", ylabel="Test accuracy at 8 bits (%)", xlim=0)
    panel.set_title("The points are labelled with training.sparsity", fontsize=10)
    panel.margins(y=0.12)
    panel.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="digits.npz")
    parser.add_argument("--out", type=Path, default=Path("runs/tradeoffs"))
    parser.add_argument("--only", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    options = parser.parse_args()
    keep_freed_memory()
    print("| Variant | Seeds | Accuracy at r = 1, 2, 4 | µJ | Synapses, kB | Lava mismatches |")
    found = {name: measure(options, name) for name in options.only}
    if len(found) == len(VARIANTS):
        draw(found, options.out / "accuracy-energy.png")
