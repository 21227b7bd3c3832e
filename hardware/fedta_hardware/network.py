"""The integer network as plain data. Files are in `fedta_export`, and running it is in `fedta_sim`."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from fedta_hardware.errors import InputError
from fedta_hardware.geometry import Geometry
from fedta_hardware.inputs import Encoding
from fedta_hardware.neurons.base import SPIKE_EXP, ChipNeuron, FieldValue, Integers
from fedta_hardware.target import FORMATS


@dataclass(frozen=True, eq=False)
class Layer:
    """Synapses and the neurons that they feed. Each neuron of a dense layer is a channel of its own."""

    weight: Integers  # [out, in]; with a geometry, [channel, input channel, y, x]
    bias: Integers  # [channel]
    neuron: ChipNeuron
    delay: Integers | None = None  # in steps, [out, in]
    geometry: Geometry | None = None  # of a conv layer
    recurrent: Integers | None = None  # [out, out]; its spikes arrive a step later, and take the same `delay`
    # The values in its file that netx wraps or clips, by their name. The arrays above hold what Lava makes of them.
    out_of_range: Mapping[str, int] = field(default_factory=dict, kw_only=True)

    latency: ClassVar[int] = 1  # the time steps that its input takes to reach its neurons

    def __post_init__(self) -> None:
        found = list(self.weight.shape)
        if self.geometry is None and (self.weight.ndim != 2 or not self.weight.size):
            raise InputError(f"weights must have the shape [out, in], not {found}")
        if self.geometry is not None and self.weight.shape != self.geometry.weight_shape:
            raise InputError(f"weights must have the shape {list(self.geometry.weight_shape)}, not {found}")
        for name, values in ({"bias": self.bias} | self.neuron.fields).items():
            if not isinstance(values, int) and np.shape(values) != self.shape[:1]:
                raise InputError(f"{self.shape[0]} channels have a {name} of the shape {list(np.shape(values))}")
        if self.recurrent is not None:
            self._check_recurrent(self.recurrent)
        if self.delay is None:
            return
        if self.geometry is not None or self.delay.shape != self.weight.shape:
            raise InputError(f"delays of the shape {list(self.delay.shape)} do not match dense weights of {found}")
        if self.delay.min() < 0 or self.delay.max() > FORMATS.max_delay_steps:
            raise InputError(f"delays must lie between 0 and {FORMATS.max_delay_steps} steps")

    def _check_recurrent(self, recurrent: Integers) -> None:
        if self.geometry or recurrent.shape != (self.outputs,) * 2:
            raise InputError(
                f"{self.outputs} dense neurons have recurrent weights of the shape {list(recurrent.shape)}"
            )
        if self.neuron.graded:
            raise InputError(f"it is a recurrent layer of {self.neuron.netx_type} neurons, which fedta lacks")
        if self.delay is not None and self.inputs != self.outputs:
            raise InputError("it is a recurrent layer with delays, which netx cannot load unless it is square")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the output: [out], or [channel, y, x] for a conv layer."""
        return self.geometry.shape if self.geometry else self.weight.shape[:1]

    @property
    def received_shape(self) -> tuple[int, ...]:
        """The shape of the input: [in], or [channel, y, x] for a conv layer."""
        return self.geometry.input_shape if self.geometry else self.weight.shape[1:]

    @property
    def inputs(self) -> int:
        """The number of values that the layer receives in each time step."""
        return prod(self.received_shape)

    @property
    def outputs(self) -> int:
        """The number of neurons."""
        return prod(self.shape)

    @property
    def connections(self) -> int:
        """The number of synapses, which is the products that a time step would take without spikes."""
        return self.geometry.connections if self.geometry else self.stored_weights.size

    @property
    def stored_weights(self) -> Integers:
        """The weights of each channel, with any recurrent ones after the others."""
        return self.weight if self.recurrent is None else np.hstack([self.weight, self.recurrent])

    @property
    def weight_bits(self) -> int:
        """The bits that one weight takes, leaving out an exponent or a sign that all weights share."""
        weight = self.stored_weights
        used = int(np.bitwise_or.reduce(weight, axis=None)) or 1
        low, high = (int(extreme) // (used & -used) for extreme in (weight.min(), weight.max()))
        return max(max(high, -low - 1).bit_length() + (low < 0 < high), 1)

    @cached_property
    def synapses(self) -> sparse.csr_array:
        """The non-zero weights, as a matrix [in, out]."""
        return self.geometry.matrix(self.weight) if self.geometry else sparse.csr_array(self.weight.T)

    @property
    def parameters(self) -> Integers:
        """The neurons' fields and then their bias, as an array [field, out]."""
        return np.array([self.for_each_neuron(values) for values in (*astuple(self.neuron), self.bias)])

    def for_each_neuron(self, values: FieldValue | Integers) -> Integers:
        """Expand a value for the layer, or one for each channel, to an array [out]."""
        return np.repeat(np.broadcast_to(values, self.shape[:1]), self.outputs // self.shape[0]).astype(np.int32)


@dataclass(frozen=True, eq=False)
class InputLayer(Layer):
    """A first layer without synapses. Each of its neurons receives one value of the input, in the same time step."""

    input_shape: tuple[int, ...] = ()

    latency = 0

    @classmethod
    def of(cls, shape: tuple[int, ...], neuron: ChipNeuron) -> Self:
        """Return the layer for an input of this shape."""
        return cls(np.ones((1, 1), np.int32), np.zeros(shape[0], np.int32), neuron, input_shape=shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the input, and so of the output."""
        return self.input_shape

    @property
    def received_shape(self) -> tuple[int, ...]:
        """The shape of the input."""
        return self.input_shape

    @property
    def connections(self) -> int:
        """It has no synapses."""
        return 0

    @cached_property
    def synapses(self) -> sparse.csr_array:
        """The identity, by which each input finds its neuron."""
        return sparse.eye_array(self.outputs, dtype=np.int32, format="csr")


@dataclass(frozen=True)
class Output:
    """How the last layer's voltages are read."""

    continuous: bool = False  # the network is never reset, and is read at each window's end
    logit_scale: float | None = None  # times a voltage gives a logit, or its sum over a sample if not continuous
    calibrated: bool = False  # whether that scale was fitted to validation data


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """A chain of layers, the last of which has one neuron for each class, or for each value of another output."""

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
    def latencies(self) -> list[int]:
        """The time steps that an input takes to reach each layer."""
        return list(accumulate(layer.latency for layer in self.layers))

    @property
    def resets(self) -> bool:
        """Whether it is reset between samples. If not, each sample or stream is a run of its own."""
        return not self.output.continuous and all(layer.neuron.resets for layer in self.layers)

    @property
    def takes_values(self) -> bool:
        """Whether an input is a value that can only be sent as one message, and never as that many spikes."""
        return self.encoding.graded or isinstance(self.layers[0], InputLayer)

    def receives_values(self, index: int) -> bool:
        """Tell whether the messages to this layer carry values, and are no plain spikes or counts of them."""
        return self.layers[index - 1].neuron.graded if index else self.takes_values

    @property
    def spike_exp(self) -> int:
        """The fractional bits of its graded messages, which netx takes as an argument."""
        found = (layer.neuron.spike_exp for layer in self.layers if hasattr(layer.neuron, "spike_exp"))
        return int(next(found, SPIKE_EXP))

    @property
    def longest_delays(self) -> list[int]:
        """The longest delay, in time steps, of each layer that has delays."""
        return [int(layer.delay.max()) for layer in self.layers if layer.delay is not None]
