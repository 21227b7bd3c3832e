"""What fewer bits and fewer spikes cost in accuracy, and save in modelled energy. Run it again to resume."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fedta.config import load_config
from fedta.config.load import flatten
from fedta.data.sources import open_source
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_integer_network
from fedta.runs.trained import open_spiking
from fedta.stages.simulate import Measurer
from fedta.stages.train import train
from fedta.support.system import keep_freed_memory
from fedta.sweep.plots import COLOURS
from fedta_export.atomic import write_text

CONFIG = Path(__file__).parent.parent / "examples/digits.toml"
# The recipe that these figures were measured with. It is fixed here, so that they do not move with the defaults.
RECIPE = {
    "model": {"neuron": "loihi", "dropout": 0.1},
    "federation.remeasure": False,
    "training": {"schedule": "cosine", "beta2": 0.999, "coarser_views": 0.0},
    "augment": {"time_mask": "150ms", "channel_mask": 0.15},
}
# A label, the run's name, what it is trained with, and what only its export changes.
VARIANTS = [
    ("8 bits", "default", {}, {}),
    ("8 bits, activity penalty", "penalty", {"training.activity_penalty": 0.035}, {}),
    ("4 bits, quantization-aware", "aware", {"export.weight_bits": 4}, {}),
    ("4 bits, quantized afterwards", "default", {}, {"export.weight_bits": 4}),
]


def measure(options, seed, name, trained_with, exported_with):
    folder = RunFolder(options.out / f"{name}-{seed}")
    stored = folder.path / f"measured-{len(exported_with)}.json"
    if not stored.is_file():
        config = load_config(CONFIG, flatten(RECIPE) | {"data.path": str(options.data), "seed": seed} | trained_with)
        dataset = open_source("frames", options.data, config.reading())
        entries = train(config, folder, "cpu", resume=True, dataset=dataset).resolutions
        model = open_spiking(folder, exported_with)
        for entry in entries:
            dt_ns = config.step_ns(entry.resolution)
            measurer = Measurer(entry, to_integer_network(model, dt_ns), config.chip.limits())
            measurer.simulate(dataset.test.frames(dt_ns), dataset.test.truth())
        write_text(stored, json.dumps([entry.model_dump() for entry in entries]))
    return json.loads(stored.read_text())


def figures_of(entry):
    hidden = sum(layer["synaptic_operations"] for layer in entry["counts"]["simulated"][1:])
    energy = (entry["energy"][name] for name in ("simulated_45nm", "simulated_loihi"))
    return *(100 * entry["accuracy"][kind] for kind in ("float", "quantized", "back_to_back")), hidden, *energy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="digits.npz")
    parser.add_argument("--out", type=Path, default=Path("runs/tradeoffs"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()

    keep_freed_memory()
    figure = Figure((9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for (label, *variant), colour in zip(VARIANTS, COLOURS, strict=False):
        runs = [measure(options, seed, *variant) for seed in options.seeds]
        values = np.array([[figures_of(entry) for entry in run] for run in runs])  # [seed, resolution, figure]
        print(label)
        for name, own in zip(("float", "quantized", "back to back", "hidden operations"), values.T, strict=False):
            spread = own.mean(0).std(ddof=1) if len(runs) > 1 else 0
            print(f"  {name:>17}: {' '.join(f'{mean:.2f}' for mean in own.mean(1))}; {own.mean():.2f} ± {spread:.2f}")
        print(f"  back to back differs by at most {np.abs(values[..., 2] - values[..., 1]).max():.2f} points")
        means, errors = values.mean(0), values[..., 1].std(0, ddof=1) if len(runs) > 1 else None
        for panel, energy in zip(panels, (means[:, 4] * 1e9, means[:, 5] * 1e6), strict=True):
            panel.errorbar(energy, means[:, 1], errors, marker="o", color=colour, label=label, elinewidth=0.5)
            for entry, point in zip(runs[0], zip(energy, means[:, 1], strict=True), strict=True):
                panel.annotate(f"r{entry['resolution']}", point, (4, 4), textcoords="offset points", color=colour)
    panels[0].set(xlabel="Modelled energy per sample at 45 nm (nJ)", ylabel="Quantized test accuracy (%)")
    panels[1].set(xlabel="Modelled energy per sample, Loihi's costs (µJ)")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False, fontsize=9
    )
    figure.savefig(options.out / "accuracy-energy.png", dpi=110)


if __name__ == "__main__":
    main()
