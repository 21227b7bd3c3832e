/* The encoder "value": each column's mean over a time step, where a signal is a straight line between its samples.
 * Its twin in Python is fedta.encoders.means.step_levels. */
#ifndef FEDTA_VALUE_H
#define FEDTA_VALUE_H

#include "fedta_base.h"

#define FEDTA_TOP_LEVEL 127
#define FEDTA_SHARE_BITS 30

/* The share of a span that a part of it is. */
static inline int32_t fedta_share(uint64_t part, uint64_t span)
{
    while (span >> 32) {
        part >>= 1;
        span >>= 1;
    }
    return (int32_t)((part << FEDTA_SHARE_BITS) / span);
}

/* The value that lies this share of the way from one sample to the next. */
FEDTA_INLINE int32_t fedta_between(int32_t from, int32_t to, int32_t share)
{
    const int64_t moved = (int64_t)(to - from) * share + (INT32_C(1) << (FEDTA_SHARE_BITS - 1));
    return from + (int32_t)(moved >> FEDTA_SHARE_BITS);
}

/* The level that is nearest to total / divisor, with a half going to the even one. Without its lowest `dropped` bits
 * the divisor has at most 24, so a division of 32 bits comes close, and is far quicker than one of 64. */
FEDTA_INLINE int8_t fedta_nearest_level(int64_t total, int64_t divisor, int dropped)
{
    int64_t rest = total < 0 ? -total : total;
    int32_t level = FEDTA_TOP_LEVEL;
    if (rest < FEDTA_TOP_LEVEL * divisor) {
        level = (int32_t)((uint32_t)(rest >> dropped) / ((uint32_t)(divisor >> dropped) + 1));
        rest = 2 * (rest - level * divisor);
        while (rest + (level & 1) > divisor) {
            rest -= 2 * divisor;
            level++;
        }
    }
    return (int8_t)(total < 0 ? -level : level);
}

#endif
