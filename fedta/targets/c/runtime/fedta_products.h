/* Products of 32-bit values and 15-bit fractions, which are most of the work in a spectrum.
 *
 * A Cortex-M0 has no instruction for a product of 64 bits, and the library's is slow. With FEDTA_SHORT_PRODUCTS set to 1,
 * the same numbers are put together from products of 32 bits. */
#ifndef FEDTA_PRODUCTS_H
#define FEDTA_PRODUCTS_H

#include "fedta_base.h"

#ifndef FEDTA_SHORT_PRODUCTS
#if defined(__thumb__) && !defined(__thumb2__)
#define FEDTA_SHORT_PRODUCTS 1
#else
#define FEDTA_SHORT_PRODUCTS 0
#endif
#endif

#define FEDTA_FRACTION_BITS 15 /* so a fraction lies within +-2^15 */

/* value * fraction, for a value within +-2^30. */
FEDTA_INLINE int64_t fedta_product(int32_t value, int32_t fraction)
{
#if FEDTA_SHORT_PRODUCTS
    return (int64_t)((value >> 15) * fraction) * 0x8000 + (value & 0x7FFF) * fraction;
#else
    return (int64_t)value * fraction;
#endif
}

/* (x * a + y * b) >> 15, where the fractions a and b are no longer than 1 as a vector, and x and y lie within +-2^30. */
FEDTA_INLINE int32_t fedta_mixed(int32_t x, int32_t a, int32_t y, int32_t b)
{
#if FEDTA_SHORT_PRODUCTS
    return (x >> 15) * a + (y >> 15) * b + (((x & 0x7FFF) * a + (y & 0x7FFF) * b) >> 15);
#else
    return (int32_t)(((int64_t)x * a + (int64_t)y * b) >> FEDTA_FRACTION_BITS);
#endif
}

/* x * x + y * y, for x and y within +-2^30. */
FEDTA_INLINE uint64_t fedta_squares(int32_t x, int32_t y)
{
#if FEDTA_SHORT_PRODUCTS
    const uint32_t a = (uint32_t)(x < 0 ? -x : x), b = (uint32_t)(y < 0 ? -y : y);
    const uint32_t a_high = a >> 15, a_low = a & 0x7FFF, b_high = b >> 15, b_low = b & 0x7FFF;
    return ((uint64_t)(a_high * a_high + b_high * b_high) << 30) + ((uint64_t)(a_high * a_low + b_high * b_low) << 16) +
           (a_low * a_low + b_low * b_low);
#else
    return (uint64_t)((int64_t)x * x + (int64_t)y * y);
#endif
}

#endif
