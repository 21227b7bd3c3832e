/* From frames of levels, one for each hop, to the mean of each time step. Hops and time steps may have any lengths.
 * Its twin in Python is fedta.encoders.means.held_means. */
#ifndef FEDTA_HOPS_H
#define FEDTA_HOPS_H

#include "fedta_base.h"

#define FEDTA_FRAME_BITS 8 /* after the point, in the levels of a frame */
#define FEDTA_TOP_FRAME_LEVEL (127 << FEDTA_FRAME_BITS)
#define FEDTA_LEVEL_BIAS INT32_C(0x8000) /* makes a level positive, so that a division rounds down */

typedef struct {
    int64_t step_ns;
    int64_t first_ns;         /* before which no frame can be measured */
    uint32_t hop_ns, unit_ns; /* the unit divides both the hop and the time step */
    int32_t channels;
    int words; /* of 32 bits in a channel's total */
} fedta_hops;

/* The indices of the state, which is in nanoseconds but for the last. */
enum {
    FEDTA_DUE,        /* nothing can be done until the next row is as late as this */
    FEDTA_HOP_END,    /* of the present frame */
    FEDTA_STEP_START, /* of the time step that is being summed */
    FEDTA_SUMMED,
    FEDTA_ENDING,
    FEDTA_HOP_STATE
};
enum { FEDTA_GOES_ON, FEDTA_ENDS_STREAM, FEDTA_ENDS_WHOLE };
enum { FEDTA_NO_STEP, FEDTA_HAS_STEP, FEDTA_NEEDS_FRAME };

/* Return the nearest level that a frame can hold. */
FEDTA_INLINE int16_t fedta_clipped_level(int64_t level)
{
    if (level > FEDTA_TOP_FRAME_LEVEL || level < -FEDTA_TOP_FRAME_LEVEL) {
        return level > 0 ? FEDTA_TOP_FRAME_LEVEL : -FEDTA_TOP_FRAME_LEVEL;
    }
    return (int16_t)level;
}

FEDTA_INLINE uint64_t fedta_hop_total(const fedta_hops *hops, const uint32_t *total)
{
    return hops->words == 1 ? total[0] : (uint64_t)total[1] << 32 | total[0];
}

/* Add the frame to the totals, for so many units. */
FEDTA_INLINE void fedta_add_frame(const fedta_hops *hops, const int16_t *frame, uint32_t units, uint32_t *total)
{
    int32_t channel;
    for (channel = 0; channel < hops->channels; channel++, total += hops->words) {
        const uint32_t level = (uint32_t)(frame[channel] + FEDTA_LEVEL_BIAS);
        if (hops->words == 1) {
            total[0] += level * units;
        } else {
            const uint64_t sum = fedta_hop_total(hops, total) + (uint64_t)level * units;
            total[0] = (uint32_t)sum;
            total[1] = (uint32_t)(sum >> 32);
        }
    }
}

/* Round a mean level, with its bias, to what the network takes. A half goes up. */
FEDTA_INLINE int8_t fedta_step_level(uint32_t mean)
{
    return (int8_t)(((int32_t)mean - FEDTA_LEVEL_BIAS + (1 << (FEDTA_FRAME_BITS - 1))) >> FEDTA_FRAME_BITS);
}

/* Set the means of a time step, and clear the totals. */
FEDTA_INLINE void fedta_end_step(const fedta_hops *hops, uint32_t *total, int8_t *step)
{
    const uint64_t units = (uint64_t)hops->step_ns / hops->unit_ns;
    int32_t channel;
    for (channel = 0; channel < hops->channels; channel++, total += hops->words) {
        const uint64_t sum = fedta_hop_total(hops, total);
        step[channel] = fedta_step_level(hops->words == 1 ? (uint32_t)sum / (uint32_t)units : (uint32_t)(sum / units));
        total[0] = total[hops->words - 1] = 0;
    }
}

/* End a recording within a time step. The frame holds from where the totals end. */
FEDTA_INLINE void fedta_end_partial_step(const fedta_hops *hops, const int64_t *state, int64_t end_ns,
                                         const int16_t *frame, const uint32_t *total, int8_t *step)
{
    const uint64_t rest_ns = (uint64_t)(end_ns - state[FEDTA_SUMMED]);
    const uint64_t all_ns = (uint64_t)(end_ns - state[FEDTA_STEP_START]);
    int32_t channel;
    for (channel = 0; channel < hops->channels; channel++, total += hops->words) {
        const uint64_t rest = (uint64_t)(frame[channel] + FEDTA_LEVEL_BIAS) * rest_ns;
        step[channel] = fedta_step_level((uint32_t)((fedta_hop_total(hops, total) * hops->unit_ns + rest) / all_ns));
    }
}

/* Go on towards the next time step. The next row is to come at `next_ns`, and if none does, the recording ends at
 * `end_ns`. After FEDTA_NEEDS_FRAME, measure the hop that ends at state[FEDTA_HOP_END], and call this again. */
FEDTA_INLINE int fedta_next_step(const fedta_hops *hops, int64_t *state, int64_t next_ns, int64_t end_ns,
                                 const int16_t *frame, uint32_t *totals, int8_t *step)
{
    const int64_t step_end_ns = state[FEDTA_STEP_START] + hops->step_ns;
    const int64_t until_ns = state[FEDTA_HOP_END] < step_end_ns ? state[FEDTA_HOP_END] : step_end_ns;
    if (until_ns <= end_ns) {
        if (until_ns > state[FEDTA_SUMMED]) {
            fedta_add_frame(hops, frame, (uint32_t)(until_ns - state[FEDTA_SUMMED]) / hops->unit_ns, totals);
            state[FEDTA_SUMMED] = until_ns;
        }
        if (until_ns == step_end_ns) {
            fedta_end_step(hops, totals, step);
            state[FEDTA_STEP_START] = step_end_ns;
            return FEDTA_HAS_STEP;
        }
        state[FEDTA_DUE] = until_ns + hops->hop_ns > hops->first_ns ? until_ns + hops->hop_ns : hops->first_ns;
        if (state[FEDTA_ENDING] ? until_ns < end_ns : next_ns >= state[FEDTA_DUE]) {
            state[FEDTA_HOP_END] += hops->hop_ns;
            state[FEDTA_DUE] = 0;
            return FEDTA_NEEDS_FRAME;
        }
    }
    if (state[FEDTA_ENDING] == FEDTA_ENDS_WHOLE && end_ns > state[FEDTA_STEP_START]) {
        fedta_end_partial_step(hops, state, end_ns, frame, totals, step);
        state[FEDTA_DUE] = INT64_MAX;
        return FEDTA_HAS_STEP;
    }
    return FEDTA_NO_STEP;
}

/* Let the rest of a recording be measured. A whole one ends with its last partial step. */
FEDTA_INLINE void fedta_end_hops(int64_t *state, int whole)
{
    state[FEDTA_ENDING] = whole ? FEDTA_ENDS_WHOLE : FEDTA_ENDS_STREAM;
    state[FEDTA_DUE] = 0;
}

#endif
