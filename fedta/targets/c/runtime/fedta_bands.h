/* The levels of one signal's bands. Its twin in Python is fedta.encoders.bands. */
#ifndef FEDTA_BANDS_H
#define FEDTA_BANDS_H

#include "fedta_columns.h"
#include "fedta_spectrum.h"

/* Set a column's levels in the bands of one transform, for the hop with this end. A band sends 0 at its offset, and
 * while the column has no samples. */
FEDTA_INLINE void fedta_band_levels(const fedta_columns *columns, const fedta_transform *transform,
                                    const fedta_logs *logs, int32_t *column, int64_t last_ns, int64_t end_ns,
                                    const int32_t *offsets, int32_t *parts, int32_t *found, int16_t *levels)
{
    const int missing = !column[FEDTA_FILLED] || end_ns - last_ns > columns->gap_ns;
    int32_t n;
    if (!missing) {
        const fedta_frame frame = fedta_column_frame(columns, &transform->window, column, last_ns, end_ns);
        fedta_log_powers(transform, logs, frame, parts, found);
    }
    for (n = 0; n < transform->band_count; n++) {
        const uint16_t band = transform->bands[3 * n];
        levels[band] = missing ? 0 : fedta_band_level(logs, found[band] - offsets[band]);
    }
}

#endif
