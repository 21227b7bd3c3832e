"""The process in which Lava runs: `python -m fedta_sim.lava.worker FOLDER`.

It reads `job.json` and `input.npy` [step, channel], and writes `spikes-<layer>.npy` and `voltage.npy`.
"""

import json
import sys
from pathlib import Path

import numpy as np

from fedta_sim.lava.compat import prepare


def run_job(folder: Path) -> None:
    prepare()
    from lava.lib.dl.netx.hdf5 import Network
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.io import reset, sink, source

    from fedta_sim.lava.recorder import Recorder

    job = json.loads((folder / "job.json").read_text())
    inputs, interval = np.load(folder / "input.npy"), job["interval"]
    steps = len(inputs)

    network = Network(job["path"], input_message_bits=job["message_bits"], reset_interval=interval, reset_offset=1)
    source.RingBuffer(data=inputs.T).s_out.connect(network.inp)
    for index, layer in enumerate(network.layers):
        path = folder / f"spikes-{index}.npy"
        np.lib.format.open_memmap(path, "w+", np.uint8, (steps, *map(int, layer.out.shape)))
        layer.out.connect(Recorder(layer.out.shape, str(path)).a_in)
        if hasattr(layer.synapse, "delays"):  # spikes in flight survive the neurons' reset
            reset.Reset(interval=interval, offset=(index - 1) % interval).connect_var(layer.synapse.a_buff)
    voltage = sink.Read(buffer=steps)
    voltage.connect_var(network.out_layer.neuron.v)

    try:
        network.run(condition=RunSteps(num_steps=steps), run_cfg=Loihi2SimCfg(select_tag="fixed_pt"))
        np.save(folder / "voltage.npy", voltage.data.get().T.astype(np.int32))
    finally:
        network.stop()


if __name__ == "__main__":
    run_job(Path(sys.argv[1]))
