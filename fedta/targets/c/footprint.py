"""The flash, the RAM and the work of a C export. Tables, state and events are exact; the rest is estimated.

The estimates are for a Cortex-M4 and gcc's -O2. Their constants are fitted to the emulator, with
benchmarks/microcontroller/estimates.py.
"""

from collections.abc import Sequence
from math import log2
from typing import NamedTuple

import numpy as np

from fedta.encoders import restored
from fedta.encoders.bands import BandsEncoder
from fedta.encoders.log_mel import LogMelEncoder
from fedta.encoders.rhythm import RhythmEncoder
from fedta.encoders.spectrum import spectrum_at
from fedta.targets.c.reference import Encoded, in_batches
from fedta.targets.c.sources import CSources
from fedta_sim import Frames, Simulator


class EncoderCost(NamedTuple):
    """An encoder's bytes of code and of stack, and its instructions for each raw value or event."""

    code: int
    stack: int
    instructions: float


ENCODER_COSTS = {
    "events": EncoderCost(700, 60, 110),
    "value": EncoderCost(1500, 45, 55),
    "delta": EncoderCost(1250, 50, 350),
    "bands": EncoderCost(4800, 150, 190),
    "rhythm": EncoderCost(4950, 145, 150),
    "log-mel": EncoderCost(3600, 130, 75),
}
IMAGE_COST = EncoderCost(200, 40, 60)  # a guess. The others are fitted
FRAME_VALUE_INSTRUCTIONS = 7
BASE_CODE, LAYER_CODE, NETWORK_STACK = 1500, 750, 150  # bytes
HOP_INSTRUCTIONS, FFT_INSTRUCTIONS = 1000, 10.0  # for each column, and for each n log₂ n
LAYER_INSTRUCTIONS, NEURON_INSTRUCTIONS = 200, 22.0  # in each time step
DENSE_INSTRUCTIONS, CONV_INSTRUCTIONS = 1.7, 8.0  # for each synaptic operation


class Work(NamedTuple):
    """What some recordings took, in all."""

    seconds: float  # of input. 0 if the network has no time step
    raw_values: int  # samples, pixels or events
    frame_values: int
    neuron_updates: int
    synaptic_operations: int
    conv_operations: int  # those among them that are in conv layers
    layer_steps: int

    def per_second(self, count: float) -> float | None:
        """Return a count for each second of input."""
        return round(count / self.seconds) if self.seconds else None


def work_of(sources: CSources, recordings: Sequence[Encoded]) -> Work:
    """Count the work in the simulator, which needs no compiler."""
    network, simulator, steps = sources.network, Simulator(sources.network), 0
    operations = np.zeros(len(network.layers), np.int64)
    for batch in in_batches(sources, recordings):
        runs = Frames.concatenate([recording.runs(sources) for recording in batch])
        if not runs.lengths.sum():
            continue
        steps += int(runs.lengths.sum())
        messages = [
            np.bincount(each.counts.indices, minlength=each.channels) for each in (runs, *simulator.run(runs).spikes)
        ]
        for index, layer in enumerate(network.layers):
            operations[index] += np.diff(layer.synapses.indptr) @ messages[index]
            if layer.recurrent is not None:
                operations[index] += np.count_nonzero(layer.recurrent, axis=0) @ messages[index + 1]
    silence = sources.schedule.steps or 0 if sources.schedule.mode == "points" else 0  # which `encoded` puts first
    raws = [recording.raw for recording in recordings]
    return Work(
        seconds=sum(recording.steps.shape[0] - silence for recording in recordings) * sources.schedule.dt_ns / 1e9,
        raw_values=sum(
            len(raw.rows) if raw.form == "events" else raw.rows.size for raw in raws if raw.form != "frames"
        ),
        frame_values=sum(raw.rows.size for raw in raws if raw.form == "frames"),
        neuron_updates=steps * sum(layer.outputs for layer in network.layers),
        synaptic_operations=int(operations.sum()),
        conv_operations=int(operations[[layer.geometry is not None for layer in network.layers]].sum()),
        layer_steps=steps * len(network.layers),
    )


def code_bytes(sources: CSources) -> int:
    """Estimate the size of the code, with the library routines that it needs."""
    return BASE_CODE + LAYER_CODE * len(sources.network.layers) + _cost(sources).code


def stack_bytes(sources: CSources) -> int:
    """Estimate the deepest stack of any call."""
    return NETWORK_STACK + _cost(sources).stack + 4 * len(sources.columns)


def instructions(sources: CSources, work: Work) -> float:
    """Estimate the instructions of this work."""
    frames, fft_work = _spectra_per_second(sources)
    encoder = _cost(sources).instructions * work.raw_values + FRAME_VALUE_INSTRUCTIONS * work.frame_values
    encoder += work.seconds * (HOP_INSTRUCTIONS * frames + FFT_INSTRUCTIONS * fft_work)
    neurons = LAYER_INSTRUCTIONS * work.layer_steps + NEURON_INSTRUCTIONS * work.neuron_updates
    dense_operations = work.synaptic_operations - work.conv_operations
    return encoder + neurons + DENSE_INSTRUCTIONS * dense_operations + CONV_INSTRUCTIONS * work.conv_operations


def _spectra_per_second(sources: CSources) -> tuple[float, float]:
    """Return the hops of all columns, and the sum of n log₂ n over their FFTs."""
    encoder = restored(sources.network.encoding.encoder, "the network")
    if isinstance(encoder, RhythmEncoder):
        encoder = encoder.of_levels
    if not isinstance(encoder, BandsEncoder | LogMelEncoder):
        return 0, 0
    analyses = encoder.analyses if isinstance(encoder, BandsEncoder) else [encoder.analysis]
    sizes = [transform.size for transform in spectrum_at(analyses[0], sources.rate_hz or 0).transforms]
    hops = len(analyses) * 1e9 / encoder.hop_ns
    return hops, hops * sum(size * log2(size) for size in sizes)


def _cost(sources: CSources) -> EncoderCost:
    return IMAGE_COST if sources.takes == "images" else ENCODER_COSTS[sources.network.encoding.encoder.kind]
