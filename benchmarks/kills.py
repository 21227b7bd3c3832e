"""Kill a run at random moments, resume it each time, and compare it with one that was left alone.

python benchmarks/kills.py
"""

import argparse
import random
import shutil
import sys
import tempfile
from pathlib import Path
from time import perf_counter, sleep

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.support.processes import Site

TRAIN = "train", "demo", "--device=cpu", "--set=federation.local_epochs=1", "--set=federation.rounds=4"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    rng, kills = random.Random(0), parser.parse_args().kills
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        whole = site.fedta(*TRAIN, "--out=whole")
        whole.says("Training 3 clients")
        started = perf_counter()
        whole.says("Round 4/4")
        seconds = perf_counter() - started
        whole.ends(0)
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
    raise SystemExit(exact != kills)


if __name__ == "__main__":
    main()
