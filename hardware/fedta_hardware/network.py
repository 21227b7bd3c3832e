"""The integer network as plain data. Files are in `fedta_export`, and running it is in `fedta_sim`."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np
from scipy import sparse

from fedta_hardware.errors import InputError
from fedta_hardware.geometry import Geometry
from fedta_hardware.inputs import Encoding
from fedta_hardware.neurons.base import ChipNeuron, FieldValue, Integers
from fedta_hardware.target import FORMATS


@dataclass(frozen=True, eq=False)
class Layer:
    """Synapses and the neurons that they feed. Each neuron of a dense layer is a channel of its own."""

    weight: Integers  # [out, in]; with a geometry, [channel, input channel, y, x]
    bias: Integers  # [channel]
    neuron: ChipNeuron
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
        if self.delay.min() < 0 or self.delay.max() > FORMATS.max_delay_steps:
            raise InputError(f"delays must lie between 0 and {FORMATS.max_delay_steps} steps")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the output: [out], or [channel, y, x] for a conv layer."""
        return self.geometry.shape if self.geometry else self.weight.shape[:1]

    @property
    def inputs(self) -> int:
        """The number of values that the layer receives in each time step."""
        return prod(self.geometry.input_shape) if self.geometry else int(self.weight.shape[1])

    @property
    def outputs(self) -> int:
        """The number of neurons."""
        return prod(self.shape)

    @property
    def connections(self) -> int:
        """The number of synapses, which is the products that a time step would take without spikes."""
        return self.geometry.connections if self.geometry else self.weight.size

    @property
    def weight_bits(self) -> int:
        """The bits that one weight takes, leaving out an exponent or a sign that all weights share."""
        used = int(np.bitwise_or.reduce(self.weight, axis=None)) or 1
        low, high = (int(extreme) // (used & -used) for extreme in (self.weight.min(), self.weight.max()))
        return max(max(high, -low - 1).bit_length() + (low < 0 < high), 1)

    @cached_property
    def synapses(self) -> sparse.csr_array:
        """The non-zero weights, as a matrix [in, out]."""
        return self.geometry.matrix(self.weight) if self.geometry else sparse.csr_array(self.weight.T)

    @property
    def parameters(self) -> Integers:
        """The neurons' fields and then their bias, as an array [field, out]."""
        return np.array([self.for_each_neuron(values) for values in (*self.neuron.fields.values(), self.bias)])

    def for_each_neuron(self, values: FieldValue | Integers) -> Integers:
        """Expand a value for the layer, or one for each channel, to an array [out]."""
        return np.repeat(np.broadcast_to(values, self.shape[:1]), self.outputs // self.shape[0]).astype(np.int32)


@dataclass(frozen=True)
class Output:
    """How the last layer's voltages are read."""

    continuous: bool = False  # the network is never reset, and is read at each window's end
    logit_scale: float | None = None  # times a voltage gives a logit, or its sum over a sample if not continuous
    calibrated: bool = False  # whether that scale was fitted to validation data


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """A chain of layers, the last of which has one neuron for each class."""

    layers: tuple[Layer, ...]
    encoding: Encoding
    classes: tuple[str, ...]
    output: Output = field(default_factory=Output)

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
        """The number of input channels."""
        return self.layers[0].inputs

    @property
    def longest_delays(self) -> list[int]:
        """The longest delay, in time steps, of each layer that has delays."""
        return [int(layer.delay.max()) for layer in self.layers if layer.delay is not None]
