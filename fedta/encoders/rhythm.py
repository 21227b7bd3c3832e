"""The rhythm of a signal that comes in pulses, as a heart's does. It is causal, and computed in integers.

An odd beat is early, or has another shape, by the standard of its own recording. A window of a second does not show
that standard, and a few people cannot teach it. So a detector keeps the usual interval and the usual shape, and says of
each pulse how it differs from them. Every output is a ratio, so neither the signal's size nor its baseline matters.
"""

import numpy as np
from numba import njit

TICK_NS = 10_000_000  # from one sample to the next. All times below are in ticks
SAMPLE_BITS = 15  # a sample lies within ±2^15, and then all sums and products fit 32 bits
CHANNELS = 6
WAVE, PULSE, EARLY, UNLIKE, WIDER, IRREGULAR = range(CHANNELS)
TOP = 64  # the largest output, as an input level
SHOWN = 10  # for so long a pulse's measures are sent. If they were held, a window's earlier pulses would drown its last

SLOPE_TICKS = 8  # over which the steepness is summed
WAIT = 9  # a peak of the steepness is a pulse if no higher one follows so soon
REFRACTORY = 20
ECHO = 36  # until then a pulse must be steeper, since a heartbeat has a second, slower wave
LOST = 150  # without a pulse for so long, the detector lowers its threshold
LONGEST = 300  # a longer interval counts as this
SHAPE, SHAPE_END, SHIFTS = 16, 2, 5  # a shape's length, the least ticks from its end to now, and the places tried
HISTORY = 32
FINE = 4  # the bits after the point of the running means
ONE = 1 << 8  # of a ratio

# The state is these numbers, and then the last outputs, the usual shape, and the last samples from the oldest on.
SEEN, PULSES, SINCE, PEAK, PEAK_AGE, HEIGHT, INTERVAL, LAST_INTERVAL, UNREST, BASELINE, SIZE, OUTPUTS = range(12)
USUAL = OUTPUTS + CHANNELS
PAST = USUAL + SHAPE


def start() -> np.ndarray:
    """Return one signal's state before its first sample."""
    return np.zeros(PAST + HISTORY, np.int32)


