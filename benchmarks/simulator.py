"""Samples a second in our integer simulator and in Lava, on a briefly trained 140-512-512-20 network."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from timeit import repeat

import numpy as np
import torch
from common import HIDDEN, frames, hardware

from fedta.config import load_config
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta.stages.train import train
from fedta_export import write_netx
from fedta_sim import Frames, Simulator
from fedta_sim.lava import run_lava
from fedta_sim.score import score


def compare(name, network, samples, lava_samples, path):
    """Print both simulators' speeds on one network, and the samples on which they differ."""
    ours = len(samples) / np.median(repeat(lambda: score(network, samples), number=1, repeat=6)[1:])
    write_netx(network, path)
    seconds = []
    for count in (1, 1, 1 + lava_samples):  # the difference leaves out Lava's installing and starting
        chosen, started = samples.select(np.arange(count)), perf_counter()
        trace = run_lava(path, chosen)
        seconds.append(perf_counter() - started)
    theirs = lava_samples / (seconds[2] - seconds[1])
    mismatches = len(Simulator(network).run(chosen).mismatches(trace))
    print(f"{name}: ours {ours:.0f} samples/s, Lava {theirs:.2f}, {ours / theirs:.0f} times; {mismatches} mismatches")


def main():
    """Train the network, and compare the simulators on it with and without its delays."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz file of frames; by default, synthetic counts")
    options = parser.parse_args()

    counts, labels = frames(options.data, 2048)
    with tempfile.TemporaryDirectory() as name:
        folder = RunFolder(Path(name))
        np.savez(folder.path / "frames.npz", x_train=counts, y_train=labels, x_test=counts[:8], y_test=labels[:8])
        data = {"data.source": "frames", "data.path": str(folder.path / "frames.npz")}
        config = load_config("demo", data | {"model.hidden": HIDDEN, "federation.rounds": 2, "model.neuron": "loihi"})
        train(config, folder, "cpu")
        network = to_integer_network(load_model(folder.model_file).model, config.data.dt)
        undelayed = replace(network, layers=tuple(replace(layer, delay=None) for layer in network.layers))

        print(f"{hardware(torch.device('cpu'))}; {options.data.name if options.data else 'synthetic'} frames")
        compare("With delays", network, Frames.from_dense(counts), 3, folder.path / "a.net")
        compare("Without delays", undelayed, Frames.from_dense(counts), 48, folder.path / "a.net")


if __name__ == "__main__":
    main()
