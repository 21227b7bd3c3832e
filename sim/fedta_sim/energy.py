"""Modelled energy in joules per sample, from event counts."""

from collections.abc import Sequence

from fedta_hardware.costs import MAC_JOULES, CostTable
from fedta_sim.counts import LayerCounts


def dense_energy_joules(counts: Sequence[LayerCounts]) -> float:
    """The same network without spikes, at 45 nm: a MAC for each weight and each state at each step."""
    return MAC_JOULES * sum(layer.dense_macs + layer.state_updates for layer in counts)


def joules_by_kind(layer: LayerCounts, costs: CostTable) -> dict[str, float]:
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
    return sum(sum(joules_by_kind(layer, costs).values()) for layer in counts)
