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

/* The samples of one frame that are left, oldest first, and where the first lies in the window. */
typedef struct {
    const int32_t *sample, *ring, *ring_end;
    int32_t left;
    int32_t from_middle; /* in half places */
} fedta_frame;

/* Samples that follow each other in memory, on one side of the window's middle. */
typedef struct {
    const int32_t *sample, *end;
    int32_t index, stride; /* of their weights */
} fedta_run;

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
    frame.left = window->length;
    frame.from_middle = 2 * (place + (window->length - 1) * window->places) - window->width;
    return frame;
}

/* Take the next run from a frame, which has three at most. */
FEDTA_INLINE fedta_run fedta_next_run(const fedta_hann *window, fedta_frame *frame)
{
    int32_t count = (int32_t)(frame->ring_end - frame->sample);
    fedta_run run;
    count = count < frame->left ? count : frame->left;
    if (frame->from_middle > 0) {
        const int32_t to_middle = (frame->from_middle - 1) / (2 * window->places) + 1;
        count = count < to_middle ? count : to_middle;
        run.index = frame->from_middle >> 1;
        run.stride = -window->places;
    } else {
        run.index = -frame->from_middle >> 1;
        run.stride = window->places;
    }
    run.sample = frame->sample;
    run.end = run.sample + count;
    frame->sample = run.end == frame->ring_end ? frame->ring : run.end;
    frame->left -= count;
    frame->from_middle -= 2 * window->places * count;
    return run;
}

/* Return a frame's weighted mean, rounded, and set the largest distance of a sample from that. */
FEDTA_INLINE int32_t fedta_frame_mean(const fedta_hann *window, fedta_frame frame, int32_t *largest)
{
    const int32_t bias = INT32_C(1) << 30; /* above any sample, so that the division rounds down */
    int32_t mean, lowest = *frame.sample, highest = lowest;
    uint32_t weights = 0;
    fedta_products total = {0, 0};
    while (frame.left) {
        fedta_run run = fedta_next_run(window, &frame);
        do {
            const int32_t sample = *run.sample++, weight = window->half[run.index];
            run.index += run.stride;
            fedta_add_product(&total, sample, weight);
            weights += (uint32_t)weight;
            lowest = sample < lowest ? sample : lowest;
            highest = sample > highest ? sample : highest;
        } while (run.sample != run.end);
    }
    mean = (int32_t)((uint64_t)(fedta_sum_of_products(total) + (int64_t)weights * bias + weights / 2) / weights) - bias;
    *largest = highest - mean > mean - lowest ? highest - mean : mean - lowest;
    return mean;
}

#endif
