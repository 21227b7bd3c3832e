"""Putting neurons on cores, and the routes that their spikes then take.

Layers fill the cores in order. This is a plausible placement and not the one that Intel's compiler would make.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedta_hardware.formats import DELAY_BITS
from fedta_hardware.limits import CORES_A_TILE, LOIHI_2, TILES_NORTH_SOUTH, ChipLimits
from fedta_hardware.network import IntegerNetwork, Layer

RESOURCES = ("neurons", "synapse_bytes", "axons", "populations")


class Routes(NamedTuple):
    """What one spike of each of a layer's inputs causes: a message to each core that holds a target."""

    messages: np.ndarray
    hops_east_west: np.ndarray
    hops_north_south: np.ndarray


@dataclass(frozen=True, eq=False)
class Placement:
    cores: tuple[np.ndarray, ...]  # for each layer, each neuron's core
    usage: np.ndarray  # [core, resource]
    routes: tuple[Routes, ...]


def place(network: IntegerNetwork, limits: ChipLimits = LOIHI_2) -> Placement:
    """A limit that a single neuron breaks is passed over, and shows in `usage`."""
    capacity = np.array([getattr(limits, name) for name in RESOURCES], float)
    usage, cores = [np.zeros(len(RESOURCES))], []
    for layer in network.layers:
        # All channels of a place go together, since they share their inputs.
        order = np.arange(layer.outputs).reshape(layer.shape[0], -1).T.ravel()
        demand, own, start = _demand(layer, order), np.empty(layer.outputs, np.int64), 0
        while start < layer.outputs:
            if not (count := _most(demand, start, layer.outputs, capacity - usage[-1])):
                usage += [np.zeros(len(RESOURCES))] * bool(usage[-1].any())
                room = np.where(demand(start, start + 1) > capacity, np.inf, capacity)
                count = _most(demand, start, layer.outputs, room)
            own[order[start : start + count]] = len(usage) - 1
            usage[-1] = usage[-1] + demand(start, start + count)
            start += count
        cores.append(own)
    senders = [np.zeros(network.inputs, np.int64), *cores[:-1]]  # the input enters at the first tile
    return Placement(tuple(cores), np.array(usage), tuple(map(_routes, network.layers, senders, cores)))


def tile_of(core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """East and north. Further chips continue the mesh to the east."""
    return np.divmod(core // CORES_A_TILE, TILES_NORTH_SOUTH)


def _demand(layer: Layer, order: np.ndarray) -> Callable[[int, int], np.ndarray]:
    """What the neurons `order[start:stop]` take of each resource."""
    row_bytes = layer.weight[0].size * (layer.weight_bits + DELAY_BITS * (layer.delay is not None)) / 8
    if layer.geometry is None:
        return lambda start, stop: np.array([stop - start, (stop - start) * row_bytes, layer.inputs, 1])
    sources = sparse.csr_array(layer.synapses.T)[order]

    def demand(start: int, stop: int) -> np.ndarray:
        axons = np.count_nonzero(np.bincount(sources.indices[sources.indptr[start] : sources.indptr[stop]]))
        kernels = min(stop - start, layer.shape[0])  # a core stores each kernel once
        return np.array([stop - start, kernels * row_bytes, axons, 1])

    return demand


def _most(demand: Callable[[int, int], np.ndarray], start: int, end: int, room: np.ndarray) -> int:
    stops = range(start + 1, int(min(end, start + room[0])) + 1)
    return bisect_left(stops, True, key=lambda stop: bool((demand(start, stop) > room).any()))


def _routes(layer: Layer, sender_cores: np.ndarray, own_cores: np.ndarray) -> Routes:
    on_core = sparse.csr_array((np.ones(layer.outputs, bool), (np.arange(layer.outputs), own_cores)))
    sources, targets = ((layer.synapses != 0) @ on_core).nonzero()
    distances = (np.abs(a - b) for a, b in zip(tile_of(sender_cores[sources]), tile_of(targets), strict=True))
    return Routes(*(np.bincount(sources, weights, layer.inputs) for weights in (None, *distances)))
