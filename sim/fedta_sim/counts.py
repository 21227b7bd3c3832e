"""Counting the events that cost energy. docs/energy.md gives the rules."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedta_hardware import IntegerNetwork
from fedta_hardware.placement import Placement
from fedta_sim.fast import as_input
from fedta_sim.frames import Frames, Indices
from fedta_sim.trace import Trace


@dataclass(frozen=True)
class LayerCounts:
    """One layer's events, as means over samples."""

    dense_macs: float  # the products that the layer would take without spikes
    synaptic_operations: float
    messages: float  # a spike sends one to each core that holds a target; an estimate takes one for all
    neuron_updates: float
    state_updates: float
    spikes: float
    multiplications: float = 0.0  # the synaptic operations whose message carries a value
    hops_east_west: float = 0.0
    hops_north_south: float = 0.0


@dataclass(frozen=True, eq=False)
class Activity:
    """The totals that counts follow from, out of any simulator's trace."""

    samples: int
    steps: int
    spikes: tuple[Indices, ...]  # of each input channel, and then of each layer's neurons
    filled_bins: Indices  # of each input channel: the steps in which it had any event

    @classmethod
    def of(cls, network: IntegerNetwork, frames: Frames, trace: Trace) -> Self:
        spikes = tuple(events.channel_totals() for events in (as_input(network, frames), *trace.spikes))
        return cls(len(frames), int(frames.lengths.sum()), spikes, np.asarray((frames.counts != 0).sum(axis=0)))

    def __add__(self, other: "Activity") -> "Activity":
        spikes = tuple(map(np.add, self.spikes, other.spikes))
        return Activity(
            self.samples + other.samples, self.steps + other.steps, spikes, self.filled_bins + other.filled_bins
        )


def count_events(
    network: IntegerNetwork, placement: Placement, activity: Activity, graded: bool = False
) -> list[LayerCounts]:
    """An input count of c is c spikes; or, if `graded`, one message whose value multiplies the weights."""
    steps, counts = activity.steps / activity.samples, []
    for index, (layer, routes) in enumerate(zip(network.layers, placement.routes, strict=True)):
        received = activity.filled_bins if graded and index == 0 else activity.spikes[index]
        operations, messages, east_west, north_south = (
            float(received @ each) / activity.samples for each in (np.diff(layer.synapses.indptr), *routes)
        )
        counts.append(
            LayerCounts(
                dense_macs=steps * layer.connections,
                synaptic_operations=operations,
                messages=messages,
                neuron_updates=steps * layer.outputs,
                state_updates=steps * layer.outputs * layer.neuron.states,
                spikes=int(activity.spikes[index + 1].sum()) / activity.samples,
                hops_east_west=east_west,
                hops_north_south=north_south,
            )
        )
    if graded and network.encoding.message_bits:
        counts[0] = replace(counts[0], multiplications=counts[0].synaptic_operations)
    return counts
