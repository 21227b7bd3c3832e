/* Dense synapses. One 32-bit multiplication serves two of them.
 *
 * Messages wait in a queue. They are then summed for 16 neurons at a time, in eight words that stay in registers, each
 * of which holds two 16-bit sums. The queue is emptied before any sum could leave 16 bits, so all are exact. */
#ifndef FEDTA_DENSE_H
#define FEDTA_DENSE_H

#include "fedta_base.h"

typedef struct {
    size_t sources, outputs; /* four outputs are a quad, and four quads a block. The last of each may have fewer */
    unsigned bits;           /* of a weight: 2, 4 or 8; or 16 in a small layer, which is quicker */
    int32_t lowest;          /* a weight of up to 8 bits is stored as its distance from this */
    const uint32_t *weights; /* [block][source][word] */
    uint32_t most_load;      /* the largest sum of the values' sizes that keeps every sum in 16 bits */
    size_t capacity;         /* of the queue, in messages */
    int16_t *queue;          /* [message][value, source], and room for a value of 0 that ends it */
    uint32_t *queued;        /* the number of messages */
    uint32_t *load;          /* the sum of their values' sizes */
    unsigned shift;          /* from a stored weight to a neuron's state, at most 16 */
    uint32_t *sums;          /* of each neuron. They wrap at 32 bits */
} fedta_dense;

/* The weights or sums of a quad, as two pairs. A pair is its first number plus 65536 times its second. */
typedef struct {
    uint32_t all; /* the pair of the neurons 0 and 2, plus 256 times `odd`. For weights, that is a byte for each */
    uint32_t odd; /* the pair of the neurons 1 and 3 */
} fedta_quad;

/* Return the words that a source has in a block of this many outputs. */
FEDTA_INLINE size_t fedta_dense_words(fedta_dense layer, size_t outputs)
{
    return ((outputs + 3) / 4 * layer.bits + 7) / 8;
}

/* Add `value` times one quad of a source's words. Quads of 2 or 4 bits share a word, and one of 16 bits has two. */
FEDTA_INLINE void fedta_quad_add(fedta_quad *sums, fedta_dense layer, const uint32_t *row, size_t quad, uint32_t value)
{
    fedta_quad weights;
    if (layer.bits == 16) {
        weights.all = row[2 * quad];
        weights.odd = row[2 * quad + 1];
    } else {
        uint32_t mask = UINT32_C(0x01010101) * ((UINT32_C(1) << layer.bits) - 1);
        weights.all = row[quad * layer.bits / 8] >> quad * layer.bits % 8 & mask;
        weights.odd = weights.all >> 8 & UINT32_C(0x00FF00FF);
    }
    sums->all += value * weights.all;
    sums->odd += value * weights.odd;
}

/* Add a word's two sums to the first neuron and, if there is one, the third. */
FEDTA_INLINE void fedta_dense_unpack_pair(fedta_dense layer, uint32_t pair, uint32_t *sums, size_t outputs)
{
    uint32_t lower = (uint32_t)(int16_t)pair;
    sums[0] += lower << layer.shift;
    if (outputs > 2) sums[2] += (uint32_t)((int32_t)(pair - lower) >> (16 - layer.shift));
}

FEDTA_INLINE void fedta_dense_unpack(fedta_dense layer, fedta_quad quad, uint32_t *sums, size_t outputs)
{
    fedta_dense_unpack_pair(layer, quad.all - (quad.odd << 8), sums, outputs);
    if (outputs > 1) fedta_dense_unpack_pair(layer, quad.odd, sums + 1, outputs - 1);
}

/* Return where the sums start if the values add up to `total`: at what the stored weights leave out. */
FEDTA_INLINE fedta_quad fedta_dense_start(fedta_dense layer, uint32_t total)
{
    fedta_quad start;
    start.odd = total * (uint32_t)layer.lowest * UINT32_C(0x00010001);
    start.all = start.odd + (start.odd << 8);
    return start;
}

