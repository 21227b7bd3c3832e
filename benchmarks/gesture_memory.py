"""Peak memory of a DVS-Gesture run of full size, made by repeating a few real recordings. Accuracy means nothing."""

import argparse
import os
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from common import peak_bytes

import fedta
from fedta.support.system import keep_freed_memory

SPLITS = {"ibmGestureTrain": 1086, "ibmGestureTest": 256}


def repeat(recordings, folder, times):
    """Each recording is played `times` over, since a whole gesture lasts about 6 s."""
    longer = []
    for index, path in enumerate(recordings):
        events = np.load(path)
        longer.append(folder / f"{index}.npy")
        np.save(
            longer[-1], np.concatenate([events + np.array([0, 0, 0, n * events[:, 3].max()]) for n in range(times)])
        )
    for split, count in SPLITS.items():
        for index in range(count):
            user, label = divmod(index, len(longer))
            (folder / split / f"user{user}_led").mkdir(parents=True, exist_ok=True)
            os.link(longer[label], folder / split / f"user{user}_led" / f"{label}.npy")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with up to 11 of Tonic's .npy recordings")
    parser.add_argument("--preset", default="paper-dvs-gesture")
    parser.add_argument("--times", type=int, default=4)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        repeat(sorted(options.data.rglob("*.npy"))[:11], Path(name), options.times)
        os.environ["FEDTA_CACHE"] = f"{name}/cache"  # these frames are of no use later
        settings = {"data.path": name, "federation.rounds": 2, "federation.local_epochs": 1}
        keep_freed_memory()  # as the command line does
        started = perf_counter()
        fedta.run(options.preset, f"{name}/run", settings=settings)
    print(
        f"Peak resident memory {peak_bytes(torch.device('cpu')) / 2**30:.2f} GiB, in {perf_counter() - started:.0f} s"
    )


if __name__ == "__main__":
    main()
