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

/* What a layer stores of its voltages. A reset-free neuron keeps a 4096th, which fits 16 bits and can decide a spike. */
typedef enum { FEDTA_NO_VOLTAGE, FEDTA_REMAINDER, FEDTA_WHOLE_VOLTAGE } fedta_voltage;

typedef struct {
    size_t channels, positions;                              /* a dense layer has one position */
    fedta_table current_keep, voltage_keep, threshold, bias; /* [channel] */
    unsigned weight_shift;                                   /* the stored weights lack this many low bits */
    int may_overflow;                                        /* 0 where the weights prove that no state can */
    int keeps_drive;                                         /* whether the drive lasts, as only its changes arrive */
    int has_current;
    fedta_voltage stores;
    uint32_t *drive;
    int32_t *current, *voltage;
    int16_t *remainder;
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

/* Advance one neuron by a time step, and tell whether it fires. */
FEDTA_INLINE int fedta_cuba_neuron(fedta_cuba layer, size_t channel, size_t neuron)
{
    int32_t current = (int32_t)(layer.drive[neuron] << (6 + layer.weight_shift)), voltage;
    int32_t voltage_keep = fedta_at(layer.voltage_keep, channel);
    uint32_t added;
    int fires;

    if (!layer.keeps_drive) layer.drive[neuron] = 0;
    if (layer.has_current) {
        current = fedta_decay_and_add(layer.current[neuron], fedta_at(layer.current_keep, channel), (uint32_t)current);
    }
    if (layer.may_overflow) current = fedta_wrap_current(current);
    if (layer.has_current) layer.current[neuron] = current;

    added = (uint32_t)current + ((uint32_t)fedta_at(layer.bias, channel) << 6);
    if (layer.stores == FEDTA_WHOLE_VOLTAGE) {
        voltage = fedta_decay_and_add(layer.voltage[neuron], voltage_keep, added);
    } else if (layer.stores == FEDTA_REMAINDER) {
        voltage = (int32_t)(added + (uint32_t)layer.remainder[neuron]);
    } else {
        voltage = (int32_t)added;
    }
    if (layer.may_overflow) voltage = fedta_saturate_voltage(voltage);

    fires = voltage > fedta_at(layer.threshold, channel) * 64;
    if (fires) voltage = 0;
    if (layer.stores == FEDTA_WHOLE_VOLTAGE) layer.voltage[neuron] = voltage;
    if (layer.stores == FEDTA_REMAINDER) layer.remainder[neuron] = (int16_t)(voltage * voltage_keep / 4096);
    return fires;
}

/* Advance a layer by a time step: take its drive, and write its spikes. */
FEDTA_INLINE void fedta_cuba_step(fedta_cuba layer)
{
    memset(layer.spikes, 0, FEDTA_WORDS(layer.channels * layer.positions) * sizeof(uint32_t));
    for (size_t channel = 0; channel < layer.channels; channel++) {
        for (size_t position = 0; position < layer.positions; position++) {
            size_t neuron = channel * layer.positions + position;
            if (fedta_cuba_neuron(layer, channel, neuron)) fedta_set_bit(layer.spikes, neuron);
        }
    }
}

#endif
