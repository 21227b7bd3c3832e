"""Running a whole data set through our simulator, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from fedta_hardware import IntegerNetwork
from fedta_hardware.neurons.base import Overflows
from fedta_sim.energy import Activity
from fedta_sim.frames import Binned, Frames, Indices
from fedta_sim.simulator import Simulator, reset_interval
from fedta_sim.trace import Trace

CHUNK_STATES = 1 << 23  # steps times neurons of the widest layer, held at once


@dataclass(frozen=True, eq=False)
class DatasetResult:
    """Each sample's output [sample, class], the activity of all samples together, and each layer's overflows."""

    outputs: np.ndarray
    activity: Activity
    overflows: list[Overflows]

    @property
    def predictions(self) -> Indices:
        """Each sample's class."""
        return np.asarray(self.outputs.argmax(axis=1))


def score(network: IntegerNetwork, frames: Binned) -> DatasetResult:
    """Run the samples a batch at a time, and keep only their outputs and the totals.

    Each sample starts from rest, unless the network is continuous and so takes them as one stream.
    """
    outputs, activity, overflows = np.zeros((len(frames), len(network.classes)), np.int64), None, []
    for chunk, trace, samples, found in (_streamed if network.output.continuous else _from_rest)(network, frames):
        outputs[samples], added = found, Activity.of(network, chunk, trace)
        activity = added if activity is None else activity + added
        overflows.append(np.asarray(trace.overflows))
    assert activity is not None
    totals = np.sum(overflows, axis=0)
    last = network.layers[-1].neuron
    if not (last.fires or last.graded):  # a readout fires only at the top of its range, and then loses its sum
        totals[-1, -1] += activity.spikes[-1].sum()
    activity = replace(activity, samples=len(frames))
    return DatasetResult(outputs, activity, [Overflows(*layer) for layer in totals.tolist()])


def as_stream(frames: Binned) -> tuple[Frames, Indices]:
    """Return the samples as one long one, and the time step at which each is read, which is its last.

    Windows keep their order, and share the steps in which they overlap. Separate samples are shuffled, since a data
    set may be sorted by class, and a sample would then be helped by the one before it.
    """
    ends = frames.starts + frames.lengths
    if isinstance(frames, Frames):
        order = np.random.default_rng(0).permutation(len(frames))
        frames = frames.select(order)
        ends[order] = frames.offsets[1:]
    return Frames.from_rows(frames.counts[: ends.max()], [ends.max()]), ends - 1


def confidences(network: IntegerNetwork, outputs: np.ndarray, lengths: Indices) -> np.ndarray | None:
    """Return the probability of each sample's predicted class, or None if the file does not say how to find it."""
    if (scale := network.output.logit_scale) is None:
        return None
    return np.asarray(softmax(outputs * scale / (1 if network.output.continuous else lengths[:, None]), 1).max(axis=1))


def predict_back_to_back(network: IntegerNetwork, frames: Binned) -> Indices:
    """Return the classes that a chip would give for these samples, run one after another in this order."""
    simulator, interval, predictions, before = Simulator(network), reset_interval(network, frames), [], None
    if any(layer.recurrent is not None for layer in network.layers):
        return np.concatenate([trace.predictions(network) for trace in simulator.one_by_one(frames, interval)])
    for chunk in frames.chunks(max(chunk_size(network, interval), len(network.longest_delays))):
        predictions.append(simulator.run_back_to_back(chunk, interval, before).predictions(network))
        before = chunk
    return np.concatenate(predictions)


def chunk_size(network: IntegerNetwork, steps: int) -> int:
    """Return how many samples of this many time steps to simulate at once."""
    return max(2, CHUNK_STATES // (steps * max(layer.outputs for layer in network.layers)))


# A piece of the input, its trace, and the samples that end in it, with their outputs.
_Piece = tuple[Frames, Trace, Indices, np.ndarray]


def _from_rest(network: IntegerNetwork, frames: Binned) -> Iterator[_Piece]:
    simulator, size = Simulator(network), chunk_size(network, int(frames.lengths.max()))
    for number, chunk in enumerate(frames.chunks(size)):
        trace = simulator.run(chunk)
        yield chunk, trace, number * size + np.arange(len(chunk)), trace.outputs(network)


def _streamed(network: IntegerNetwork, frames: Binned) -> Iterator[_Piece]:
    simulator, size, (stream, read_at) = Simulator(network), chunk_size(network, 1), as_stream(frames)
    state = simulator.start()
    for start in range(0, stream.lengths[0], size):
        rows = stream.counts[start : start + size]
        chunk = Frames.from_rows(rows, rows.shape[:1])
        trace, state = simulator.advance(chunk, state, history=True)
        assert trace.history is not None
        samples = np.flatnonzero((read_at >= start) & (read_at < start + size))
        yield chunk, trace, samples, trace.history[read_at[samples] - start]
