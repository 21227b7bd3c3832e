"""Seeded random integer networks, built to reach the corners of Lava's arithmetic."""

from dataclasses import replace
from math import prod

import numpy as np

from fedta_export import read_netx, write_netx
from fedta_hardware import Cuba, Encoding, Geometry, InputError, IntegerNetwork, Layer
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_sim import Frames, Simulator, Trace
from fedta_sim.lava.runner import LavaJob

KINDS = ("plain", "ties", "saturating", "axonal", "synaptic", "binary", "narrow", "varied", "conv", "pool", "streamed")


def network_of(layers, message_bits=16):
    """Wrap layers as a network with a 10 ms time step."""
    shape = layers[0].geometry.input_shape if layers[0].geometry else (layers[0].inputs,)
    encoding = Encoding(shape, 10_000_000, 10_000_000, message_bits)
    return IntegerNetwork(tuple(layers), encoding, tuple(f"class {n}" for n in range(layers[-1].outputs)))


def random_layer(rng, inputs, outputs, kind):
    """Draw a dense layer that reaches the corner of the arithmetic that `kind` names."""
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
        neuron = Cuba(int(rng.integers(0, 60)), int(rng.integers(0, 20)), int(rng.integers(4096, 100_000)))
    elif kind in ("axonal", "streamed"):
        delay = np.tile(rng.integers(0, 12, inputs, dtype=np.int32), (outputs, 1))
        bias[0], delay[:, 0] = 500, 9  # the first neuron fires between samples too, and its spikes linger
    elif kind == "synaptic":
        delay = rng.integers(0, 63, (outputs, inputs), dtype=np.int32) // rng.choice([1, 8], (outputs, inputs))
        delay = delay.astype(np.int32)
    elif kind == "narrow":  # 2 to 7 bits, or the odd weights of an unquantized SLAYER network
        step = int(rng.choice([1, 4, 8, 16, 32, 64, 128]))
        weight = (weight - 1) // step * step
    elif kind == "varied":
        neuron = Cuba(*(tuple(rng.integers(*ends, outputs).tolist()) for ends in ((500, 4097), (0, 4097), (200, 600))))
    weight[0, 0] = max(weight[0, 0], 128 if kind == "narrow" else 2)
    return Layer(weight, bias, neuron, delay)


def random_conv(rng, shape, pool):
    """Draw a conv or pool layer whose kernel, strides and padding differ between the axes."""
    while True:
        kernel, stride, padding, dilation = (tuple(rng.permutation(3)[:2].tolist()) for _ in range(4))
        kernel, stride, dilation = (tuple(n + 1 for n in pair) for pair in (kernel, stride, dilation))
        groups = int(rng.choice([1, shape[0]]))
        try:
            if pool:
                geometry = Geometry(shape, shape[0], kernel, kernel, groups=shape[0])
            else:
                geometry = Geometry(shape, groups * int(rng.integers(1, 4)), kernel, stride, padding, dilation, groups)
            break
        except InputError:
            pool = False
    like = random_layer(rng, prod(geometry.weight_shape[1:]), geometry.channels, rng.choice(["plain", "varied"]))
    weight = np.full_like(like.weight, 130) if pool else like.weight
    return replace(like, weight=weight.reshape(geometry.weight_shape), geometry=geometry)


def random_case(seed, kind):
    """Draw a network whose every hidden layer fires, and samples of unequal lengths for it."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    while True:
        sizes, layers = rng.integers(3, 14, rng.integers(3, 5)).tolist(), []
        if kind in ("conv", "pool"):
            layers.append(random_conv(rng, (2, *rng.permutation([7, 10, 13])[:2].tolist()), kind == "pool"))
            layers.append(random_conv(rng, layers[0].shape, False))
            sizes = [layers[-1].outputs, sizes[0]]
        layers += [random_layer(rng, *sizes[n : n + 2], kind) for n in range(len(sizes) - 1)]
        readout = replace(random_layer(rng, sizes[-1], 3, "plain"), neuron=INTEGRATOR)
        network = network_of([*layers, readout], 0 if kind == "binary" else 16)
        lengths = rng.integers(25, 45, 4)
        shape = (lengths.sum(), network.inputs)
        counts = rng.integers(1, 250 if kind == "saturating" else 4, shape) * (rng.random(shape) < 0.3)
        frames = Frames.from_rows(counts, lengths)
        if all(0.02 < layer.counts.mean() < 0.9 for layer in Simulator(network).run(frames).spikes[:-1]):
            return network, frames


def random_job(seed, kind, folder):
    """Write a random case to a file in `folder`, and return the job that runs it in Lava."""
    network, frames = random_case(seed, kind)
    write_netx(network, path := folder / f"{kind}-{seed}.net")
    return LavaJob(path, read_netx(path), frames, back_to_back=kind == "streamed")


def our_trace(job):
    """Run a job for Lava in our simulator instead."""
    simulator = Simulator(job.network)
    return simulator.run_back_to_back(job.frames) if job.back_to_back else simulator.run(job.frames, history=True)


def run_in_pieces(simulator, frames, rng, longest):
    """Advance each sample by 0 to `longest` time steps at a time. Return the joined trace and the last state."""
    done, state, traces = np.zeros(len(frames), int), None, []
    while (done < frames.lengths).any():
        lengths = np.minimum(rng.integers(0, longest + 1, len(frames)), frames.lengths - done)
        rows = np.concatenate(
            [start + np.arange(n) for start, n in zip(frames.offsets[:-1] + done, lengths, strict=True)]
        )
        trace, state = simulator.advance(Frames.from_rows(frames.counts[rows], lengths), state)
        traces.append(trace)
        done += lengths
    by_sample = np.arange(len(traces) * len(frames)).reshape(len(traces), -1).T.ravel()
    spikes = (
        Frames.from_rows(layer.select(by_sample).counts, frames.lengths) for layer in Trace.concatenate(traces).spikes
    )
    return Trace(tuple(spikes), traces[-1].readout, sum(trace.overflows for trace in traces)), state


def simulate_jobs(jobs):
    """Stands in for `run_jobs` where a test is not about Lava."""
    return [Simulator(job.network).run(job.frames, history=True) for job in jobs]
