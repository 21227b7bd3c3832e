/* Feeds recordings to a classifier that has the interface of a C export, on the host or in the emulator.

   The input is a series of recordings, each a uint32 count and that many items. For each answer, the output has these
   int32: the recording's number, the class, and the scores. The compiler's flags define HEADER, NAME, CLASSES and
   ROW_SIZE, and one of SIGNALS, AUDIO, EVENTS and FRAMES. */
#include <stddef.h>
#include <stdint.h>

#include HEADER

#define JOINED(name, suffix) name##_##suffix
#define EXPANDED(name, suffix) JOINED(name, suffix)
#define OWN(suffix) EXPANDED(NAME, suffix)

#if defined(SIGNALS)
typedef struct { float values[ROW_SIZE]; } item;
#define PUSH(state, item) OWN(push)(state, item->values)
#elif defined(AUDIO)
typedef int16_t item;
#define PUSH(state, item) OWN(push)(state, *item)
#elif defined(EVENTS)
typedef struct { int32_t time_us, x, y, polarity; } item;
#define PUSH(state, item) OWN(push_event)(state, (uint64_t)item->time_us, item->x, item->y, item->polarity)
#elif defined(FRAMES)
typedef struct { int32_t counts[ROW_SIZE]; } item;
#define PUSH(state, item) OWN(push_frame)(state, item->counts)
#endif

static OWN(state) state;

static int32_t *write_answers(int32_t *out, int32_t recording, int answer)
{
    for (; answer >= 0; answer = OWN(next)(&state)) {
        const int32_t *scores = OWN(scores)(&state);
        *out++ = recording;
        *out++ = answer;
        for (int n = 0; n < CLASSES; n++) *out++ = scores[n];
    }
    return out;
}

size_t run(const void *input, size_t input_bytes, void *output)
{
    const char *at = input, *end = at + input_bytes;
    int32_t *out = output;
    for (int32_t recording = 0; at < end; recording++) {
        size_t count = *(const uint32_t *)at;
        const item *next = (const item *)(at + 4), *after = next + count;
        OWN(init)(&state);
        for (; next < after; next++) {
            int answer = PUSH(&state, next);
            if (answer >= 0) out = write_answers(out, recording, answer);
        }
        out = write_answers(out, recording, OWN(finish)(&state));
        at += 4 + (count * sizeof(item) + 3) / 4 * 4;
    }
    return (size_t)((char *)out - (char *)output);
}
