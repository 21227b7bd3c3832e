"""Classify samples with an exported network in stock Lava. It needs lava-nc and lava-dl, and no fedta.

    python stock_lava.py RUN/export/r2.net frames.npz 4

The .npz file holds `x_test`: counts [sample, step, ...] at the step of the training data.
"""

import dataclasses
import sys
from unittest import mock

import h5py
import numpy as np

# Lava stopped at Python 3.10 and NumPy 1. In its own pinned environment, this block is not needed.
dataclass, reshape = dataclasses.dataclass, np.reshape
with mock.patch("dataclasses.dataclass", lambda c=None, **k: dataclass(c, **k | {"unsafe_hash": "ByteEnc" in str(c)})):
    import lava.magma.compiler.var_model  # noqa: F401


def old_reshape(array, *rest, newshape=None, **k):  # no lambda, since Lava pickles it on Windows
    return reshape(array, *(rest or [newshape]), **k)


np.reshape = old_reshape
sys.modules["lava.lib.dl.slayer.neuron.rf"] = mock.Mock()  # spares SLAYER's imports, which netx does not use here

from lava.lib.dl.netx.hdf5 import Network  # noqa: E402
from lava.magma.core.run_conditions import RunSteps  # noqa: E402
from lava.magma.core.run_configs import Loihi2SimCfg  # noqa: E402
from lava.proc import io  # noqa: E402
from lava.proc.conv import utils  # noqa: E402

convolve = utils.conv  # on NumPy 2, its int8 sizes would overflow with a large image
utils.conv = lambda image, weight, *sizes: convolve(image, weight, *(size.tolist() for size in sizes))


def classify(path, frames):
    with h5py.File(path) as file:
        about = dict(file.attrs)
    factor = round(about["dt_seconds"] / about["source_dt_seconds"])
    if not np.isclose(factor * about["source_dt_seconds"], about["dt_seconds"], atol=0):
        sys.exit(f"These frames cannot be split. Bin your events at {about['dt_seconds']} s for this file.")
    frames = np.add.reduceat(frames.astype(np.int32), np.arange(0, frames.shape[1], factor), axis=1)
    if "duration_seconds" in about:
        wanted = int(np.ceil(about["duration_seconds"] / about["dt_seconds"] - 1e-9))
        frames = np.pad(frames, [(0, 0), (0, wanted)] + [(0, 0)] * (frames.ndim - 2))[:, :wanted]
    samples, steps = frames.shape[:2]
    interval = steps + 1  # one silent step between samples, in which the delay buffers are cleared

    network = Network(
        path, input_message_bits=int(about["input_message_bits"]), reset_interval=interval, reset_offset=1
    )
    depth, shape = len(network.layers), network.inp.shape[::-1]  # Lava's images are [x, y, channel]
    stream = np.zeros((samples, interval, *shape), np.int32)
    stream[:, :steps] = frames.reshape(samples, steps, *shape)
    io.source.RingBuffer(data=stream.reshape(-1, *shape).T).s_out.connect(network.inp)
    for index, layer in enumerate(network.layers):
        if hasattr(layer.synapse, "delays"):
            io.reset.Reset(interval=interval, offset=(index - 1) % interval).connect_var(layer.synapse.a_buff)
    voltage = io.sink.Read(buffer=samples * interval + depth)
    voltage.connect_var(network.out_layer.neuron.v)

    network.run(RunSteps(samples * interval + depth), Loihi2SimCfg(select_tag="fixed_pt"))
    # Each layer takes a step, so a sample's last step reaches the readout `depth` steps late.
    final = voltage.data.get()[:, np.arange(samples) * interval + steps - 1 + depth]
    network.stop()
    return about["classes"][final.argmax(axis=0)]


if __name__ == "__main__":
    print(*classify(sys.argv[1], np.load(sys.argv[2])["x_test"][: int(sys.argv[3])]), sep="\n")
