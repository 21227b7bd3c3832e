"""Kill `train` and `export` at random moments, and check what is left: python benchmarks/kills.py [train] [export]

A killed training must resume to the same bytes as one that was left alone. Exports run two at once, with other weight
bits, and one or both are stopped. No entry in results.json may then disagree with its file.
"""

import argparse
import json
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from hashlib import sha256
from pathlib import Path
from time import perf_counter, sleep

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

from fedta_export import read_netx
from tests.support.processes import Site

TRAIN = "train", "demo", "--device=cpu", "--set=federation.local_epochs=1", "--set=federation.rounds=4"
EXPORTS = {2: (2, 3), 4: (2, 5)}  # the resolutions that each of the two exports writes, by its weight bits


def kill_training(site: Site, rng: random.Random, kills: int, seconds: float) -> bool:
    wanted, exact, moments = (site.folder / "whole/model.safetensors").read_bytes(), 0, []
    while len(moments) < kills:
        shutil.rmtree(site.folder / "killed", ignore_errors=True)
        run = site.fedta(*TRAIN, "--out=killed")
        run.says("Training 3 clients")
        sleep(rng.uniform(0, seconds))
        run.kill()
        if run.wait() == 0:  # it had finished
            continue
        moments.append(finished := run.text.count("Round "))
        resumed = site.fedta(*TRAIN, "--out=killed", "--resume")
        resumed.ends(0)
        same = (site.folder / "killed/model.safetensors").read_bytes() == wanted
        exact += same and resumed.text.count("Round ") <= 4 - finished
    print(f"{exact} of {kills} lost no round and gave the same bytes. Rounds finished at the kills: {sorted(moments)}")
    return exact == kills


def true_entries(run: Path) -> dict[float, int | None]:
    """Return the weight bits on record for each exported resolution, or None where the file is another one."""
    results, found = json.loads((run / "results.json").read_text()), {}
    for entry in results["resolutions"] + results.get("other_resolutions", []):
        if entry["fit"] or entry["lava"] or entry["accuracy"]["quantized"] is not None:
            file, bits = run / f"export/r{entry['resolution']}.net", entry["weight_bits"]
            levels = len(np.unique(read_netx(file).layers[0].weight))
            true = sha256(file.read_bytes()).hexdigest() == entry["sha256"] and 2 ** (bits - 2) < levels <= 2**bits
            found[entry["resolution"]] = bits if true else None
    return found


def kill_exports(site: Site, rng: random.Random, kills: int) -> bool:
    def start_both() -> list:
        shutil.rmtree(site.folder / "both", ignore_errors=True)
        shutil.copytree(site.folder / "whole", site.folder / "both")
        started = [
            site.fedta("export", "both", f"--set=export.weight_bits={bits}", *(f"--resolution={r}" for r in chosen))
            for bits, chosen in EXPORTS.items()
        ]
        while not any("Checking" in export.text or export.poll() is not None for export in started):
            sleep(0.05)
        return started

    site.fedta("export", "whole", "--resolution=2").ends(0)
    exports, began = start_both(), perf_counter()
    for export in exports:
        export.ends(0)
    seconds, entries = perf_counter() - began, true_entries(site.folder / "both")
    whole = entries.keys() == {2, 3, 5} and all(entries.values())
    print(f"Two exports at once leave these weight bits, by resolution: {entries}")
    states: Counter[str] = Counter()
    for _ in range(kills):
        exports = start_both()
        for export in rng.sample(exports, 2):
            sleep(rng.uniform(0, seconds / 2))
            export.send_signal(rng.choice([signal.SIGINT, signal.SIGKILL]))
        for export in exports:
            export.wait()
        states[str(true_entries(site.folder / "both"))] += 1
    true = sum(count for state, count in states.items() if "None" not in state)
    print(f"In {true} of {kills} tries, every entry agrees with its file. The states: {dict(states)}")
    return whole and true == kills


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=["train", "export"])
    parser.add_argument("--kills", type=int, default=20)
    rng, options, passed = random.Random(0), parser.parse_args(), []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it ignores Ctrl-C
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        del site.environment["FEDTA_CACHE"]  # so that exports find Lava
        whole = site.fedta(*TRAIN, "--out=whole")
        whole.says("Training 3 clients")
        started = perf_counter()
        whole.says("Round 4/4")
        seconds = perf_counter() - started
        whole.ends(0)
        if "train" in options.commands:
            passed.append(kill_training(site, rng, options.kills, seconds))
        if "export" in options.commands:
            passed.append(kill_exports(site, rng, options.kills))
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
