"""Our counts beside NeuroBench's, and our energy beside SANA-FE's, for an exported file on real frames."""

import argparse
import sys
from collections import Counter
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from fedta.config.load import read_toml
from fedta.data import Reading
from fedta.data.sources import open_path
from fedta_export import read_netx
from fedta_hardware.costs import costs_from_table
from fedta_hardware.placement import place
from fedta_sim import Frames, Simulator
from fedta_sim.energy import count_events, joules_by_kind
from fedta_sim.score import score

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT))

from tests.support.outside import neurobench_operations, sanafe_joules  # noqa: E402


def in_flight(network, frames: Frames):
    """Return the operations per sample of spikes that are still in a delay buffer when their sample ends."""
    total, trace = 0, Simulator(network).run(frames)
    for sent, layer in zip(trace.spikes, network.layers[1:], strict=False):
        if layer.delay is not None:
            spikes = sent.padded(np.int64).sum(axis=0)
            late = np.arange(len(spikes))[:, None] + layer.delay[0] >= len(spikes)
            total += (spikes * late).sum(axis=0) @ np.diff(layer.synapses.indptr)
    return total / len(frames)


def main():
    """Print our operations and energy beside those of NeuroBench and SANA-FE."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a netx file that fedta wrote")
    parser.add_argument("data", help="an .npz file of frames")
    parser.add_argument("--samples", type=int, default=5)
    options = parser.parse_args()

    network = read_netx(options.file)
    test, placement = open_path(options.data, Reading(network.encoding.source_dt_ns)).split("test"), place(network)
    frames = test.select(np.linspace(0, len(test) - 1, options.samples).astype(int)).frames(network.encoding.dt_ns)
    activity = score(network, frames).activity

    ours = sum(layer.synaptic_operations for layer in count_events(network, placement, activity, graded=True))
    late, theirs = in_flight(network, frames), neurobench_operations(network, frames)
    print(f"Operations a sample: ours {ours:.1f}, of which {late:.1f} arrive after the end; NeuroBench {theirs:.1f}")

    costs = costs_from_table(read_toml(ROOT / "examples/sanafe-costs.toml"), "the example")
    ours, theirs = Counter(), Counter()
    for layer in count_events(network, placement, activity):
        kinds = joules_by_kind(layer, costs)
        ours.update(kinds, total=sum(kinds.values()))
    with redirect_stdout(StringIO()):
        for index in range(len(frames)):
            theirs.update(sanafe_joules(network, placement, frames.sample(index)))
    for kind, joules in ours.items():
        other = theirs[kind] / len(frames)
        print(f"{kind:>8}: ours {joules * 1e6:.3f} µJ, SANA-FE {other * 1e6:.3f} µJ ({joules / other - 1:+.1%})")


if __name__ == "__main__":
    main()
