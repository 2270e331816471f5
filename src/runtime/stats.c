#include "runtime/stats.h"

#include "runtime/buffers.h"
#include "runtime/session.h"

#include <stdatomic.h>

static _Atomic int64_t counters[RUNTIME_COUNTERS];

void runtime_count(runtime_counter counter, int64_t change)
{
    atomic_fetch_add_explicit(&counters[counter], change, memory_order_relaxed);
}

runtime_stats runtime_read_stats(void)
{
    return (runtime_stats){
        .compilations = counters[RUNTIME_COMPILATIONS],
        .runs = counters[RUNTIME_RUNS],
        .graphs_live = counters[RUNTIME_GRAPHS_LIVE],
        .bytes_held = runtime_bytes_held(),
        .compile_seconds = 1e-9 * (double)counters[RUNTIME_COMPILE_NANOSECONDS],
        .bindings = counters[RUNTIME_BINDINGS],
        .packings = counters[RUNTIME_PACKINGS],
        .allocations = counters[RUNTIME_ALLOCATIONS],
    };
}
