"""A stand-in for Intel's extension, which passes values through on the CPU. It tests our wiring, and no chip."""

from types import SimpleNamespace

import numpy as np
from lava.magma.core import run_configs
from lava.magma.core.decorator import implements, requires, tag
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort, PyRefPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort, RefPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol


class Adapter(AbstractProcess):
    def __init__(self, shape, num_message_bits=0):
        super().__init__(shape=shape)
        self.inp, self.out = InPort(shape=shape), OutPort(shape=shape)


@implements(proc=Adapter, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt")
class AdapterModel(PyLoihiProcessModel):
    inp: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self):
        self.out.send(self.inp.recv())


class Read(AbstractProcess):
    def __init__(self, shape):
        super().__init__(shape=shape)
        self.state, self.out = RefPort(shape=shape), OutPort(shape=shape)

    def connect_var(self, variable):
        self.state.connect_var(variable)


@implements(proc=Read, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt")
class ReadModel(PyLoihiProcessModel):
    state: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int32)
    out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self):
        pass

    def post_guard(self):
        return True

    def run_post_mgmt(self):
        self.out.send(self.state.read() & 0xFFFFFF)


spike = SimpleNamespace(PyToNxAdapter=Adapter, NxToPyAdapter=Adapter)
state = SimpleNamespace(Read=Read)

# The chip's run configuration would look for its own neuron models. This takes the fixed-point ones instead.
run_configs.Loihi2HwCfg.select = lambda self, *given: run_configs.Loihi2SimCfg(select_tag="fixed_pt").select(*given)
