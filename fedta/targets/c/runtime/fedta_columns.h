/* The recent samples of each signal, and their levels. Its twins in Python are fedta.encoders.framing and .bands.
 *
 * A missing sample is passed over. After a long gap a column begins anew. Python then waits for a whole frame,
 * whereas this mirrors the samples that it has. */
#ifndef FEDTA_COLUMNS_H
#define FEDTA_COLUMNS_H

#include "fedta_clock.h"
#include "fedta_hann.h"
#include "fedta_hops.h"
#include "fedta_samples.h"

#define FEDTA_LEVEL_GAIN_BITS 28

typedef struct {
    int64_t gap_ns, even_ns;
    uint32_t rest, parts; /* with even_ns, the rows' period */
    int32_t size;         /* of each ring. It holds all the rows up to the end of the longest frame */
} fedta_columns;

/* A column's state is these numbers, and then its ring. */
enum { FEDTA_HEAD, FEDTA_FILLED, FEDTA_HAS_BASELINE, FEDTA_BASELINE, FEDTA_RING };

FEDTA_INLINE void fedta_store_sample(const fedta_columns *columns, int32_t *column, int64_t *last_ns, int64_t now_ns,
                                     int32_t sample)
{
    if (sample == FEDTA_MISSING) {
        return;
    }
    if (now_ns - *last_ns > columns->gap_ns) {
        column[FEDTA_HEAD] = column[FEDTA_FILLED] = 0;
    }
    *last_ns = now_ns;
    column[FEDTA_RING + column[FEDTA_HEAD]] = sample;
    column[FEDTA_HEAD] = column[FEDTA_HEAD] + 1 < columns->size ? column[FEDTA_HEAD] + 1 : 0;
    column[FEDTA_FILLED] += column[FEDTA_FILLED] < columns->size;
}

/* Count the rows before a time early in the recording, and set the time of the last of them. */
static inline int32_t fedta_rows_before(const fedta_columns *columns, int64_t end_ns, int64_t *last_ns)
{
    uint32_t phase = 0;
    int32_t rows = 0;
    int64_t next_ns = 0;
    do {
        *last_ns = next_ns;
        next_ns += fedta_next_period(&phase, columns->even_ns, columns->rest, columns->parts);
        rows++;
    } while (next_ns < end_ns);
    return rows;
}

/* Tell whether there was a row in the hop with this end. If not, the frame before it holds. */
FEDTA_INLINE int fedta_hop_has_row(const fedta_columns *columns, const fedta_hops *hops, int64_t last_ns,
                                   int64_t end_ns)
{
    if (last_ns >= end_ns) {
        fedta_rows_before(columns, end_ns, &last_ns);
    }
    return last_ns >= end_ns - hops->hop_ns;
}

/* Return a column's frame for the hop with this end. The column must have had a sample.
 *
 * The frames that would begin before the recording are all its first whole one, so the first ones lie in the past.
 * Where there are too few samples, their mirror image comes before them. */
static inline fedta_frame fedta_column_frame(const fedta_columns *columns, const fedta_hann *window, int32_t *column,
                                             int64_t last_ns, int64_t end_ns)
{
    const int32_t filled = column[FEDTA_FILLED];
    int32_t *ring = column + FEDTA_RING, stop = column[FEDTA_HEAD], back, turn = 0;
    if (end_ns < window->length_ns) {
        end_ns = window->length_ns;
    }
    if (last_ns >= end_ns) {
        stop = fedta_rows_before(columns, end_ns, &last_ns);
        stop = stop < filled ? stop : filled;
    }
    if (filled < columns->size) {
        for (back = 1; back <= window->length - stop && back <= columns->size - filled; back++) {
            ring[columns->size - back] = ring[turn < filled ? turn : 2 * filled - 1 - turn];
            turn = turn + 1 < 2 * filled ? turn + 1 : 0;
        }
    }
    return fedta_frame_at(window, ring, columns->size, stop, end_ns - last_ns);
}

/* Return a column's level for a hop. With a `drift`, a baseline moves by that fraction towards it, and is taken
 * from it. */
static inline int16_t fedta_column_level(const fedta_columns *columns, const fedta_hann *window, int32_t *column,
                                         int64_t last_ns, int64_t end_ns, int32_t gain, int32_t drift)
{
    int32_t level, unused;
    if (!column[FEDTA_FILLED]) {
        return 0;
    }
    level = fedta_frame_mean(window, fedta_column_frame(columns, window, column, last_ns, end_ns), &unused);
    if (drift) {
        if (!column[FEDTA_HAS_BASELINE]) {
            column[FEDTA_HAS_BASELINE] = 1;
            column[FEDTA_BASELINE] = level;
        }
        level -= column[FEDTA_BASELINE];
        column[FEDTA_BASELINE] += (int32_t)((int64_t)level * drift >> FEDTA_FRACTION_BITS);
    }
    return fedta_clipped_level((int64_t)level * gain >> FEDTA_LEVEL_GAIN_BITS);
}

#endif
