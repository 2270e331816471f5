/* How large a graph's tensors are, in memory or fused away, so that an error can name the node. */
#ifndef RUNTIME_FOOTPRINTS_H
#define RUNTIME_FOOTPRINTS_H

#include "ir/graph.h"

typedef struct {
    const sym *count;
    const char *origin; /* The first node that makes a tensor of that many elements. */
} runtime_footprint;

typedef VEC(runtime_footprint) runtime_footprints;

/* g has shapes. The result refers to its sizes, but not to g. May raise. */
runtime_footprints runtime_find_footprints(mem_arena *arena, const ir_graph *g);

/* Fails if some tensor is beyond any memory. Fused away, it would take days instead. */
bool runtime_sizes_are_sane(runtime_footprints all, const int64_t *symbols, sw_error *error);

/* Puts the node with the largest tensor before the message, if that is about memory. */
void runtime_blame_largest(runtime_footprints all, const int64_t *symbols, sw_error *error);

#endif
