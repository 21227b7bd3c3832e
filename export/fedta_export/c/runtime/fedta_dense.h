/* Dense synapses of up to 8 bits, of which one 32-bit multiplication serves two.
 *
 * Messages wait in a queue. They are then summed for 16 neurons at a time, in eight words that stay in registers, each
 * of which holds two 16-bit sums. The queue is emptied before any sum could leave 16 bits, so all are exact. */
#ifndef FEDTA_DENSE_H
#define FEDTA_DENSE_H

#include "fedta_base.h"

typedef struct {
    size_t sources, outputs; /* four outputs are a quad, and four quads a block. The last of each may have fewer */
    unsigned bits;           /* of a weight: 2, 4 or 8 */
    int32_t lowest;          /* a weight is stored as its distance from this */
    const uint32_t *weights; /* [block][source][word]. A quad has a byte for each neuron, and narrow quads share words */
    uint32_t most_load;      /* the largest sum of the values' sizes that keeps every sum in 16 bits */
    size_t capacity;         /* of the queue, in messages */
    int16_t *queue;          /* [message][source, value] */
    uint32_t *queued;        /* the number of messages */
    uint32_t *load;          /* the sum of their values' sizes */
    uint32_t *drive;         /* the synaptic input of each neuron, which wraps at 32 bits */
} fedta_dense;

/* The sums of a quad. `odd` holds those of its neurons 1 and 3. `all` is the sum of whole words, so that taking `odd`
 * out of it leaves those of the neurons 0 and 2. */
typedef struct {
    uint32_t all, odd;
} fedta_quad;

/* Return the words that a source has in a block of this many outputs. */
FEDTA_INLINE size_t fedta_dense_words(fedta_dense layer, size_t outputs)
{
    return ((outputs + 3) / 4 * layer.bits + 7) / 8;
}

/* Return the four weights of one quad, from a source's words. */
FEDTA_INLINE uint32_t fedta_dense_weights(fedta_dense layer, const uint32_t *row, size_t quad)
{
    uint32_t mask = UINT32_C(0x01010101) * ((1u << layer.bits) - 1);
    return row[quad * layer.bits / 8] >> quad * layer.bits % 8 & mask;
}

FEDTA_INLINE void fedta_quad_add(fedta_quad *sums, uint32_t weights, uint32_t value)
{
    sums->all += value * weights;
    sums->odd += value * (weights >> 8 & UINT32_C(0x00FF00FF));
}

FEDTA_INLINE void fedta_quad_unpack(fedta_quad sums, uint32_t *drive, size_t outputs)
{
    uint32_t even = sums.all - (sums.odd << 8);
    drive[0] += (uint32_t)(int16_t)even;
    if (outputs > 1) drive[1] += (uint32_t)(int16_t)sums.odd;
    /* A negative lower half has borrowed from the upper one. */
    if (outputs > 2) drive[2] += (uint32_t)((int32_t)(even + 0x8000u) >> 16);
    if (outputs > 3) drive[3] += (uint32_t)((int32_t)(sums.odd + 0x8000u) >> 16);
}

/* Add the queue to one block. The sums are named one by one, as compilers keep no array in registers. */
FEDTA_INLINE void fedta_dense_block(fedta_dense layer, const int16_t *end, fedta_quad start, size_t block,
                                    size_t outputs)
{
    const uint32_t *weights = layer.weights + block * layer.sources * fedta_dense_words(layer, 16);
    const int16_t *message = layer.queue;
    uint32_t *drive = layer.drive + 16 * block;
    fedta_quad first = start, second = start, third = start, fourth = start;
    do {
        const uint32_t *row = weights + (size_t)message[0] * fedta_dense_words(layer, outputs);
        uint32_t value = (uint32_t)message[1];
        fedta_quad_add(&first, fedta_dense_weights(layer, row, 0), value);
        if (outputs > 4) fedta_quad_add(&second, fedta_dense_weights(layer, row, 1), value);
        if (outputs > 8) fedta_quad_add(&third, fedta_dense_weights(layer, row, 2), value);
        if (outputs > 12) fedta_quad_add(&fourth, fedta_dense_weights(layer, row, 3), value);
        message += 2;
    } while (message != end);
    fedta_quad_unpack(first, drive, outputs);
    if (outputs > 4) fedta_quad_unpack(second, drive + 4, outputs - 4);
    if (outputs > 8) fedta_quad_unpack(third, drive + 8, outputs - 8);
    if (outputs > 12) fedta_quad_unpack(fourth, drive + 12, outputs - 12);
}

/* Add the queued messages to the drive, and empty the queue. */
FEDTA_INLINE void fedta_dense_flush(fedta_dense layer)
{
    const int16_t *end = layer.queue + 2 * *layer.queued;
    uint32_t total = 0;
    fedta_quad start;
    if (end == layer.queue) return;
    for (const int16_t *message = layer.queue; message != end; message += 2) {
        total += (uint32_t)message[1];
    }
    /* Every sum starts from what the stored weights leave out. */
    start.odd = total * (uint32_t)layer.lowest * UINT32_C(0x00010001);
    start.all = start.odd + (start.odd << 8);
    for (size_t block = 0; block != layer.outputs / 16; block++) {
        fedta_dense_block(layer, end, start, block, 16);
    }
    if (layer.outputs % 16) fedta_dense_block(layer, end, start, layer.outputs / 16, layer.outputs % 16);
    *layer.queued = *layer.load = 0;
}

/* Add a value that is too large for 16-bit sums, one weight at a time. */
FEDTA_INLINE void fedta_dense_add_large(fedta_dense layer, size_t source, int32_t value)
{
    for (size_t neuron = 0; neuron < layer.outputs; neuron++) {
        size_t block = neuron / 16, outputs = block == layer.outputs / 16 ? layer.outputs % 16 : 16;
        const uint32_t *weights = layer.weights + block * layer.sources * fedta_dense_words(layer, 16);
        const uint32_t *row = weights + source * fedta_dense_words(layer, outputs);
        uint32_t quad = fedta_dense_weights(layer, row, neuron / 4 % 4);
        layer.drive[neuron] += (uint32_t)value * ((quad >> neuron % 4 * 8 & 0xFF) + (uint32_t)layer.lowest);
    }
}

/* Queue a value of 1 or -1, of which a full queue is never too much. `flush` calls fedta_dense_flush. */
FEDTA_INLINE void fedta_dense_add_spike(fedta_dense layer, size_t source, int32_t value, void (*flush)(void *),
                                        void *state)
{
    int16_t *message = layer.queue + 2 * *layer.queued;
    message[0] = (int16_t)source;
    message[1] = (int16_t)value;
    if (++*layer.queued == layer.capacity) flush(state);
}

/* Take a value of any size. */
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
