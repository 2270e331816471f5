/* Graphs with loops, branches or lists. Their straight parts are segments; the ops with OP_HOST are
 * carried out between those, on counted references to buffers. */
#ifndef RUNTIME_FLOW_FLOW_H
#define RUNTIME_FLOW_FLOW_H

#include "runtime/graph.h"

typedef struct runtime_flow runtime_flow;

/* As runtime_segment_new, but NULL for a graph that is straight. */
const runtime_flow *runtime_flow_new(mem_arena *arena, runtime_graph *graph,
                                     const ir_graph *prepared);

/* As runtime_segment_run and runtime_segment_weights. */
bool runtime_flow_run(const runtime_flow *flow, const runtime_call *call, ir_tensor *outputs,
                      sw_error *error);
void runtime_flow_weights(const runtime_flow *flow, int input_count, bool *wanted);

#endif
