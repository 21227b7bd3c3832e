"""Our event-driven integer simulator, bit-exact with Lava's fixed-point CPU model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse

from fedta_hardware import InputError, IntegerNetwork, Layer
from fedta_hardware.neurons.base import Integers
from fedta_sim import kernels
from fedta_sim.frames import Binned, Frames, Indices, OverlappingFrames
from fedta_sim.trace import Trace


@dataclass(frozen=True, eq=False)
class SimulatorState:
    """All that a network remembers of each sample, with one array for each layer. Its size does not grow with time."""

    neurons: tuple[Integers, ...]  # [sample, variable, neuron]; CUBA's variables are the current and the voltage
    in_flight: tuple[Integers, ...]  # [sample, step, neuron]: what delayed spikes add to the input of the next steps


class Simulator:
    """Runs an integer network on frames, and gives the same spikes and readout as Lava's CPU model.

    Memory grows with time steps times neurons. So pass many samples in `frames.chunks()`, and a long recording to
    `advance` in pieces.
    """

    def __init__(self, network: IntegerNetwork) -> None:
        self.network = network
        self._deliver = [_delivery(layer) for layer in network.layers]
        self._run_neurons = [_neurons(layer) for layer in network.layers]
        self._steps_in_flight = [
            (0 if layer.delay is None else int(layer.delay.max())) + (layer.recurrent is not None)
            for layer in network.layers
        ]

    def run(self, frames: Frames, history: bool = False) -> Trace:
        """Run each sample from rest or, if the network is never reset, from `start`.

        With `history`, or for a continuous network, the trace holds the last layer's voltage at every step.
        """
        if not self.network.resets:
            return self.advance(frames, self.start(len(frames)), history or self.network.output.continuous)[0]
        rest = self._rest(len(frames), keep_in_flight=False)
        return self._advance(as_input(self.network, frames), rest, frames.lengths, history=history)[0]

    def start(self, samples: int = 1) -> SimulatorState:
        """Return the state in which the first input finds a network that is never reset.

        Each connection takes a step, so by then layer `n` has run for `n + 1` steps on its bias and on earlier layers.
        """
        nothing = Frames.from_rows(np.zeros((0, self.network.inputs), np.int32), np.zeros(samples, np.int64))
        return self._advance(nothing, self._rest(samples), nothing.lengths, filling=True)[1]

    def advance(
        self, frames: Frames, state: SimulatorState | None = None, history: bool = False
    ) -> tuple[Trace, SimulatorState]:
        """Continue each sample from `state`, or from rest, and return the trace of these time steps and the new state.

        Running a recording in pieces of any lengths gives the spikes and the readout of running it in one piece.
        Sample `i` of `frames` continues sample `i` of the state. The state that is passed in is left unchanged.
        With `history`, the trace holds the last layer's voltage at every step.
        """
        rest = self._rest(len(frames))
        if state is not None and _layout(state) != _layout(rest):
            raise InputError(
                f"the state does not belong to this network and {len(frames)} sample(s). "
                "Pass the state that advance returned for the same samples, or None to start from rest."
            )
        return self._advance(as_input(self.network, frames), state or rest, frames.lengths, history=history)

    def run_back_to_back(self, frames: Frames, interval: int | None = None, before: Frames | None = None) -> Trace:
        """Run the samples as a chip would, one every `interval` time steps. `before` are the samples that it ran last.

        The chip resets its neurons between samples, but cannot clear its delay buffers. So spikes that are fired
        between two samples reach the second.
        """
        interval = interval or reset_interval(self.network, frames)
        if any(layer.recurrent is not None for layer in self.network.layers):
            return Trace.concatenate(list(self.one_by_one(frames, interval)))
        stream = as_input(self.network, with_lead(self.network, frames, before))
        trace, _ = self._advance(stream.with_length(interval), self._rest(len(stream)), stream.lengths, chained=True)
        kept = np.arange(len(stream) - len(frames), len(stream))
        own_steps = np.minimum(stream.lengths, interval)
        spikes = tuple(OverlappingFrames(layer.counts, layer.starts, own_steps).select(kept) for layer in trace.spikes)
        return Trace(spikes, trace.readout[kept])

    def one_by_one(self, frames: Binned, interval: int) -> Iterator[Trace]:
        """Yield the traces of `run_back_to_back` a sample at a time, as a recurrent network needs.

        Its last spikes outlast a reset and change the next sample, so each sample depends on all before it.
        """
        state, rest = self.start(), self._rest(1)
        lead = with_lead(self.network, frames.select([0])).select(np.arange(len(self.network.longest_delays)))
        for number, sample in enumerate(chain(lead.chunks(1), frames.chunks(1))):
            events, state = as_input(self.network, sample).with_length(interval), replace(state, neurons=rest.neurons)
            trace, state = self._advance(events, state, sample.lengths)
            if number >= len(lead):
                yield Trace(tuple(layer.with_length(sample.lengths) for layer in trace.spikes), trace.readout)

    def _rest(self, samples: int, keep_in_flight: bool = True) -> SimulatorState:
        """Return the state at rest. Without `keep_in_flight`, spikes that arrive after a sample's end cost no work."""
        neurons, in_flight = [], []
        for layer, steps in zip(self.network.layers, self._steps_in_flight, strict=True):
            neurons.append(np.zeros((samples, len(layer.neuron.variables), layer.outputs), np.int32))
            in_flight.append(np.zeros((samples, steps if keep_in_flight else 0, layer.outputs), np.int32))
        return SimulatorState(tuple(neurons), tuple(in_flight))

    def _advance(
        self,
        events: Frames,
        state: SimulatorState,
        read_after: Indices,
        chained: bool = False,
        filling: bool = False,
        history: bool = False,
    ) -> tuple[Trace, SimulatorState]:
        """Run one layer after another over all time steps, and take each sample's readout after `read_after` steps.

        If `chained`, the spikes that are in flight at a sample's end arrive in the samples that follow it. If
        `filling`, each layer's input comes one step later than it was sent.
        """
        after = SimulatorState(
            tuple(neurons.copy() for neurons in state.neurons),
            tuple(np.zeros(in_flight.shape, np.int32) for in_flight in state.in_flight),
        )
        spikes, overflows = [], []
        for index, layer in enumerate(self.network.layers):
            events = events.delayed() if filling and layer.latency else events
            counts, late, offsets = events.counts, after.in_flight[index], np.array(events.offsets, np.int64)
            recorded = counts.shape[0] if history and layer is self.network.layers[-1] else 0
            voltages = np.empty((recorded, layer.outputs), np.int32)
            drive = np.empty((counts.shape[0], layer.outputs), np.int32)
            self._deliver[index]((counts.indptr, counts.indices, counts.data), offsets, drive, late)
            if layer.geometry and self.network.receives_values(index):
                drive <<= 8  # Lava's conv wraps its sums at 24 bits
                drive >>= 8
            if late.size and chained:
                _pass_on(late, offsets, drive)
            elif late.size:
                _receive(state.in_flight[index], offsets, drive, late)
            totals, readout, seen = self._run_neurons[index](
                after.neurons[index], late, drive, offsets, read_after.astype(np.int64), voltages
            )
            pointers = np.concatenate([[0], np.cumsum(totals)])
            rows = sparse.csr_array((*kernels.list_messages(drive, pointers), pointers), shape=drive.shape)
            events = Frames.from_rows(rows, events.lengths)
            spikes.append(events)
            overflows.append(seen.sum(axis=0))
        return Trace(tuple(spikes), readout, np.array(overflows), voltages if history else None), after


