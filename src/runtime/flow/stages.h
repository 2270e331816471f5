/* When each node of a graph with control flow runs. A stage is a segment, which may be empty, and
 * then the host nodes that can follow it. */
#ifndef RUNTIME_FLOW_STAGES_H
#define RUNTIME_FLOW_STAGES_H

#include "ops/ops.h"

typedef enum {
    FLOW_DEAD,
    FLOW_INPUT,
    FLOW_HOST,  /* And the results of one. */
    FLOW_PLAIN, /* In one segment. */
    FLOW_LIGHT, /* A view or a size, made again in each segment that reads it. */
} flow_role;

enum { FLOW_NO_STAGE = INT32_MAX };

typedef struct {
    flow_role role;
    int stage;         /* A light node has one only if something other than a segment needs it. */
    bool is_invariant; /* In a loop's body: the same in every step. */
    bool is_effect;
    bool is_direct; /* A light node that the runtime can make itself, for a host node. */
    bool is_late;   /* It changes its first input and is only an output, so it waits for readers. */
} flow_place;

typedef struct {
    flow_place *places; /* By id. */
    int count;
    int once; /* So many come first, and hold the invariant nodes. */
} flow_stages;

/* `repeats` is for what runs in a loop, and `is_body` for the loop's own graph. */
flow_stages flow_find_stages(mem_arena *arena, const ir_graph *g, bool repeats, bool is_body);

#endif
