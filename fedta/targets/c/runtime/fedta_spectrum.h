/* The log power of a frame in bands of frequency. Its twin in Python is fedta.encoders.fixed_point.
 *
 * A log power is log2 of a power, with 12 bits after the point. A shift to the right rounds down. */
#ifndef FEDTA_SPECTRUM_H
#define FEDTA_SPECTRUM_H

#include "fedta_hops.h"
#include "fedta_hann.h"

#define FEDTA_SAMPLE_BITS 30
#define FEDTA_LOG_BITS 12
#define FEDTA_GAIN_BITS 16

/* The FFT of one length of frame, and the bands that have this length. */
typedef struct {
    fedta_hann window;
    const uint16_t *sines;   /* a quarter of a cycle of the largest FFT */
    const uint16_t *bands;   /* for each: its number, its first bin, and how many bins it has */
    const uint16_t *weights; /* of those bins, band after band */
    int32_t band_count, quarter; /* the last index of `sines` */
    int bits;                    /* of its size */
} fedta_transform;

/* The tables for log powers, and what turns one into a level. */
typedef struct {
    const uint16_t *log2; /* of the eight bits after a number's highest */
    const uint16_t *sums; /* what a smaller power adds to a log power, by their distance */
    int32_t sum_count, floor, gain;
} fedta_logs;

static inline int fedta_bit_length(uint32_t number)
{
#if defined(__ARM_FEATURE_CLZ) && defined(__GNUC__)
    return number ? 32 - __builtin_clz(number) : 0;
#else
    int bits = 0, step;
    for (step = 16; step; step >>= 1) {
        if (number >> step) {
            number >>= step;
            bits += step;
        }
    }
    return bits + (int)number;
#endif
}

/* Put a frame into `parts` without its mean, windowed, and as large as the FFT allows. Return the bits that it grew by.
 * Two samples make a complex number, and those go in bit-reversed order. */
FEDTA_INLINE int fedta_prepare(const fedta_transform *transform, fedta_frame frame, int32_t *parts)
{
    const fedta_hann *window = &transform->window;
    const int32_t size = INT32_C(1) << transform->bits;
    int32_t largest, place = 0;
    const int32_t mean = fedta_frame_mean(window, frame, &largest);
    const int grown = FEDTA_SAMPLE_BITS - fedta_bit_length((uint32_t)largest), down = grown < 0;
    const int32_t factor = INT32_C(1) << (grown + down);
    memset(parts, 0, (size_t)size * sizeof *parts);
    while (frame.left) {
        fedta_run run = fedta_next_run(window, &frame);
        do {
            const int32_t sample = (*run.sample++ - mean) * factor >> down;
            parts[place] = fedta_mixed(sample, window->half[run.index], 0, 0) >> (transform->bits + 1);
            run.index += run.stride;
            place ^= 1;
            if (!(place & 1)) { /* count on, with the carry going down */
                int32_t bit = size >> 1;
                while (!((place ^= bit) & bit) && bit > 2) {
                    bit >>= 1;
                }
            }
        } while (run.sample != run.end);
    }
    return grown;
}

FEDTA_INLINE void fedta_butterfly(int32_t *a, int32_t *b, int32_t real, int32_t imaginary)
{
    const int32_t old_real = a[0], old_imaginary = a[1];
    a[0] = old_real + real;
    a[1] = old_imaginary + imaginary;
    b[0] = old_real - real;
    b[1] = old_imaginary - imaginary;
}

/* Turn b clockwise by an angle before the butterfly. */
FEDTA_INLINE void fedta_turned_butterfly(int32_t *a, int32_t *b, int32_t cosine, int32_t sine)
{
    fedta_butterfly(a, b, fedta_mixed(b[0], cosine, b[1], sine), fedta_mixed(b[1], cosine, b[0], -sine));
}

/* Do a radix-2 FFT in place. Angles of nothing and of a quarter need no product, and any other shares its sine and
 * cosine with the one that is a quarter larger. */
