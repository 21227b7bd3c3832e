"""The flash, the RAM and the work of a C export. Tables, state and events are exact; the rest is estimated.

The estimates are for a Cortex-M4 and gcc's -O2. benchmarks/microcontroller measures what they stand for.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedta.targets.c.reference import Encoded, in_batches
from fedta.targets.c.sources import CSources
from fedta_sim import Frames, Simulator


class EncoderCost(NamedTuple):
    """An encoder's bytes of code and of stack, and its instructions for each raw value or event."""

    code: int
    stack: int
    instructions: float


ENCODER_COSTS = {
    "events": EncoderCost(600, 60, 60),
    "value": EncoderCost(1500, 150, 110),
    "delta": EncoderCost(2000, 180, 200),
    "bands": EncoderCost(4500, 250, 300),
    "rhythm": EncoderCost(5000, 250, 300),
    "log-mel": EncoderCost(4000, 250, 350),
}
IMAGE_COST = EncoderCost(200, 40, 60)
FRAME_VALUE_INSTRUCTIONS = 6
BASE_CODE, LAYER_CODE, NETWORK_STACK = 600, 350, 60  # bytes
NEURON_INSTRUCTIONS, SYNAPSE_INSTRUCTIONS = 14.0, 4.5


class Work(NamedTuple):
    """What some recordings took, in all."""

    seconds: float  # of input. 0 if the network has no time step
    raw_values: int  # samples, pixels or events
    frame_values: int
    neuron_updates: int
    synaptic_operations: int

    def per_second(self, count: float) -> float | None:
        """Return a count for each second of input."""
        return round(count / self.seconds) if self.seconds else None


def work_of(sources: CSources, recordings: Sequence[Encoded]) -> Work:
    """Count the work in the simulator, which needs no compiler."""
    network, simulator, steps, operations = sources.network, Simulator(sources.network), 0, 0
    for batch in in_batches(sources, recordings):
        runs = Frames.concatenate([recording.runs(sources) for recording in batch])
        if not runs.lengths.sum():
            continue
        steps += int(runs.lengths.sum())
        messages = [
            np.bincount(each.counts.indices, minlength=each.channels) for each in (runs, *simulator.run(runs).spikes)
        ]
        for index, layer in enumerate(network.layers):
            operations += int(np.diff(layer.synapses.indptr) @ messages[index])
            if layer.recurrent is not None:
                operations += int(np.count_nonzero(layer.recurrent, axis=0) @ messages[index + 1])
    silence = sources.schedule.steps or 0 if sources.schedule.mode == "points" else 0  # which `encoded` puts first
    raws = [recording.raw for recording in recordings]
    return Work(
        seconds=sum(recording.steps.shape[0] - silence for recording in recordings) * sources.schedule.dt_ns / 1e9,
        raw_values=sum(
            len(raw.rows) if raw.form == "events" else raw.rows.size for raw in raws if raw.form != "frames"
        ),
        frame_values=sum(raw.rows.size for raw in raws if raw.form == "frames"),
        neuron_updates=steps * sum(layer.outputs for layer in network.layers),
        synaptic_operations=operations,
    )


def code_bytes(sources: CSources) -> int:
    """Estimate the size of the code, with the library routines that it needs."""
    return BASE_CODE + LAYER_CODE * len(sources.network.layers) + _cost(sources).code


def stack_bytes(sources: CSources) -> int:
    """Estimate the deepest stack of any call."""
    return NETWORK_STACK + _cost(sources).stack + 4 * len(sources.columns)


def instructions(sources: CSources, work: Work) -> float:
    """Estimate the instructions of this work."""
    encoder = _cost(sources).instructions * work.raw_values + FRAME_VALUE_INSTRUCTIONS * work.frame_values
    return encoder + NEURON_INSTRUCTIONS * work.neuron_updates + SYNAPSE_INSTRUCTIONS * work.synaptic_operations


def _cost(sources: CSources) -> EncoderCost:
    return IMAGE_COST if sources.takes == "images" else ENCODER_COSTS[sources.network.encoding.encoder.kind]
