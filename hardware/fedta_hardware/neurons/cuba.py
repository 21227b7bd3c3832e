"""Loihi's current-based leaky integrate-and-fire neuron (CUBA)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedta_hardware.errors import InputError
from fedta_hardware.neurons.base import MAKE_HEADROOM, ChipNeuron, FieldRange, FieldValue, Integers, Overflows
from fedta_hardware.target import FORMATS, Formats

MAX_VOLTAGE_DECAY = FORMATS.decay_one - 1  # Lava's CPU model takes one more, but the chip's twelve bits do not
SLAYERS_READOUT = (1 << 18) - 1  # the threshold that SLAYER writes for a layer that must never fire
SHORTEN_CURRENT = "Shorten the current's time constant."


@dataclass(frozen=True)
class Cuba(ChipNeuron):
    """A layer of current-based neurons, given by netx's `iDecay`, `vDecay` and `vThMant`.

    With the synaptic input `a`, and `D(x, d) = x·(4096 − d)/4096` rounded toward zero, one time step is:

        u = D(u, iDecay) + 64·a             the current wraps at 24 bits
        v = D(v, vDecay) + u + 64·bias      the voltage saturates at 24 bits
        spike = v > 64·vThMant              a spike resets v to 0
    """

    current_decay: FieldValue
    voltage_decay: FieldValue
    threshold: FieldValue

    netx_type = "CUBA"
    netx_fields = ("iDecay", "vDecay", "vThMant")
    netx_ignores: ClassVar[Mapping[str, tuple[object, str]]] = {
        "gradedSpike": (False, "netx sends plain spikes where SLAYER sent graded ones"),
        "refDelay": (1, "netx ignores its refractory period"),
        "wgtExp": (0, "netx ignores its weight exponent"),
    }
    variables = ("u", "v")

    def __post_init__(self) -> None:
        limits = FORMATS.decay_one, FORMATS.decay_one, 1 << 24  # of what can be simulated; the chip takes less
        for (name, values), limit in zip(self.fields.items(), limits, strict=True):
            if not 0 <= np.min(values) <= np.max(values) <= limit:
                raise InputError(f"{name} must lie between 0 and {limit}, and is {values}")

    @property
    def states(self) -> int:
        """The number of state updates in a time step. A state that is forgotten at every step costs none."""
        return 1 if self.reset_free or np.min(self.current_decay) == FORMATS.decay_one else 2

    @property
    def reset_free(self) -> bool:
        """Whether the voltage is forgotten at every step, so that a spike's reset does nothing."""
        return bool(np.min(self.voltage_decay) >= MAX_VOLTAGE_DECAY)

    @property
    def fires(self) -> bool:
        """Whether the layer's output is its spikes. The largest threshold marks a readout, which is read by voltage."""
        return bool(np.min(self.threshold) < FORMATS.max_threshold)

    @property
    def voltage_leaks(self) -> bool:
        """Whether any neuron's voltage decays."""
        return bool(np.max(self.voltage_decay))

    def tail_steps(self, bias: Integers) -> int:
        """Return the steps in which a reset-free neuron's largest current falls to its threshold, `vThMant − bias`."""
        level, kept = np.broadcast_arrays(self.threshold - bias, 1 - np.array(self.current_decay) / FORMATS.decay_one)
        fading = (level >= 0) & (kept > 0) & (kept < 1)
        if not (self.reset_free and fading.any()):
            return 0
        shares = (level[fading] << FORMATS.state_shift).clip(1) / FORMATS.state_limit
        return max(0, int(np.ceil(np.log(shares) / np.log(kept[fading])).max()))

    @staticmethod
    def step(drive: Integers, state: Integers, parameters: Integers, sent: Integers) -> tuple[int, int]:
        """Apply the equations above once. The casts keep every value in 32 bits, where the loops vectorise well."""

        def decayed(value: np.int32, decay: np.int32) -> np.int32:
            # Splitting the value keeps the products in 32 bits.
            size, keep = np.int32(abs(value)), np.int32(FORMATS.decay_one - decay)
            low = np.int32((size & (FORMATS.decay_one - 1)) * keep) >> FORMATS.decay_bits
            kept = np.int32((size >> FORMATS.decay_bits) * keep + low)
            return np.int32(-kept) if value < 0 else kept

        current, voltage = state[0], state[1]
        current_decay, voltage_decay, threshold, bias = parameters[0], parameters[1], parameters[2], parameters[3]
        limit, shift = FORMATS.state_limit, FORMATS.state_shift
        wrapped = saturated = np.int32(0)
        for n in range(len(drive)):
            u = np.int32(decayed(current[n], current_decay[n]) + (drive[n] << shift))
            above, below = u > limit, u <= -limit
            current[n] = np.int32(u - 2 * limit * above + 2 * limit * below)
            wrapped = np.int32(wrapped + (above | below))
        for n in range(len(drive)):
            wanted = np.int32(decayed(voltage[n], voltage_decay[n]) + current[n] + (bias[n] << shift))
            v = min(max(wanted, np.int32(1 - limit)), np.int32(limit - 1))
            spike = v > np.int32(threshold[n] << shift)
            voltage[n], sent[n] = 0 if spike else v, spike
            saturated = np.int32(saturated + (v != wanted))
        return int(wrapped), int(saturated)

    def ranges(self, formats: Formats) -> dict[str, FieldRange]:
        """Return the ranges of the threshold and the two decays. netx stores `iDecay − 1`, so its least is 1."""
        highest = SLAYERS_READOUT if self.threshold == SLAYERS_READOUT else formats.max_threshold
        return {
            "vThMant": FieldRange(0, highest, "Lower it to the limit."),
            "vDecay": FieldRange(0, formats.decay_one - 1, "Lower it to the limit."),
            "iDecay": FieldRange(1, formats.decay_one, SHORTEN_CURRENT),
        }

    def describe_overflows(self, seen: Overflows) -> Iterator[tuple[str, str]]:
        """Yield a message for a current that wrapped, and one for a voltage that saturated."""
        if seen.current:
            advice = MAKE_HEADROOM if seen.synaptic_input or self.reset_free else SHORTEN_CURRENT
            yield "current", f"had its 24-bit current wrap {seen.current:,} times. {advice}"
        if seen.voltage:
            advice = "Shorten the time constant, or keep recordings as short as in training (data.duration)."
            yield "voltage", f"had its 24-bit voltage saturate {seen.voltage:,} times. {advice}"


class _Unnamed(Cuba):
    """The neuron of a layer whose file names none. Its current sums the input, and its voltage repeats the current."""

    @property
    def voltage_leaks(self) -> bool:
        return False

    def ranges(self, formats: Formats) -> dict[str, FieldRange]:
        return {}  # the values are netx's own, and no user can change them


INTEGRATOR = Cuba(current_decay=FORMATS.decay_one, voltage_decay=0, threshold=FORMATS.max_threshold)
"""The readout's neuron, which sums its input and neither leaks nor fires."""

NETX_DEFAULT = _Unnamed(current_decay=0, voltage_decay=FORMATS.decay_one, threshold=FORMATS.max_threshold + 1)
"""The neuron that netx gives to a layer whose file names none."""
