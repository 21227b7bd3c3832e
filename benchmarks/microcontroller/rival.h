/* The interface of a C export, for a rival that classifies overlapping windows of the watch. */
#include <stdint.h>
#include <string.h>

enum { COLUMNS = 6, WINDOW = 96, HOP = 48 }; /* the window and the hop are in rows */

typedef struct {
    int rows; /* that the window holds */
#ifdef FOREST
    int16_t window[WINDOW][COLUMNS];
#else
    int8_t window[WINDOW / 2][COLUMNS]; /* the means of two rows */
    int16_t first[COLUMNS];             /* of the next two */
#endif
    int32_t scores[CLASSES];
} rival_state;

int rival_push(rival_state *state, const float *row);

static inline void rival_init(rival_state *state) { state->rows = 0; }
static inline const int32_t *rival_scores(const rival_state *state) { return state->scores; }
static inline int rival_next(rival_state *state) { (void)state; return -1; }
static inline int rival_finish(rival_state *state) { (void)state; return -1; }

static inline int32_t clipped(int32_t value, int32_t least, int32_t most)
{
    return value < least ? least : value > most ? most : value;
}
