/* What all of fedta's runtime needs. */
#ifndef FEDTA_BASE_H
#define FEDTA_BASE_H

#include <stdint.h>
#include <string.h>

/* A function that is copied into its caller, even under -Os, so that its constant arguments shape its loops. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define FEDTA_INLINE static inline __attribute__((always_inline))
#else
#define FEDTA_INLINE static inline
#endif

/* C99 leaves these two to the compiler. All that we know agree, and any other stops here. */
typedef char fedta_right_shifts_keep_the_sign[((int32_t)-5 >> 1) == -3 ? 1 : -1];
typedef char fedta_casts_to_signed_wrap[(int32_t)UINT32_C(0xFFFFFFFE) == -2 ? 1 : -1];

#endif
