"""The integer simulator's inner loops. Samples run in parallel, and only events cost synaptic work."""

import numpy as np
from numba import njit, prange

from fedta_hardware.formats import DECAY_BITS, DECAY_ONE, MAX_SYNAPTIC_INPUT, STATE_LIMIT, STATE_SHIFT

Array = np.ndarray
Csr = tuple[Array, Array, Array]  # row pointers, columns, values
Neurons = tuple[Array, Array, Array, Array]  # each neuron's iDecay, vDecay, vThMant and bias


@njit(cache=True, parallel=True)
def deliver_rows(weight: Array, delay: Array, events: Csr, offsets: Array, reach: int, drive: Array) -> None:
    """Fill `drive` [step, out] from `weight` [in, out], where each input has one delay.

    A sample also gets what arrives from the `reach` steps before it.
    """
    pointers, sources, counts = events
    for sample in prange(len(offsets) - 1):
        start, end = offsets[sample], offsets[sample + 1]
        drive[start:end] = 0
        for step in range(max(start - reach, 0), end):
            for event in range(pointers[step], pointers[step + 1]):
                source = sources[event]
                if start <= step + delay[source] < end:
                    _add_row(drive[step + delay[source]], weight[source], counts[event])


@njit(cache=True)
def _add_row(total: Array, row: Array, count: int) -> None:
    for target in range(len(total)):
        total[target] += count * row[target]


@njit(cache=True, parallel=True)
def deliver_synapses(synapses: Csr, delay: Array, events: Csr, offsets: Array, reach: int, drive: Array) -> None:
    """The same from sparse `synapses` [in, out], each of which has its own delay."""
    pointers, sources, counts = events
    first, targets, weights = synapses
    for sample in prange(len(offsets) - 1):
        start, end = offsets[sample], offsets[sample + 1]
        drive[start:end] = 0
        for step in range(max(start - reach, 0), end):
            for event in range(pointers[step], pointers[step + 1]):
                for synapse in range(first[sources[event]], first[sources[event] + 1]):
                    if start <= step + delay[synapse] < end:
                        drive[step + delay[synapse], targets[synapse]] += counts[event] * weights[synapse]


@njit(cache=True, parallel=True)
def integrate(drive: Array, offsets: Array, read_after: Array, neurons: Neurons) -> tuple[Array, Array, Array]:
    """Lava's fixed-point CUBA neuron.

    Returns spikes [step, out], each sample's voltages after `read_after` steps, and its overflows [sample, kind].
    """
    samples, size = len(offsets) - 1, drive.shape[1]
    fired, read = np.empty(drive.shape, np.uint8), np.zeros((samples, size), np.int32)
    overflows = np.zeros((samples, 3), np.int64)
    for sample in prange(samples):
        state = np.zeros(size, np.int32), np.zeros(size, np.int32)
        for step in range(offsets[sample], offsets[sample + 1]):
            _charge(state[0], drive[step], neurons[0], overflows[sample])
            _fire(state[1], state[0], neurons, fired[step], overflows[sample])
            if step + 1 == offsets[sample] + read_after[sample]:
                read[sample] = state[1]
    return fired, read, overflows


@njit(cache=True)
def _charge(current: Array, drive: Array, decay: Array, overflows: Array) -> None:
    too_large = wrapped = np.int32(0)
    for n in range(len(drive)):
        u = np.int32(_decay(current[n], decay[n]) + (drive[n] << STATE_SHIFT))
        above, below = u > STATE_LIMIT, u <= -STATE_LIMIT
        current[n] = np.int32(u - 2 * STATE_LIMIT * above + 2 * STATE_LIMIT * below)
        too_large = np.int32(too_large + ((drive[n] > MAX_SYNAPTIC_INPUT) | (drive[n] < -MAX_SYNAPTIC_INPUT - 1)))
        wrapped = np.int32(wrapped + (above | below))
    overflows[0] += too_large
    overflows[1] += wrapped


@njit(cache=True)
def _fire(voltage: Array, current: Array, neurons: Neurons, fired: Array, overflows: Array) -> None:
    _, decay, threshold, bias = neurons
    saturated = np.int32(0)
    for n in range(len(voltage)):
        wanted = np.int32(_decay(voltage[n], decay[n]) + current[n] + (bias[n] << STATE_SHIFT))
        v = min(max(wanted, np.int32(1 - STATE_LIMIT)), np.int32(STATE_LIMIT - 1))
        spike = v > np.int32(threshold[n] << STATE_SHIFT)
        voltage[n], fired[n] = 0 if spike else v, spike
        saturated = np.int32(saturated + (v != wanted))
    overflows[2] += saturated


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
