/* A graph with control flow as a list of steps, which pass values through numbered slots. No graph
 * runs inside itself, so a run needs one array of slots for all of them. */
#ifndef RUNTIME_FLOW_BLOCKS_H
#define RUNTIME_FLOW_BLOCKS_H

#include "runtime/flow/flow.h"
#include "runtime/segment.h"

enum { FLOW_NO_SLOT = -1 };

typedef struct {
    int slot;
    bool is_last; /* The reader takes the slot's reference, so it may be the only holder. */
} flow_use;

typedef struct flow_block flow_block;

typedef struct {
    const ir_node *node; /* A host node or a direct one; or else */
    runtime_segment *segment;
    VEC(flow_use) in;
    VEC(int) out;           /* FLOW_NO_SLOT for what nothing reads. */
    VEC(flow_block) blocks; /* Of the node's graphs. */
    int operands;           /* The first of some slots for the step's own use. */
    bool repeats;
} flow_step;

struct flow_block {
    const ir_graph *graph;
    VEC(flow_step) steps;
    int *inputs; /* As a step's `out`. */
    VEC(flow_use) outputs;

    /* Of a loop's body: so many steps come first and run once, and these slots last to the end. */
    int once;
    VEC(int) lasting;
};

struct runtime_flow {
    runtime_graph *graph;
    flow_block root;
    int slot_count;
    int widest; /* The most inputs or outputs of a segment. */

    /* If it adds lists: by dtype, the sum of two tensors. */
    runtime_segment *sums[IR_NONE];
};

static inline bool flow_is_invariant(const flow_block *body, int i)
{
    return body->graph->outputs.at[i] == body->graph->inputs.at[i];
}

#endif
