"""Running a whole data set through our simulator, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from fedta_hardware import IntegerNetwork
from fedta_sim.counts import LayerCounts, count_events, pool_counts
from fedta_sim.fast import Simulator
from fedta_sim.frames import Frames, Indices

CHUNK_STATES = 1 << 23  # steps times neurons of the widest layer, held at once


@dataclass(frozen=True, eq=False)
class Score:
    predictions: Indices
    counts: list[LayerCounts]


def score(network: IntegerNetwork, frames: Frames) -> Score:
    simulator = Simulator(network)
    states = int(frames.lengths.max()) * max(layer.outputs for layer in network.layers)
    predictions, counts = [], []
    for chunk in frames.chunks(max(2, CHUNK_STATES // states)):
        trace = simulator.run(chunk)
        predictions.append(trace.predictions)
        counts.append(count_events(network, chunk, trace))
    return Score(np.concatenate(predictions), pool_counts(counts, [len(part) for part in predictions]))
