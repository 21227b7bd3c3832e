"""What a kind of neuron declares, so that it can be read, written, simulated, checked and priced."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedta_hardware.target import Formats

Integers = NDArray[np.int32]
FieldValue = int | tuple[int, ...]  # one for the layer; or one for each channel, which only Lava's CPU model takes

SPIKE_EXP = 6  # netx's default for the fractional bits of a graded message

MAKE_HEADROOM = "Make room with --calibrate on data as loud as these, or without batch norm with export.input_peak."


class FieldRange(NamedTuple):
    """The values that the chip takes for a field, and what a user can do about one outside them."""

    low: int
    high: int
    advice: str


class Overflows(NamedTuple):
    """How often one layer's values left their range in a simulation."""

    synaptic_input: int
    current: int
    voltage: int


@dataclass(frozen=True)
class ChipNeuron(ABC):
    """One layer's neurons. A subclass is a frozen dataclass whose fields are the integers in a netx file.

    After those, it may have the field `spike_exp`, which is an argument of netx's loader and not in the file.
    """

    netx_type: ClassVar[str]
    """The `type` that is written to a netx file."""
    netx_fields: ClassVar[tuple[str, ...]]
    """The datasets of the netx file's `neuron` group, in the order of the dataclass's fields."""
    netx_ignores: ClassVar[Mapping[str, tuple[object, str]]] = {}
    """The datasets that SLAYER writes and netx ignores, each with its harmless value and the warning for any other."""
    variables: ClassVar[tuple[str, ...]]
    """Lava's names for the state variables. In a network's last layer, the last of them is the readout."""
    input_bits: ClassVar[int] = 16
    """The width of the synaptic input."""
    more_headroom: ClassVar[str] = MAKE_HEADROOM
    """What a user can do about a synaptic input that is wider."""
    graded: ClassVar[bool] = False
    """Whether its messages carry values, and are no plain spikes."""
    resets: ClassVar[bool] = True
    """Whether netx can reset it between samples."""
    has_bias: ClassVar[bool] = True
    """Whether netx takes a bias for it."""

    @classmethod
    def variant(cls, datasets: Collection[str], at_input: bool) -> "type[ChipNeuron]":
        """Return the class that netx runs for a `neuron` group of this type, in an input layer or another."""
        return cls

    @property
    def fields(self) -> dict[str, FieldValue]:
        """The values of the fields, by their netx names."""
        return dict(zip(self.netx_fields, astuple(self), strict=False))

    @property
    def states(self) -> int:
        """The number of state updates that one neuron costs in each time step."""
        return len(self.variables)

    @property
    def fires(self) -> bool:
        """Whether the layer's output is its spikes. If not, it is its last state variable."""
        return True

    @property
    def voltage_leaks(self) -> bool:
        """Whether the last state variable forgets its input over time, so that it is no plain sum."""
        return False

    def tail_steps(self, bias: Integers) -> int:
        """Return for how many time steps a neuron that falls silent may go on firing after its input has ended."""
        return 0

    @staticmethod
    @abstractmethod
    def step(drive: Integers, state: Integers, parameters: Integers, sent: Integers) -> tuple[int, int]:
        """Advance a layer by one time step, exactly as Lava's fixed-point CPU model does.

        `drive` [neuron] is the synaptic input. `parameters` has a row [neuron] for each field, and then one for the
        bias. Update `state` [variable, neuron], and fill `sent` [neuron] with each neuron's message, or 0 for none.
        Return how many currents and how many voltages left their range.

        The simulator compiles this function with Numba, so any helper must be defined inside it.
        """

    @abstractmethod
    def ranges(self, formats: Formats) -> dict[str, FieldRange]:
        """Return the range that the chip takes for each field, by its netx name."""

    def describe_overflows(self, seen: Overflows) -> Iterator[tuple[str, str]]:
        """Yield the name of each state that overflowed, and a message that continues "layer 0 …"."""
        yield from ()
