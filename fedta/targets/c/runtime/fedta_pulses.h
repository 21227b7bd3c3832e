/* Finding the pulses of a signal such as an ECG, and measuring how each differs from the usual one.
 * Its twin in Python is fedta.encoders.pulses, which gives the reasons. All times are in ticks of 10 ms. */
#ifndef FEDTA_PULSES_H
#define FEDTA_PULSES_H

#include "fedta_hops.h"

enum { FEDTA_IS_PULSE, FEDTA_EARLY, FEDTA_UNLIKE, FEDTA_WIDER, FEDTA_IRREGULAR, FEDTA_PULSE_CHANNELS };

enum {
    FEDTA_PULSE_TOP = 64,  /* the largest output */
    FEDTA_PULSE_SHOWN = 10, /* for so long a pulse's measures are sent */
    FEDTA_SLOPE_TICKS = 8, /* over which the steepness is summed */
    FEDTA_PULSE_WAIT = 9,  /* a peak of the steepness is a pulse if no higher one follows so soon */
    FEDTA_REFRACTORY = 20,
    FEDTA_ECHO = 36,              /* until then a pulse must be steeper */
    FEDTA_LONGEST_INTERVAL = 300, /* a longer one counts as this, and lowers the threshold */
    FEDTA_SHAPE = 16,             /* a shape's length */
    FEDTA_SHAPE_END = 2,          /* the least time from its end to now */
    FEDTA_SHAPE_SHIFTS = 5,       /* the places that are tried for it */
    FEDTA_PULSE_HISTORY = 32,
    FEDTA_FINE = 4,       /* the bits after the point of the running means */
    FEDTA_RATIO_BITS = 8, /* likewise, of a ratio or an interval */
    FEDTA_RATIO_ONE = 1 << FEDTA_RATIO_BITS
};

/* The state is these numbers, and then the last outputs, the usual and the new shape, and the last samples. */
enum {
    FEDTA_HAS_TICKED, FEDTA_PULSES, FEDTA_SINCE, FEDTA_STEEPEST, FEDTA_STEEPEST_AGE, FEDTA_PULSE_HEIGHT,
    FEDTA_INTERVAL, FEDTA_LAST_INTERVAL, FEDTA_EARLIER_INTERVAL, FEDTA_UNREST, FEDTA_MEASURES,
    FEDTA_USUAL_SHAPE = FEDTA_MEASURES + FEDTA_PULSE_CHANNELS,
    FEDTA_NEW_SHAPE = FEDTA_USUAL_SHAPE + FEDTA_SHAPE,
    FEDTA_PAST = FEDTA_NEW_SHAPE + FEDTA_SHAPE
};

FEDTA_INLINE int32_t fedta_lesser(int32_t first, int32_t second)
{
    return first < second ? first : second;
}

FEDTA_INLINE int32_t fedta_greater(int32_t first, int32_t second)
{
    return first > second ? first : second;
}

FEDTA_INLINE int32_t fedta_magnitude(int32_t number)
{
    return number < 0 ? -number : number;
}

FEDTA_INLINE int32_t fedta_within(int32_t number, int32_t limit)
{
    return fedta_lesser(fedta_greater(number, -limit), limit);
}

/* Divide by a positive number, and round down. */
static inline int32_t fedta_floor_divide(int64_t number, int32_t divisor)
{
    return (int32_t)(number < 0 ? ~(~(uint64_t)number / (uint32_t)divisor) : (uint64_t)number / (uint32_t)divisor);
}

/* Return about half the logarithm of the ratio of two sizes. */
static inline int32_t fedta_contrast(int32_t first, int32_t second)
{
    return fedta_floor_divide((int64_t)(first - second) * FEDTA_RATIO_ONE, first + second + 1);
}

/* Return the output for a ratio, which reaches its limit at `1 / factor`. */
FEDTA_INLINE int32_t fedta_pulse_output(int32_t ratio, int32_t factor)
{
    return fedta_within(ratio * factor * FEDTA_PULSE_TOP >> FEDTA_RATIO_BITS, FEDTA_PULSE_TOP);
}

/* Return the sum of the distances between two runs of numbers. */
static inline int32_t fedta_distances(const int32_t *first, const int32_t *second, int count)
{
    int32_t total = 0;
    while (count--) {
        total += fedta_magnitude(first[count] - second[count]);
    }
    return total;
}

static inline int32_t fedta_shape_area(const int32_t *shape)
{
    int32_t total = 0;
    int place;
    for (place = 0; place < FEDTA_SHAPE; place++) {
        total += fedta_magnitude(shape[place]);
    }
    return total >> FEDTA_FINE;
}