/* Add the queue to one block. The quads are named one by one, as compilers keep no array in registers. */
FEDTA_INLINE void fedta_dense_block(fedta_dense layer, fedta_quad start, const uint32_t *weights, uint32_t *sums,
                                    size_t outputs)
{
    const int16_t *message = layer.queue;
    uint32_t value = (uint32_t)message[0];
    fedta_quad first = start, second = start, third = start, fourth = start;
    do {
        const uint32_t *row = weights + (size_t)message[1] * fedta_dense_words(layer, outputs);
        fedta_quad_add(&first, layer, row, 0, value);
        if (outputs > 4) fedta_quad_add(&second, layer, row, 1, value);
        if (outputs > 8) fedta_quad_add(&third, layer, row, 2, value);
        if (outputs > 12) fedta_quad_add(&fourth, layer, row, 3, value);
        message += 2;
        value = (uint32_t)message[0];
    } while (value);
    fedta_dense_unpack(layer, first, sums, outputs);
    if (outputs > 4) fedta_dense_unpack(layer, second, sums + 4, outputs - 4);
    if (outputs > 8) fedta_dense_unpack(layer, third, sums + 8, outputs - 8);
    if (outputs > 12) fedta_dense_unpack(layer, fourth, sums + 12, outputs - 12);
}

/* Add the queued messages to the neurons' sums, and empty the queue. */
FEDTA_INLINE void fedta_dense_flush(fedta_dense layer)
{
    const uint32_t *weights = layer.weights;
    uint32_t total = 0, *sums = layer.sums;
    fedta_quad start;
    if (!*layer.queued) return;
    layer.queue[2 * *layer.queued] = 0;
    *layer.queued = *layer.load = 0;
    for (const int16_t *message = layer.queue; layer.lowest && *message; message += 2) {
        total += (uint32_t)*message;
    }
    start = fedta_dense_start(layer, total);
    for (; sums != layer.sums + layer.outputs / 16 * 16; sums += 16) {
        fedta_dense_block(layer, start, weights, sums, 16);
        weights += layer.sources * fedta_dense_words(layer, 16);
    }
    if (layer.outputs % 16) fedta_dense_block(layer, start, weights, sums, layer.outputs % 16);
}

/* Add a value that is too large for 16-bit sums: unpack its weights, and then multiply. */
FEDTA_INLINE void fedta_dense_add_large(fedta_dense layer, size_t source, int32_t value)
{
    for (size_t neuron = 0; neuron < layer.outputs; neuron++) {
        size_t block = neuron / 16, outputs = block == layer.outputs / 16 ? layer.outputs % 16 : 16;
        const uint32_t *weights = layer.weights + block * layer.sources * fedta_dense_words(layer, 16);
        uint32_t unpacked[4] = {0, 0, 0, 0};
        fedta_quad quad = fedta_dense_start(layer, 1);
        fedta_quad_add(&quad, layer, weights + source * fedta_dense_words(layer, outputs), neuron / 4 % 4, 1);
        fedta_dense_unpack(layer, quad, unpacked, 4);
        layer.sums[neuron] += (uint32_t)value * unpacked[neuron % 4];
    }
}

/* Queue a value of 1 or -1, of which a full queue is never too much. `flush` calls fedta_dense_flush. */
FEDTA_INLINE void fedta_dense_add_spike(fedta_dense layer, size_t source, int32_t value, void (*flush)(void *),
                                        void *state)
{
    int16_t *message = layer.queue + 2 * *layer.queued;
    message[0] = (int16_t)value;
    message[1] = (int16_t)source;
    if (++*layer.queued == layer.capacity) flush(state);
}

/* Take a value of any size but 0. */
FEDTA_INLINE void fedta_dense_add_value(fedta_dense layer, size_t source, int32_t value, void (*flush)(void *),
                                        void *state)
{
    uint32_t size = value < 0 ? 0 - (uint32_t)value : (uint32_t)value;
    if (*layer.load + size > layer.most_load) {
        if (size > layer.most_load) {
            fedta_dense_add_large(layer, source, value);
            return;
        }
        flush(state);
    }
    *layer.load += size;
    fedta_dense_add_spike(layer, source, value, flush, state);
}

#endif