def as_input(network: IntegerNetwork, frames: Frames) -> Frames:
    """Return what the first layer receives: the counts, or single spikes if the network's messages have no value."""
    if frames.channels != network.inputs:
        raise InputError(f"the data have {frames.channels} channels, but the network takes {network.inputs}")
    if network.encoding.message_bits:
        return frames
    return Frames.from_rows(frames.counts != 0, frames.lengths)


def reset_interval(network: IntegerNetwork, frames: Binned) -> int:
    """Return the time steps from one sample's start to the next on a chip.

    This is the least power of two that lets the spikes of the longest sample leave the delay buffers. A layer that
    comes before a delay may go on firing after its input has ended, and those spikes must leave too.
    """
    delayed = [index for index, layer in enumerate(network.layers) if layer.delay is not None]
    tails = sum(layer.neuron.tail_steps(layer.bias) for layer in network.layers[: max(delayed, default=0)])
    return 1 << (int(frames.lengths.max()) + tails + sum(network.longest_delays)).bit_length()


def with_lead(network: IntegerNetwork, frames: Frames, before: Frames | None = None) -> Frames:
    """Put the last samples of `before`, or else silent ones, in front of `frames`, to fill the delay buffers.

    Each delayed layer carries spikes one sample further, so one sample for each is all that can matter. The lead also
    keeps the spikes that Lava's layers fire as its pipeline fills from reaching the first sample.
    """
    count = len(network.longest_delays)
    silence = Frames.from_rows(np.zeros((count, frames.channels), np.int32), np.ones(count, np.int64))
    lead = Frames.concatenate([silence, before] if before else [silence])
    return Frames.concatenate([lead.select(np.arange(len(lead) - count, len(lead))), frames])


