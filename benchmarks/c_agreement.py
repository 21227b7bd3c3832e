"""The C runtime against our simulator, spike for spike, on seeded random networks. Run it from the repository's root.

Each network is compiled twice as strict C99: with the address and undefined-behaviour sanitizers, and optimised.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from fedta_sim import Simulator

sys.path.append(str(Path(__file__).parent.parent))

from tests.support.c_networks import KINDS, SANITIZERS, random_case, run_in_c, simulated

# Half of the networks take each of these. The second multiplies as a Cortex-M0+ does.
BUILDS = (("-O2", "-DFEDTA_LONG_MULTIPLY=1"), ("-Os", "-DFEDTA_LONG_MULTIPLY=0"))


def main():
    """Print the networks of each kind that differ in any spike or score, and exit with 1 if there are any."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=200)
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=KINDS)
    options = parser.parse_args()

    totals = Counter()
    for number, kind in enumerate(options.kinds):
        seeds, found = range(number, options.networks, len(options.kinds)), Counter()
        for turn, (level, multiply) in enumerate(BUILDS):
            cases = [random_case(seed, kind) for seed in seeds[turn :: len(BUILDS)]]
            if not cases:
                continue
            with tempfile.TemporaryDirectory() as folder:
                builds = [run_in_c(cases, Path(folder), [*flags, multiply]) for flags in (SANITIZERS, [level])]
            for (network, frames), *outputs in zip(cases, *builds, strict=True):
                trace, expected = Simulator(network).run(frames), simulated(network, frames)
                found.update(
                    networks=1,
                    steps=int(frames.lengths.sum()),
                    spikes=sum(layer.counts.nnz for layer in trace.spikes),
                    overflows=int(trace.overflows.sum()),
                    mismatches=int(not all(np.array_equal(printed, expected) for printed in outputs)),
                )
        totals.update(found)
        print(f"{kind:>14}: {dict(found)}", flush=True)
    print(f"{'all':>14}: {dict(totals)}")
    sys.exit(bool(totals["mismatches"]))


if __name__ == "__main__":
    main()
