"""Train the networks that the other scripts here measure.

python train.py --activity DATA --words words --digits digits.npz --nmnist NMNIST --out FOLDER

Runs that the folder already holds are reused.
"""

import argparse
from pathlib import Path

import fedta

WATCH_TEST_PEOPLE = [f"s{number:02}" for number in range(3, 22, 3)]
SEEDS = (0, 1, 2)
DIGITS = Path(__file__).parents[2] / "examples" / "digits.toml"

WATCH = {"data.test_people": WATCH_TEST_PEOPLE, "federation.resolutions": [1]}
WORDS = {"data.test_people": ["speaker-04", "speaker-05"], "federation.aggregator": "fedavg"}
RUNS = {  # name: the option that gives the data, the config, and the settings
    "watch-0": ("activity", "activity", WATCH),
    "words": ("words", "keywords", WORDS),
    # Only their agreement with the simulator is measured, so a short training will do.
    "nmnist": ("nmnist", "nmnist", {"federation.aggregator": "fedavg", "federation.rounds": 5}),
    "digits": ("digits", DIGITS, {"federation.rounds": 2, "federation.local_epochs": 1}),
    **{f"watch-{seed}": ("activity", "activity", WATCH | {"seed": seed}) for seed in SEEDS[1:]},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--activity", "--words", "--digits", "--nmnist", "--out"):
        parser.add_argument(name, type=Path, required=True)
    options = parser.parse_args()
    for name, (data, config, settings) in RUNS.items():
        path = {"data.path": getattr(options, data).resolve()}
        fedta.run(config, options.out / name, settings=settings | path, resume=True, export=False)
        print(name, "is trained", flush=True)
