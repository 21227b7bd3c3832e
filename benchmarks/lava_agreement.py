"""Our simulator against real Lava, spike for spike, on seeded random networks. Run it from the repository's root."""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

from fedta_export import read_netx
from fedta_sim.lava.runner import LavaJob, run_jobs

sys.path.append(str(Path(__file__).parent.parent))

from tests.support.networks import KINDS, our_trace, random_job
from tests.support.other_networks import RECIPES, other_job
from tests.support.slayer_files import SHAPE, random_file


def slayer_job(seed, kind, folder):
    """Return a job for a random network that SLAYER wrote."""
    frames, _ = random_file(seed, path := folder / f"{seed}.net", biased=bool(seed % 2))
    return LavaJob(path, read_netx(path, SHAPE), frames)


MAKERS = dict.fromkeys(KINDS, random_job) | {"slayer": slayer_job} | dict.fromkeys(RECIPES, other_job)


def main():
    """Print the mismatches for each kind of network, and exit with 1 if there are any."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=15, help="networks of each kind")
    parser.add_argument("--kinds", nargs="+", default=list(MAKERS), choices=MAKERS)
    options = parser.parse_args()

    logging.disable(logging.WARNING)  # of what netx misreads in some files
    totals = Counter()
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            jobs = [MAKERS[kind](seed, kind, Path(folder)) for seed in range(options.seeds)]
            found = Counter(networks=len(jobs))
            for job, trace in zip(jobs, run_jobs(jobs), strict=True):
                spikes = sum(layer.counts.nnz for layer in trace.spikes)
                found.update(samples=len(job.frames), spikes=spikes, mismatches=len(our_trace(job).mismatches(trace)))
        totals.update(found)
        print(f"{kind:>18}: {dict(found)}", flush=True)
    print(f"{'all':>18}: {dict(totals)}")
    sys.exit(bool(totals["mismatches"]))


if __name__ == "__main__":
    main()
