/* From a raw sample to a whole number, floor(x * 2^shift) - offset, with no floating-point arithmetic.
 * Its twin in Python is fedta.encoders.scaling. */
#ifndef FEDTA_SAMPLES_H
#define FEDTA_SAMPLES_H

#include "fedta_base.h"

#define FEDTA_MISSING INT32_MIN /* in place of NaN or infinity */
#define FEDTA_WIDE_MISSING INT64_MIN
#define FEDTA_LIMIT INT32_C(0x3FFFFFFF) /* so that the sum of two samples has 32 bits */
#define FEDTA_WIDE_LIMIT (INT64_C(1) << 61)

/* A function that is not copied into its callers, since it is seldom needed or would deepen their stack. */
#if defined(__GNUC__)
#define FEDTA_APART static __attribute__((noinline, unused))
#else
#define FEDTA_APART static inline
#endif

typedef char fedta_floats_have_32_bits[sizeof(float) == 4 ? 1 : -1];

/* floor(number * 2^shift), up to the limit. */
static inline int64_t fedta_shifted(int64_t number, int shift)
{
    int64_t most;
    if (shift <= 0) {
        return number >> (shift < -63 ? 63 : -shift);
    }
    if (shift > 61) {
        shift = 61;
    }
    most = FEDTA_WIDE_LIMIT >> shift;
    if (number > most || number < -most) {
        return number > 0 ? FEDTA_WIDE_LIMIT : -FEDTA_WIDE_LIMIT;
    }
    return (int64_t)((uint64_t)number << shift);
}

/* A float is a whole number of 24 bits times a power of two. */
static inline int64_t fedta_from_float(const void *sample, int shift)
{
    uint32_t bits;
    int32_t number;
    int exponent;
    memcpy(&bits, sample, sizeof bits);
    exponent = (int)(bits >> 23 & 0xFF);
    if (exponent == 0xFF) {
        return FEDTA_WIDE_MISSING;
    }
    number = (int32_t)(bits & 0x7FFFFF);
    number += exponent ? INT32_C(0x800000) : number; /* the smallest floats have no leading one */
    if (bits >> 31) {
        number = -number;
    }
    return fedta_shifted(number, shift + exponent - 150);
}

static inline int64_t fedta_from_double(const double *sample, int shift)
{
    uint64_t bits = 0;
    int64_t number;
    int exponent;
    if (sizeof(double) == sizeof(float)) { /* as on AVR */
        return fedta_from_float(sample, shift);
    }
    memcpy(&bits, sample, sizeof *sample);
    exponent = (int)(bits >> 52 & 0x7FF);
    if (exponent == 0x7FF) {
        return FEDTA_WIDE_MISSING;
    }
    number = (int64_t)(bits & ((UINT64_C(1) << 52) - 1));
    number += exponent ? INT64_C(1) << 52 : number;
    return fedta_shifted(bits >> 63 ? -number : number, shift + exponent - 1075);
}

FEDTA_INLINE int64_t fedta_from_int32_t(const int32_t *sample, int shift)
{
    if (shift >= 0 && shift <= 30) {
        return (int64_t)*sample * (INT32_C(1) << shift);
    }
    return fedta_shifted(*sample, shift);
}

/* Sound of 16 bits has a full scale of 2^15, and not of 1. */
FEDTA_INLINE int64_t fedta_from_int16_t(const int16_t *sample, int shift)
{
    const int32_t number = *sample;
    return fedta_from_int32_t(&number, shift - 15);
}

/* Take the offset from what the functions above return, and keep 32 bits. */
FEDTA_INLINE int32_t fedta_narrow(int64_t scaled, int64_t offset)
{
    if (scaled == FEDTA_WIDE_MISSING) {
        return FEDTA_MISSING;
    }
    scaled -= offset;
    if ((uint64_t)(scaled + FEDTA_LIMIT) > 2 * (uint64_t)FEDTA_LIMIT) {
        return scaled > 0 ? FEDTA_LIMIT : -FEDTA_LIMIT;
    }
    return (int32_t)scaled;
}

FEDTA_APART int32_t fedta_narrow_any_float(const float *sample, int shift, int64_t offset)
{
    return fedta_narrow(fedta_from_float(sample, shift), offset);
}

/* The same, in a few instructions for the usual sample: one that, like the offset, is within half of the limit. */
FEDTA_INLINE int32_t fedta_narrow_float(const float *sample, int shift, int64_t offset)
{
    uint32_t bits, dropped;
    memcpy(&bits, sample, sizeof bits);
    dropped = (uint32_t)(155 - shift) - (bits >> 23 & 0xFF); /* from a number of 29 bits */
    if (dropped < 32 && shift > -100 && shift < 124 && offset < FEDTA_LIMIT / 2 && offset > -FEDTA_LIMIT / 2) {
        const int32_t number = (int32_t)((bits << 8 | UINT32_C(0x80000000)) >> 3), sign = (int32_t)bits >> 31;
        return (((number ^ sign) - sign) >> dropped) - (int32_t)offset;
    }
    return fedta_narrow_any_float(sample, shift, offset);
}

#endif
