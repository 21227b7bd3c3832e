"""`spike_rates` in numba: one pass over the values in each direction, in which no spike is stored."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, exact, exact_parallel
from fedta.kernels.axon.cpu import draw_key, mask_row
from fedta.kernels.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    bit_count,
    bits_above,
    empty_lanes,
    from_lanes,
    load,
    magnitude,
    multiply_add,
    prefetch,
    store,
    where_above,
    where_set,
)

SCALE, SHIFT = range(2)
AHEAD = 2  # rows


class Layer(NamedTuple):
    """The last layer in a batch, in a form that numba can take."""

    values: Array  # [sample·step, neuron]
    affine: Array  # [2, neuron]: scale and shift
    shares: Array  # [sample, step]: what a spike that dropout keeps adds to its rate
    lengths: Array
    kept: Array  # [sample, neuron / 64]: bits that the forward pass sets where dropout keeps a neuron


@exact
def _voltage(layer: Layer, row: int, n: int) -> Lanes:
    prefetch(layer.values, row + AHEAD, n)
    return load(layer.affine, SCALE, n) * load(layer.values, row, n) + load(layer.affine, SHIFT, n)


@exact
def _add_spikes(layer: Layer, sample: int, rates: Array) -> int:
    steps, fired = layer.shares.shape[1], 0
    for t in range(steps):
        row = sample * steps + t
        for index in range(layer.kept.shape[1]):
            n = index * WIDTH
            spikes = bits_above(_voltage(layer, row, n), 1)
            fired += bit_count(spikes) * (t < layer.lengths[sample])
            added = where_set(spikes & layer.kept[sample, index], layer.shares[sample, t])
            store(rates, sample, n, load(rates, sample, n) + added)
    return fired


@exact
def _pass_back(
    layer: Layer, sample: int, grad_rates: Array, grad_fired: float, grad_values: Array, sums: Array
) -> None:
    steps = layer.shares.shape[1]
    for t in range(steps):
        row, counted = sample * steps + t, np.float32(grad_fired * (t < layer.lengths[sample]))
        for index in range(layer.kept.shape[1]):
            n = index * WIDTH
            prefetch(grad_values, row + AHEAD, n)
            grad = where_set(layer.kept[sample, index], load(grad_rates, sample, n)) * layer.shares[sample, t] + counted
            grad = where_above(magnitude(_voltage(layer, row, n) - 1), 0.5, 0, grad)
            store(grad_values, row, n, grad * load(layer.affine, SCALE, n))
            store(sums, SCALE, n, multiply_add(grad, load(layer.values, row, n), load(sums, SCALE, n)))
            store(sums, SHIFT, n, grad + load(sums, SHIFT, n))


@exact_parallel
def _forward(layer: Layer, size: int, key: int, dropout: float, rates: Array, fired: Array) -> None:
    for b in prange(len(fired)):
        sample = np.int64(b)
        mask_row(layer.kept, sample, key + sample * size, dropout, np.empty((1, rates.shape[1]), np.float32))
        fired[b] = _add_spikes(layer, sample, rates)


@exact_parallel
def _backward(layer: Layer, grad_rates: Array, grad_fired: float, grad_values: Array, sums: Array) -> None:
    for sample in prange(len(sums)):
        _pass_back(layer, np.int64(sample), grad_rates, grad_fired, grad_values, sums[sample])


class _SpikeRates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> tuple[Tensor, Tensor]:
        values, scale, shift, dropout, shares, lengths = given
        batch, _, size = ctx.shape = values.shape
        affine, rates, fired = empty_lanes(2, size), empty_lanes(batch, size), np.empty(batch, np.int64)
        affine[SCALE], affine[SHIFT], rates[:] = as_lanes(scale), as_lanes(shift), 0
        weights = np.divide(shares.numpy(force=True), np.float32(1 - dropout), order="C")
        kept = np.empty((batch, rates.shape[1] // WIDTH), np.int64)
        ctx.layer = Layer(as_lanes(values), affine, weights, np.ascontiguousarray(lengths.numpy()), kept)
        _forward(ctx.layer, size, draw_key(dropout), float(dropout), rates, fired)
        return from_lanes(rates, (batch, 1, size)), torch.from_numpy(np.array(fired.sum(), np.float32))

    @staticmethod
    def backward(ctx: Any, grad_rates: Tensor, grad_fired: Tensor) -> tuple[Tensor | None, ...]:
        (batch, _, size), grad_values = ctx.shape, empty_lanes(*ctx.layer.values.shape)
        # Each sample has its own sums, so that the result does not depend on the number of threads.
        sums = empty_lanes(2 * batch, size).reshape(batch, 2, -1)
        sums.fill(0)
        _backward(ctx.layer, as_lanes(grad_rates), grad_fired.item(), grad_values, sums)
        return from_lanes(grad_values, ctx.shape), *map(torch.from_numpy, sums.sum(0)[:, :size]), None, None, None


spike_rates = _SpikeRates.apply
