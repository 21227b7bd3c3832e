/* An int8 CNN in plain C. It is not CMSIS-NN, and uses no SIMD. cnn.py writes model.h, with the WIDTH and the tables. */
#include "rival.h"

#include "model.h"

/* A convolution with ReLU, on [step][channel]. Two steps of two channels are summed at once, so that each load serves
   two products. It is inlined, so that its sizes are constants. */
static inline __attribute__((always_inline)) void convolve(const int8_t *in, int inputs, int kernel, int stride,
    int8_t *out, int steps, int outputs, const int8_t *weights, const int32_t *biases, const int32_t *gains)
{
    const int span = kernel * inputs, apart = stride * inputs;
    for (int step = 0; step < steps; step += 2, in += 2 * apart, out += 2 * outputs) {
        for (int channel = 0; channel < outputs; channel += 2) {
            const int8_t *x = in, *w = weights + channel * span;
            int32_t a0 = biases[channel], a1 = biases[channel + 1], b0 = a0, b1 = a1;
#pragma GCC unroll 4
            for (int n = 0; n < span; n++, x++, w++) {
                a0 += x[0] * w[0];
                a1 += x[0] * w[span];
                b0 += x[apart] * w[0];
                b1 += x[apart] * w[span];
            }
            out[channel] = (int8_t)clipped(a0 * gains[channel] >> 16, 0, 127);
            out[channel + 1] = (int8_t)clipped(a1 * gains[channel + 1] >> 16, 0, 127);
            out[outputs + channel] = (int8_t)clipped(b0 * gains[channel] >> 16, 0, 127);
            out[outputs + channel + 1] = (int8_t)clipped(b1 * gains[channel + 1] >> 16, 0, 127);
        }
    }
}

static __attribute__((noinline)) int classify(rival_state *state)
{
    int8_t odd[22 * WIDTH], even[10 * 2 * WIDTH];
    int best = 0;
    convolve((const int8_t *)state->window, COLUMNS, 6, 2, odd, 22, WIDTH, weights_0, biases_0, gains_0);
    convolve(odd, WIDTH, 4, 2, even, 10, 2 * WIDTH, weights_1, biases_1, gains_1);
    convolve(even, 2 * WIDTH, 3, 1, odd, 8, 2 * WIDTH, weights_2, biases_2, gains_2);
    memcpy(state->scores, readout_biases, sizeof state->scores);
    for (int channel = 0; channel < 2 * WIDTH; channel++) {
        int32_t sum = 0;
        for (int step = 0; step < 8; step++) sum += odd[step * 2 * WIDTH + channel];
        for (int n = 0; n < CLASSES; n++) state->scores[n] += sum * readout[channel * CLASSES + n];
    }
    for (int n = 1; n < CLASSES; n++)
        if (state->scores[n] > state->scores[best]) best = n;
    return best;
}

int rival_push(rival_state *state, const float *row)
{
    int answer, at = state->rows++;
    for (int column = 0; column < COLUMNS; column++) {
        int32_t value = (int32_t)(row[column] * input_gains[column]) - input_offsets[column];
        if (at % 2 == 0)
            state->first[column] = (int16_t)value;
        else
            state->window[at / 2][column] = (int8_t)clipped((state->first[column] + value + 16) >> 5, -127, 127);
    }
    if (state->rows < WINDOW) return -1;
    answer = classify(state);
    memcpy(state->window[0], state->window[HOP / 2], sizeof state->window / 2);
    state->rows -= HOP;
    return answer;
}