FEDTA_INLINE void fedta_fft(const fedta_transform *transform, int32_t *parts)
{
    const int32_t size = INT32_C(1) << transform->bits, quarter = transform->quarter;
    int32_t *a, *const end = parts + size;
    int32_t half, offset, turn, stride = quarter;
    for (a = parts; a != end; a += 8) { /* the first two stages have no other angles */
        fedta_butterfly(a, a + 2, a[2], a[3]);
        fedta_butterfly(a + 4, a + 6, a[6], a[7]);
        fedta_butterfly(a, a + 4, a[4], a[5]);
        fedta_butterfly(a + 2, a + 6, a[7], -a[6]);
    }
    for (half = 4; 2 * half < size; half *= 2) { /* of the distance between a butterfly's two numbers */
        stride /= 2;
        for (a = parts; a != end; a += 4 * half) {
            fedta_butterfly(a, a + 2 * half, a[2 * half], a[2 * half + 1]);
            fedta_butterfly(a + half, a + 3 * half, a[3 * half + 1], -a[3 * half]);
            for (offset = 2, turn = stride; offset < half; offset += 2, turn += stride) {
                const int32_t sine = transform->sines[turn], cosine = transform->sines[quarter - turn];
                fedta_turned_butterfly(a + offset, a + offset + 2 * half, cosine, sine);
                fedta_turned_butterfly(a + offset + half, a + offset + 3 * half, -sine, cosine);
            }
        }
    }
}

/* Untangle twice the real frame's spectrum from that of its pairs of samples, and replace each bin by its power.
 * One rotation serves a bin and its mirror image about the middle one. */
FEDTA_INLINE void fedta_square(const fedta_transform *transform, int32_t *parts)
{
    const uint16_t *sines = transform->sines;
    const int32_t stride = transform->quarter >> (transform->bits - 2);
    int32_t turn, *a = parts, *b = parts + (INT32_C(1) << transform->bits);
    b[0] = a[0];
    b[1] = a[1];
    for (turn = 0; a <= b; a += 2, b -= 2, turn += stride) {
        const int32_t sine = sines[turn], cosine = sines[transform->quarter - turn];
        const int32_t real = a[0] + b[0], imaginary = a[1] - b[1], x = a[1] + b[1], y = b[0] - a[0];
        const int32_t odd_real = fedta_mixed(x, cosine, y, sine), odd_imaginary = fedta_mixed(y, cosine, x, -sine);
        fedta_store_power(a, real + odd_real, imaginary + odd_imaginary);
        fedta_store_power(b, real - odd_real, imaginary - odd_imaginary);
    }
}

/* Zero counts as one. */
static inline int32_t fedta_log2(const fedta_logs *logs, uint64_t power)
{
    const uint32_t high = (uint32_t)(power >> 32);
    const int whole = high ? 31 + fedta_bit_length(high) : fedta_bit_length((uint32_t)power | 1) - 1;
    const uint32_t leading = whole >= 8 ? (uint32_t)(power >> (whole - 8)) : (uint32_t)power << (8 - whole);
    return ((int32_t)whole << FEDTA_LOG_BITS) + logs->log2[leading & 0xFF];
}

/* Set the log power of each of a transform's bands in `found`, by its number. `parts` has the FFT's size + 2. */
static inline void fedta_log_powers(const fedta_transform *transform, const fedta_logs *logs, fedta_frame frame,
                                    int32_t *parts, int32_t *found)
{
    const uint16_t *band = transform->bands, *weight = transform->weights;
    const int32_t grown = fedta_prepare(transform, frame, parts);
    int32_t left;
    fedta_fft(transform, parts);
    fedta_square(transform, parts);
    for (left = transform->band_count; left; left--, band += 3) {
        const int32_t *power = parts + 2 * (int32_t)band[1];
        const uint16_t *end = weight + band[2];
        uint64_t total;
        fedta_products low = {0, 0};
        int32_t high = 0; /* all the powers of a frame add up to less than 2^44 */
        for (; weight < end; weight++, power += 2) {
            fedta_add_product(&low, power[0], *weight);
            high += power[1] * *weight;
        }
        total = ((uint64_t)high << FEDTA_POWER_SPLIT) + (uint64_t)fedta_sum_of_products(low);
        found[band[0]] = fedta_log2(logs, total) - grown * (INT32_C(2) << FEDTA_LOG_BITS);
    }
}

/* Return the log of the sum of two powers, from their logs. */
FEDTA_INLINE int32_t fedta_log_sum(const fedta_logs *logs, int32_t first, int32_t second)
{
    const int32_t larger = first > second ? first : second;
    const int32_t distance = (2 * larger - first - second) >> (FEDTA_LOG_BITS - 5);
    return distance < logs->sum_count ? larger + logs->sums[distance] : larger;
}

/* Return what a frame holds for a log power, to which that of the floor is added. */
FEDTA_INLINE int16_t fedta_band_level(const fedta_logs *logs, int32_t log_power)
{
    return fedta_clipped_level((int64_t)fedta_log_sum(logs, log_power, logs->floor) * logs->gain >> FEDTA_GAIN_BITS);
}

#endif
