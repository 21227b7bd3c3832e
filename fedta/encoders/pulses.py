"""Finding the pulses of a signal such as an ECG, and measuring each. It is causal, and computed in integers.

An odd beat is early, or has another shape, by the standard of its own recording. A window of a second does not show
that standard, and a few people cannot teach it. So a detector keeps the usual interval and the usual shape, and says of
each pulse how it differs from them. Every output is a ratio, so neither the signal's size nor its baseline matters.
"""

import numpy as np
from numba import njit

TICK_NS = 10_000_000  # from one sample to the next. All times below are in ticks
SAMPLE_BITS = 15  # a sample lies within ±2^15, and then all sums and products fit 32 bits
CHANNELS = 5
PULSE, EARLY, UNLIKE, WIDER, IRREGULAR = range(CHANNELS)
TOP = 64  # the largest output, as an input level
SHOWN = 10  # for so long a pulse's measures are sent. If they were held, a window's earlier pulses would drown its last

SLOPE_TICKS = 8  # over which the steepness is summed
WAIT = 9  # a peak of the steepness is a pulse if no higher one follows so soon
REFRACTORY = 20
ECHO = 36  # until then a pulse must be steeper, since a heartbeat has a second, slower wave
GAP = 150  # without a sample for longer, the detector begins anew
LONGEST = 300  # a longer interval counts as this, and lowers the threshold. A shorter one may be a pause
SHAPE, SHAPE_END, SHIFTS = 16, 2, 5  # a shape's length, the least ticks from its end to now, and the places tried
HISTORY = 32
FINE = 4  # the bits after the point of the running means
INTERVAL_BITS = 8  # likewise, of an interval
ONE = 1 << 8  # of a ratio

# The state is these numbers, and then the last outputs, the usual and the new shape, and the last samples.
SEEN, PULSES, SINCE, PEAK, PEAK_AGE, HEIGHT, INTERVAL, LAST, BEFORE_LAST, UNREST, OUTPUTS = range(11)
USUAL = OUTPUTS + CHANNELS
NEW = USUAL + SHAPE
PAST = NEW + SHAPE


def start() -> np.ndarray:
    """Return one signal's state before its first sample."""
    return np.zeros(PAST + HISTORY, np.int32)


