"""Counting the events that cost energy. docs/energy.md gives the rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedta_hardware import IntegerNetwork
from fedta_sim.fast import as_input
from fedta_sim.frames import Frames
from fedta_sim.trace import Trace


@dataclass(frozen=True)
class LayerCounts:
    """One layer's events, as means over samples."""

    dense_macs: float  # the products that the layer would take without spikes
    synaptic_operations: float
    messages: float  # spikes received; an input count of c is c spikes
    neuron_updates: float
    state_updates: float
    spikes: float
    multiplications: float = 0.0  # the synaptic operations whose message carries a value


def count_events(network: IntegerNetwork, frames: Frames, trace: Trace) -> list[LayerCounts]:
    """The counts of any simulator's run of `network` on `frames`."""
    steps = float(frames.lengths.mean())
    totals = [events.channel_totals() for events in (as_input(network, frames), *trace.spikes)]
    return [
        LayerCounts(
            dense_macs=steps * layer.connections,
            synaptic_operations=int(received @ layer.fan_out()) / len(frames),
            messages=int(received.sum()) / len(frames),
            neuron_updates=steps * layer.outputs,
            state_updates=steps * layer.outputs * layer.neuron.states,
            spikes=int(sent.sum()) / len(frames),
        )
        for layer, received, sent in zip(network.layers, totals[:-1], totals[1:], strict=True)
    ]


def pool_counts(parts: Sequence[Sequence[LayerCounts]], samples: Sequence[int]) -> list[LayerCounts]:
    """The counts over several groups of samples, from each group's counts and size."""

    def mean(layer: Sequence[LayerCounts], name: str) -> float:
        return sum(getattr(part, name) * size for part, size in zip(layer, samples, strict=True)) / sum(samples)

    return [LayerCounts(**{name: mean(layer, name) for name in vars(layer[0])}) for layer in zip(*parts, strict=True)]
