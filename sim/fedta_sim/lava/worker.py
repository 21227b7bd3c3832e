"""The process in which Lava runs: `python -m fedta_sim.lava.worker FOLDER...`.

In each folder it reads `job.json`, `network.net` and `input.npy` [step, ...], and writes `spikes-<layer>.npy`
and `voltage.npy`. Images are [x, y, channel] in Lava, so its axes run the other way from ours.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

from fedta_sim.lava.compat import fail_loudly, prepare, spare_the_search


def run_job(folder: Path) -> None:
    from lava.lib.dl.netx.hdf5 import Network
    from lava.proc.io import reset

    from fedta_sim.lava.targets import Chip, Cpu

    job, inputs = json.loads((folder / "job.json").read_text()), np.load(folder / "input.npy")
    target, interval = (Chip if job["chip"] else Cpu)(folder, len(inputs)), job["interval"]

    def load() -> Network:
        options = {"input_message_bits": job["message_bits"], "input_shape": inputs.shape[:0:-1]}
        network = Network(str(folder / "network.net"), reset_interval=interval, reset_offset=1, **options)
        target.feed(network, inputs.T, job["message_bits"])
        return network

    network = load()
    for index, layer in enumerate(network.layers):
        target.record_spikes(layer.out, f"spikes-{index}.npy")
        if job["clear_delays"] and hasattr(layer.synapse, "delays"):  # spikes in flight survive the neurons' reset
            reset.Reset(interval=interval, offset=(index - 1) % interval).connect_var(layer.synapse.a_buff)
    target.run_and_read(network, network.out_layer.neuron.v, "voltage.npy")
    if isinstance(target, Chip):  # a second run, so that the energy leaves out the recording
        (folder / "profile.json").write_text(json.dumps(target.profile(load())))


if __name__ == "__main__":
    prepare()
    spare_the_search()
    if os.getpgrp() == os.getpid():  # as fedta starts it; any other group is not ours to end
        fail_loudly()
    for name in sys.argv[1:]:
        run_job(Path(name))
