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
    unsigned shift;                     /* from a stored weight to a neuron's state */
    uint32_t *sums;                     /* of each neuron. They wrap at 32 bits */
} fedta_conv;

/* With a stride and no dilation, only every stride-th tap can meet an input. */
FEDTA_INLINE size_t fedta_tap_step(fedta_axis axis)
{
    return axis.dilation == 1 ? axis.stride : 1;
}

FEDTA_INLINE size_t fedta_first_tap(fedta_axis axis, size_t input)
{
    return (input + axis.padding) % fedta_tap_step(axis);
}

/* Return the output that a tap of the kernel joins to this input. It is past the last if there is none. */
FEDTA_INLINE size_t fedta_axis_output(fedta_axis axis, size_t input, size_t tap)
{
    size_t padded = input + axis.padding, reach = tap * axis.dilation;
    if (padded < reach || (axis.dilation > 1 && (padded - reach) % axis.stride)) return axis.outputs;
    return (padded - reach) / axis.stride;
}

/* Add one tap's weights, from `first` on, to one place in each channel of a group. Four at a time save a third. */
FEDTA_INLINE void fedta_conv_add_tap(fedta_conv layer, uint32_t *place, size_t first, uint32_t value)
{
    size_t positions = layer.y.outputs * layer.x.outputs, channel = 0;
    for (; channel != layer.group_outputs / 4 * 4; channel += 4) {
        uint32_t *sums = place + channel * positions;
        sums[0] += value * (uint32_t)fedta_at(layer.weights, first + channel);
        sums[positions] += value * (uint32_t)fedta_at(layer.weights, first + channel + 1);
        sums[2 * positions] += value * (uint32_t)fedta_at(layer.weights, first + channel + 2);
        sums[3 * positions] += value * (uint32_t)fedta_at(layer.weights, first + channel + 3);
    }
    for (; channel != layer.group_outputs; channel++) {
        place[channel * positions] += value * (uint32_t)fedta_at(layer.weights, first + channel);
    }
}

FEDTA_INLINE void fedta_conv_add(fedta_conv layer, size_t source, int32_t value)
{
    size_t line = source / layer.x.inputs, channel = line / layer.y.inputs;
    size_t in_y = line % layer.y.inputs, in_x = source % layer.x.inputs;
    size_t positions = layer.y.outputs * layer.x.outputs;
    uint32_t *group = layer.sums + channel / layer.group_inputs * layer.group_outputs * positions;
    uint32_t scaled = (uint32_t)value << layer.shift;
    for (size_t tap_y = fedta_first_tap(layer.y, in_y); tap_y < layer.y.kernel; tap_y += fedta_tap_step(layer.y)) {
        size_t y = fedta_axis_output(layer.y, in_y, tap_y);
        if (y >= layer.y.outputs) continue;
        for (size_t tap_x = fedta_first_tap(layer.x, in_x); tap_x < layer.x.kernel; tap_x += fedta_tap_step(layer.x)) {
            size_t x = fedta_axis_output(layer.x, in_x, tap_x);
            size_t first = ((channel * layer.y.kernel + tap_y) * layer.x.kernel + tap_x) * layer.group_outputs;
            if (x < layer.x.outputs) fedta_conv_add_tap(layer, group + y * layer.x.outputs + x, first, scaled);
        }
    }
}

/* Wrap each input at 24 bits, as Lava does where a conv layer takes graded input. A drive holds 64 times that. */
FEDTA_INLINE void fedta_conv_wrap(uint32_t *drive, size_t neurons)
{
    for (size_t neuron = 0; neuron < neurons; neuron++) {
        drive[neuron] = (uint32_t)((int32_t)(drive[neuron] << 2) >> 2);
    }
}

#endif
