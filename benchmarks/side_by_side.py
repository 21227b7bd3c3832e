"""Twenty small clients on one core and on all: python benchmarks/side_by_side.py digits.npz

The two take turns. A round's time includes its validation, and the whole command's also includes starting up.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from fedta.federation.workers import THREAD_SETTINGS
from fedta.support.threads import thread_count

CONFIG = Path(__file__).parent / "accuracy" / "small.toml"
SETTINGS = "model.hidden=[64,64]", "federation.aggregator=fedexp", f"federation.resolutions={[1, 2, 4] * 6 + [1, 2]}"


def trained(data: Path, cores: int) -> tuple[float, float, bytes]:
    """Return the median seconds of a round, those of the whole command, and the model."""
    with tempfile.TemporaryDirectory() as folder:
        run, started = Path(folder, "run"), perf_counter()
        settings = (f"--set={setting}" for setting in (*SETTINGS, f"data.path={data}"))
        command = [sys.executable, "-m", "fedta", "train", CONFIG, "--device=cpu", f"--out={run}", *settings]
        subprocess.run(
            command, env=os.environ | dict.fromkeys(THREAD_SETTINGS, str(cores)), check=True, capture_output=True
        )
        rounds = [entry["seconds"] for entry in json.loads((run / "results.json").read_text())["rounds"]]
        return np.median(rounds), perf_counter() - started, (run / "model.safetensors").read_bytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    options, cores = parser.parse_args(), thread_count()
    pairs = [[trained(options.data, count) for count in (1, cores)] for _ in range(options.repeats)]
    one, many = np.median([[run[:2] for run in pair] for pair in pairs], axis=0)
    for name, slow, fast in zip(("A round", "The command"), one, many, strict=True):
        print(f"{name}: {slow:.2f} s on one core, {fast:.2f} s on {cores}: {slow / fast:.2f} times as fast")
    print(f"Different models: {len({run[2] for pair in pairs for run in pair})}")
