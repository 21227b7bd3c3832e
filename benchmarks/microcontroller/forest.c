/* A random forest on features in whole numbers. forest.py has the same features, and writes model.h with emlearn. */
#include "rival.h"

#include "model.h"

enum { PARTS = 8, PART = WINDOW / PARTS, FEATURES = 7 + PARTS }; /* of a column */

static int32_t magnitude(int32_t value) { return value < 0 ? -value : value; }

static void features_of(const rival_state *state, int column, int16_t *out)
{
    int32_t sum = 0, mean, least = 0, most = 0, squares = 0, distance = 0, slope = 0, crossings = 0, before;
    for (int part = 0; part < PARTS; part++) {
        int32_t own = 0;
        for (int row = 0; row < PART; row++) own += state->window[part * PART + row][column];
        out[7 + part] = (int16_t)own;
        sum += own;
    }
    mean = sum * 683 >> 16; /* 1 / WINDOW */
    for (int part = 0; part < PARTS; part++) out[7 + part] = (int16_t)((out[7 + part] - PART * mean) >> 1);
    before = state->window[0][column] - mean;
    for (int row = 0; row < WINDOW; row++) {
        int32_t value = state->window[row][column] - mean;
        if (value < least) least = value;
        if (value > most) most = value;
        squares += value * value;
        distance += magnitude(value);
        slope += magnitude(value - before);
        crossings += (value ^ before) < 0;
        before = value;
    }
    out[0] = (int16_t)mean;
    out[1] = (int16_t)clipped(squares >> 8, 0, INT16_MAX); /* a tree needs no square root */
    out[2] = (int16_t)least;
    out[3] = (int16_t)most;
    out[4] = (int16_t)(distance >> 4);
    out[5] = (int16_t)(slope >> 4);
    out[6] = (int16_t)crossings;
}

int rival_push(rival_state *state, const float *row)
{
    int16_t features[COLUMNS * FEATURES], *values = state->window[state->rows++];
    for (int column = 0; column < COLUMNS; column++)
        values[column] = (int16_t)clipped((int32_t)(row[column] * input_gains[column]), -2047, 2047);
    if (state->rows < WINDOW) return -1;
    for (int column = 0; column < COLUMNS; column++) features_of(state, column, features + column * FEATURES);
    memcpy(state->window[0], state->window[HOP], sizeof state->window / 2);
    state->rows -= HOP;
    return (int)forest_predict(features, COLUMNS * FEATURES);
}
