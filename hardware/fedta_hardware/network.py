"""The integer network as plain data. Files are in `fedta_export`, and running it is in `fedta_sim`."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fedta_hardware.errors import InputError
from fedta_hardware.formats import DECAY_ONE, MAX_DELAY_STEPS, MAX_THRESHOLD
from fedta_hardware.geometry import Geometry
from fedta_hardware.inputs import DeltaEncoder

Integers = NDArray[np.int32]
Setting = int | tuple[int, ...]  # one for the layer; or one a channel, which only Lava's CPU model takes


@dataclass(frozen=True)
class Cuba:
    """One population of current-based neurons: netx's `iDecay`, `vDecay` and `vThMant`."""

    current_decay: Setting
    voltage_decay: Setting
    threshold: Setting

    def __post_init__(self) -> None:
        for (name, values), limit in zip(self.fields.items(), (DECAY_ONE, DECAY_ONE, 1 << 24), strict=True):
            if not 0 <= np.min(values) <= np.max(values) <= limit:
                raise InputError(f"{name} must lie between 0 and {limit}, and is {values}")

    @property
    def fields(self) -> dict[str, Setting]:
        return {"iDecay": self.current_decay, "vDecay": self.voltage_decay, "vThMant": self.threshold}

    @property
    def states(self) -> int:
        """A current that is forgotten at every step is no state."""
        return 1 if np.min(self.current_decay) == DECAY_ONE else 2

    @property
    def fires(self) -> bool:
        return bool(np.min(self.threshold) < MAX_THRESHOLD)


INTEGRATOR = Cuba(current_decay=DECAY_ONE, voltage_decay=0, threshold=MAX_THRESHOLD)
"""The readout's neuron, which neither leaks nor fires."""


@dataclass(frozen=True, eq=False)
class Layer:
    """Synapses and the neurons that they feed. Each neuron of a dense layer is a channel of its own."""

    weight: Integers  # [out, in]; with a geometry, [channel, input channel, y, x]
    bias: Integers  # [channel]
    neuron: Cuba
    delay: Integers | None = None  # in steps, [out, in]
    geometry: Geometry | None = None  # of a conv layer

    def __post_init__(self) -> None:
        found = list(self.weight.shape)
        if self.geometry is None and (self.weight.ndim != 2 or not self.weight.size):
            raise InputError(f"weights must have the shape [out, in], not {found}")
        if self.geometry is not None and self.weight.shape != self.geometry.weight_shape:
            raise InputError(f"weights must have the shape {list(self.geometry.weight_shape)}, not {found}")
        for name, values in ({"bias": self.bias} | self.neuron.fields).items():
            if not isinstance(values, int) and np.shape(values) != self.shape[:1]:
                raise InputError(f"{self.shape[0]} channels have a {name} of the shape {list(np.shape(values))}")
        if self.delay is None:
            return
        if self.geometry is not None or self.delay.shape != self.weight.shape:
            raise InputError(f"delays of the shape {list(self.delay.shape)} do not match dense weights of {found}")
        if self.delay.min() < 0 or self.delay.max() > MAX_DELAY_STEPS:
            raise InputError(f"delays must lie between 0 and {MAX_DELAY_STEPS} steps")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.geometry.shape if self.geometry else self.weight.shape[:1]

    @property
    def inputs(self) -> int:
        return prod(self.geometry.input_shape) if self.geometry else int(self.weight.shape[1])

    @property
    def outputs(self) -> int:
        return prod(self.shape)

    @property
    def connections(self) -> int:
        """The products in one step of the same layer without spikes."""
        return self.geometry.connections if self.geometry else self.weight.size

    @property
    def weight_bits(self) -> int:
        """What a weight takes, once a shared exponent, and a sign that all weights share, are left out."""
        used = int(np.bitwise_or.reduce(self.weight, axis=None)) or 1
        low, high = (int(extreme) // (used & -used) for extreme in (self.weight.min(), self.weight.max()))
        return max(max(high, -low - 1).bit_length() + (low < 0 < high), 1)

    @cached_property
    def synapses(self) -> sparse.csr_array:
        """The non-zero weights, as a matrix [in, out]."""
        return self.geometry.matrix(self.weight) if self.geometry else sparse.csr_array(self.weight.T)

    def for_each_neuron(self, values: Setting | Integers) -> Integers:
        """A setting or the biases, as an array [out]."""
        return np.repeat(np.broadcast_to(values, self.shape[:1]), self.outputs // self.shape[0]).astype(np.int32)


@dataclass(frozen=True)
class Encoding:
    """How a recording becomes the network's input: event counts in bins of `dt_ns`, flattened."""

    shape: tuple[int, ...]
    dt_ns: int  # 0 for a file that does not say, such as SLAYER's
    source_dt_ns: int  # the step of the frames that it was trained from, or of resolution 1
    message_bits: int  # 0 reads any count as one spike
    duration_ns: int | None = None  # set where recordings are cut or filled to one length
    encoder: str | None = None  # set where still images are turned into events
    time_unit: str | None = None  # of the training files' times, where their headers had none
    delta: DeltaEncoder | None = None  # set where sampled signals are turned into events


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """A chain of layers, the last of which has one neuron for each class."""

    layers: tuple[Layer, ...]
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

    @property
    def longest_delays(self) -> list[int]:
        """Of each layer that has delays."""
        return [int(layer.delay.max()) for layer in self.layers if layer.delay is not None]
