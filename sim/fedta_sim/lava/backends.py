"""What differs between Lava's CPU model and the chip: adapters, the run configuration and the profiler.

`ChipBackend` follows Lava's documentation and tutorials. It has never been run on a chip.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from lava.magma.core import run_configs
from lava.magma.core.run_conditions import RunSteps
from lava.proc.io import sink, source

from fedta_sim.lava.recorder import Recorder


@dataclass
class CpuBackend:
    """Runs a netx network for `steps` time steps on Lava's CPU model, and saves its output as files in `folder`."""

    folder: Path
    steps: int

    def feed(self, port: Any, inputs: np.ndarray, message_bits: int) -> None:
        """Connect the network's input to a source that sends `inputs` [..., step]."""
        source.RingBuffer(data=inputs).s_out.connect(self._entrance(port, message_bits))

    def record_spikes(self, port: Any, name: str, message_bits: int) -> None:
        """Have the run save the spikes that leave `port` in the file `name`."""
        self._record(self._exit(port, message_bits), name, np.int32 if message_bits else np.uint8)

    def run_and_read(self, network: Any, variable: Any, name: str) -> None:
        """Run the network, and save a state variable's value at every time step in the file `name`."""
        reader = sink.Read(buffer=self.steps)
        reader.connect_var(variable)
        try:
            network.run(condition=RunSteps(self.steps), run_cfg=run_configs.Loihi2SimCfg(select_tag="fixed_pt"))
            np.save(self.folder / name, np.moveaxis(reader.data.get(), -1, 0).astype(np.int32))
        finally:
            network.stop()

    def _entrance(self, port: Any, message_bits: int) -> Any:
        return port

    def _exit(self, port: Any, message_bits: int) -> Any:
        return port

    def _record(self, port: Any, name: str, dtype: type, late: bool = False) -> None:
        np.lib.format.open_memmap(self.folder / name, "w+", dtype, (self.steps, *map(int, port.shape)))
        port.connect(Recorder(port.shape, str(self.folder / name), late).a_in)


class ChipBackend(CpuBackend):
    """Runs a netx network on Loihi 2, through the adapters in Intel's extension of Lava."""

    def __init__(self, folder: Path, steps: int) -> None:
        super().__init__(folder, steps)
        if not import_module("lava.utils.system").Loihi2.is_loihi2_available:
            raise SystemExit("Lava finds no Loihi 2 compiler. Intel's extension is not fully installed.")
        self.adapters = import_module("lava.proc.embedded_io")

    def run_and_read(self, network: Any, variable: Any, name: str) -> None:
        """Run the network on the chip, and read the state variable through an adapter."""
        state = self.adapters.state
        reader = (state.ReadConv if len(variable.shape) > 1 else state.Read)(shape=variable.shape)
        reader.connect_var(variable)
        self._record(reader.out, name, np.int32, late=True)
        self.run(network)
        raw = np.load(self.folder / name)
        np.save(self.folder / name, (raw << 8) >> 8)  # the chip hands over 24 bits without their sign

    def run(self, network: Any) -> None:
        """Run the network on the chip."""
        self._run(network, self._configuration())

    def profile(self, network: Any) -> dict[str, float]:
        """Run the network under Lava's profiler, and return the energy and time of the whole run.

        The energy is the whole board's, static power included, while the host sends the input at every time step.
        """
        configuration = self._configuration()
        profiler = import_module("lava.utils.profiler").Profiler.init(configuration)
        profiler.execution_time_probe(num_steps=self.steps)
        profiler.energy_probe(num_steps=self.steps)
        self._run(network, configuration)
        return {"energy_joules": float(np.sum(profiler.energy)), "seconds": float(np.sum(profiler.execution_time))}

    def _entrance(self, port: Any, message_bits: int) -> Any:
        spike = self.adapters.spike
        kind = spike.PyToN3ConvAdapter if len(port.shape) > 1 else spike.PyToNxAdapter
        adapter = kind(shape=port.shape, num_message_bits=message_bits)
        adapter.out.connect(port)
        return adapter.inp

    def _exit(self, port: Any, message_bits: int) -> Any:
        adapter = self.adapters.spike.NxToPyAdapter(shape=port.shape, num_message_bits=message_bits)
        port.connect(adapter.inp)
        return adapter.out

    def _configuration(self) -> Any:
        return run_configs.Loihi2HwCfg(exception_proc_model_map={source.RingBuffer: source.PySendModelFixed})

    def _run(self, network: Any, configuration: Any) -> None:
        try:
            network.run(condition=RunSteps(self.steps), run_cfg=configuration)
        finally:
            network.stop()
