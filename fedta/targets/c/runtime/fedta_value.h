/* The encoder "value": each column's mean over a time step, where a signal is a straight line between its samples.
 * Its twin in Python is fedta.encoders.means.step_levels. */
#ifndef FEDTA_VALUE_H
#define FEDTA_VALUE_H

#include "fedta_samples.h"

#define FEDTA_TOP_LEVEL 127
#define FEDTA_NEAR_A_HALF 128
#define FEDTA_LEVEL_BITS 12 /* after the point, in the size of a level */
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

/* Add twice the area under the line from `left` to the next sample. A missing sample repeats the one before it. */
FEDTA_INLINE void fedta_add_area(int64_t *area, int32_t *left, int32_t sample, int32_t ticks)
{
    if (sample == FEDTA_MISSING) {
        sample = *left;
    }
    *area += (int64_t)(*left + sample) * ticks;
    *left = sample;
}

/* The level that is nearest to the mean over so many ticks. A half goes to the even one. */
FEDTA_APART int8_t fedta_exact_level(int64_t area, int64_t level_size, int32_t ticks)
{
    const int64_t divisor = level_size * ticks >> (FEDTA_LEVEL_BITS - 1);
    int64_t rest = area < 0 ? -area : area;
    int level = 0;
    for (int bit = 64; bit; bit /= 2) {
        if (rest >= bit * divisor) {
            rest -= bit * divisor;
            level += bit;
        }
    }
    if (level < FEDTA_TOP_LEVEL && 2 * rest + level % 2 > divisor) {
        level++;
    }
    return (int8_t)(area < 0 ? -level : level);
}

/* The same by one product, or FEDTA_NEAR_A_HALF where that cannot tell. Without its lowest `dropped` bits, the area
 * times the reciprocal is the level with 48 bits after the point, and the 16 that are kept are off by less than 2. */
FEDTA_INLINE int32_t fedta_quick_level(int64_t area, int dropped, int32_t reciprocal)
{
    int32_t level = (int32_t)((int64_t)(int32_t)(area >> dropped) * reciprocal >> 32) + INT32_C(0x8004);
    if (!(level & 0xFFF8)) {
        return FEDTA_NEAR_A_HALF;
    }
    level >>= 16;
    return level > FEDTA_TOP_LEVEL ? FEDTA_TOP_LEVEL : level < -FEDTA_TOP_LEVEL ? -FEDTA_TOP_LEVEL : level;
}

#endif
