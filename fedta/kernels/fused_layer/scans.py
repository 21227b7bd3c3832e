"""The two passes of `fused_layer` over time. A drive is [sample·step, neuron], and samples run in parallel."""

from typing import NamedTuple

import numpy as np
from numba import prange

from fedta.kernels.arrays import Array, borrowing, exact, exact_parallel
from fedta.kernels.axon.cpu import mask_row
from fedta.kernels.fused_layer.bits import postpone
from fedta.kernels.fused_layer.dots import NEURONS, STEPS, block_of_dots
from fedta.kernels.lanes import (
    CACHE_LINE,
    WIDTH,
    Lanes,
    bit_count,
    bits_above,
    filled,
    load,
    load_line,
    lowest_bit,
    magnitude,
    multiply_add,
    prefetch,
    store,
    where_above,
    where_set,
)
from fedta.kernels.linear.drives import Gradient, drive_gradient
from fedta.kernels.linear.products import aligned, uncleared

ALPHA, GAIN, BIAS, DELAY = range(4)


class Layer(NamedTuple):
    """One layer in a batch, in a form that numba can take."""

    drive: Array
    lengths: Array
    neurons: Array  # [3, neuron]: α, gain and bias
    remembers: bool  # whether a neuron keeps its voltage from step to step
    hard: bool  # whether the reset is to zero, and not by subtraction
    delay: Array  # [neuron], in steps
    delays_learn: bool
    size: int  # the number of neurons, before padding
    key: int  # of the dropout mask
    dropout: float
    kept: Array  # bits that `fire` sets where dropout keeps a spike
    arrived: Array  # bits that `fire` sets where a spike arrives
    wanted: Array  # bits that `fire` sets where one would arrive whose surrogate gradient is not zero


@borrowing
def _after_reset(voltage: Lanes, hard: bool) -> Lanes:
    return where_above(voltage, 1, 0, voltage) if hard else where_above(voltage, 1, voltage - 1, voltage)


@borrowing
def _charge(layer: Layer, row: int, n: int) -> Lanes:
    return load(layer.neurons, GAIN, n) * load(layer.drive, row, n) + load(layer.neurons, BIAS, n)


@borrowing
def _advance(layer: Layer, before: Lanes, row: int, n: int) -> Lanes:
    return load(layer.neurons, ALPHA, n) * _after_reset(before, layer.hard) + _charge(layer, row, n)


@borrowing
def _mask_row(layer: Layer, sample: int, steps: int, t: int) -> int:
    """Return the row of `kept` for a time step. Neurons without a state hold their mask, which keeps runs whole."""
    return sample * steps + t if layer.remembers and layer.dropout else sample


@exact
def _fire_sample(layer: Layer, sample: int, digits: Array) -> int:
    steps, fired = len(layer.drive) // len(layer.lengths), 0
    voltages, room = aligned(1, layer.drive.shape[1]), aligned(1, layer.drive.shape[1])
    for t in range(steps):
        row, drawn = sample * steps + t, _mask_row(layer, sample, steps, t)
        if t == 0 or (layer.remembers and layer.dropout):
            mask_row(layer.kept, drawn, layer.key + drawn * layer.size, layer.dropout, room)
        for index in range(layer.arrived.shape[1]):
            n = index * WIDTH
            prefetch(layer.drive, row + 2, n)
            if layer.remembers:
                voltage = _advance(layer, load(voltages, 0, n), row, n)
                store(voltages, 0, n, voltage)
            else:
                voltage = _charge(layer, row, n)
            spikes, kept = bits_above(voltage, 1), layer.kept[drawn, index]
            fired += bit_count(spikes) * (t < layer.lengths[sample])
            layer.arrived[row, index] = spikes & kept
            layer.wanted[row, index] = ~bits_above(magnitude(voltage - 1), 0.5) & kept
    for words in (layer.arrived, layer.wanted):
        postpone(words, sample * steps, steps, digits)
    return fired


@exact_parallel
def fire(layer: Layer, digits: Array, fired: Array) -> None:
    """Fill in the layer's bits, and each sample's number of spikes. `digits` are the delays' `binary_digits`."""
    for sample in prange(len(fired)):
        fired[sample] = _fire_sample(layer, np.int64(sample), digits)


@borrowing
def _edges(layer: Layer, first: int, steps: int, t: int, index: int) -> tuple[int, int]:
    """Return the words of the spikes that arrive just before time step `t`, and just after it."""
    before = layer.arrived[first + t - 1, index] if t else 0
    return before, layer.arrived[first + t + 1, index] if t + 1 < steps else 0


