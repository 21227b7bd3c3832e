"""Folding a float network into the chip's form, for one resolution."""

import logging

import numpy as np
import torch

from fedta.model.global_model import GlobalModel
from fedta.model.layers import HiddenLayer
from fedta.model.readout import Readout
from fedta.units import format_duration
from fedta_hardware import Encoding, IntegerNetwork
from fedta_hardware.formats import GRADED_MESSAGE_BITS, MAX_DELAY_STEPS
from fedta_hardware.quantize import quantize_readout, quantize_spiking

log = logging.getLogger(__name__)

READOUT_DEVIATIONS = 6  # the room that the readout's voltage gets, in deviations of a logit


@torch.no_grad()
def to_integer_network(model: GlobalModel, dt_ns: int) -> IntegerNetwork:
    network = model.network_at(dt_ns)
    layers, delay = [], None
    for layer in network.layers:
        alpha = float(layer.neuron.decay())
        weight, bias = _folded(layer)
        layers.append(quantize_spiking((1 - alpha) * weight, (1 - alpha) * bias, alpha, delay))
        delay = _delay_steps(layer, dt_ns)

    weight, bias = _folded(network.readout)
    norm = network.readout.norm
    # Within a sample the bias and the spikes need not cancel yet, so each gets room of its own.
    logit = np.abs(bias) + (norm.shift.abs() + READOUT_DEVIATIONS * norm.scale.abs()).numpy()
    layers.append(quantize_readout(weight, bias, peak=float(logit.max()) * -(-model.longest_ns // dt_ns)))

    data = model.config.data
    encoding = Encoding(model.shape, dt_ns, data.dt, GRADED_MESSAGE_BITS, data.duration)
    return IntegerNetwork(tuple(layers), encoding, model.classes)


def _folded(layer: HiddenLayer | Readout) -> tuple[np.ndarray, np.ndarray]:
    """The weights and bias of the synapses and their batch norm together."""
    scale, shift = layer.norm.affine(layer.norm.mean, layer.norm.variance)
    return (layer.synapses.weight * scale).T.double().numpy(), shift.double().numpy()


def _delay_steps(layer: HiddenLayer, dt_ns: int) -> np.ndarray | None:
    wanted = layer.delay_steps(dt_ns, limit=None)
    if wanted is None:
        return None
    if clamped := int((wanted > MAX_DELAY_STEPS).sum()):
        log.warning(
            "At a step of %s, %d of a layer's %d delays exceed the chip's %d steps, and are clamped.",
            *(format_duration(dt_ns), clamped, len(wanted), MAX_DELAY_STEPS),
        )
    return wanted.clamp(max=MAX_DELAY_STEPS).int().numpy()
