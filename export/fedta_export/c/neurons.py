"""Describing a layer's neurons to the runtime, with no state that they forget and no check that cannot trigger."""

import numpy as np

from fedta_export.c.part import Field
from fedta_export.c.record import Record, words_for
from fedta_hardware import Cuba, Layer
from fedta_hardware.target import FORMATS

LARGEST_SHORT_BIAS = (1 << 15) - 1  # of a neuron that stores only a remainder; the chip's own are smaller still


def cuba_neurons(name: str, owner: str, layer: Layer, takes_spikes: bool, is_read: bool) -> Record:
    """Return a layer's neurons. `takes_spikes` says that no input exceeds 1, and `is_read` that its voltages are."""
    neuron, record = layer.neuron, Record("cuba", name, owner)
    assert isinstance(neuron, Cuba)
    current_keep, voltage_keep = (
        FORMATS.decay_one - np.array(decay) for decay in (neuron.current_decay, neuron.voltage_decay)
    )
    record.members |= {"channels": layer.shape[0], "positions": layer.outputs // layer.shape[0]}
    record.add_table("current_keep", current_keep)
    record.add_table("voltage_keep", voltage_keep)
    record.add_table("threshold", neuron.threshold)
    record.add_table("bias", layer.bias)
    record.members["may_overflow"] = int(not takes_spikes or _may_overflow(layer, neuron))

    if current_keep.any():
        record.members["has_current"] = 1
        record.add_state("current", "uint32_t", layer.outputs)
    if is_read or not neuron.reset_free or np.abs(layer.bias).max() > LARGEST_SHORT_BIAS:
        record.members["stores"] = "FEDTA_WHOLE_VOLTAGE"
        record.add_state("voltage", "int32_t", layer.outputs)
    elif voltage_keep.any():
        record.members["stores"] = "FEDTA_REMAINDER"
        record.add_state("remainder", "int16_t", layer.outputs)
    record.add_state("spikes", "uint32_t", words_for(layer.outputs))
    return record


def add_input(neurons: Record, size: int, lasts: bool, apart: bool) -> Field:
    """Give the neurons a place for their input, and return it.

    That is their current, unless they have none, the input `lasts` from step to step, or it must be summed `apart`.
    """
    if lasts:
        kind, member, field = "LASTING", "drive", f"net_{neurons.owner}_drive"
    elif apart or "current" not in neurons.members:
        kind, member, field = "DRIVE", "drive", "net_drive"
    else:
        kind, member, field = "CURRENT", "current", f"net_{neurons.owner}_current"
    sums = Field(field, "uint32_t", size)
    neurons.members["input"] = f"FEDTA_INTO_{kind}"
    neurons.point_to(member, sums)
    return sums


def _may_overflow(layer: Layer, neuron: Cuba) -> bool:
    """Tell whether any spikes could bring a state to its limit. A leak bounds it by its input over its decay."""
    if min(np.min(neuron.current_decay), np.min(neuron.voltage_decay)) == 0:
        return True
    weight = layer.stored_weights.reshape(len(layer.stored_weights), -1).astype(np.int64)
    largest_input = np.maximum(weight.clip(min=0).sum(axis=1), -weight.clip(max=0).sum(axis=1))
    current = largest_input * FORMATS.decay_one / np.array(neuron.current_decay)
    voltage = (current + np.abs(layer.bias.astype(np.int64))) * FORMATS.decay_one / np.array(neuron.voltage_decay)
    return bool(voltage.max() + 1 >= FORMATS.state_limit >> FORMATS.state_shift)