@njit(cache=True)
def push(state: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Take a signal's next samples, change the state in place, and return the input levels [tick, channel]."""
    levels, past = np.zeros((len(samples), CHANNELS), np.int32), state[PAST:]
    for tick, sample in enumerate(samples):
        if not state[SEEN]:
            past[:], state[BASELINE], state[SINCE], state[SEEN] = sample, sample << FINE, LONGEST, 1
        for place in range(HISTORY - 1):
            past[place] = past[place + 1]
        past[-1] = sample
        if _detect(state):
            _measure_interval(state)
            _measure_shape(state)
            state[SINCE] = WAIT
        if state[PULSES] and state[SINCE] < WAIT + SHOWN:
            levels[tick] = state[OUTPUTS:USUAL]
        wave = (sample << FINE) - state[BASELINE]
        state[BASELINE] += wave >> 4
        if state[SIZE]:
            levels[tick, WAVE] = _limited(wave * (TOP // 12) // state[SIZE])
    return levels


@njit(cache=True)
def _detect(state: np.ndarray) -> bool:
    """Follow the signal's steepness, and tell whether it peaked `WAIT` ticks ago (after Pan and Tompkins 1985)."""
    past, steepness = state[PAST:], 0
    for place in range(HISTORY - SLOPE_TICKS, HISTORY):
        steepness += abs(past[place] - past[place - 1])
    state[SINCE] = min(state[SINCE] + 1, LONGEST + WAIT)
    state[PEAK_AGE] = min(state[PEAK_AGE] + 1, WAIT)
    if state[SINCE] > LOST:
        state[HEIGHT] -= state[HEIGHT] >> 7
    share = 10 if state[SINCE] <= ECHO else 7  # in sixteenths of the usual height
    if state[SINCE] > REFRACTORY and steepness > max(state[PEAK], state[HEIGHT] * share >> (4 + FINE)):
        state[PEAK], state[PEAK_AGE] = steepness, 0
    if not state[PEAK] or state[PEAK_AGE] < WAIT:
        return False
    height = state[PEAK] << FINE
    if height > 4 * state[HEIGHT] and state[PULSES] < 8:  # what came before was noise, or a smaller wave
        state[PULSES] = 0
    elif state[PULSES] >= 8:
        height = min(height, 2 * state[HEIGHT] + (1 << FINE))
    state[PULSES] = min(state[PULSES] + 1, 255)
    state[HEIGHT] += (height - state[HEIGHT]) // min(state[PULSES], 8)
    state[PEAK] = 0
    return True


@njit(cache=True)
def _measure_interval(state: np.ndarray) -> None:
    """Compare the new interval with the usual one, and with the one before."""
    outputs, interval, count = state[OUTPUTS:USUAL], (state[SINCE] - WAIT) << FINE + 4, state[PULSES] - 1
    if count <= 1:
        state[INTERVAL], state[LAST_INTERVAL], state[UNREST] = interval, interval, 0
    outputs[PULSE] = TOP // 4
    outputs[EARLY] = _limited(_contrast(state[INTERVAL], interval) * 3 * TOP // ONE)
    outputs[IRREGULAR] = _limited(state[UNREST] * 6 * TOP // (ONE << FINE))
    change = min(abs(_contrast(interval, state[LAST_INTERVAL])), ONE // 6) << FINE
    state[UNREST] += (change - state[UNREST]) // min(max(count, 1), 16)
    state[INTERVAL] += (interval - state[INTERVAL]) // min(max(count, 1), 32)
    state[LAST_INTERVAL] = interval


@njit(cache=True)
def _measure_shape(state: np.ndarray) -> None:
    """Compare the new pulse with the usual shape, at the place where they agree best, and add it to that shape."""
    outputs, usual, count = state[OUTPUTS:USUAL], state[USUAL:PAST], state[PULSES]
    shape = _shape_at(state, SHIFTS // 2)
    if count == 1:
        usual[:] = shape
    for shift in range(SHIFTS):
        other = _shape_at(state, shift)
        if _distance(other, usual) < _distance(shape, usual):
            shape = other
    outputs[UNLIKE] = _limited(_distance(shape, usual) * 3 * TOP // (2 * ONE))
    outputs[WIDER] = _limited(_contrast(_width(shape), _width(usual)) * 3 * TOP // ONE)
    if count <= 4:
        usual += (shape - usual) // count
    elif outputs[EARLY] < TOP // 6:  # an early pulse is often an odd one, even where every second pulse is early
        usual += np.minimum(np.maximum(shape - usual, -state[SIZE]), state[SIZE]) // min(count, 16)
    state[SIZE] = max(np.abs(usual).sum() // SHAPE, 1 << FINE)


@njit(cache=True)
def _shape_at(state: np.ndarray, shift: int) -> np.ndarray:
    end = PAST + HISTORY - SHAPE_END - shift
    shape = state[end - SHAPE : end] << FINE
    return np.asarray(shape - shape.sum() // SHAPE, np.int32)


@njit(cache=True)
def _distance(shape: np.ndarray, other: np.ndarray) -> int:
    """Return how far two shapes differ, from 0 to `ONE`."""
    return int((np.abs(shape - other).sum() >> FINE) * ONE // ((np.abs(shape).sum() + np.abs(other).sum() >> FINE) + 1))


@njit(cache=True)
def _width(shape: np.ndarray) -> int:
    """Return a shape's area over the way that it goes up and down."""
    way = np.abs(shape[1:] - shape[:-1]).sum() >> FINE
    return int((np.abs(shape).sum() >> FINE) * ONE // (way + 1))


@njit(cache=True)
def _contrast(first: int, second: int) -> int:
    """Return about half the logarithm of the ratio of two sizes, from −`ONE` to `ONE`."""
    return (first - second) * ONE // (first + second + 1)


@njit(cache=True)
def _limited(level: int) -> int:
    return min(max(level, -TOP), TOP)
