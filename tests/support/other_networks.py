"""Seeded random netx files of the kinds that only other tools write: recurrent, sigma-delta, and with input neurons."""

from dataclasses import replace
from math import prod

import h5py
import numpy as np

from fedta_export import read_netx, write_netx
from fedta_hardware import Cuba, Encoding, IntegerNetwork
from fedta_hardware.network import InputLayer
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_hardware.neurons.sigma_delta import Delta, Sigma, SigmaDelta
from fedta_sim import Frames, Simulator
from fedta_sim.lava.runner import LavaJob
from tests.support.networks import random_conv, random_layer

# Each kind's layers. A tuple is a choice.
ANY = ("cuba", "axonal", "recurrent", "sigma-delta")
RECIPES = {
    "recurrent": ["recurrent", ("cuba", "recurrent", "axonal"), ("integrator", "recurrent")],
    "recurrent-streamed": ["axonal", "recurrent", "integrator"],
    "recurrent-misread": [("inhibiting", "lagging"), "lagging", "inhibiting", "integrator"],
    "input-neurons": ["cuba-input", ("axonal", "recurrent"), ("cuba", "integrator")],
    "delta-input": ["delta-input", ("cuba", "sigma-delta"), "cuba", "integrator"],
    "sigma-delta": ["sigma-delta", ("sigma-delta", "sigma"), ("sigma", "sigma-delta")],
    "images": [("cuba-input", "delta-input"), ("conv", "sigma-delta-conv"), ANY, ("integrator", "sigma")],
    "mixed": [("cuba-input", "delta-input", *ANY), ANY, ANY, ("integrator", "sigma", "cuba")],
}


def _layer(rng, kind, shape, spike_exp):
    inputs, threshold = prod(shape), int(rng.integers(0, 8))
    if kind.endswith("input"):
        cuba = Cuba(int(rng.integers(500, 4097)), int(rng.integers(0, 2000)), int(rng.integers(5, 40)))
        return InputLayer.of(shape, cuba if kind == "cuba-input" else Delta(2 * threshold, spike_exp))
    outputs = inputs if kind == "lagging" else int(rng.integers(3, 12))
    base = "axonal" if kind == "axonal" else "plain"
    layer = random_conv(rng, shape, False) if "conv" in kind else random_layer(rng, inputs, outputs, base)
    if kind.startswith("sigma-delta"):
        bias = rng.integers(-3, 6, layer.bias.shape, dtype=np.int32)
        return replace(layer, weight=layer.weight // 4 * 2, bias=bias, neuron=SigmaDelta(threshold, spike_exp))
    if kind in ("sigma", "integrator"):
        return replace(layer, bias=layer.bias * (kind != "sigma"), neuron=Sigma() if kind == "sigma" else INTEGRATOR)
    if kind in ("recurrent", "inhibiting", "lagging"):
        layer = replace(layer, recurrent=random_layer(rng, outputs, outputs, "plain").weight)
    return layer


def _let_netx_misread(rng, group, kind):
    """Change a recurrent layer in the file, since fedta refuses to write what netx would misread."""
    size, shrink = len(group["weight_rec"]), int(rng.choice([1, 2, 4]))
    for name in ("weight", "weight_rec"):
        group[name][()] = group[name][()] // (2 * shrink) * 2
    if kind == "inhibiting":
        group["weight_rec"][()] = -256 // shrink * np.eye(size)
    else:
        group["delay"] = rng.integers(0, 6, (size, size) if rng.random() < 0.5 else size)


def other_job(seed, kind, folder):
    """Write a random network in which every layer sends messages, and return the job that runs it in Lava."""
    rng, path = np.random.default_rng([seed, list(RECIPES).index(kind)]), folder / f"{kind}-{seed}.net"
    while True:
        kinds, spike_exp, layers = (
            [str(rng.choice(np.ravel(each))) for each in RECIPES[kind]],
            int(rng.choice([0, 2, 6])),
            [],
        )
        shape = (2, *rng.permutation([6, 9]).tolist()) if kind == "images" else (int(rng.integers(3, 12)),)
        for each in kinds:
            layers.append(_layer(rng, each, layers[-1].shape if layers else shape, spike_exp))
        classes = tuple(map(str, range(layers[-1].outputs)))
        write_netx(IntegerNetwork(tuple(layers), Encoding(shape, 10**6, 10**6, 16), classes), path)
        with h5py.File(path, "r+") as file:
            for index, each in enumerate(kinds):
                if each in ("inhibiting", "lagging"):
                    _let_netx_misread(rng, file[f"layer/{index}"], each)
        network = read_netx(path)
        lengths = rng.integers(20, 40, 4 if network.resets else 1)  # without resets, each takes a start of Lava
        size = lengths.sum(), network.inputs
        signed = "input" in kinds[0] or "sigma" in kinds[0]
        values = rng.integers(-30, 60, size) if signed else rng.integers(1, 4, size)
        frames = Frames.from_rows(values * (rng.random(size) < (0.7 if signed else 0.3)), lengths)
        trace = Simulator(network).run(frames, history=True)
        shares = [(each.counts != 0).mean() for each in (*trace.spikes[:-1], trace.output_steps(network))]
        in_range = not trace.overflows[:, 2].any() and max(abs(each.counts).max() for each in trace.spikes) < 2**15
        if min(shares) > 0.02 and in_range:
            return LavaJob(path, network, frames, back_to_back=kind == "recurrent-streamed")
