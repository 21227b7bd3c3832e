/* Loihi's current-based leaky integrate-and-fire neuron (CUBA), with the integers of Lava's fixed-point model.
 *
 * With D(x, keep) = x * keep / 4096, rounded toward zero, one time step is:
 *
 *     u = D(u, current_keep) + 64 * input      the current wraps at 24 bits
 *     v = D(v, voltage_keep) + u + 64 * bias   the voltage saturates at 24 bits
 *     spike = v > 64 * threshold               a spike resets v to 0
 */
#ifndef FEDTA_CUBA_H
#define FEDTA_CUBA_H

#include "fedta_spikes.h"
#include "fedta_table.h"

/* Whether one instruction gives a product of 64 bits. Both ways give the same integers. */
#ifndef FEDTA_LONG_MULTIPLY
#if defined(__ARM_ARCH_6M__) || defined(__ARM_ARCH_8M_BASE__) || defined(__AVR__)
#define FEDTA_LONG_MULTIPLY 0
#else
#define FEDTA_LONG_MULTIPLY 1
#endif
#endif

#define FEDTA_STATE_LIMIT (INT32_C(1) << 23)

/* What a layer stores of its voltage. A reset-free neuron keeps a 4096th, which is small but can decide a spike. */
typedef enum { FEDTA_NO_VOLTAGE, FEDTA_REMAINDER, FEDTA_WHOLE_VOLTAGE } fedta_voltage;

/* Where the synapses add 64 times their input. */
typedef enum {
    FEDTA_INTO_CURRENT, /* which is stored after its decay, and so needs no second array */
    FEDTA_INTO_DRIVE,   /* which is cleared at each step */
    FEDTA_INTO_LASTING  /* a drive that is never cleared, as only its changes arrive */
} fedta_input;

typedef struct {
    size_t channels, positions;                              /* a dense layer has one position */
    fedta_table current_keep, voltage_keep, threshold, bias; /* [channel] */
    int may_overflow;                                        /* 0 where the weights prove that no state can */
    int has_current;
    fedta_voltage stores;
    fedta_input input;
    uint32_t *drive, *current;
    int32_t *voltage;
    int16_t *remainder; /* only in layers whose biases fit 16 bits */
    uint32_t *spikes;
} fedta_cuba;

/* Return D(value, keep) + added, wrapped at 32 bits. */
FEDTA_INLINE int32_t fedta_decay_and_add(int32_t value, int32_t keep, uint32_t added)
{
#if FEDTA_LONG_MULTIPLY
    /* The upper word of value * (keep << 20). A lower word of ones rounds a negative product up. */
    uint32_t upper = keep >= 2048 ? added + (uint32_t)value : added;
    int32_t factor = (int32_t)((uint32_t)keep << 20); /* from 2048 on, this stands for keep - 4096 */
    uint64_t sum = (uint64_t)upper << 32 | (uint32_t)(value >> 31);
    return (int32_t)((sum + (uint64_t)((int64_t)value * factor)) >> 32);
#else
    int32_t low = (value & 4095) * keep + (int32_t)((uint32_t)(value >> 31) >> 20);
    return (int32_t)((uint32_t)((value >> 12) * keep + (low >> 12)) + added);
#endif
}

FEDTA_INLINE int32_t fedta_wrap_current(int32_t current)
{
    if (current > FEDTA_STATE_LIMIT) return current - 2 * FEDTA_STATE_LIMIT;
    if (current <= -FEDTA_STATE_LIMIT) return current + 2 * FEDTA_STATE_LIMIT;
    return current;
}

FEDTA_INLINE int32_t fedta_saturate_voltage(int32_t voltage)
{
    if (voltage >= FEDTA_STATE_LIMIT) return FEDTA_STATE_LIMIT - 1;
    if (voltage <= -FEDTA_STATE_LIMIT) return 1 - FEDTA_STATE_LIMIT;
    return voltage;
}

FEDTA_INLINE int fedta_within_half(int32_t voltage)
{
    return (uint32_t)voltage + FEDTA_STATE_LIMIT / 2 < (uint32_t)FEDTA_STATE_LIMIT;
}

/* Return a neuron's new current, before it is wrapped. */
FEDTA_INLINE int32_t fedta_cuba_current(fedta_cuba layer, size_t channel, size_t neuron)
{
    uint32_t drive;
    if (layer.input == FEDTA_INTO_CURRENT) return (int32_t)layer.current[neuron];
    drive = layer.drive[neuron];
    if (layer.input == FEDTA_INTO_DRIVE) layer.drive[neuron] = 0;
    if (!layer.has_current) return (int32_t)drive;
    return fedta_decay_and_add((int32_t)layer.current[neuron], fedta_at(layer.current_keep, channel), drive);
}

