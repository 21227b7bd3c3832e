/* A Hann window over the samples in a ring. Its twin in Python is fedta.encoders.spectrum.Window. */
#ifndef FEDTA_HANN_H
#define FEDTA_HANN_H

#include "fedta_products.h"

/* A hop need not end with a sample, so the window can end at any of several places between two samples. */
typedef struct {
    int64_t length_ns;
    const uint16_t *half; /* the weight at each place, from the middle outwards */
    int32_t length;       /* in samples */
    int32_t width;        /* in places */
    int32_t places;       /* from one sample to the next */
    uint32_t place_ns, rounding_ns;
} fedta_hann;

/* The samples of one frame, oldest first, and where each lies in the window. */
typedef struct {
    const int32_t *sample, *ring, *ring_end;
    int32_t from_middle; /* in half places */
} fedta_frame;

/* Return the frame that stops before ring[stop], and ends so long after its last sample. */
FEDTA_INLINE fedta_frame fedta_frame_at(const fedta_hann *window, const int32_t *ring, int32_t size, int32_t stop,
                                        int64_t after_ns)
{
    const int32_t first = stop - window->length;
    int32_t place = window->places;
    fedta_frame frame;
    after_ns += window->rounding_ns;
    if (after_ns < (int64_t)(window->place_ns * (uint32_t)window->places)) {
        place = (int32_t)((uint32_t)after_ns / window->place_ns);
    }
    frame.sample = ring + (first < 0 ? first + size : first);
    frame.ring = ring;
    frame.ring_end = ring + size;
    frame.from_middle = 2 * (place + (window->length - 1) * window->places) - window->width;
    return frame;
}

/* Return a frame's next sample, and set its weight. */
FEDTA_INLINE int32_t fedta_next_sample(const fedta_hann *window, fedta_frame *frame, int32_t *weight)
{
    const int32_t sample = *frame->sample++;
    if (frame->sample == frame->ring_end) {
        frame->sample = frame->ring;
    }
    *weight = window->half[(frame->from_middle < 0 ? -frame->from_middle : frame->from_middle) >> 1];
    frame->from_middle -= 2 * window->places;
    return sample;
}

/* Return a frame's weighted mean, rounded, and set the largest distance of a sample from that. */
FEDTA_INLINE int32_t fedta_frame_mean(const fedta_hann *window, fedta_frame frame, int32_t *largest)
{
    const int32_t bias = INT32_C(1) << 30; /* above any sample, so that the division rounds down */
    int32_t left, weight, mean, lowest = *frame.sample, highest = lowest;
    uint32_t weights = 0;
    int64_t total = 0;
    for (left = window->length; left; left--) {
        const int32_t sample = fedta_next_sample(window, &frame, &weight);
        total += fedta_product(sample, weight);
        weights += (uint32_t)weight;
        lowest = sample < lowest ? sample : lowest;
        highest = sample > highest ? sample : highest;
    }
    mean = (int32_t)((uint64_t)(total + (int64_t)weights * bias + weights / 2) / weights) - bias;
    *largest = highest - mean > mean - lowest ? highest - mean : mean - lowest;
    return mean;
}

#endif
