"""Lava's sigma-delta neurons (SDNN), which send the change of a value once it exceeds a threshold.

One type in a netx file stands for three of Lava's processes: `Delta` in an input layer, `Sigma` where the file marks
an output, and otherwise `SigmaDelta`. None of them decays, and netx cannot reset them.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedta_hardware.errors import InputError
from fedta_hardware.neurons.base import SPIKE_EXP, ChipNeuron, FieldRange, FieldValue, Integers, Overflows
from fedta_hardware.target import FORMATS, Formats

SMALLER = "Lower --input-scale or --spike-exp."
MAX_MESSAGE = (1 << FORMATS.graded_message_bits - 1) - 1


@dataclass(frozen=True)
class _Graded(ChipNeuron):
    """What the three processes share."""

    netx_type = "SDNN"
    netx_ignores: ClassVar[Mapping[str, tuple[object, str]]] = {
        "activation": (b"relu", "netx applies ReLU, whatever activation the file names"),
        "cum_error": (False, "netx ignores cum_error, and compares each change with the threshold alone"),
    }
    input_bits = 24
    more_headroom = SMALLER
    graded = True
    resets = False

    @classmethod
    def variant(cls, datasets: Collection[str], at_input: bool) -> type[ChipNeuron]:
        return Delta if at_input else Sigma if "sigma_output" in datasets else SigmaDelta

    def ranges(self, formats: Formats) -> dict[str, FieldRange]:
        return {}

    def describe_overflows(self, seen: Overflows) -> Iterator[tuple[str, str]]:
        if seen.current:
            yield "message", f"sent a value beyond {FORMATS.graded_message_bits} bits {seen.current:,} times. {SMALLER}"
        if seen.voltage:
            yield "state", f"had its state leave 24 bits {seen.voltage:,} times. {SMALLER}"


@dataclass(frozen=True)
class _Thresholded(_Graded):
    """A process with a threshold. Both that and its bias are shifted left by `k = spike_exp + 6`."""

    threshold: FieldValue
    spike_exp: int = SPIKE_EXP

    netx_fields = ("vThMant",)

    def __post_init__(self) -> None:
        limit = 1 << 30 - self.spike_exp - FORMATS.state_shift  # of what can be simulated; the chip takes less
        if not 0 <= np.min(self.threshold) <= np.max(self.threshold) <= limit:
            raise InputError(f"vThMant must lie between 0 and {limit}, and is {self.threshold}")

    def ranges(self, formats: Formats) -> dict[str, FieldRange]:
        largest = formats.state_limit - 1 >> self.spike_exp + formats.state_shift
        return {"vThMant": FieldRange(0, largest, "Lower it, or --spike-exp.")}


@dataclass(frozen=True)
class Delta(_Thresholded):
    """An input layer's encoder. With the input `x`, and the value `r` that it last sent, one time step is:

    d = (x << k) − r
    if |d| ≥ vThMant << k: send d >> 6, and r = x << k
    """

    variables = ("reference",)

    @staticmethod
    def step(drive: Integers, state: Integers, parameters: Integers, sent: Integers) -> tuple[int, int]:
        """Apply the equations above once."""
        reference, threshold, spike_exp = state[0], parameters[0], parameters[1]
        too_large = beyond = 0
        for n in range(len(drive)):
            shift = spike_exp[n] + FORMATS.state_shift
            value = drive[n] << shift
            change = value - reference[n]
            sent[n] = 0
            if abs(change) >= threshold[n] << shift:
                sent[n], reference[n] = change >> FORMATS.state_shift, value
            too_large += abs(sent[n]) > MAX_MESSAGE
            beyond += abs(value) >= FORMATS.state_limit
        return too_large, beyond


@dataclass(frozen=True)
class SigmaDelta(_Thresholded):
    """A layer that sums its synaptic input `a`, and sends the changes of that sum after a ReLU:

    σ += a;  y = max(σ + (bias << k), 0);  d = y − r
    if |d| ≥ vThMant << k: send d >> 6, and r = y
    """

    variables = ("reference", "sigma")

    @staticmethod
    def step(drive: Integers, state: Integers, parameters: Integers, sent: Integers) -> tuple[int, int]:
        """Apply the equations above once."""
        reference, sigma, threshold, spike_exp, bias = state[0], state[1], parameters[0], parameters[1], parameters[2]
        too_large = beyond = 0
        for n in range(len(drive)):
            shift = spike_exp[n] + FORMATS.state_shift
            sigma[n] += drive[n]
            value = max(np.int32(sigma[n] + (bias[n] << shift)), np.int32(0))
            change = value - reference[n]
            sent[n] = 0
            if abs(change) >= threshold[n] << shift:
                sent[n], reference[n] = change >> FORMATS.state_shift, value
            too_large += abs(sent[n]) > MAX_MESSAGE
            beyond += abs(sigma[n]) >= FORMATS.state_limit
        return too_large, beyond


@dataclass(frozen=True)
class Sigma(_Graded):
    """An output layer, which sums its synaptic input and sends that sum at every step."""

    marker: FieldValue = 1  # netx looks only at whether the dataset is there

    netx_fields = ("sigma_output",)
    variables = ("sigma",)
    has_bias = False

    @property
    def fires(self) -> bool:
        """Its output is its sum, and not the total of its messages."""
        return False

    @staticmethod
    def step(drive: Integers, state: Integers, parameters: Integers, sent: Integers) -> tuple[int, int]:
        """Add the input to the sum, and send it."""
        sigma, beyond = state[0], 0
        for n in range(len(drive)):
            sigma[n] += drive[n]
            sent[n] = sigma[n]
            beyond += abs(sigma[n]) >= FORMATS.state_limit
        return 0, beyond
