"""The integer network as plain data. Files are in `fedta_export`, and running it is in `fedta_sim`."""

from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np
from numpy.typing import NDArray

from fedta_hardware.errors import InputError
from fedta_hardware.formats import DECAY_ONE, MAX_DELAY_STEPS, MAX_THRESHOLD

Integers = NDArray[np.int32]


@dataclass(frozen=True)
class Cuba:
    """One population of current-based neurons: netx's `iDecay`, `vDecay` and `vThMant`."""

    current_decay: int
    voltage_decay: int
    threshold: int

    def __post_init__(self) -> None:
        for name, decay in (("iDecay", self.current_decay), ("vDecay", self.voltage_decay)):
            if not 0 <= decay <= DECAY_ONE:
                raise InputError(f"{name} is {decay}, and must lie between 0 and {DECAY_ONE}")
        if self.threshold < 0:
            raise InputError(f"vThMant is {self.threshold}, and cannot be negative")

    @property
    def states(self) -> int:
        """A current that is forgotten at every step is no state."""
        return 1 if self.current_decay == DECAY_ONE else 2


INTEGRATOR = Cuba(current_decay=DECAY_ONE, voltage_decay=0, threshold=MAX_THRESHOLD)
"""The readout's neuron, which neither leaks nor fires."""


@dataclass(frozen=True, eq=False)
class DenseLayer:
    """Weights [out, in], biases [out], and optionally delays in steps [out, in]."""

    weight: Integers
    bias: Integers
    neuron: Cuba
    delay: Integers | None = None

    def __post_init__(self) -> None:
        if self.weight.ndim != 2 or not self.weight.size:
            raise InputError(f"weights must have the shape [out, in], not {list(self.weight.shape)}")
        if self.bias.shape != (self.outputs,):
            raise InputError(f"{self.outputs} neurons have biases of the shape {list(self.bias.shape)}")
        if self.delay is None:
            return
        if self.delay.shape != self.weight.shape:
            raise InputError(f"delays have the shape {list(self.delay.shape)}, unlike the weights")
        if self.delay.min() < 0 or self.delay.max() > MAX_DELAY_STEPS:
            raise InputError(f"delays must lie between 0 and {MAX_DELAY_STEPS} steps")

    @property
    def inputs(self) -> int:
        return int(self.weight.shape[1])

    @property
    def outputs(self) -> int:
        return int(self.weight.shape[0])

    @property
    def connections(self) -> int:
        """The products in one step of the same layer without spikes."""
        return self.weight.size

    def fan_out(self) -> NDArray[np.int64]:
        """Each input's number of non-zero outgoing weights."""
        return np.asarray(np.count_nonzero(self.weight, axis=0), dtype=np.int64)


@dataclass(frozen=True)
class Encoding:
    """How a recording becomes the network's input: event counts in bins of `dt_ns`, flattened."""

    shape: tuple[int, ...]
    dt_ns: int
    source_dt_ns: int  # the step of the training data at resolution 1
    message_bits: int  # 0 reads any count as one spike
    duration_ns: int | None = None  # set where recordings are cut or filled to one length


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """A chain of layers, the last of which has one neuron for each class."""

    layers: tuple[DenseLayer, ...]
    encoding: Encoding
    classes: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.layers:
            raise InputError("the network has no layers")
        for index, (sender, receiver) in enumerate(pairwise(self.layers), start=1):
            if sender.outputs != receiver.inputs:
                raise InputError(f"layer {index} takes {receiver.inputs} inputs, but gets {sender.outputs}")
        if prod(self.encoding.shape) != self.inputs:
            raise InputError(f"an input of the shape {list(self.encoding.shape)} feeds {self.inputs} channels")
        if len(self.classes) != self.layers[-1].outputs:
            raise InputError(f"{len(self.classes)} classes are named for {self.layers[-1].outputs} outputs")

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs
