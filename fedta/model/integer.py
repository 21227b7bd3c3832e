"""One resolution's network for the chip, always from the float model."""

import logging

from fedta.model.fold import fold_layers, fold_readout
from fedta.model.global_model import GlobalModel
from fedta.support.units import format_duration
from fedta_hardware import Encoding, IntegerNetwork
from fedta_hardware.folded import FoldedNetwork
from fedta_hardware.formats import GRADED_MESSAGE_BITS, MAX_DELAY_STEPS
from fedta_hardware.quantize import quantize

log = logging.getLogger(__name__)


def to_folded_network(model: GlobalModel, dt_ns: int) -> FoldedNetwork:
    network, data = model.network_at(dt_ns), model.config.data
    for layer in network.layers:
        wanted = layer.delay_steps(dt_ns, limit=None)
        if wanted is not None and (clamped := int((wanted.round() > MAX_DELAY_STEPS).sum())):
            log.warning(
                "At a step of %s, %d of a layer's %d delays exceed the chip's %d steps, and are clamped.",
                *(format_duration(dt_ns), clamped, len(wanted), MAX_DELAY_STEPS),
            )
    read = model.config.reading_at(dt_ns)
    encoding = Encoding(
        model.shape, dt_ns, read.dt_ns, GRADED_MESSAGE_BITS, data.duration, read.encoder, read.time_unit, read.delta
    )
    readout = fold_readout(network, steps=-(-model.longest_ns // dt_ns))
    return FoldedNetwork(fold_layers(network), readout, encoding, model.classes)


def to_integer_network(model: GlobalModel, dt_ns: int) -> IntegerNetwork:
    return quantize(to_folded_network(model, dt_ns), model.config.export.weight_bits)
