"""Counting the events that cost energy, and pricing them in joules a sample. docs/deployment.md has the rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedta_hardware import IntegerNetwork
from fedta_hardware.costs import MAC_JOULES
from fedta_hardware.placement import Placement
from fedta_hardware.target import CostTable
from fedta_sim.frames import Frames, Indices
from fedta_sim.simulator import as_input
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
    """The totals of a simulation that its event counts follow from. Those of several batches can be added."""

    samples: int
    steps: float
    spikes: tuple[Indices, ...]  # of each input channel, and then of each layer's neurons, where a value counts once
    filled_bins: Indices  # of each input channel: the steps in which it had any event

    @classmethod
    def of(cls, network: IntegerNetwork, frames: Frames, trace: Trace) -> Self:
        """Sum up the trace that any simulator gave for `frames`."""
        parts = (each.counts for each in (frames, *trace.spikes))
        filled = [np.bincount(part.indices[part.data != 0], minlength=part.shape[1]) for part in parts]
        received = filled[0] if network.takes_values else as_input(network, frames).channel_totals()
        return cls(len(frames), int(frames.lengths.sum()), (received, *filled[1:]), filled[0])

    def __add__(self, other: "Activity") -> "Activity":
        spikes = tuple(map(np.add, self.spikes, other.spikes))
        return Activity(
            self.samples + other.samples, self.steps + other.steps, spikes, self.filled_bins + other.filled_bins
        )


def count_events(
    network: IntegerNetwork, placement: Placement, activity: Activity, graded: bool = False
) -> list[LayerCounts]:
    """Return each layer's events per sample.

    An input count of c is taken as c spikes; or, if `graded`, as one message whose value multiplies the weights.
    A sensor's value, or a sigma-delta neuron's, is always one such message.
    """
    steps, counts = activity.steps / activity.samples, []
    for index, (layer, routes) in enumerate(zip(network.layers, placement.routes, strict=True)):
        as_values = network.receives_values(index) or (graded and index == 0)
        received = activity.filled_bins if graded and index == 0 else activity.spikes[index]
        fan_out = np.diff(layer.synapses.indptr) * bool(layer.connections)
        totals = np.array([fan_out, *routes], float) @ received / activity.samples
        multiplications = float(totals[0]) * bool(as_values and (index or network.encoding.message_bits))
        if layer.recurrent is not None:
            traffic = np.array([np.count_nonzero(layer.recurrent, axis=0), *placement.recurrent_routes[index]], float)
            totals += traffic @ activity.spikes[index + 1] / activity.samples
        operations, messages, east_west, north_south = totals.tolist()
        counts.append(
            LayerCounts(
                dense_macs=steps * layer.connections,
                synaptic_operations=operations,
                messages=messages,
                neuron_updates=steps * layer.outputs,
                state_updates=steps * layer.outputs * layer.neuron.states,
                spikes=int(activity.spikes[index + 1].sum()) / activity.samples,
                multiplications=multiplications,
                hops_east_west=east_west,
                hops_north_south=north_south,
            )
        )
    return counts


def dense_energy_joules(counts: Sequence[LayerCounts]) -> float:
    """Return the energy of the same network without spikes, at 45 nm: a MAC for each weight and state at each step."""
    return MAC_JOULES * sum(layer.dense_macs + layer.state_updates for layer in counts)


def joules_by_kind(layer: LayerCounts, costs: CostTable) -> dict[str, float]:
    """Return one layer's energy, split into synapses, neurons and messages."""
    return {
        "synapse": costs.synaptic_operation * layer.synaptic_operations + costs.multiplication * layer.multiplications,
        "neuron": costs.state_update * layer.state_updates
        + costs.active_update * layer.spikes
        + costs.inactive_update * (layer.neuron_updates - layer.spikes),
        "message": costs.message * layer.messages
        + costs.hop_east_west * layer.hops_east_west
        + costs.hop_north_south * layer.hops_north_south,
    }


def event_energy_joules(counts: Sequence[LayerCounts], costs: CostTable) -> float:
    """Return the energy of all layers, priced by `costs`."""
    return sum(sum(joules_by_kind(layer, costs).values()) for layer in counts)
