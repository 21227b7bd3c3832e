"""Whether a network fits the chip. Lava's CPU model enforces none of this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fedta_hardware.network import IntegerNetwork, Layer
from fedta_hardware.neurons.base import FieldRange, Overflows
from fedta_hardware.placement import RESOURCES, Placement
from fedta_hardware.target import Formats, Target

FEWER_INPUTS = "Put pooling or a strided conv before it (model.conv), or narrow the layer before it."


@dataclass(frozen=True)
class Problem:
    """One limit of the chip that a network breaks."""

    limit: str
    message: str  # what breaks it, and what to change


@dataclass(frozen=True)
class Fit:
    """How much of the chip a network takes, and the limits that it breaks."""

    fits: bool
    cores: int
    chips: int
    neurons: int
    synapse_bytes: int
    problems: list[Problem]
    simulated: bool  # whether overflow was looked for


def check_fit(
    network: IntegerNetwork, placement: Placement, target: Target, overflows: Sequence[Overflows] | None = None
) -> Fit:
    """Check the network's numbers and its placement against the target's limits.

    Pass each layer's `overflows` from a simulation to check the values that arise while it runs, too.
    """
    problems = []
    for index, layer in enumerate(network.layers):
        usage = placement.usage[np.unique(placement.cores[index])]
        found = [*_field_problems(layer, target.formats), *_core_problems(usage, target)]
        if overflows is not None:
            found += _overflow_problems(layer, overflows[index])
        problems += [Problem(limit, f"layer {index} {message}") for limit, message in found]
    cores = len(placement.usage)
    if cores > target.chips * target.cores:
        message = (
            f"the network takes {cores} cores, and there are {target.chips * target.cores}. "
            "Use fewer neurons, fewer export.weight_bits or pooling (model.conv), or raise chip.chips."
        )
        problems.append(Problem("cores", message))
    neurons, synapse_bytes = (int(np.ceil(total)) for total in placement.usage.sum(0)[:2])
    return Fit(not problems, cores, -(-cores // target.cores), neurons, synapse_bytes, problems, overflows is not None)


def _field_problems(layer: Layer, formats: Formats) -> Iterator[tuple[str, str]]:
    if layer.weight_bits > formats.weight_bits:
        yield "weight", f"has weights of {layer.weight_bits} bits, over {formats.weight_bits}. Quantize them."
    ranges = {
        "bias": FieldRange(-formats.max_bias - 1, formats.max_bias, "Scale the layer down."),
        "weight": FieldRange(formats.min_weight, formats.max_weight, "Scale the layer down."),
        "delay": FieldRange(0, formats.max_delay_steps, "Shorten it, or use a longer time step."),
    }
    fields = {"bias": layer.bias, **layer.neuron.fields, **layer.out_of_range}
    for name, (low, high, advice) in (ranges | layer.neuron.ranges(formats)).items():
        values = fields.get(name, low)
        if not low <= np.min(values) <= np.max(values) <= high:
            worst = np.min(values) if np.min(values) < low else np.max(values)
            yield name, f"has a {name} of {worst}, outside the chip's {low} to {high}. {advice}"
    if varied := [name for name, values in layer.neuron.fields.items() if np.ptp(values)]:
        yield (
            "population",
            f"has neurons that differ in {' and '.join(varied)}, which only Lava's CPU model can run: the chip "
            'takes one value a layer. Train with model.decay = "layer".',
        )


def _core_problems(usage: np.ndarray, target: Target) -> Iterator[tuple[str, str]]:
    for name, used in zip(RESOURCES, usage.max(0), strict=True):
        limit = getattr(target, name)
        if used > limit:
            words = name.replace("_", " ")
            yield name, f"needs {used:,.0f} {words} on one core, and a core has {limit:,}. {FEWER_INPUTS}"


def _overflow_problems(layer: Layer, seen: Overflows) -> Iterator[tuple[str, str]]:
    if seen.synaptic_input:
        count = f"beyond {layer.neuron.input_bits} bits {seen.synaptic_input:,} times"
        yield "synaptic_input", f"had a synaptic input {count}. {layer.neuron.more_headroom}"
    yield from layer.neuron.describe_overflows(seen)
