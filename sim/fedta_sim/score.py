"""Running a whole data set through our simulator, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from fedta_hardware import IntegerNetwork
from fedta_hardware.neurons.base import Overflows
from fedta_sim.energy import Activity
from fedta_sim.frames import Binned, Indices
from fedta_sim.simulator import Simulator, reset_interval

CHUNK_STATES = 1 << 23  # steps times neurons of the widest layer, held at once


@dataclass(frozen=True, eq=False)
class DatasetResult:
    """Each sample's predicted class, the activity of all samples together, and each layer's overflows."""

    predictions: Indices
    activity: Activity
    overflows: list[Overflows]


def score(network: IntegerNetwork, frames: Binned) -> DatasetResult:
    """Run each sample from rest, a batch at a time, and keep only the predictions and the totals."""
    simulator, predictions, activity, overflows = Simulator(network), [], None, []
    for chunk in frames.chunks(_chunk_size(network, int(frames.lengths.max()))):
        trace = simulator.run(chunk)
        predictions.append(trace.predictions(network))
        added = Activity.of(network, chunk, trace)
        activity = added if activity is None else activity + added
        overflows.append(np.asarray(trace.overflows))
    assert activity is not None
    totals = np.sum(overflows, axis=0)
    if not network.layers[-1].neuron.fires:  # a readout fires only at the top of its range, and then loses its sum
        totals[-1, -1] += activity.spikes[-1].sum()
    return DatasetResult(np.concatenate(predictions), activity, [Overflows(*layer) for layer in totals.tolist()])


def predict_back_to_back(network: IntegerNetwork, frames: Binned) -> Indices:
    """Return the classes that a chip would give for these samples, run one after another in this order."""
    simulator, interval, predictions, before = Simulator(network), reset_interval(network, frames), [], None
    for chunk in frames.chunks(max(_chunk_size(network, interval), len(network.longest_delays))):
        predictions.append(simulator.run_back_to_back(chunk, interval, before).predictions(network))
        before = chunk
    return np.concatenate(predictions)


def _chunk_size(network: IntegerNetwork, steps: int) -> int:
    return max(2, CHUNK_STATES // (steps * max(layer.outputs for layer in network.layers)))
