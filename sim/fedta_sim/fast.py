"""Our event-driven integer simulator, bit-exact with Lava's fixed-point CPU model."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from fedta_hardware import InputError, IntegerNetwork, Layer
from fedta_sim import kernels
from fedta_sim.frames import Frames, Indices
from fedta_sim.stream import reset_interval, with_lead
from fedta_sim.trace import Trace


class Simulator:
    """Memory grows with steps times neurons, so pass a large set in `frames.chunks()`."""

    def __init__(self, network: IntegerNetwork) -> None:
        self.network = network
        self._deliveries = [_delivery(layer) for layer in network.layers]
        self._neurons = [
            tuple(layer.for_each_neuron(values) for values in (*layer.neuron.fields.values(), layer.bias))
            for layer in network.layers
        ]

    def run(self, frames: Frames) -> Trace:
        """Each sample from rest."""
        return self._run(as_input(self.network, frames), frames.lengths, carry=False)

    def run_back_to_back(self, frames: Frames, interval: int | None = None, before: Frames | None = None) -> Trace:
        """As a chip would, with a sample every `interval` steps. `before` are the samples that it ran just before."""
        interval = interval or reset_interval(self.network, frames)
        stream = as_input(self.network, with_lead(self.network, frames, before))
        trace = self._run(stream.with_length(interval), stream.lengths, carry=True)
        own = np.arange(len(stream) - len(frames), len(stream))
        return Trace(tuple(layer.select(own).with_length(frames.lengths) for layer in trace.spikes), trace.readout[own])

    def _run(self, events: Frames, read_after: Indices, carry: bool) -> Trace:
        spikes, overflows, offsets = [], [], events.offsets
        for layer, deliver, neurons in zip(self.network.layers, self._deliveries, self._neurons, strict=True):
            counts, reach = events.counts, int(layer.delay.max()) if carry and layer.delay is not None else 0
            drive = np.empty((counts.shape[0], layer.outputs), np.int32)
            deliver((counts.indptr, counts.indices, counts.data), offsets, reach, drive)
            fired, voltage, seen = kernels.integrate(drive, offsets, read_after, neurons)
            pointers, columns = kernels.list_spikes(fired)
            rows = sparse.csr_array((np.ones_like(columns), columns, pointers), shape=fired.shape)
            events = Frames.from_rows(rows, events.lengths)
            spikes.append(events)
            overflows.append(seen.sum(axis=0))
        return Trace(tuple(spikes), voltage, np.array(overflows))


def as_input(network: IntegerNetwork, frames: Frames) -> Frames:
    """What the first layer receives: the counts, or single spikes where messages have no value."""
    if frames.channels != network.inputs:
        raise InputError(f"the data have {frames.channels} channels, but the network takes {network.inputs}")
    if network.encoding.message_bits:
        return frames
    return Frames.from_rows(frames.counts != 0, frames.lengths)


def _delivery(layer: Layer) -> Callable[[kernels.Csr, Indices, int, np.ndarray], None]:
    """Lay the weights out by source, so that an event reads one run of memory."""
    if layer.geometry is None and (layer.delay is None or (layer.delay == layer.delay[0]).all()):
        axonal = np.zeros(layer.inputs, np.int32) if layer.delay is None else layer.delay[0].copy()
        return partial(kernels.deliver_rows, np.ascontiguousarray(layer.weight.T, dtype=np.int16), axonal)
    matrix = layer.synapses
    delays = np.zeros(matrix.nnz, np.uint8) if layer.delay is None else layer.delay.T[layer.weight.T != 0]
    synapses = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(np.int32)
    return partial(kernels.deliver_synapses, synapses, delays.astype(np.uint8))
