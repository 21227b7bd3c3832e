"""Putting neurons on cores, and the routes that their spikes then take.

Layers fill the cores in order. This is a plausible placement and not the one that Intel's compiler would make.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedta_hardware.network import InputLayer, IntegerNetwork, Layer
from fedta_hardware.target import LOIHI_2, Target

RESOURCES = ("neurons", "synapse_bytes", "axons", "populations")


class Routes(NamedTuple):
    """The traffic that one spike of each of a layer's inputs causes. It sends a message to each core that it feeds."""

    messages: np.ndarray
    hops_east_west: np.ndarray
    hops_north_south: np.ndarray


@dataclass(frozen=True, eq=False)
class Placement:
    """The core of every neuron, the use of each core's `RESOURCES`, and each layer's routes."""

    cores: tuple[np.ndarray, ...]  # for each layer, each neuron's core
    usage: np.ndarray  # [core, resource]
    routes: tuple[Routes, ...]
    recurrent_routes: dict[int, Routes]  # of a recurrent layer's own spikes, by its index


def place(network: IntegerNetwork, target: Target = LOIHI_2) -> Placement:
    """Put the neurons on cores, filling one core after another.

    A neuron that alone breaks a limit is placed all the same, and the excess shows in `usage` for `check_fit` to name.
    """
    capacity = np.array([getattr(target, name) for name in RESOURCES], float)
    usage, cores = [np.zeros(len(RESOURCES))], []
    for layer in network.layers:
        # All channels of a pixel go together, since they share their inputs.
        order = np.arange(layer.outputs).reshape(layer.shape[0], -1).T.ravel()
        demand, layer_cores, start = _demand(layer, order, target), np.empty(layer.outputs, np.int64), 0
        while start < layer.outputs:
            count = _most_that_fit(demand, start, layer.outputs, capacity - usage[-1])
            if not count:
                if usage[-1].any():
                    usage.append(np.zeros(len(RESOURCES)))
                room = np.where(demand(start, start + 1) > capacity, np.inf, capacity)
                count = _most_that_fit(demand, start, layer.outputs, room)
            layer_cores[order[start : start + count]] = len(usage) - 1
            usage[-1] = usage[-1] + demand(start, start + count)
            start += count
        cores.append(layer_cores)
    senders = [np.zeros(network.inputs, np.int64), *cores[:-1]]  # the input enters at the first tile
    routes = map(partial(_routes, target), (layer.synapses for layer in network.layers), senders, cores)
    recurrent = {
        index: _routes(target, sparse.csr_array(layer.recurrent.T), cores[index], cores[index])
        for index, layer in enumerate(network.layers)
        if layer.recurrent is not None
    }
    return Placement(tuple(cores), np.array(usage), tuple(routes), recurrent)


def row_bytes(layer: Layer, target: Target) -> tuple[float, float]:
    """Return the bytes of one channel's weights as a dense row, and those of each weight in a sparse row.

    A sparse row stores only the weights that are not zero, but each with the index of its neuron on the core.
    """
    bits = layer.weight_bits + target.formats.delay_bits * (layer.delay is not None)
    return layer.stored_weights[0].size * bits / 8, (bits + (target.neurons - 1).bit_length()) / 8


def _tile_of(core: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Return how far east and north each core's tile lies. Further chips continue the mesh to the east."""
    return np.divmod(core // target.cores_per_tile, target.tiles_north_south)


def _demand(layer: Layer, order: np.ndarray, target: Target) -> Callable[[int, int], np.ndarray]:
    """Return a function that gives what the neurons `order[start:stop]` take of each resource."""
    if isinstance(layer, InputLayer):
        return lambda start, stop: np.array([stop - start, 0, stop - start, 1])
    row, (dense, sparse_weight) = layer.stored_weights[0].size, row_bytes(layer, target)
    if layer.geometry is None:
        sparse_bytes = np.count_nonzero(layer.stored_weights, axis=1) * sparse_weight
        ends = np.cumsum([0, *min(np.full(layer.outputs, dense), sparse_bytes, key=np.sum)])
        return lambda start, stop: np.array([stop - start, ends[stop] - ends[start], row, 1])
    sources = sparse.csr_array(layer.synapses.T)[order]

    def demand(start: int, stop: int) -> np.ndarray:
        axons = np.count_nonzero(np.bincount(sources.indices[sources.indptr[start] : sources.indptr[stop]]))
        kernels = min(stop - start, layer.shape[0])  # a core stores each kernel once
        return np.array([stop - start, kernels * dense, axons, 1])

    return demand


def _most_that_fit(demand: Callable[[int, int], np.ndarray], start: int, end: int, room: np.ndarray) -> int:
    """Return how many of the neurons from `start` on fit into `room`."""
    stops = range(start + 1, int(min(end, start + room[0])) + 1)
    return bisect_left(stops, True, key=lambda stop: bool((demand(start, stop) > room).any()))


def _routes(target: Target, synapses: sparse.csr_array, sender_cores: np.ndarray, receiver_cores: np.ndarray) -> Routes:
    inputs, outputs = synapses.shape
    on_core = sparse.csr_array((np.ones(outputs, bool), (np.arange(outputs), receiver_cores)))
    sources, receivers = ((synapses != 0) @ on_core).nonzero()
    tiles = _tile_of(sender_cores[sources], target), _tile_of(receivers, target)
    distances = (np.abs(a - b) for a, b in zip(*tiles, strict=True))
    return Routes(*(np.bincount(sources, weights, inputs) for weights in (None, *distances)))
