"""A stand-in for Intel's extension, which passes values through on the CPU. It tests our wiring, and no chip."""

from types import SimpleNamespace

import numpy as np
from lava.magma.compiler.subcompilers.constants import MAX_EMBEDDED_CORES_PER_CHIP
from lava.magma.core import run_configs
from lava.magma.core.decorator import implements, requires, tag
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort, PyRefPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort, RefPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

waiting = []  # the embedded processes that were made since the last run


class Embedded(AbstractProcess):
    """A process on one of the chip's embedded cores. Each kind takes either lists of neurons or images."""

    axes = 1

    def __init__(self, shape):
        super().__init__(shape=shape)
        assert len(shape) == self.axes, f"{type(self).__name__} cannot take the shape {shape}"
        waiting.append(self)
        assert len(waiting) <= MAX_EMBEDDED_CORES_PER_CHIP, "too many embedded processes"


class Adapter(Embedded):
    def __init__(self, shape, num_message_bits=0):
        super().__init__(shape)
        self.inp, self.out = InPort(shape=shape), OutPort(shape=shape)


@requires(CPU)
@tag("fixed_pt")
class PassingOn(PyLoihiProcessModel):
    inp: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self):
        self.out.send(self.inp.recv())


class Read(Embedded):
    def __init__(self, shape):
        super().__init__(shape)
        self.state, self.out = RefPort(shape=shape), OutPort(shape=shape)

    def connect_var(self, variable):
        self.state.connect_var(variable)


@requires(CPU)
@tag("fixed_pt")
class Reading(PyLoihiProcessModel):
    state: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int32)
    out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self):
        pass

    def post_guard(self):
        return True

    def run_post_mgmt(self):
        self.out.send(self.state.read() & 0xFFFFFF)


@implements(proc=Adapter, protocol=LoihiProtocol)
class AdapterModel(PassingOn):
    pass


@implements(proc=Read, protocol=LoihiProtocol)
class ReadModel(Reading):
    pass


class ConvAdapter(Adapter):
    axes = 3


@implements(proc=ConvAdapter, protocol=LoihiProtocol)
class ConvAdapterModel(PassingOn):
    pass


class ReadConv(Read):
    axes = 3


@implements(proc=ReadConv, protocol=LoihiProtocol)
class ReadConvModel(Reading):
    pass


spike = SimpleNamespace(PyToNxAdapter=Adapter, PyToN3ConvAdapter=ConvAdapter, NxToPyAdapter=Adapter)
state = SimpleNamespace(Read=Read, ReadConv=ReadConv)


def select(self, *given):
    """The chip's run configuration would look for its own neuron models. This takes the fixed-point ones instead."""
    waiting.clear()
    return run_configs.Loihi2SimCfg(select_tag="fixed_pt").select(*given)


run_configs.Loihi2HwCfg.select = select
