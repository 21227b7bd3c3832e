"""Our simulator against real Lava, spike for spike, on seeded random networks. Run it from the repository's root."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from fedta_sim.lava.runner import run_jobs

sys.path.append(str(Path(__file__).parent.parent))

from tests.networks import KINDS, our_trace, random_job


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help=f"networks of each of {len(KINDS)} kinds")
    options = parser.parse_args()

    totals = Counter()
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            jobs = [random_job(seed, kind, Path(folder)) for seed in range(options.seeds)]
            found = Counter(networks=len(jobs))
            for job, trace in zip(jobs, run_jobs(jobs), strict=True):
                spikes = sum(layer.counts.nnz for layer in trace.spikes)
                found.update(samples=len(job.frames), spikes=spikes, mismatches=len(our_trace(job).mismatches(trace)))
        totals.update(found)
        print(f"{kind:>10}: {dict(found)}", flush=True)
    print(f"{'all':>10}: {dict(totals)}")
    sys.exit(bool(totals["mismatches"]))


if __name__ == "__main__":
    main()
