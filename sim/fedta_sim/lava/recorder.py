"""A Lava process that writes what it receives to a file. Lava's own sink hands back one value at a time."""

from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires, tag
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol


class Recorder(AbstractProcess):
    """A Lava process that fills the array [step, ...] in the .npy file at `path`, which must exist.

    Set `late` to record a state variable. Lava sends one only after the time step has ended, and waiting for it within
    the step would hang the run.
    """

    def __init__(self, shape: tuple[int, ...], path: str, late: bool) -> None:
        super().__init__(shape=shape, path=path, late=late)
        self.a_in = InPort(shape=shape)


@implements(proc=Recorder, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt")
class RecorderModel(PyLoihiProcessModel):
    """The implementation of `Recorder` on the CPU."""

    a_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def __init__(self, proc_params: Any) -> None:
        super().__init__(proc_params)
        self.record = np.load(proc_params["path"], mmap_mode="r+")
        self.late: bool = proc_params["late"]

    def run_spk(self) -> None:
        """Record spikes, which arrive within the time step."""
        if not self.late:
            self.run_post_mgmt()

    def post_guard(self) -> bool:
        """Tell Lava whether to call `run_post_mgmt` after each time step."""
        return self.late

    def run_post_mgmt(self) -> None:
        """Receive this time step's values, and write them to the file."""
        self.record[self.time_step - 1] = self.a_in.recv()
