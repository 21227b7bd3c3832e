/* Products of 32-bit values and 15-bit fractions, which are most of the work in a spectrum.
 *
 * A Cortex-M0 has no instruction for a product of 64 bits, and the library's is slow. With FEDTA_SHORT_PRODUCTS set
 * to 1, the same numbers are put together from products of 32 bits. */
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
#define FEDTA_POWER_SHIFT 14   /* makes room for a band's weights in 64 bits */
#define FEDTA_POWER_SPLIT 29   /* a power is its first word, plus its second shifted by this */

/* A sum of up to 2^16 products. It starts as zeros. */
typedef struct {
    int64_t high;
    uint32_t low;
} fedta_products;

/* Add value * fraction, for a value of about +-2^30 at most, and a fraction that is not negative. */
FEDTA_INLINE void fedta_add_product(fedta_products *sum, int32_t value, int32_t fraction)
{
#if FEDTA_SHORT_PRODUCTS
    const int32_t low = (value & 0x7FFF) * fraction;
    sum->high += (value >> 15) * fraction + (low >> 15);
    sum->low += (uint32_t)low & 0x7FFF;
#else
    sum->high += (int64_t)value * fraction;
#endif
}

FEDTA_INLINE int64_t fedta_sum_of_products(fedta_products sum)
{
    return FEDTA_SHORT_PRODUCTS ? (int64_t)(((uint64_t)sum.high << 15) + sum.low) : sum.high;
}

/* (x * a + y * b) >> 15, for x and y within +-2^30, and fractions a and b that are no longer than 1 as a vector. */
FEDTA_INLINE int32_t fedta_mixed(int32_t x, int32_t a, int32_t y, int32_t b)
{
#if FEDTA_SHORT_PRODUCTS
    return (x >> 15) * a + (y >> 15) * b + (((x & 0x7FFF) * a + (y & 0x7FFF) * b) >> 15);
#else
    return (int32_t)(((int64_t)x * a + (int64_t)y * b) >> FEDTA_FRACTION_BITS);
#endif
}

/* Store (x * x + y * y) >> FEDTA_POWER_SHIFT in two words, for a vector no longer than 2^30. */
FEDTA_INLINE void fedta_store_power(int32_t *words, int32_t x, int32_t y)
{
#if FEDTA_SHORT_PRODUCTS
    const int32_t x_high = x >> 15, x_low = x & 0x7FFF, y_high = y >> 15, y_low = y & 0x7FFF;
    const int32_t high = x_high * x_high + y_high * y_high, middle = x_high * x_low + y_high * y_low;
    words[0] = ((high & 0x1FFF) << 16) + ((middle & 0x7FFFFFF) << 2) + ((x_low * x_low + y_low * y_low) >> 14);
    words[1] = (high >> 13) + (middle >> 27);
#else
    const int64_t power = ((int64_t)x * x + (int64_t)y * y) >> FEDTA_POWER_SHIFT;
    words[0] = (int32_t)(power & ((INT32_C(1) << FEDTA_POWER_SPLIT) - 1));
    words[1] = (int32_t)(power >> FEDTA_POWER_SPLIT);
#endif
}

#endif
