"""Seeded random networks that real SLAYER builds, runs and writes."""

import h5py
import numpy as np
import torch

from fedta.interop.slayer import import_slayer
from fedta_sim import Frames

SHAPE = (2, 9, 14)


def neuron(rng, **more):
    """Draw the settings of a SLAYER CUBA neuron."""
    decays = {name: float(rng.uniform(0.2, 0.9)) for name in ("current_decay", "voltage_decay")}
    return {"threshold": 1.25, **decays, **more}


def write_blocks(blocks, path, counts):
    """Run the blocks on counts [batch, ..., time], which gives them their shapes. Returns each one's output."""
    outputs = [counts]
    with torch.no_grad():
        for block in blocks:
            outputs.append(block.eval()(outputs[-1]))
    with h5py.File(path, "w") as file:
        for index, block in enumerate(blocks):
            block.export_hdf5(file.create_group(f"layer/{index}"))
    return outputs[1:]


def random_file(seed, path, biased=False):
    """Write a network of pool, conv, flatten, delayed dense and dense layers. Return frames, and SLAYER's spikes."""
    slayer, rng = import_slayer(), np.random.default_rng(seed)
    cuba, plain = slayer.block.cuba, {"delay_shift": False}
    torch.manual_seed(seed)
    norm = {"norm": slayer.neuron.norm.MeanOnlyBatchNorm} if biased else {}
    blocks = [
        cuba.Pool(neuron(rng), (2, 4), weight_scale=0.25, **plain),  # neither side divides evenly
        cuba.Conv(neuron(rng), 2, 3, (3, 2), stride=(2, 1), padding=(1, 0), weight_scale=6, **plain),
        cuba.Flatten(),
        cuba.Dense(neuron(rng, **norm), 27, 12, weight_scale=8, delay=True, **plain),
        cuba.Dense(neuron(rng), 12, 3, weight_scale=8, **plain),
    ]
    blocks[3].delay.delay.data, blocks[3].delay.init = torch.rand(12) * 9, True
    for block in (blocks[1], *blocks[3:]):
        block.synapse.weight.data += block.synapse.weight.std() / 4
    if biased:
        blocks[3].neuron.norm.running_mean = torch.randn(12)
    counts = rng.poisson(0.5, (4, 30, *SHAPE))
    outputs = write_blocks(blocks, path, torch.tensor(counts).float().movedim(1, -1))
    return Frames.from_dense(counts), [spikes.flatten(1, -2).transpose(1, 2).numpy() for spikes in outputs]
