/* The synapses of a conv or pool layer. Each message adds the kernel around its place. Images are [channel][y][x]. */
#ifndef FEDTA_CONV_H
#define FEDTA_CONV_H

#include "fedta_table.h"

typedef struct {
    size_t inputs, outputs, kernel, stride, padding, dilation;
} fedta_axis;

typedef struct {
    fedta_axis y, x;
    size_t group_inputs, group_outputs; /* the channels of one group */
    fedta_table weights;                /* [input channel][y][x][output channel of its group] */
    uint32_t *drive;                    /* the synaptic input of each neuron, which wraps at 32 bits */
} fedta_conv;

/* Return the output that a tap of the kernel joins to this input. It is past the last if there is none. */
FEDTA_INLINE size_t fedta_axis_output(fedta_axis axis, size_t input, size_t tap)
{
    size_t padded = input + axis.padding, reach = tap * axis.dilation;
    if (padded < reach || (padded - reach) % axis.stride) return axis.outputs;
    return (padded - reach) / axis.stride;
}

FEDTA_INLINE void fedta_conv_add(fedta_conv layer, size_t source, int32_t value)
{
    size_t line = source / layer.x.inputs, channel = line / layer.y.inputs;
    size_t positions = layer.y.outputs * layer.x.outputs;
    uint32_t *group = layer.drive + channel / layer.group_inputs * layer.group_outputs * positions;
    for (size_t tap_y = 0; tap_y < layer.y.kernel; tap_y++) {
        size_t y = fedta_axis_output(layer.y, line % layer.y.inputs, tap_y);
        if (y >= layer.y.outputs) continue;
        for (size_t tap_x = 0; tap_x < layer.x.kernel; tap_x++) {
            size_t x = fedta_axis_output(layer.x, source % layer.x.inputs, tap_x);
            size_t first = ((channel * layer.y.kernel + tap_y) * layer.x.kernel + tap_x) * layer.group_outputs;
            if (x >= layer.x.outputs) continue;
            for (size_t output = 0; output < layer.group_outputs; output++) {
                uint32_t weight = (uint32_t)fedta_at(layer.weights, first + output);
                group[output * positions + y * layer.x.outputs + x] += (uint32_t)value * weight;
            }
        }
    }
}

/* Keep the lowest `bits` of each sum, with their sign. Lava does that where a conv layer takes graded input. */
FEDTA_INLINE void fedta_conv_wrap(uint32_t *drive, size_t neurons, unsigned bits)
{
    for (size_t neuron = 0; neuron < neurons; neuron++) {
        drive[neuron] = (uint32_t)((int32_t)(drive[neuron] << (32 - bits)) >> (32 - bits));
    }
}

#endif
