"""Vibration and muscle, at their own sample rate and at half of it: python benchmarks/sensors.py --out FOLDER ...

--vibration is a folder with files such as load0/B007.mat, and --muscle one with files such as Male1/close_rep0.csv.
The presets of those names train on the files as they are. Each run is scored at 8 bits, and checked in Lava. Runs that
the folder already holds are reused.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat, savemat
from scipy.signal import decimate

import fedta
from fedta.config.load import load_config
from fedta.stages.forest import forest_predictions
from fedta.stages.given_data import TestData, open_given
from fedta.stages.prepare import prepare
from fedta.stages.simulate import simulate
from fedta_hardware.read_options import ReadOptions

TEST_PEOPLE = {"vibration": ["load0"], "muscle": ["Male1", "Male8", "Male10", "Male14"]}
HALVINGS = {"half": lambda rows: decimate(rows, 2, axis=0), "aliased": lambda rows: rows[::2]}
RUNS = ("pooled", "federated", "half", "aliased", "mixed")


def write_halved(source: Path, target: Path, halve: Callable[[np.ndarray], np.ndarray]) -> None:
    """Write a recording at half its sample rate, in its own format."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".mat":
        savemat(target, {name: halve(rows) for name, rows in loadmat(source).items() if name.endswith("_time")})
    else:
        header, *lines = source.read_text().splitlines()
        np.savetxt(target, halve(np.loadtxt(lines, delimiter=",")), "%.4g", ",", header=header, comments="")


def write_versions(source: Path, folder: Path, test_people: list[str]) -> None:
    """Write the data at half the rate, and divide the training people between a fast device and a slow one."""
    draft = folder.with_suffix(".partial")
    for name, halve in HALVINGS.items():
        for file in source.glob("*/*"):
            write_halved(file, draft / name / file.relative_to(source), halve)
    people = sorted(person.name for person in source.iterdir() if person.name not in test_people)
    for device, origin, own in (("fast", source, people[::2]), ("slow", draft / "half", people[1::2])):
        for person in own + test_people:
            shutil.copytree(origin / person, draft / device / person, dirs_exist_ok=True)
    draft.rename(folder)


def settings_of(name: str, preset: str, source: Path, versions: Path) -> dict:
    """Return how a run differs from the preset."""
    data = load_config(preset).data
    if name == "federated":
        return {"data.path": source, "federation.split": "person"}
    if name == "mixed":
        rates = {"fast": data.rate_hz, "slow": data.rate_hz / 2}
        step = {"dt": f"{data.dt}ns"}
        return {"clients": [{"name": n, "path": str(versions / n), "rate_hz": hz} | step for n, hz in rates.items()]}
    if name == "pooled":
        return {"data.path": source, "federation.resolutions": [1]}
    return {"data.path": versions / name, "data.rate_hz": data.rate_hz / 2, "federation.resolutions": [1]}


def accuracy(file: Path, folder: Path, rate_hz: float) -> float:
    """Return a netx file's accuracy on the test people of a folder, as `fedta simulate --rate-hz` gives it."""
    return simulate(open_given(file, TestData(str(folder), options=ReadOptions(rate_hz=rate_hz))))[1].accuracy


def measure(name: str, preset: str, source: Path, out: Path, common: dict) -> dict:
    """Train, and score the finest export at each rate that the run is meant for."""
    versions, rate_hz = out.parent / "data", load_config(preset).data.rate_hz
    run = fedta.run(preset, out, settings=settings_of(name, preset, source, versions) | common, resume=True)
    file, entries = run.path / "export/r1.net", run.results["resolutions"]
    tests = {"full": (source, rate_hz)} | {kind: (versions / kind, rate_hz / 2) for kind in HALVINGS}
    figures = {kind: accuracy(file, *tests[kind]) for kind in ([name] if name in HALVINGS else tests)}
    figures |= {f"r = {entry['resolution']}": entry["accuracy"]["quantized"] for entry in entries[1:]}
    return figures | {"mismatches": sum(entry["lava"]["mismatches"] for entry in entries)}


def measure_forest(preset: str, source: Path, common: dict) -> dict:
    """Score the forest of `--compare`, without the other baselines."""
    config = load_config(preset, common | {"data.path": str(source)})
    data = prepare(config, torch.device("cpu")).dataset
    answers, _ = forest_predictions(data.train, data.test, data.shape, config.data.dt, seed=config.seed)
    return {"full": float(np.mean(answers == data.test.labels))}


def figures_of(name: str, preset: str, source: Path, out: Path, common: dict) -> dict:
    """Return a run's figures, which are measured only once."""
    file = out.with_suffix(".json")
    if not file.exists():
        found = (
            measure_forest(preset, source, common) if name == "forest" else measure(name, preset, source, out, common)
        )
        file.write_text(json.dumps(found))
    return json.loads(file.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for preset in TEST_PEOPLE:
        parser.add_argument(f"--{preset}", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", nargs="+", choices=[*RUNS, "forest"], default=[*RUNS, "forest"])
    parser.add_argument("--no-jitter", action="store_true", help="do not tell training that the electrodes form a ring")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    columns = ("full", *HALVINGS, "r = 2", "r = 4")
    print("| Data | Training | Full rate | Half, filtered | Half, aliased | r = 2 | r = 4 | Lava mismatches |")
    for preset, test_people in TEST_PEOPLE.items():
        if (source := getattr(options, preset)) is None:
            continue
        source, folder = source.absolute(), options.out.absolute() / preset
        if not (folder / "data").exists():
            write_versions(source, folder / "data", test_people)
        common = {"data.test_people": test_people} | ({"augment.channel_jitter": 0.0} if options.no_jitter else {})
        for name in options.runs:
            outs = [folder / f"{name}{'-no-jitter' * options.no_jitter}-{seed}" for seed in range(options.seeds)]
            runs = [figures_of(name, preset, source, out, common | {"seed": seed}) for seed, out in enumerate(outs)]
            scores = ([100 * run[column] for run in runs if column in run] for column in columns)
            cells = [f"{np.mean(each):.1f} ± {np.std(each):.1f}" if each else "" for each in scores]
            mismatches = "" if name == "forest" else sum(run["mismatches"] for run in runs)
            print("", preset, name, *cells, mismatches, "", sep=" | ", flush=True)
