"""How often a run on pure noise is called ready: python benchmarks/noise.py

The data are synthetic: Poisson counts with labels that have nothing to do with them. Our own simulator stands in for
Lava, so that its check always passes and only the statistics stand between noise and "Ready".
"""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import fedta
from fedta.runs.folder import RunFolder
from fedta.stages.export import ExportOptions, export_netx
from fedta.targets import netx
from tests.support.networks import simulate_jobs


def status_of(seed: int, test_samples: int, folder: Path) -> str:
    rng, classes, arrays = np.random.default_rng(seed), 2 + seed % 3, {}
    for split, size in (("train", 60), ("test", test_samples)):
        arrays[f"x_{split}"] = rng.poisson(0.4, (size, 20, 8)).astype(np.uint8)
        arrays[f"y_{split}"] = np.arange(size) % classes
    np.savez(folder / "noise.npz", **arrays)
    config = {"seed": seed, "data": {"path": folder / "noise.npz"}, "model": {"hidden": [16]}}
    config["federation"] = {"resolutions": [1], "rounds": 2, "local_epochs": 3}
    run = fedta.run(config, folder / str(seed), export=False)
    return export_netx(RunFolder(run.path), ExportOptions([1])).verdict.status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    sizes = np.geomspace(9, 300, parser.parse_args().runs).round().astype(int)
    netx.run_jobs = simulate_jobs
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        statuses = Counter(status_of(seed, size, Path(folder)) for seed, size in enumerate(sizes))
    print(f"{statuses['ready']} of {len(sizes)} are ready, with 9 to 300 test samples: {dict(statuses)}")
