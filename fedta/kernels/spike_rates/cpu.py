"""`spike_rates` in numba: one pass over the values in each direction, in which no spike is stored."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, borrowing, exact_parallel
from fedta.kernels.axon.cpu import draw_key, drop_rows
from fedta.kernels.lanes import (
    CACHE_LINE,
    WIDTH,
    as_lanes,
    bit_count,
    bits_above,
    empty_lanes,
    from_lanes,
    load,
    load_line,
    magnitude,
    multiply_add,
    prefetch,
    prefetch_line,
    store,
    where_above,
)

SCALE, SHIFT = range(2)
AHEAD = 2  # rows


class Layer(NamedTuple):
    """The last layer in a batch, in a form that numba can take."""

    values: Array  # [sample·step, neuron]
    affine: Array  # [2, neuron]: scale and shift
    shares: Array  # [sample, step]: what a spike adds to its rate
    lengths: Array


@borrowing
def _add_spikes(layer: Layer, sample: int, rates: Array) -> int:
    (values, affine, shares, lengths), steps, fired = layer, layer.shares.shape[1], 0
    for t in range(steps):
        row, share = sample * steps + t, shares[sample, t]
        for n in range(0, values.shape[1], WIDTH):
            prefetch(values, row + AHEAD, n)
            voltage = load(affine, SCALE, n) * load(values, row, n) + load(affine, SHIFT, n)
            fired += bit_count(bits_above(voltage, 1)) * (t < lengths[sample])
            store(rates, sample, n, load(rates, sample, n) + where_above(voltage, 1, share, 0))
    return fired


@borrowing
def _pass_back(
    layer: Layer, sample: int, grad_rates: Array, grad_fired: float, grad_values: Array, sums: Array
) -> None:
    (values, affine, shares, lengths), steps = layer, layer.shares.shape[1]
    for t in range(steps):
        row, share, counted = sample * steps + t, shares[sample, t], np.float32(grad_fired * (t < lengths[sample]))
        for n in range(0, values.shape[1], CACHE_LINE):
            prefetch_line(values, row + AHEAD, n)
            prefetch_line(grad_values, row + AHEAD, n)
            value, scale = load_line(values, row, n), load_line(affine, SCALE, n)
            distance = magnitude(scale * value + load_line(affine, SHIFT, n) - 1)
            grad = where_above(distance, 0.5, 0, multiply_add(load_line(grad_rates, sample, n), share, counted))
            store(grad_values, row, n, grad * scale)
            store(sums, SCALE, n, multiply_add(grad, value, load_line(sums, SCALE, n)))
            store(sums, SHIFT, n, grad + load_line(sums, SHIFT, n))


@exact_parallel
def _forward(layer: Layer, rates: Array, fired: Array) -> None:
    for sample in prange(len(fired)):
        fired[sample] = _add_spikes(layer, np.int64(sample), rates)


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
        ctx.layer, ctx.mask = Layer(as_lanes(values), affine, *arrays(shares, lengths)), np.ones_like(rates)
        _forward(ctx.layer, rates, fired)
        if dropout:
            drop_rows(ctx.mask, size, draw_key(dropout), float(dropout))
        return from_lanes(rates * ctx.mask, (batch, 1, size)), torch.from_numpy(np.array(fired.sum(), np.float32))

    @staticmethod
    def backward(ctx: Any, grad_rates: Tensor, grad_fired: Tensor) -> tuple[Tensor | None, ...]:
        (batch, _, size), grad_values = ctx.shape, empty_lanes(*ctx.layer.values.shape)
        # Each sample has its own sums, so that the result does not depend on the number of threads.
        sums = empty_lanes(2 * batch, size).reshape(batch, 2, -1)
        sums.fill(0)
        _backward(ctx.layer, as_lanes(grad_rates) * ctx.mask, grad_fired.item(), grad_values, sums)
        return from_lanes(grad_values, ctx.shape), *map(torch.from_numpy, sums.sum(0)[:, :size]), None, None, None


spike_rates = _SpikeRates.apply
