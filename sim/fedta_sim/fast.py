"""Our event-driven integer simulator, bit-exact with Lava's fixed-point CPU model."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fedta_hardware import DenseLayer, InputError, IntegerNetwork
from fedta_sim import kernels
from fedta_sim.frames import Frames, Indices
from fedta_sim.trace import Trace


class Simulator:
    """Runs `network` on samples, each from rest."""

    def __init__(self, network: IntegerNetwork) -> None:
        self.network = network
        self._deliveries = [_delivery(layer) for layer in network.layers]

    def run(self, frames: Frames) -> Trace:
        """Memory grows with steps times neurons, so pass a large set in `frames.chunks()`."""
        events = as_input(self.network, frames)
        spikes = []
        for layer, deliver in zip(self.network.layers, self._deliveries, strict=True):
            counts = events.counts
            drive = np.empty((counts.shape[0], layer.outputs), np.int32)
            deliver((counts.indptr, counts.indices, counts.data), frames.offsets, drive)
            neuron = (layer.neuron.current_decay, layer.neuron.voltage_decay, layer.neuron.threshold)
            fired, voltage = kernels.integrate(drive, frames.offsets, layer.bias, neuron)
            pointers, columns = kernels.list_spikes(fired)
            rows = sparse.csr_array((np.ones_like(columns), columns, pointers), shape=fired.shape)
            events = Frames.from_rows(rows, frames.lengths)
            spikes.append(events)
        return Trace(tuple(spikes), voltage)


def as_input(network: IntegerNetwork, frames: Frames) -> Frames:
    """What the first layer receives: the counts, or single spikes where messages have no value."""
    if frames.channels != network.inputs:
        raise InputError(f"the data have {frames.channels} channels, but the network takes {network.inputs}")
    if network.encoding.message_bits:
        return frames
    return Frames.from_rows(frames.counts != 0, frames.lengths)


def _delivery(layer: DenseLayer) -> Callable[[kernels.Csr, Indices, np.ndarray], None]:
    """Lay the weights out by source, so that an event reads one run of memory."""
    delay = np.broadcast_to(np.int32(0), layer.weight.shape) if layer.delay is None else layer.delay
    if (delay == delay[0]).all():
        rows, axonal = np.ascontiguousarray(layer.weight.T, dtype=np.int16), delay[0].copy()
        return lambda events, offsets, drive: kernels.deliver_rows(events, offsets, rows, axonal, drive)
    matrix = sparse.csr_array(layer.weight.T)
    synapses, delays = (matrix.indptr, matrix.indices, matrix.data), delay.T[layer.weight.T != 0]
    return lambda events, offsets, drive: kernels.deliver_synapses(events, offsets, synapses, delays, drive)
