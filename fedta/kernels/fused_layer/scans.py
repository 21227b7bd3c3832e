"""The two passes of `fused_layer` over time. A drive is [sample·step, neuron], and samples run in parallel."""

from typing import NamedTuple

import numpy as np
from numba import prange

from fedta.kernels.arrays import Array, exact, exact_parallel
from fedta.kernels.axon.cpu import survives
from fedta.kernels.lanes import (
    WIDTH,
    Lanes,
    bit_count,
    bits_above,
    filled,
    load,
    lowest_bit,
    magnitude,
    multiply_add,
    prefetch,
    store,
    total,
    where_above,
)
from fedta.kernels.linear.products import Gradient, aligned, gradient_at

ALPHA, GAIN, BIAS, DELAY = range(4)


class Layer(NamedTuple):
    """The parameters and settings of one layer, in a form that numba can take."""

    neurons: Array  # [3, neuron]: α, gain and bias
    delay: Array  # [neuron], in steps
    hard: bool  # whether the reset is to zero, and not by subtraction
    size: int  # the number of neurons, before padding
    key: int  # of the dropout mask
    dropout: float
    weight: Array  # [neuron, next neuron]
    delays_learn: bool


@exact
def _after_reset(voltage: Lanes, hard: bool) -> Lanes:
    return where_above(voltage, 1, 0, voltage) if hard else where_above(voltage, 1, voltage - 1, voltage)


@exact
def _advance(before: Lanes, drive: Lanes, neurons: Array, n: int, hard: bool) -> Lanes:
    charge = load(neurons, GAIN, n) * drive + load(neurons, BIAS, n)
    return load(neurons, ALPHA, n) * _after_reset(before, hard) + charge