@njit(cache=True)
def push(state: np.ndarray, samples: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """Take the next samples, each these `ticks` after the one before, and return the input levels [sample, channel].

    The state is changed in place. The signal holds its value through a short gap, and begins anew after a long one.
    """
    levels, past = np.zeros((len(samples), CHANNELS), np.int32), state[PAST:]
    for row, sample in enumerate(samples):
        if not state[SEEN] or ticks[row] > GAP:
            state[:] = 0
            past[:], state[SINCE], state[SEEN] = sample, LONGEST, 1
        else:
            for _ in range(ticks[row] - 1):
                _tick(state, past[-1])
        _tick(state, sample)
        if state[PULSES] and state[SINCE] < WAIT + SHOWN:
            for channel in range(CHANNELS):
                levels[row, channel] = state[OUTPUTS + channel]
    return levels


@njit(cache=True)
def _tick(state: np.ndarray, sample: int) -> None:
    for place in range(PAST, PAST + HISTORY - 1):
        state[place] = state[place + 1]
    state[-1] = sample
    if _detect(state):
        _measure_interval(state)
        _measure_shape(state)
        state[SINCE] = WAIT


@njit(cache=True)
def _detect(state: np.ndarray) -> bool:
    """Follow the signal's steepness, and tell whether it peaked `WAIT` ticks ago (after Pan and Tompkins 1985)."""
    past, steepness = state[PAST:], 0
    for place in range(HISTORY - SLOPE_TICKS, HISTORY):
        steepness += abs(past[place] - past[place - 1])
    state[SINCE] = min(state[SINCE] + 1, LONGEST + WAIT)
    state[PEAK_AGE] = min(state[PEAK_AGE] + 1, WAIT)
    if state[SINCE] > LONGEST:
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
    """Compare the new interval with the usual one, and follow how irregular the intervals are.

    Where all are irregular, an early pulse means nothing. Frequent early pulses must not pass for that, be they every
    second one or come in runs. So the measure is a running median of the change from the nearer of two intervals.
    """
    outputs, interval, count = state[OUTPUTS:USUAL], (state[SINCE] - WAIT) << INTERVAL_BITS, state[PULSES] - 1
    if count <= 1:
        state[INTERVAL], state[LAST], state[BEFORE_LAST], state[UNREST] = interval, interval, interval, 0
    outputs[PULSE] = TOP // 4
    # From a fifth early on, all are alike. Otherwise a network takes the earliest for the kind that usually is.
    outputs[EARLY] = _limited(_contrast(state[INTERVAL], interval) * 8 * TOP // ONE)
    outputs[IRREGULAR] = _limited(state[UNREST] * 12 * TOP // ONE)
    change = min(abs(_contrast(interval, state[LAST])), abs(_contrast(interval, state[BEFORE_LAST])), ONE // 12)
    state[UNREST] += np.sign(change - state[UNREST])
    state[INTERVAL] += (interval - state[INTERVAL]) // min(max(count, 1), 32)
    state[LAST], state[BEFORE_LAST] = interval, state[LAST]


@njit(cache=True)
def _measure_shape(state: np.ndarray) -> None:
    """Compare the new pulse with the usual shape, at the place where they agree best, and add it to that shape."""
    outputs, usual, shape, count = state[OUTPUTS:USUAL], state[USUAL:NEW], state[NEW:PAST], state[PULSES]
    if count == 1:
        _cut_shape(state, SHIFTS // 2)
        for place in range(SHAPE):
            usual[place] = shape[place]
    best, least = 0, ONE
    for shift in range(SHIFTS):
        _cut_shape(state, shift)
        distance = _distance(shape, usual)
        if distance < least:
            best, least = shift, distance
    _cut_shape(state, best)
    outputs[UNLIKE] = _limited(least * 3 * TOP // (2 * ONE))
    outputs[WIDER] = _limited(_contrast(_width(shape), _width(usual)) * 3 * TOP // ONE)
    if count > 4 and outputs[EARLY] >= 3 * TOP // 8:  # it may be an odd one, even where every second pulse is early
        return
    size = max(_area(usual) // SHAPE, 1) << FINE
    for place in range(SHAPE):
        change = shape[place] - usual[place]
        if count > 4:  # so that an odd pulse moves it little
            change = min(max(change, -size), size)
        usual[place] += change // min(count, 16)


@njit(cache=True)
def _cut_shape(state: np.ndarray, shift: int) -> None:
    """Make the new shape from the samples around the pulse, less their mean."""
    first, total = PAST + HISTORY - SHAPE_END - shift - SHAPE, 0
    for place in range(SHAPE):
        total += state[first + place] << FINE
    for place in range(SHAPE):
        state[NEW + place] = (state[first + place] << FINE) - total // SHAPE


@njit(cache=True)
def _area(shape: np.ndarray) -> int:
    total = 0
    for value in shape:
        total += abs(value)
    return total >> FINE


@njit(cache=True)
def _distance(shape: np.ndarray, other: np.ndarray) -> int:
    """Return how far two shapes differ, from 0 to `ONE`."""
    total = 0
    for place in range(SHAPE):
        total += abs(shape[place] - other[place])
    return (total >> FINE) * ONE // (_area(shape) + _area(other) + 1)


@njit(cache=True)
def _width(shape: np.ndarray) -> int:
    """Return a shape's area over the way that it goes up and down."""
    way = 0
    for place in range(1, SHAPE):
        way += abs(shape[place] - shape[place - 1])
    return _area(shape) * ONE // ((way >> FINE) + 1)


@njit(cache=True)
def _contrast(first: int, second: int) -> int:
    """Return about half the logarithm of the ratio of two sizes, from −`ONE` to `ONE`."""
    return (first - second) * ONE // (first + second + 1)


@njit(cache=True)
def _limited(level: int) -> int:
    return min(max(level, -TOP), TOP)