FEDTA_INLINE void fedta_cuba_store_current(fedta_cuba layer, size_t channel, size_t neuron, int32_t current)
{
    if (layer.input == FEDTA_INTO_CURRENT) {
        current = fedta_decay_and_add(current, fedta_at(layer.current_keep, channel), 0);
    }
    if (layer.has_current) layer.current[neuron] = (uint32_t)current;
}

FEDTA_INLINE void fedta_cuba_store_voltage(fedta_cuba layer, size_t neuron, int32_t voltage, int32_t keep)
{
    if (layer.stores == FEDTA_WHOLE_VOLTAGE) layer.voltage[neuron] = voltage;
    if (layer.stores == FEDTA_REMAINDER) {
        int32_t toward_zero = (int32_t)((uint32_t)(voltage >> 31) >> 20); /* 4095 if it is negative */
        layer.remainder[neuron] = (int16_t)(((voltage + toward_zero) >> 12) * keep);
    }
}

/* Advance one neuron by a time step, and tell whether it fires. */
FEDTA_INLINE int fedta_cuba_neuron(fedta_cuba layer, size_t channel, size_t neuron)
{
    int32_t current = fedta_cuba_current(layer, channel, neuron), voltage;
    int32_t keep = fedta_at(layer.voltage_keep, channel), threshold = fedta_at(layer.threshold, channel) * 64;
    uint32_t others = (uint32_t)fedta_at(layer.bias, channel) << 6; /* all of the voltage but the current */

    if (layer.stores == FEDTA_REMAINDER) others += (uint32_t)layer.remainder[neuron];
    if (layer.stores == FEDTA_WHOLE_VOLTAGE) {
        others = (uint32_t)fedta_decay_and_add(layer.voltage[neuron], keep, others);
    }
    voltage = (int32_t)(others + (uint32_t)current);

    /* A reset-free neuron's `others` are small. So if its voltage is within half of the range, nothing overflowed. */
    if (layer.may_overflow && (layer.stores != FEDTA_REMAINDER || !fedta_within_half(voltage))) {
        current = fedta_wrap_current(current);
        voltage = fedta_saturate_voltage((int32_t)(others + (uint32_t)current));
    }
    fedta_cuba_store_current(layer, channel, neuron, current);
    if (voltage > threshold) {
        fedta_cuba_store_voltage(layer, neuron, 0, keep);
        return 1;
    }
    fedta_cuba_store_voltage(layer, neuron, voltage, keep);
    return 0;
}

/* Advance four neurons of a dense layer, or as many as are left, and put their spikes in the top of `word`. */
FEDTA_INLINE uint32_t fedta_cuba_four(fedta_cuba layer, size_t first, size_t left, uint32_t word)
{
    word >>= 4;
    if (fedta_cuba_neuron(layer, first, first)) word |= UINT32_C(1) << 28;
    if (left > 1 && fedta_cuba_neuron(layer, first + 1, first + 1)) word |= UINT32_C(1) << 29;
    if (left > 2 && fedta_cuba_neuron(layer, first + 2, first + 2)) word |= UINT32_C(1) << 30;
    if (left > 3 && fedta_cuba_neuron(layer, first + 3, first + 3)) word |= UINT32_C(1) << 31;
    return word;
}

/* Advance a layer by a time step: take its input, and write its spikes. */
FEDTA_INLINE void fedta_cuba_step(fedta_cuba layer)
{
    if (layer.positions == 1) { /* a word of spikes is filled from the top, and stored once */
        size_t whole = layer.channels / 4 * 4, last = layer.channels - 1;
        uint32_t word = 0;
        for (size_t first = 0; first < whole;) {
            size_t index = first / 32, end = whole % 32 && whole - first < 32 ? whole : first + 32;
            do {
                word = fedta_cuba_four(layer, first, 4, word);
                first += 4;
            } while (first != end);
            layer.spikes[index] = word;
        }
        if (layer.channels % 4) word = fedta_cuba_four(layer, whole, layer.channels % 4, word);
        if (layer.channels % 32) layer.spikes[last / 32] = word >> (31 - last % 32) / 4 * 4;
        return;
    }
    memset(layer.spikes, 0, FEDTA_WORDS(layer.channels * layer.positions) * sizeof(uint32_t));
    for (size_t channel = 0; channel < layer.channels; channel++) {
        for (size_t position = 0; position < layer.positions; position++) {
            size_t neuron = channel * layer.positions + position;
            if (fedta_cuba_neuron(layer, channel, neuron)) fedta_set_bit(layer.spikes, neuron);
        }
    }
}

#endif
