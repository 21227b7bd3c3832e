"""Whether a network fits the chip. Lava's CPU model enforces none of this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedta_hardware import formats
from fedta_hardware.limits import ChipLimits
from fedta_hardware.network import IntegerNetwork, Layer
from fedta_hardware.placement import RESOURCES, Placement

FEWER_INPUTS = "Put pooling or a strided conv before it (model.conv), or narrow the layer before it."
SMALLER_INPUT = "Make room with --calibrate on data as loud as these, or without batch norm with export.input_peak."


class Overflows(NamedTuple):
    """How often, in a simulation, one layer's values left their range."""

    synaptic_input: int
    current: int
    voltage: int


@dataclass(frozen=True)
class Problem:
    limit: str
    message: str  # what breaks it, and what to change


@dataclass(frozen=True)
class Fit:
    fits: bool
    cores: int
    chips: int
    neurons: int
    synapse_bytes: int
    problems: list[Problem]
    simulated: bool  # whether overflow was looked for


def check_fit(
    network: IntegerNetwork, placement: Placement, limits: ChipLimits, overflows: Sequence[Overflows] | None = None
) -> Fit:
    problems = []
    for index, layer in enumerate(network.layers):
        found = [*_fields(layer), *_cores(placement.usage[np.unique(placement.cores[index])], limits)]
        if overflows is not None:
            found += _overflows(overflows[index])
        problems += [Problem(limit, f"layer {index} {message}") for limit, message in found]
    cores = len(placement.usage)
    if cores > limits.chips * limits.cores:
        message = (
            f"the network takes {cores} cores, and there are {limits.chips * limits.cores}. "
            "Use fewer neurons, fewer export.weight_bits or pooling (model.conv), or raise chip.chips."
        )
        problems.append(Problem("cores", message))
    neurons, synapse_bytes = (int(np.ceil(total)) for total in placement.usage.sum(0)[:2])
    return Fit(not problems, cores, -(-cores // limits.cores), neurons, synapse_bytes, problems, overflows is not None)


def _fields(layer: Layer) -> Iterator[tuple[str, str]]:
    if layer.weight_bits > formats.WEIGHT_BITS:
        yield "weight", f"has weights of {layer.weight_bits} bits, over {formats.WEIGHT_BITS}. Quantize them."
    ranges = {
        "bias": (layer.bias, -formats.MAX_BIAS - 1, formats.MAX_BIAS, "Scale the layer down."),
        "vThMant": (layer.neuron.threshold, 0, formats.MAX_THRESHOLD, "Lower it to the limit."),
        "vDecay": (layer.neuron.voltage_decay, 0, formats.MAX_VOLTAGE_DECAY, "Lower it to the limit."),
        "iDecay": (layer.neuron.current_decay, 1, formats.DECAY_ONE, "Shorten the current's time constant."),
    }
    for name, (values, low, high, cure) in ranges.items():
        if not low <= np.min(values) <= np.max(values) <= high:
            worst = np.min(values) if np.min(values) < low else np.max(values)
            yield name, f"has a {name} of {worst}, outside the chip's {low} to {high}. {cure}"
    if varied := [name for name, values in layer.neuron.fields.items() if np.ptp(values)]:
        yield (
            "population",
            f"has neurons that differ in {' and '.join(varied)}, which only Lava's CPU model can run: the chip "
            'takes one value a layer. Train with model.decay = "layer".',
        )


def _cores(usage: np.ndarray, limits: ChipLimits) -> Iterator[tuple[str, str]]:
    for name, used in zip(RESOURCES, usage.max(0), strict=True):
        if used > (limit := getattr(limits, name)):
            words = name.replace("_", " ")
            yield name, f"needs {used:,.0f} {words} on one core, and a core has {limit:,}. {FEWER_INPUTS}"


def _overflows(seen: Overflows) -> Iterator[tuple[str, str]]:
    if seen.synaptic_input:
        yield "synaptic_input", f"had a synaptic input beyond 16 bits {seen.synaptic_input:,} times. {SMALLER_INPUT}"
    if seen.current:
        cure = SMALLER_INPUT if seen.synaptic_input else "Shorten the current's time constant."
        yield "current", f"had its 24-bit current wrap {seen.current:,} times. {cure}"
    if seen.voltage:
        yield (
            "voltage",
            f"had its 24-bit voltage saturate {seen.voltage:,} times. Shorten the time constant, or keep recordings "
            "as short as in training (data.duration).",
        )