@exact
def _spike_gradients(
    layer: Layer, first: int, n: int, grad_sent: Array, weight: Array, grad_drive: Array, result: Array, sums: Array
) -> None:
    """Fill `result` [STEPS + step, lane] with the gradients of the spikes of 64 neurons, where they are wanted.

    Blocks are cut by the time of arrival, where neurons share the rows of `grad_sent`. A neuron stays near its
    threshold for several steps, so a block wastes little. A block may reach before a delayed neuron's first step.
    """
    steps, index = len(grad_sent) - STEPS, n // WIDTH
    listed, dots = np.empty(WIDTH + NEURONS, np.int64), np.empty((WIDTH + NEURONS, STEPS), np.float32)
    for start in range(0, steps, STEPS):
        word = count = 0
        for t in range(start, min(start + STEPS, steps)):
            store(result, STEPS + t, 0, filled(0))
            word |= layer.wanted[first + t, index]
            if layer.delays_learn:
                before, after = _edges(layer, first, steps, t, index)
                word |= before ^ after
            prefetch(layer.drive, first + t, n)  # for `_to_drive`, while the products keep the core busy
            prefetch(grad_drive, first + t, n)
        while word:
            listed[count] = n + lowest_bit(word)
            word &= word - 1
            count += 1
        for at in range(count, count + NEURONS):
            listed[at] = listed[0]  # fills up the last block
        for at in range(0, count, NEURONS):
            block_of_dots(grad_sent, start, weight, listed, dots, at)
        for at in range(count):
            neuron = np.uint64(listed[at])
            place = (STEPS + start - layer.delay[neuron]) * WIDTH + listed[at] - n
            for step in range(STEPS):
                result[0, np.uint64(place + step * WIDTH)] = dots[at, step]
        for t in range(start, min(start + STEPS, steps) if layer.delays_learn else 0):
            before, after = _edges(layer, first, steps, t, index)
            for at in range(count):
                bit = listed[at] - n
                sums[DELAY, listed[at]] += dots[at, t - start] * ((before >> bit & 1) - (after >> bit & 1)) / 2


@borrowing
def _to_drive(
    layer: Layer,
    sample: int,
    tile: int,
    grad_spikes: Array,
    grad_count: float,
    grad_drive: Array,
    sums: Array,
    voltages: Array,
) -> None:
    """Take the gradients of the spikes of 64 neurons back to their drive and their parameters.

    `voltages` [1 + step + 1, lane] starts with a row of zeros. Its last row carries the gradient from step to step.
    """
    drive, neurons, steps = layer.drive, layer.neurons, len(voltages) - 2
    for t in range(steps if layer.remembers else 0):
        store(voltages, t + 1, 0, _advance(layer, load(voltages, t, 0), sample * steps + t, tile))
    store(voltages, steps + 1, 0, filled(0))
    for t in range(steps - 1, -1, -1):
        row, counted = sample * steps + t, grad_count if t < layer.lengths[sample] else np.float32(0)
        kept = layer.kept[_mask_row(layer, sample, steps, t), tile // WIDTH]
        for lane in range(0, WIDTH, CACHE_LINE):
            n = tile + lane
            value, gain, bias = load_line(drive, row, n), load_line(neurons, GAIN, n), load_line(neurons, BIAS, n)
            voltage = load_line(voltages, t + 1, lane) if layer.remembers else gain * value + bias
            distance = magnitude(voltage - 1)
            grad = where_set(kept >> lane, load_line(grad_spikes, STEPS + t, lane)) + counted
            grad = where_above(distance, 0.5, 0, grad)
            if layer.remembers:
                later = load_line(voltages, steps + 1, lane)
                later = where_above(voltage, 1, 0, later) if layer.hard else where_above(distance, 0.5, later, 0)
                grad, rest = grad + later, _after_reset(load_line(voltages, t, lane), layer.hard)
                store(voltages, steps + 1, lane, grad * load_line(neurons, ALPHA, n))
                store(sums, ALPHA, n, multiply_add(grad, rest, load_line(sums, ALPHA, n)))
            store(grad_drive, row, n, grad * gain)
            store(sums, GAIN, n, multiply_add(grad, value, load_line(sums, GAIN, n)))
            store(sums, BIAS, n, grad + load_line(sums, BIAS, n))


@borrowing
def _sent_gradient(gradient: Gradient, sample: int, value: float, result: Array, state: Array) -> None:
    """Fill `result` [step, next neuron] with the gradient of the next layer's drive, times a spike's value."""
    for t in range(gradient.steps - 1, -1, -1):
        for column in range(0, result.shape[1], CACHE_LINE):
            store(result, t, column, drive_gradient(gradient, sample, t, column, state) * value)


@exact
def _fire_sample_backward(
    layer: Layer, sample: int, weight: Array, gradient: Gradient, factors: Array, grad_drive: Array, sums: Array
) -> None:
    """Run one sample backwards. Recomputing its voltages in cache costs less than storing them."""
    steps, outputs = gradient.steps, weight.shape[1]
    grad_sent, grad_spikes = uncleared(steps + STEPS, outputs), uncleared(steps + 2 * STEPS, WIDTH)
    grad_sent[steps:].fill(0)
    _sent_gradient(gradient, sample, factors[0], grad_sent, aligned(2, outputs))
    voltages = aligned(steps + 2, WIDTH)
    for tile in range(0, grad_drive.shape[1], WIDTH):
        _spike_gradients(layer, sample * steps, tile, grad_sent, weight, grad_drive, grad_spikes, sums)
        _to_drive(layer, sample, tile, grad_spikes, factors[1], grad_drive, sums, voltages)


@exact_parallel
def fire_backward(
    layer: Layer, weight: Array, gradient: Gradient, factors: Array, grad_drive: Array, sums: Array
) -> None:
    """Fill `grad_drive`, and add the gradients of α, gain, bias and delay to `sums` [sample, 4, neuron].

    `gradient` is that of the next layer's drive. `factors` are a spike's value, and the gradient of their number.
    """
    for sample in prange(len(sums)):
        _fire_sample_backward(layer, np.int64(sample), weight, gradient, factors, grad_drive, sums[sample])
