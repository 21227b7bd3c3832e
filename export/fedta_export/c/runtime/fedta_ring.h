/* Messages that wait for their delay, as a ring with a row of bits for each time step. */
#ifndef FEDTA_RING_H
#define FEDTA_RING_H

#include "fedta_spikes.h"

typedef struct {
    size_t sources;
    size_t rows;     /* the longest delay, and one for the present */
    uint8_t *now;    /* the row of the present time step */
    uint32_t *bits;  /* [row][word] */
    int has_values;  /* whether the messages are more than spikes */
    int32_t *values; /* [row][source], valid where the bit is set */
} fedta_ring;

FEDTA_INLINE uint32_t *fedta_ring_bits(fedta_ring ring, size_t row)
{
    return ring.bits + row * FEDTA_WORDS(ring.sources);
}

/* Return the row that lies `steps` ahead of the present, which is at most once around. */
FEDTA_INLINE size_t fedta_ring_row(fedta_ring ring, size_t steps)
{
    size_t row = *ring.now + steps;
    return row < ring.rows ? row : row - ring.rows;
}

FEDTA_INLINE void fedta_ring_send(fedta_ring ring, size_t row, size_t first, fedta_receiver *receive, void *state)
{
    const int32_t *values = ring.has_values ? ring.values + row * ring.sources : NULL;
    fedta_send(fedta_ring_bits(ring, row), values, ring.sources, first, receive, state);
}

FEDTA_INLINE void fedta_ring_clear(fedta_ring ring, size_t row)
{
    memset(fedta_ring_bits(ring, row), 0, FEDTA_WORDS(ring.sources) * sizeof(uint32_t));
}

/* Store a message for the time step that is `delay` ahead. Values add up, and spikes do not. */
FEDTA_INLINE void fedta_ring_put(fedta_ring ring, size_t delay, size_t source, int32_t value)
{
    size_t row = fedta_ring_row(ring, delay);
    uint32_t *bits = fedta_ring_bits(ring, row);
    if (ring.has_values) {
        int32_t *sum = ring.values + row * ring.sources + source;
        *sum = fedta_has_bit(bits, source) ? (int32_t)((uint32_t)*sum + (uint32_t)value) : value;
    }
    fedta_set_bit(bits, source);
}

/* With one delay for each source, a message is put in the row of its arrival. Send those that arrive now. */
FEDTA_INLINE void fedta_ring_arrive(fedta_ring ring, fedta_receiver *receive, void *state)
{
    fedta_ring_send(ring, *ring.now, 0, receive, state);
    fedta_ring_clear(ring, *ring.now);
    *ring.now = (uint8_t)fedta_ring_row(ring, 1);
}

/* Do as fedta_ring_arrive does, for a ring of changes. Each turns its source on or off in `firing`. */
FEDTA_INLINE void fedta_ring_arrive_changes(fedta_ring ring, uint32_t *firing, fedta_receiver *receive, void *state)
{
    uint32_t *changes = fedta_ring_bits(ring, *ring.now);
    for (size_t word = 0; word < FEDTA_WORDS(ring.sources); word++) {
        changes[word] ^= firing[word];
    }
    fedta_send_changes(changes, firing, ring.sources, receive, state);
    fedta_ring_clear(ring, *ring.now);
    *ring.now = (uint8_t)fedta_ring_row(ring, 1);
}

/* With a delay for each synapse, the ring holds the past. Send all of it, as the sources [age][source]: each synapse
 * listens to the age that is its delay. */
FEDTA_INLINE void fedta_ring_replay(fedta_ring ring, fedta_receiver *receive, void *state)
{
    for (size_t age = 0; age < ring.rows; age++) {
        fedta_ring_send(ring, fedta_ring_row(ring, ring.rows - age), age * ring.sources, receive, state);
    }
    *ring.now = (uint8_t)fedta_ring_row(ring, 1);
    fedta_ring_clear(ring, *ring.now);
}

#endif
