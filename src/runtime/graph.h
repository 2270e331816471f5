/* What all the segments, variants and runs of one graph share. */
#ifndef RUNTIME_GRAPH_H
#define RUNTIME_GRAPH_H

#include "passes/passes.h"
#include "runtime/buffers.h"
#include "runtime/cache.h"

/* See runtime_offer. */
typedef struct {
    int count;
    const int *outputs;
} runtime_offers;

typedef struct {
    runtime_entry entry;
    const char *name;
    pass_options passes; /* Without a dump prefix. */
    bool interprets;     /* The reference interpreter stands in for kernels. */
    bool rehearses, writes_perf_map;
    int threads;
    const char *dump_folder;                              /* Its own, or NULL. */
    void (*warn)(const char *format, ...) BASE_PRINTF(1); /* Or NULL. */
    runtime_offers offers;
    runtime_owner *owner;
    struct runtime_segment *root;
    atomic_int attempts; /* To compile; it numbers the dumps. */
    atomic_bool has_code, was_over_budget;
} runtime_graph;

/* The arguments of one run of a segment. */
typedef struct {
    int input_count;
    const ir_tensor *inputs;
    const uint64_t *versions; /* May be NULL. */
    const unsigned *fixed;    /* As in ir_context. The segment sets it when it compiles. */
    bool repeats;             /* It is a step of a loop, so the workers stay awake. */

    /* If not NULL, in every call of that segment, outputs that are one value come back as one
     * tensor. This gets the place of each output among the tensors, which keep their order. */
    int *places;

    runtime_offers offers; /* Only where its outputs are the graph's, and nothing runs after it. */

    int64_t *times; /* For an observer: see runtime/observer.h. The segment sets it. */
    bool only_compiles;
} runtime_call;

#endif
