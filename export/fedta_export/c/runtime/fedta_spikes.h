/* Spikes as bits, 32 in a word. Work follows the spikes: a silent word costs one test. */
#ifndef FEDTA_SPIKES_H
#define FEDTA_SPIKES_H

#include "fedta_base.h"

#define FEDTA_WORDS(bits) (((bits) + 31) / 32)

/* Takes one message: a spike, whose value is 1, or a count or level of the input, which is never 0. */
typedef void fedta_receiver(void *state, size_t source, int32_t value);

/* Return the position of the lowest bit that is set, by de Bruijn's sequence. */
FEDTA_INLINE size_t fedta_lowest_bit(uint32_t word)
{
    static const uint8_t positions[32] = {0,  1,  28, 2,  29, 14, 24, 3, 30, 22, 20, 15, 25, 17, 4,  8,
                                          31, 27, 13, 23, 21, 19, 16, 7, 26, 12, 18, 6,  11, 5,  10, 9};
    return positions[(uint32_t)((word & (0 - word)) * UINT32_C(0x077CB531)) >> 27];
}

FEDTA_INLINE int fedta_has_bit(const uint32_t *bits, size_t index)
{
    return (int)(bits[index / 32] >> index % 32 & 1);
}

FEDTA_INLINE void fedta_set_bit(uint32_t *bits, size_t index)
{
    bits[index / 32] |= UINT32_C(1) << index % 32;
}

/* Send a message for each of `size` bits that is set, with the sources numbered from `first`. Without `values`, the
 * messages are spikes. */
FEDTA_INLINE void fedta_send(const uint32_t *bits, const int32_t *values, size_t size, size_t first,
                             fedta_receiver *receive, void *state)
{
    for (size_t word = 0; word < FEDTA_WORDS(size); word++) {
        for (uint32_t left = bits[word]; left; left &= left - 1) {
            size_t source = 32 * word + fedta_lowest_bit(left);
            int32_t value = values ? values[source] : 1;
            if (value) receive(state, first + source, value);
        }
    }
}

/* Send 1 for each neuron that has begun to fire since `before`, and -1 for each that has stopped.
 *
 * A reset-free neuron fires in long runs. So a receiver that keeps its sums has less to add for the changes than for
 * the spikes. */
FEDTA_INLINE void fedta_send_changes(const uint32_t *bits, uint32_t *before, size_t size, fedta_receiver *receive,
                                     void *state)
{
    for (size_t word = 0; word < FEDTA_WORDS(size); word++) {
        uint32_t firing = bits[word], changed = firing ^ before[word];
        before[word] = firing;
        for (; changed; changed &= changed - 1) {
            size_t bit = fedta_lowest_bit(changed);
            receive(state, 32 * word + bit, (firing >> bit & 1) ? 1 : -1);
        }
    }
}

#endif