/* Return a shape's area over the way that it goes up and down. */
static inline int32_t fedta_shape_width(const int32_t *shape)
{
    const int32_t way = fedta_distances(shape, shape + 1, FEDTA_SHAPE - 1) >> FEDTA_FINE;
    return fedta_shape_area(shape) * FEDTA_RATIO_ONE / (way + 1);
}

/* Make the new shape from the samples around the pulse, less their mean. */
static inline void fedta_cut_shape(int32_t *state, int shift)
{
    const int32_t *samples = state + FEDTA_PAST + FEDTA_PULSE_HISTORY - FEDTA_SHAPE_END - shift - FEDTA_SHAPE;
    int32_t total = 0;
    int place;
    for (place = 0; place < FEDTA_SHAPE; place++) {
        total += samples[place] * (1 << FEDTA_FINE);
    }
    for (place = 0; place < FEDTA_SHAPE; place++) {
        state[FEDTA_NEW_SHAPE + place] = samples[place] * (1 << FEDTA_FINE) - total / FEDTA_SHAPE;
    }
}

/* Follow the signal's steepness, and tell whether it peaked FEDTA_PULSE_WAIT ticks ago. */
static inline int fedta_detect_pulse(int32_t *state)
{
    const int32_t *recent = state + FEDTA_PAST + FEDTA_PULSE_HISTORY - FEDTA_SLOPE_TICKS;
    const int32_t steepness = fedta_distances(recent, recent - 1, FEDTA_SLOPE_TICKS);
    const int32_t since = fedta_lesser(state[FEDTA_SINCE] + 1, FEDTA_LONGEST_INTERVAL + FEDTA_PULSE_WAIT);
    const int32_t sixteenths = since <= FEDTA_ECHO ? 10 : 7; /* of the usual height */
    int32_t *usual = state + FEDTA_PULSE_HEIGHT, threshold, height;
    state[FEDTA_SINCE] = since;
    state[FEDTA_STEEPEST_AGE] = fedta_lesser(state[FEDTA_STEEPEST_AGE] + 1, FEDTA_PULSE_WAIT);
    if (since > FEDTA_LONGEST_INTERVAL) {
        *usual -= *usual >> 7;
    }
    threshold = fedta_greater(state[FEDTA_STEEPEST], *usual * sixteenths >> (4 + FEDTA_FINE));
    if (since > FEDTA_REFRACTORY && steepness > threshold) {
        state[FEDTA_STEEPEST] = steepness;
        state[FEDTA_STEEPEST_AGE] = 0;
    }
    if (!state[FEDTA_STEEPEST] || state[FEDTA_STEEPEST_AGE] < FEDTA_PULSE_WAIT) {
        return 0;
    }
    height = state[FEDTA_STEEPEST] << FEDTA_FINE;
    if (state[FEDTA_PULSES] >= 8) {
        height = fedta_lesser(height, 2 * *usual + (1 << FEDTA_FINE));
    } else if (height > 4 * *usual) { /* what came before was noise, or a smaller wave */
        state[FEDTA_PULSES] = 0;
    }
    state[FEDTA_PULSES] = fedta_lesser(state[FEDTA_PULSES] + 1, 255);
    *usual += fedta_floor_divide(height - *usual, fedta_lesser(state[FEDTA_PULSES], 8));
    state[FEDTA_STEEPEST] = 0;
    return 1;
}

/* Compare the new interval with the usual one, and follow how irregular the intervals are. */
static inline void fedta_measure_interval(int32_t *state)
{
    const int32_t interval = (state[FEDTA_SINCE] - FEDTA_PULSE_WAIT) << FEDTA_RATIO_BITS;
    const int32_t count = state[FEDTA_PULSES] - 1;
    int32_t *outputs = state + FEDTA_MEASURES, change;
    if (count <= 1) {
        state[FEDTA_INTERVAL] = state[FEDTA_LAST_INTERVAL] = state[FEDTA_EARLIER_INTERVAL] = interval;
        state[FEDTA_UNREST] = 0;
    }
    outputs[FEDTA_IS_PULSE] = FEDTA_PULSE_TOP / 4;
    outputs[FEDTA_EARLY] = fedta_pulse_output(fedta_contrast(state[FEDTA_INTERVAL], interval), 8);
    outputs[FEDTA_IRREGULAR] = fedta_pulse_output(state[FEDTA_UNREST], 12);
    change = fedta_lesser(fedta_magnitude(fedta_contrast(interval, state[FEDTA_LAST_INTERVAL])),
                          fedta_magnitude(fedta_contrast(interval, state[FEDTA_EARLIER_INTERVAL])));
    state[FEDTA_UNREST] += fedta_within(fedta_lesser(change, FEDTA_RATIO_ONE / 12) - state[FEDTA_UNREST], 1);
    state[FEDTA_INTERVAL] +=
        fedta_floor_divide(interval - state[FEDTA_INTERVAL], fedta_lesser(fedta_greater(count, 1), 32));
    state[FEDTA_EARLIER_INTERVAL] = state[FEDTA_LAST_INTERVAL];
    state[FEDTA_LAST_INTERVAL] = interval;
}

