"""`spike_rates` in numba: one pass over the values in each direction, in which no spike is stored."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, exact, exact_parallel
from fedta.kernels.axon.cpu import draw_key, survives

ONE, HALF, ZERO = np.float32(1), np.float32(0.5), np.float32(0)


@exact
def _weights(weights: Array, share: float, position: int, dropout: float) -> None:
    """Fill in what a spike of each neuron adds to its rate, at one time step."""
    kept = np.float32(share / (1 - dropout))
    for n in range(len(weights)):
        weights[n] = kept if survives(position + n, dropout) else ZERO


@exact
def _add_spikes(values: Array, scale: Array, shift: Array, weights: Array, rates: Array) -> int:
    fired = np.int32(0)
    for n in range(len(values)):
        fires = scale[n] * values[n] + shift[n] > ONE
        rates[n] += weights[n] if fires else ZERO
        fired = np.int32(fired + fires)
    return int(fired)


@exact
def _pass_back(values: Array, scale: Array, shift: Array, grad: Array, grad_values: Array) -> None:
    """Take `grad` from the spikes to the voltages, in place, and on to the values."""
    for n in range(len(values)):
        grad[n] = grad[n] if abs(scale[n] * values[n] + shift[n] - ONE) <= HALF else ZERO
    for n in range(len(values)):
        grad_values[n] = grad[n] * scale[n]


@exact
def _add_sums(values: Array, grad: Array, grad_scale: Array, grad_shift: Array) -> None:
    for n in range(len(values)):
        grad_scale[n] += grad[n] * values[n]
        grad_shift[n] += grad[n]


@exact
def _spike_gradient(weights: Array, grad_rates: Array, counted: np.float32) -> None:
    for n in range(len(weights)):
        weights[n] = weights[n] * grad_rates[n] + counted


@exact_parallel
def _forward(
    values: Array, scale: Array, shift: Array, shares: Array, lengths: Array, key: int, dropout: float, rates: Array
) -> Array:
    (batch, steps, size), fired = values.shape, np.empty(len(values), np.int64)
    for b in prange(batch):
        weights, count = np.empty(size, np.float32), 0
        for t in range(steps):
            _weights(weights, shares[b, t], key + (np.int64(b) * steps + t) * size, dropout)
            count += _add_spikes(values[b, t], scale, shift, weights, rates[b, 0]) * (t < lengths[b])
        fired[b] = count
    return fired


@exact_parallel
def _backward(
    values: Array,
    scale: Array,
    shift: Array,
    shares: Array,
    lengths: Array,
    key: int,
    dropout: float,
    grad_rates: Array,
    grad_fired: float,
    grad_values: Array,
    sums: Array,
) -> None:
    batch, steps, size = values.shape
    for b in prange(batch):
        grad = np.empty(size, np.float32)
        for t in range(steps):
            _weights(grad, shares[b, t], key + (np.int64(b) * steps + t) * size, dropout)
            _spike_gradient(grad, grad_rates[b, 0], np.float32(grad_fired * (t < lengths[b])))
            _pass_back(values[b, t], scale, shift, grad, grad_values[b, t])
            _add_sums(values[b, t], grad, sums[b, 0], sums[b, 1])


class _SpikeRates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> tuple[Tensor, Tensor]:
        values, scale, shift, dropout, shares, lengths = given
        ctx.layer = *arrays(values, scale, shift, shares, lengths), draw_key(dropout), float(dropout)
        rates = values.new_zeros(len(values), 1, values.shape[2])
        return rates, values.new_tensor(_forward(*ctx.layer, rates.numpy()).sum())

    @staticmethod
    def backward(ctx: Any, grad_rates: Tensor, grad_fired: Tensor) -> tuple[Tensor | None, ...]:
        batch, steps, size = ctx.layer[0].shape
        # Each sample has its own sums, so that the result does not depend on the number of threads.
        grad_values, sums = grad_rates.new_empty(batch, steps, size), np.zeros((batch, 2, size), np.float32)
        _backward(*ctx.layer, *arrays(grad_rates), float(grad_fired), grad_values.numpy(), sums)
        return grad_values, *map(torch.from_numpy, sums.sum(0)), None, None, None


spike_rates = _SpikeRates.apply
