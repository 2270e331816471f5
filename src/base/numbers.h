/* Small operations on numbers that C lacks. */
#ifndef BASE_NUMBERS_H
#define BASE_NUMBERS_H

#include <stdint.h>

static inline int64_t base_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t base_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Where part i starts when `count` things are dealt into `parts`, with i up to `parts`. */
static inline int64_t base_share(int64_t count, int64_t parts, int64_t i)
{
    return count / parts * i + count % parts * i / parts;
}

#endif
