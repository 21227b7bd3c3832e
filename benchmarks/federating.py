"""What federating gives: python benchmarks/federating.py --digits digits.npz --activity DATA --out FOLDER

Each federation trains with the defaults, with plain averaging, and with `--compare`: three clients alone, and all data
pooled, for the same epochs. Scores are at 8 bits. Runs that the folder already holds are reused, so several processes
with other --seeds or --only can share the work.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

import fedta
from fedta.model.global_model import CPU
from fedta.runs.folder import RunFolder
from fedta.runs.model_file import load_model
from fedta.stages.compare import compare_training, score_for_comparison
from fedta.stages.load import open_data

DIGITS = {"model.hidden": [128, 128], "federation.rounds": 10, "federation.local_epochs": 2}
PEOPLE = {"federation.split": "person", "data.validation": 0}
SP_SW = PEOPLE | {"data.test_people": [f"s{number:02}" for number in range(3, 22, 3)]}
FEDERATIONS = {
    "even": DIGITS,
    "dirichlet": DIGITS | {"federation.dirichlet": 0.1},
    "speakers": DIGITS | PEOPLE | {"federation.rounds": 20},
    "watch": SP_SW,
    "phone": SP_SW | {"data.files": "{person}/*_sp.csv"},
}


def measure(preset: str | dict, settings: dict, out: Path) -> dict[str, list]:
    """Return the scored models of one seed, by how they were trained."""
    found = defaultdict(list)
    run = fedta.run(preset, out / "default", settings=settings, resume=True, export=False)
    for each in compare_training(RunFolder(run.path), most_alone=3).comparison:
        found[each.training].append(each)
    plain = settings | {"federation.aggregator": "fedavg"}
    run = fedta.run(preset, out / "plain", settings=plain, resume=True, export=False)
    model = load_model(RunFolder(run.path).model_file).model
    test = open_data(model.config).split("test")
    found["plain"] = [score_for_comparison("federated", None, 0, model, r, test, CPU) for r in (1, 2, 4)]
    return found


def cell(by_seed: list[float]) -> str:
    return f"{100 * np.mean(by_seed):.1f} ± {100 * np.std(by_seed, ddof=min(1, len(by_seed) - 1)):.1f}"


def worst_person(models: list) -> float:
    return min(np.mean([each.people[name].accuracy for each in models]) for name in models[0].people)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--digits", "--activity", "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", default=list(FEDERATIONS), choices=FEDERATIONS)
    options = parser.parse_args()
    print("| Federation | Alone | Plain averaging | Default | Pooled | Default at r = 1, 2, 4 | Worst person |")
    for name in options.only:
        preset, path = ("activity", options.activity) if name in ("watch", "phone") else ({}, options.digits)
        seeds = [
            measure(preset, FEDERATIONS[name] | {"data.path": path, "seed": seed}, options.out / f"{name}-{seed}")
            for seed in options.seeds
        ]
        kinds = "alone", "plain", "federated", "pooled"
        cells = [cell([np.mean([each.accuracy for each in seed[kind]]) for seed in seeds]) for kind in kinds]
        by_resolution = np.mean([[each.accuracy for each in seed["federated"]] for seed in seeds], axis=0)
        worst = (np.mean([worst_person(seed[kind]) for seed in seeds]) for kind in kinds[1:])
        cells += [", ".join(f"{100 * share:.1f}" for share in shares) for shares in (by_resolution, worst)]
        print("", name, *cells, "", sep=" | ", flush=True)
