"""What pruning, fewer bits and budgets cost the reference run in accuracy, and save in modelled energy.

python benchmarks/chip_tradeoffs.py digits.npz. Runs that the folder already holds are reused, and stopped ones resume.
--only picks the rows: a sparsity such as 0.6, bits such as 4-bit, a budget such as 20uJ or 50kB, or 20uJ+50kB.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fedta
from fedta.config.load import parse_overrides
from fedta.support.system import keep_freed_memory
from fedta.sweep.plots import COLOURS

CONFIG = Path(__file__).parent.parent / "examples/digits.toml"
# Each variant's number of seeds.
VARIANTS = {"0": 3, "0.6": 1, "0.85": 1, "0.95": 1, "4-bit": 1, "20uJ": 1, "10uJ": 1, "50kB": 1}


def setting(word: str) -> tuple[str, float | str]:
    """Return the key and the value for one word of a variant's name."""
    if word.endswith("-bit"):
        return "export.weight_bits", int(word.removesuffix("-bit"))
    if word.endswith(("J", "B")):
        return "export.energy" if word.endswith("J") else "export.size", word
    return "training.sparsity", float(word)


def settings_of(name: str) -> dict[str, float | str]:
    return dict(map(setting, name.split("+")))


def measure(options: argparse.Namespace, name: str) -> np.ndarray:
    """Print a variant's row, and return its accuracy and its µJ as [2, resolution]."""
    settings, seeds = settings_of(name), options.seeds or range(VARIANTS.get(name, 1))
    runs, met = [], []
    for seed in seeds:
        out, given = options.out / f"{name}-{seed}", settings | {"data.path": options.data, "seed": seed}
        given |= parse_overrides(options.set)
        run = (
            fedta.load(out) if (out / "report.html").is_file() else fedta.run(CONFIG, out, settings=given, resume=True)
        )
        runs.append(run.results["resolutions"])
        met += [run.results["budget"]["met"]] if "budget" in run.results else []
    entries = [entry for run in runs for entry in run]
    figures = [(100 * entry["accuracy"]["quantized"], 1e6 * entry["energy"]["simulated_loihi"]) for entry in entries]
    means = np.reshape(figures, (len(seeds), -1, 2)).mean(0).T
    cells = [", ".join(f"{value:.1f}" for value in row) for row in means]
    memory = max(entry["fit"]["synapse_bytes"] for entry in entries) / 1000
    checks = sum(entry["lava"]["mismatches"] for entry in entries), f"{met.count(True)} of {len(met)}" if met else "-"
    print("", name, len(seeds), *cells, f"{memory:.1f}", entries[0]["weight_bits"], *checks, "", sep=" | ", flush=True)
    return means


def draw(found: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((6.5, 3.8), layout="constrained")
    panel = figure.subplots()
    pruned, budgets = (
        {name: means for name, means in found.items() if settings_of(name).keys() == {key}}
        for key in ("training.sparsity", "export.energy")
    )
    for index, resolution in enumerate((1, 2, 4)):
        accuracy, energy = np.array(list(pruned.values()))[:, :, index].T
        panel.plot(energy, accuracy, marker="o", color=COLOURS[index], label=f"r = {resolution}")
        for accuracy, energy in budgets.values():
            panel.plot(energy[index], accuracy[index], marker="*", markersize=11, color=COLOURS[index])
    for name, (accuracy, energy) in (pruned | budgets).items():
        panel.annotate(name, (energy[0], accuracy[0]), (0, 7), textcoords="offset points", ha="center")
    panel.set(xlabel="Modelled energy per sample, Loihi's costs (µJ)", ylabel="Test accuracy at 8 bits (%)", xlim=0)
    panel.set_title("Points are labelled with training.sparsity, and stars with export.energy", fontsize=10)
    panel.margins(y=0.12)
    panel.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="digits.npz")
    parser.add_argument("--out", type=Path, default=Path("runs/tradeoffs"))
    parser.add_argument("--only", nargs="+", default=list(VARIANTS), metavar="VARIANT")
    parser.add_argument("--seeds", nargs="+", type=int, help="for every row, in place of its usual ones")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="changes to the reference run")
    options = parser.parse_args()
    keep_freed_memory()
    print("| Variant | Seeds | Accuracy at r = 1, 2, 4 | µJ | Synapses, kB | Bits | Lava mismatches | Budgets met |")
    found = {name: measure(options, name) for name in options.only}
    if sum(settings_of(name).keys() == {"training.sparsity"} for name in found) > 1:
        draw(found, options.out / "accuracy-energy.png")
