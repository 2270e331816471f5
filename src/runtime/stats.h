/* The process's counters. */
#ifndef RUNTIME_STATS_H
#define RUNTIME_STATS_H

#include "spotweld.h"

#include <stdint.h>

typedef enum {
    RUNTIME_COMPILATIONS,
    RUNTIME_COMPILE_NANOSECONDS,
    RUNTIME_BINDINGS,
    RUNTIME_PACKINGS,
    RUNTIME_ALLOCATIONS,
    RUNTIME_RUNS,
    RUNTIME_GRAPHS_LIVE,

    /* For tests, what bindings have chosen: */
    RUNTIME_CHAINS,
    RUNTIME_CHAIN_LOCALS,
    RUNTIME_CHAINED_SUMS,  /* Chains that sum over their rows, in one part */
    RUNTIME_CHAINED_PARTS, /* or in several. */
    RUNTIME_CHAINED_DRAWS,
    RUNTIME_REPLAYS,
    RUNTIME_COUNTERS,
} runtime_counter;

void runtime_count(runtime_counter counter, int64_t change);

/* Gives count i of what bindings have chosen, and its name; NULL after the last. */
SW_API const char *sw_internal_chain_count(int i, int64_t *count);

#endif
