"""The process in which Lava runs: `python -m fedta_sim.lava.worker FOLDER...`.

In each folder it reads `job.json`, `network.net` and `input.npy` [step, ...], and writes `spikes-<layer>.npy`
and `readout.npy`; on a chip, only the one that is the output. Images are [x, y, channel] in Lava, so its axes run
the other way from ours. It ends at once when its standard input closes.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

from fedta_sim.lava.compat import (
    allow_more_files,
    link_process_exits,
    patch_lava,
    shorten_delayed_steps,
    shorten_startup,
)
from fedta_sim.system import when_input_closes


def run_job(folder: Path) -> None:
    """Run the network in `folder` on the input there, and save every layer's spikes and the readout beside them."""
    from lava.lib.dl.netx.hdf5 import Network
    from lava.proc.io import reset

    from fedta_sim.lava.backends import ChipBackend, CpuBackend

    job, inputs = json.loads((folder / "job.json").read_bytes()), np.load(folder / "input.npy")
    backend, interval = (ChipBackend if job["chip"] else CpuBackend)(folder, len(inputs)), job["interval"]
    latencies = job["latencies"]

    def load() -> Network:
        options = {"input_message_bits": job["message_bits"], "input_shape": inputs.shape[:0:-1]}
        options |= {"reset_interval": interval, "reset_offset": latencies[0], "spike_exp": job["spike_exp"]}
        network = Network(str(folder / "network.net"), **options)
        # An input layer's port is connected to nothing.
        backend.feed(network.inp if latencies[0] else network.in_layer.neuron.a_in, inputs.T, job["message_bits"])
        return network

    network, last = load(), len(latencies) - 1
    for index, (layer, latency) in enumerate(zip(network.layers, latencies, strict=True)):
        if not job["chip"] or (index == last and job["fires"]):  # a chip has three embedded cores for all adapters
            backend.record_spikes(layer.out, f"spikes-{index}.npy", layer.output_message_bits)
        if job["clear_delays"] and latency:  # spikes in flight survive the neurons' reset
            if hasattr(layer.synapse, "delays"):
                reset.Reset(interval=interval, offset=(latency - 2) % interval).connect_var(layer.synapse.a_buff)
            if hasattr(layer, "synapse_rec"):
                reset.Reset(interval=interval, offset=(latency - 1) % interval).connect_var(layer.synapse_rec.a_buff)
    if isinstance(backend, ChipBackend) and job["fires"]:
        backend.run(network)
    else:
        backend.run_and_read(network, getattr(network.out_layer.neuron, job["readout"]), "readout.npy")
    if isinstance(backend, ChipBackend):  # a second run, so that the energy leaves out the recording
        (folder / "profile.json").write_text(json.dumps(backend.profile(load())), encoding="utf-8")


# On Windows, Lava's processes are not forked: each begins by importing this module under the second name.
if __name__ in ("__main__", "__mp_main__"):
    patch_lava()
    shorten_startup()
    shorten_delayed_steps()
    link_process_exits()

if __name__ == "__main__":
    when_input_closes(lambda: os._exit(1))
    allow_more_files()
    for name in sys.argv[1:]:
        run_job(Path(name))