@exact
def _fire_sample(drive: Array, first: int, steps: int, length: int, layer: Layer, arrived: Array) -> int:
    neurons, delay, hard, size, key, dropout, _, _ = layer
    voltages, fired = aligned(1, drive.shape[1]), 0
    for t in range(steps):
        for n in range(0, drive.shape[1], WIDTH):
            voltage = _advance(load(voltages, 0, n), load(drive, first + t, n), neurons, n, hard)
            store(voltages, 0, n, voltage)
            spikes = bits_above(voltage, 1)
            fired += bit_count(spikes) * (t < length)
            while spikes:
                lane = lowest_bit(spikes)
                spikes &= spikes - 1
                if t + delay[n + lane] < steps:
                    kept = survives(key + (first + t) * size + n + lane, dropout)
                    arrived[first + t + delay[n + lane], n // WIDTH] |= np.int64(kept) << lane
    return fired


@exact_parallel
def fire(drive: Array, lengths: Array, layer: Layer, arrived: Array) -> Array:
    """Set a bit of `arrived` [sample·step, word] for each spike that arrives. Return each sample's spike count."""
    steps, fired = len(drive) // len(lengths), np.empty(len(lengths), np.int64)
    for b in prange(len(lengths)):
        fired[b] = _fire_sample(drive, b * steps, steps, lengths[b], layer, arrived)
    return fired


@exact
def _dot(rows: Array, row: int, weight: Array, neuron: int) -> np.float32:
    """Return the dot product of `rows[row]` and `weight[neuron]`."""
    lanes = load(rows, row, 0) * load(weight, neuron, 0)
    for column in range(WIDTH, rows.shape[1], WIDTH):
        lanes = multiply_add(load(rows, row, column), load(weight, neuron, column), lanes)
    result: np.float32 = total(lanes)
    return result


@exact
def _list_step(bits: int, t: int, steps_of: Array, counts: Array) -> None:
    """Append time step `t` to the list of each lane whose bit is set."""
    while bits:
        lane = lowest_bit(bits)
        bits &= bits - 1
        steps_of[lane, counts[lane]] = t
        counts[lane] += 1


@exact
def _fire_sample_backward(
    drive: Array,
    first: int,
    steps: int,
    length: int,
    layer: Layer,
    gradient: Gradient,
    spike_gradient: float,
    grad_drive: Array,
    sums: Array,
) -> None:
    """Run one sample backwards. Recomputing its voltages in cache costs less than storing them."""
    neurons, delay, hard, size, key, dropout, weight, delays_learn = layer
    grad_sent = aligned(steps + 2, weight.shape[1])  # with a row of zeros before and after
    for t in range(steps):
        for column in range(0, weight.shape[1], WIDTH):
            store(grad_sent, t + 1, column, gradient_at(gradient, first + t, column) * (1 / (1 - dropout)))
    voltages, grad_spikes = aligned(steps + 1, WIDTH), aligned(steps, WIDTH)
    near, fired = np.empty((WIDTH, steps), np.uint32), np.empty((WIDTH, steps), np.uint32)
    near_counts, fired_counts = np.zeros(WIDTH, np.uint32), np.zeros(WIDTH, np.uint32)

    for n in range(0, drive.shape[1], WIDTH):
        voltage = filled(0)
        for t in range(steps):
            voltage = _advance(voltage, load(drive, first + t, n), neurons, n, hard)
            store(voltages, t + 1, 0, voltage)
            prefetch(grad_drive, first + t, n)
            store(grad_spikes, t, 0, filled(spike_gradient * (t < length)))
            _list_step(~bits_above(magnitude(voltage - 1), 0.5), t, near, near_counts)
            if delays_learn:
                _list_step(bits_above(voltage, 1), t, fired, fired_counts)

        for lane in range(min(WIDTH, size - n)):  # neuron by neuron, so that its weights stay at hand
            neuron, late = n + lane, delay[n + lane]
            for index in range(near_counts[lane]):
                t = near[lane, index]
                if t + late < steps and survives(key + (first + t) * size + neuron, dropout):
                    grad_spikes[t, lane] += _dot(grad_sent, t + late + 1, weight, neuron)
            for index in range(fired_counts[lane]):
                t = fired[lane, index]
                if t + late < steps and survives(key + (first + t) * size + neuron, dropout):
                    slope = _dot(grad_sent, t + late + 2, weight, neuron) - _dot(grad_sent, t + late, weight, neuron)
                    sums[DELAY, neuron] += slope / 2
        near_counts[:] = fired_counts[:] = 0

        grad = filled(0)
        for t in range(steps - 1, -1, -1):
            voltage, carried = load(voltages, t + 1, 0), grad * load(neurons, ALPHA, n)
            prefetch(drive, first + t, n + WIDTH)
            distance = magnitude(voltage - 1)
            carried = where_above(voltage, 1, 0, carried) if hard else where_above(distance, 0.5, carried, 0)
            grad = where_above(distance, 0.5, 0, load(grad_spikes, t, 0)) + carried
            store(grad_drive, first + t, n, grad * load(neurons, GAIN, n))
            store(sums, ALPHA, n, multiply_add(grad, _after_reset(load(voltages, t, 0), hard), load(sums, ALPHA, n)))
            store(sums, GAIN, n, multiply_add(grad, load(drive, first + t, n), load(sums, GAIN, n)))
            store(sums, BIAS, n, grad + load(sums, BIAS, n))


@exact_parallel
def fire_backward(
    drive: Array,
    lengths: Array,
    layer: Layer,
    gradient: Gradient,
    spike_gradient: float,
    grad_drive: Array,
    sums: Array,
) -> None:
    """Fill `grad_drive`, and add the gradients of α, gain, bias and delay to `sums` [sample, 4, neuron].

    `gradient` is that of the next layer's drive, and `spike_gradient` that of the number of spikes.
    """
    steps = len(drive) // len(lengths)
    for b in prange(len(lengths)):
        _fire_sample_backward(drive, b * steps, steps, lengths[b], layer, gradient, spike_gradient, grad_drive, sums[b])
