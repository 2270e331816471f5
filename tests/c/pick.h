/* Random choices that are the same in every run. */
#ifndef TESTS_PICK_H
#define TESTS_PICK_H

#include <stdint.h>

static inline uint64_t pick_bits(void)
{
    static uint64_t state = 1;

    return state = state * 6364136223846793005U + 1442695040888963407U;
}

/* From 0 to count - 1. */
static inline int64_t pick(int64_t count)
{
    return (int64_t)(pick_bits() >> 33) % count;
}

#endif
