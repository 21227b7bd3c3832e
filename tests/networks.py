"""Seeded random integer networks, built to reach the corners of Lava's arithmetic."""

import numpy as np

from fedta_hardware import Cuba, DenseLayer, Encoding, IntegerNetwork
from fedta_hardware.network import INTEGRATOR
from fedta_sim import Frames, Simulator

KINDS = ("plain", "ties", "saturating", "axonal", "synaptic", "binary")


def network_of(layers, message_bits=16):
    encoding = Encoding((layers[0].inputs,), 10_000_000, 10_000_000, message_bits)
    return IntegerNetwork(tuple(layers), encoding, tuple(f"class {n}" for n in range(layers[-1].outputs)))


def random_layer(rng, inputs, outputs, kind):
    weight = 2 * rng.integers(-100, 128, (outputs, inputs), dtype=np.int32)
    bias = rng.integers(-40, 41, outputs, dtype=np.int32)
    neuron = Cuba(int(rng.choice([4096, rng.integers(500, 4096)])), int(rng.integers(0, 2000)), 400)
    delay = None
    if kind == "ties":  # small whole steps and no leak land on the threshold again and again
        weight, bias = weight // 128 * 2, 2 * (bias // 30)
        neuron = Cuba(4096, 0, 8)
    elif kind == "saturating":
        bias = rng.integers(-4095, 4096, outputs, dtype=np.int32)
        bias[:2] = -4095, 4095
        neuron = Cuba(int(rng.integers(1, 60)), int(rng.integers(0, 20)), int(rng.integers(4096, 100_000)))
    elif kind == "axonal":
        delay = np.tile(rng.integers(0, 12, inputs, dtype=np.int32), (outputs, 1))
    elif kind == "synaptic":
        delay = rng.integers(0, 63, (outputs, inputs), dtype=np.int32) // rng.choice([1, 8], (outputs, inputs))
        delay = delay.astype(np.int32)
    weight[0, 0] = max(weight[0, 0], 2)
    return DenseLayer(weight, bias, neuron, delay)


def random_case(seed, kind):
    """A network whose every hidden layer fires, and samples of unequal lengths for it."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    while True:
        sizes = rng.integers(3, 14, rng.integers(3, 5))
        layers = [random_layer(rng, *sizes[n : n + 2], kind) for n in range(len(sizes) - 1)]
        readout = random_layer(rng, sizes[-1], 3, "plain")
        network = network_of(
            [*layers, DenseLayer(readout.weight, readout.bias, INTEGRATOR)], 0 if kind == "binary" else 16
        )
        lengths = rng.integers(25, 45, 4)
        shape = (lengths.sum(), sizes[0])
        counts = rng.integers(1, 250 if kind == "saturating" else 4, shape) * (rng.random(shape) < 0.3)
        frames = Frames.from_rows(counts, lengths)
        if all(0.02 < layer.counts.mean() < 0.9 for layer in Simulator(network).run(frames).spikes[:-1]):
            return network, frames
