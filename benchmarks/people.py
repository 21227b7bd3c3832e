"""Accuracy on unseen people, from raw files: python benchmarks/people.py --activity DATA --words words --out FOLDER

DATA is SP-SW's folder. `words` has a folder for each speaker, with files such as seven_3.wav. Each run is scored at 8
bits and checked in Lava. Runs that the folder already holds are reused.
"""

import argparse
from pathlib import Path

import numpy as np

import fedta

SP_SW = {"data.test_people": [f"s{number:02}" for number in range(3, 22, 3)]}
POOLED = {"federation.resolutions": [1]}
PLAIN = {"federation.aggregator": "fedavg"}
PHONE = {"data.files": "{person}/*_sp.csv"}
RUNS = {
    "watch, pooled": ("activity", SP_SW | POOLED),
    "phone, pooled": ("activity", SP_SW | POOLED | PHONE),
    "words, a client a speaker": ("keywords", PLAIN | {"data.test_people": ["speaker-04", "speaker-05"]}),
}


def measure(preset: str, settings: dict, out: Path) -> list[dict]:
    """Train, and return the results at the resolutions 1, 2 and 4, whether or not a client trained there."""
    run = fedta.run(preset, out, settings=settings, resume=True, export=False)

    def exported() -> dict[float, dict]:
        entries = run.results["resolutions"] + run.results.get("other_resolutions", [])
        return {entry["resolution"]: entry for entry in entries if entry["lava"]}

    for resolution in {1, 2, 4} - exported().keys():
        run.export(resolution)
    return [exported()[resolution] for resolution in (1, 2, 4)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--activity", "--words", "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print("| Run | r = 1 | r = 2 | r = 4 | Worst person | µJ at r = 1 | Fit | Lava mismatches |")
    for number, (name, (preset, settings)) in enumerate(RUNS.items()):
        path = {"data.path": options.words if preset == "keywords" else options.activity}
        runs = [
            measure(preset, settings | path | {"seed": seed}, options.out / f"{number}-{seed}")
            for seed in range(options.seeds)
        ]
        entries = [entry for run in runs for entry in run]
        scores = 100 * np.reshape([entry["accuracy"]["quantized"] for entry in entries], (-1, 3))
        worst = np.mean([entry["people"][entry["worst_person"]]["accuracy"] for entry in entries])
        cells = [f"{mean:.1f} ± {spread:.1f}" for mean, spread in zip(scores.mean(0), scores.std(0), strict=True)]
        cells += [f"{100 * worst:.1f}", f"{1e6 * np.mean([run[0]['energy']['simulated_loihi'] for run in runs]):.1f}"]
        cells.append(f"{sum(entry['fit']['fits'] for entry in entries)} of {len(entries)}")
        print("", name, *cells, sum(entry["lava"]["mismatches"] for entry in entries), "", sep=" | ", flush=True)