/* Compare the new pulse with the usual shape, at the place where they agree best, and add it to that shape. */
static inline void fedta_measure_shape(int32_t *state)
{
    const int32_t count = state[FEDTA_PULSES], *shape = state + FEDTA_NEW_SHAPE;
    int32_t *outputs = state + FEDTA_MEASURES, *usual = state + FEDTA_USUAL_SHAPE, least = FEDTA_RATIO_ONE, limit;
    int shift, place, best = 0;
    if (count == 1) {
        fedta_cut_shape(state, FEDTA_SHAPE_SHIFTS / 2);
        memcpy(usual, shape, FEDTA_SHAPE * sizeof *usual);
    }
    for (shift = 0; shift < FEDTA_SHAPE_SHIFTS; shift++) {
        int32_t distance;
        fedta_cut_shape(state, shift);
        distance = (fedta_distances(shape, usual, FEDTA_SHAPE) >> FEDTA_FINE) * FEDTA_RATIO_ONE /
                   (fedta_shape_area(shape) + fedta_shape_area(usual) + 1);
        if (distance < least) {
            best = shift;
            least = distance;
        }
    }
    fedta_cut_shape(state, best);
    outputs[FEDTA_UNLIKE] = fedta_lesser(least * 3 * FEDTA_PULSE_TOP / (2 * FEDTA_RATIO_ONE), FEDTA_PULSE_TOP);
    outputs[FEDTA_WIDER] = fedta_pulse_output(fedta_contrast(fedta_shape_width(shape), fedta_shape_width(usual)), 3);
    if (count > 4 && outputs[FEDTA_EARLY] >= 3 * FEDTA_PULSE_TOP / 8) { /* it may be an odd one */
        return;
    }
    /* Once there is a usual shape, an odd pulse moves it little. */
    limit = count > 4 ? fedta_greater(fedta_shape_area(usual) / FEDTA_SHAPE, 1) << FEDTA_FINE : INT32_MAX;
    for (place = 0; place < FEDTA_SHAPE; place++) {
        usual[place] += fedta_floor_divide(fedta_within(shape[place] - usual[place], limit), fedta_lesser(count, 16));
    }
}

/* Take the signal's level for the next tick, and tell whether a pulse is found. The state starts as zeros. */
static inline int fedta_pulse_tick(int32_t *state, int32_t level)
{
    int32_t *past = state + FEDTA_PAST;
    int place;
    if (!state[FEDTA_HAS_TICKED]) {
        state[FEDTA_HAS_TICKED] = 1;
        state[FEDTA_SINCE] = FEDTA_LONGEST_INTERVAL;
        for (place = 0; place < FEDTA_PULSE_HISTORY; place++) {
            past[place] = level;
        }
    }
    for (place = 1; place < FEDTA_PULSE_HISTORY; place++) {
        past[place - 1] = past[place];
    }
    past[FEDTA_PULSE_HISTORY - 1] = level;
    if (!fedta_detect_pulse(state)) {
        return 0;
    }
    fedta_measure_interval(state);
    fedta_measure_shape(state);
    state[FEDTA_SINCE] = FEDTA_PULSE_WAIT;
    return 1;
}

/* Tell whether the time step that has just ended is the nearest to the end of a pulse's window, which lies `wait_ns`
 * after the tick in which it was found. Bit n of `waiting` marks a pulse that was found n ticks ago. */
FEDTA_INLINE int fedta_ends_pulse_window(const fedta_hops *hops, const int64_t *times, int32_t wait_ns,
                                         uint64_t *waiting)
{
    const int32_t ahead_ns = (int32_t)(times[FEDTA_HOP_END] - times[FEDTA_STEP_START] - hops->step_ns / 2) + wait_ns;
    const uint32_t age = ahead_ns > 0 ? ((uint32_t)ahead_ns - 1) / hops->hop_ns + 1 : 0;
    const uint64_t due = *waiting >> age << age;
    *waiting ^= due;
    return due != 0;
}

/* Set a frame's channels to the measures of the last pulse if that is recent, and else to 0. */
static inline void fedta_pulse_levels(const int32_t *state, int16_t *levels)
{
    const int shown = state[FEDTA_PULSES] && state[FEDTA_SINCE] < FEDTA_PULSE_WAIT + FEDTA_PULSE_SHOWN;
    int channel;
    for (channel = 0; channel < FEDTA_PULSE_CHANNELS; channel++) {
        levels[channel] = (int16_t)(shown ? state[FEDTA_MEASURES + channel] * (1 << FEDTA_FRAME_BITS) : 0);
    }
}

#endif
