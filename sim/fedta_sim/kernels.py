"""The integer simulator's inner loops. Samples run in parallel, and only events cost synaptic work."""

import numpy as np
from numba import njit, prange

from fedta_hardware.formats import DECAY_BITS, DECAY_ONE, STATE_LIMIT, STATE_SHIFT

Array = np.ndarray
Csr = tuple[Array, Array, Array]  # row pointers, columns, values


@njit(cache=True, parallel=True)
def deliver_rows(events: Csr, offsets: Array, weight: Array, delay: Array, drive: Array) -> None:
    """Fill `drive` [step, out] from `weight` [in, out], where each input has one delay."""
    pointers, sources, counts = events
    for sample in prange(len(offsets) - 1):
        start, end = offsets[sample], offsets[sample + 1]
        drive[start:end] = 0
        for step in range(start, end):
            for event in range(pointers[step], pointers[step + 1]):
                source = sources[event]
                if step + delay[source] < end:
                    _add_row(drive[step + delay[source]], weight[source], counts[event])


@njit(cache=True)
def _add_row(total: Array, row: Array, count: int) -> None:
    for target in range(len(total)):
        total[target] += count * row[target]


@njit(cache=True, parallel=True)
def deliver_synapses(events: Csr, offsets: Array, synapses: Csr, delay: Array, drive: Array) -> None:
    """Fill `drive` [step, out] from sparse `synapses` [in, out], each of which has its own delay."""
    pointers, sources, counts = events
    first, targets, weights = synapses
    for sample in prange(len(offsets) - 1):
        start, end = offsets[sample], offsets[sample + 1]
        drive[start:end] = 0
        for step in range(start, end):
            for event in range(pointers[step], pointers[step + 1]):
                for synapse in range(first[sources[event]], first[sources[event] + 1]):
                    if step + delay[synapse] < end:
                        drive[step + delay[synapse], targets[synapse]] += counts[event] * weights[synapse]


@njit(cache=True, parallel=True)
def integrate(drive: Array, offsets: Array, bias: Array, neuron: tuple[int, int, int]) -> tuple[Array, Array]:
    """Lava's fixed-point CUBA neuron. Returns spikes [step, out] and last voltages [sample, out]."""
    fired = np.empty(drive.shape, np.uint8)
    voltage = np.zeros((len(offsets) - 1, drive.shape[1]), np.int32)
    for sample in prange(len(offsets) - 1):
        current = np.zeros(drive.shape[1], np.int32)
        for step in range(offsets[sample], offsets[sample + 1]):
            _step(current, voltage[sample], drive[step], bias, neuron, fired[step])
    return fired, voltage


@njit(cache=True)
def _step(current: Array, voltage: Array, drive: Array, bias: Array, neuron: tuple, fired: Array) -> None:
    current_decay, voltage_decay, threshold = neuron
    for n in range(len(drive)):
        u = np.int32(_decay(current[n], current_decay) + (drive[n] << STATE_SHIFT))
        u = np.int32(u - 2 * STATE_LIMIT * (u > STATE_LIMIT) + 2 * STATE_LIMIT * (u <= -STATE_LIMIT))
        v = np.int32(_decay(voltage[n], voltage_decay) + u + (bias[n] << STATE_SHIFT))
        v = min(max(v, np.int32(1 - STATE_LIMIT)), np.int32(STATE_LIMIT - 1))
        spike = v > np.int32(threshold << STATE_SHIFT)
        current[n], voltage[n], fired[n] = u, 0 if spike else v, spike


@njit(cache=True, inline="always")
def _decay(value: int, decay: int) -> np.int32:
    """Rounds toward zero. Splitting the value keeps the products in 32 bits, which vectorise well."""
    size, keep = np.int32(abs(value)), np.int32(DECAY_ONE - decay)
    low = np.int32((size & (DECAY_ONE - 1)) * keep) >> DECAY_BITS
    kept = np.int32((size >> DECAY_BITS) * keep + low)
    return np.int32(-kept) if value < 0 else kept


@njit(cache=True, parallel=True)
def list_spikes(fired: Array) -> tuple[Array, Array]:
    """The row pointers and columns of the spikes in `fired` [step, out]."""
    totals = np.zeros(len(fired) + 1, np.int64)
    for step in prange(len(fired)):
        totals[step + 1] = _count(fired[step])
    pointers = np.cumsum(totals)
    columns = np.empty(pointers[-1], np.int32)
    for step in prange(len(fired)):
        _fill(fired[step], columns[pointers[step] : pointers[step + 1]])
    return pointers, columns


@njit(cache=True)
def _count(row: Array) -> int:
    total = 0
    for n in range(len(row)):
        total += row[n]
    return total


@njit(cache=True)
def _fill(row: Array, columns: Array) -> None:
    found = n = 0
    while found < len(columns):  # writing every candidate avoids a branch that cannot be predicted
        columns[found] = n
        found += row[n]
        n += 1
