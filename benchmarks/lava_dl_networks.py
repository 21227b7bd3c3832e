"""Files from lava-dl in our simulator and in Lava: python benchmarks/lava_dl_networks.py FILE.net...

The input is synthetic: a smooth random image that drifts by a pixel in each time step. Lava's time for a step is the
difference between a long and a short run, which leaves out its start.
"""

import argparse
import logging
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.ndimage import gaussian_filter

from fedta_export import read_netx
from fedta_sim import Frames, Simulator
from fedta_sim.lava.runner import LavaJob, run_jobs


def drifting_image(shape: tuple[int, ...], steps: int) -> Frames:
    image = gaussian_filter(np.random.default_rng(0).normal(size=shape), 2, mode="wrap")
    image = np.rint(40 * image / image.std()).clip(-64, 64)
    return Frames.from_dense(np.array([[np.roll(image, step, -1) for step in range(steps)]], np.int32))


def timed(function, *arguments):
    started = perf_counter()
    return function(*arguments), perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--steps", type=int, default=32)
    options, differing = parser.parse_args(), 0
    logging.disable(logging.WARNING)
    print("| File | Neurons | Active layers | Messages | Steps that differ | Our step | Lava's step | Ratio |")
    for path in options.files:
        network = read_netx(path)
        steps = options.steps * (30 if network.inputs < 10_000 else 1)  # so that Lava's start does not drown it
        frames, short = (drifting_image(network.encoding.shape, each) for each in (steps, 1))
        simulator = Simulator(network)
        ours, seconds = min((timed(simulator.run, frames, True) for _ in range(4)), key=lambda pair: pair[1])
        _, start = timed(run_jobs, [LavaJob(path, network, short)])
        [theirs], whole = timed(run_jobs, [LavaJob(path, network, frames)])
        sent = [layer.counts.nnz for layer in (*theirs.spikes[:-1], theirs.output_steps(network))]
        ours_ms, lava_ms, wrong = (
            1e3 * seconds / steps,
            1e3 * (whole - start) / (steps - 1),
            len(ours.differing_steps(theirs)),
        )
        differing += wrong
        cells = path.name, f"{sum(layer.outputs for layer in network.layers):,}"
        cells += f"{np.count_nonzero(sent)} of {len(sent)}", f"{sum(sent):,}", f"{wrong} of {steps}"
        print("", *cells, f"{ours_ms:.3g} ms", f"{lava_ms:.3g} ms", round(lava_ms / ours_ms), "", sep=" | ", flush=True)
    sys.exit(bool(differing))