def _layout(state: SimulatorState) -> list[tuple[tuple[int, ...], np.dtype]]:
    return [(array.shape, array.dtype) for array in (*state.neurons, *state.in_flight)]


def _receive(in_flight: Integers, offsets: Indices, drive: Integers, late: Integers) -> None:
    """Add each sample's input in flight to its first time steps, and what lies beyond its end to `late`."""
    for sample, waiting in enumerate(in_flight):
        steps = drive[offsets[sample] : offsets[sample + 1]][: len(waiting)]
        steps += waiting[: len(steps)]
        late[sample, : len(waiting) - len(steps)] += waiting[len(steps) :]


def _pass_on(late: Integers, offsets: Indices, drive: Integers) -> None:
    """Add the input that arrives after each sample's end to the time steps that follow it."""
    for end, waiting in zip(offsets[1:], late, strict=True):
        steps = drive[end : end + len(waiting)]
        steps += waiting[: len(steps)]


def _neurons(layer: Layer) -> Callable[..., tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return the kernel that runs a layer's neurons, with any recurrent synapses."""
    matrices = (
        [] if layer.recurrent is None else [part.T for part in (layer.recurrent, layer.delay) if part is not None]
    )
    recurrent = np.ascontiguousarray(matrices or np.zeros((0, 0, 0)), np.int32)
    largest_input = (1 << layer.neuron.input_bits - 1) - 1
    return partial(kernels.compile_neurons(type(layer.neuron)), layer.parameters, largest_input, recurrent)


def _delivery(layer: Layer) -> Callable[[kernels.Csr, Indices, Integers, Integers], None]:
    """Return the kernel that delivers a layer's input, with the weights laid out so that an event reads one run."""
    if layer.latency and layer.geometry is None and (layer.delay is None or (layer.delay == layer.delay[0]).all()):
        axonal = np.zeros(layer.inputs, np.int32) if layer.delay is None else layer.delay[0].copy()
        return partial(kernels.deliver_rows, np.ascontiguousarray(layer.weight.T, dtype=np.int16), axonal)
    matrix = layer.synapses
    delays = np.zeros(1, np.int64) if layer.delay is None else layer.delay.T[layer.weight.T != 0].astype(np.int64)
    places = (delays * layer.outputs + matrix.indices).astype(np.uint32)
    synapses = matrix.indptr.astype(np.int64), places, matrix.data.astype(np.int32)
    return partial(kernels.deliver_synapses, synapses, int(delays.max(initial=0)))
