/* The encoder "delta": an event whenever a signal has moved by a threshold since the last one. A height is the distance
 * from a column's first sample, in parts of a threshold. Its twin in Python is fedta.encoders.crossings. */
#ifndef FEDTA_DELTA_H
#define FEDTA_DELTA_H

#include "fedta_base.h"

#define FEDTA_THRESHOLD (INT64_C(1) << 16)
#define FEDTA_LEAP (10000 * FEDTA_THRESHOLD) /* from one sample to the next. That is a glitch, and sends no event */

/* The product has more than 64 bits, and is taken in halves. */
static inline int64_t fedta_height(int64_t distance, int64_t gain)
{
    const int64_t product = (distance >> 31) * gain + ((distance & 0x7FFFFFFF) * gain >> 31);
    return (product + (1 << 13)) >> 14;
}

/* The height from which thresholds are counted on the way from one sample to the next. */
static inline int64_t fedta_level_after_leap(int64_t level, int64_t from, int64_t to)
{
    if (to - from > FEDTA_LEAP || from - to > FEDTA_LEAP) {
        return (to + FEDTA_THRESHOLD / 2) & -FEDTA_THRESHOLD;
    }
    return level;
}

/* Move the level over the thresholds that a straight line crosses before a time, and return how many there are.
 * They count negative if it falls. The line takes `span` from one height to the other. */
static inline int32_t fedta_cross(int64_t *level, int64_t from, int64_t to, int64_t span, int64_t time)
{
    const int sign = to > from ? 1 : -1;
    const int64_t change = (to - from) * sign;
    int32_t count = 0;
    while ((to - *level) * sign >= FEDTA_THRESHOLD) {
        const int64_t part = (*level - from) * sign + FEDTA_THRESHOLD;
        if (time < span ? part * (span / change) + part * (span % change) / change >= time
                        : time == span && part == change) {
            break;
        }
        *level += sign * FEDTA_THRESHOLD;
        count += sign;
    }
    return count;
}

#endif
