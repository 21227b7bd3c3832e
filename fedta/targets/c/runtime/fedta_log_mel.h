/* From the log powers of a sound's bands to their levels. Its twin in Python is fedta.encoders.log_mel. */
#ifndef FEDTA_LOG_MEL_H
#define FEDTA_LOG_MEL_H

#include "fedta_spectrum.h"

/* All are log powers, and the first two are for each hop. */
typedef struct {
    int32_t peak_fall, background_rise, margin, quietest;
} fedta_gain_control;

enum { FEDTA_PEAK, FEDTA_BACKGROUND, FEDTA_GAIN_STATE };

/* Both then start at the first frame's loudness. */
FEDTA_INLINE void fedta_start_gain_control(int32_t *state)
{
    state[FEDTA_PEAK] = INT32_MIN / 2;
    state[FEDTA_BACKGROUND] = INT32_MAX / 2;
}

/* Follow the sound's peak and its background, and return the log power against which this frame is measured.
 * The peak alone would raise the noise in a pause to the level of speech. */
FEDTA_INLINE int32_t fedta_loudness(const fedta_gain_control *control, const fedta_logs *logs, const int32_t *found,
                                    int32_t bands, int32_t *state)
{
    const int32_t fallen = state[FEDTA_PEAK] - control->peak_fall;
    const int32_t risen = state[FEDTA_BACKGROUND] + control->background_rise;
    int32_t band, least, total = found[0];
    for (band = 1; band < bands; band++) {
        total = fedta_log_sum(logs, total, found[band]);
    }
    total = total > control->quietest ? total : control->quietest;
    state[FEDTA_PEAK] = total > fallen ? total : fallen;
    state[FEDTA_BACKGROUND] = total < risen ? total : risen;
    least = state[FEDTA_BACKGROUND] + control->margin;
    return state[FEDTA_PEAK] > least ? state[FEDTA_PEAK] : least;
}

/* Turn log powers into a frame's levels. `silence` is the log power from which they count. */
FEDTA_INLINE void fedta_mel_levels(const fedta_logs *logs, const int32_t *found, int32_t bands, int32_t silence,
                                   int16_t *frame)
{
    int32_t band;
    for (band = 0; band < bands; band++) {
        frame[band] = fedta_band_level(logs, found[band] - silence);
    }
}

#endif
