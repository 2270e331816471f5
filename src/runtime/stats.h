/* The process's counters. */
#ifndef RUNTIME_STATS_H
#define RUNTIME_STATS_H

#include <stdint.h>

typedef enum {
    RUNTIME_COMPILATIONS,
    RUNTIME_COMPILE_NANOSECONDS,
    RUNTIME_BINDINGS,
    RUNTIME_PACKINGS,
    RUNTIME_ALLOCATIONS,
    RUNTIME_RUNS,
    RUNTIME_GRAPHS_LIVE,
    RUNTIME_COUNTERS,
} runtime_counter;

void runtime_count(runtime_counter counter, int64_t change);

#endif
