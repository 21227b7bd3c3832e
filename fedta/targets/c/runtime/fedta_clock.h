/* The times of evenly spaced rows. Row n is at n / rate, rounded to a nanosecond, with a half going to the even one.
 *
 * A period is even_ns + rest / parts nanoseconds, where even_ns is even. The phase is the last row's exact time modulo
 * two nanoseconds, in such parts, and is 0 for the first row. No time is summed up, so none can overflow or drift. */
#ifndef FEDTA_CLOCK_H
#define FEDTA_CLOCK_H

#include "fedta_base.h"

FEDTA_INLINE int fedta_rounded_phase(uint32_t phase, uint32_t parts)
{
    return (2 * phase > parts) + (2 * phase >= 3 * parts);
}

/* Move on to the next row, and return the nanoseconds since the row before it. */
FEDTA_INLINE int64_t fedta_next_period(uint32_t *phase, int64_t even_ns, uint32_t rest, uint32_t parts)
{
    int more;
    if (parts == 1) {
        return even_ns + rest;
    }
    more = -fedta_rounded_phase(*phase, parts);
    *phase += rest;
    if (*phase >= 2 * parts) {
        *phase -= 2 * parts;
        more += 2;
    }
    return even_ns + more + fedta_rounded_phase(*phase, parts);
}

/* How long the last row lasts: the mean period, rounded. Where that is a tie, the last row's own rounding decides. */
FEDTA_INLINE int64_t fedta_last_period(uint32_t phase, int64_t even_ns, uint32_t rest, uint32_t parts)
{
    if (parts == 2 && phase % 2) {
        return even_ns + rest / 2 + phase / 2;
    }
    return even_ns + fedta_rounded_phase(rest, parts);
}

#endif
