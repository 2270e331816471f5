/* A program is a tree of segments. A leaf has variants, each with its bindings. Where a shape turns
 * out to depend on data, the leaf becomes two segments that run one after the other. A graph
 * with control flow has a segment for each straight part: see flow/flow.h. */
#ifndef RUNTIME_SEGMENT_H
#define RUNTIME_SEGMENT_H

#include "runtime/graph.h"

typedef struct runtime_segment runtime_segment;

/* Lasts as long as the arena, and borrows the other two. Only this function raises; the others are
 * safe on any thread. */
runtime_segment *runtime_segment_new(mem_arena *arena, runtime_graph *graph,
                                     const ir_graph *prepared);

/* Before its first run: makes it compile for the dimensions that its inputs call `fixed`. Raises.
 */
void runtime_segment_heed_fixed(mem_arena *arena, runtime_segment *segment);

const ir_graph *runtime_segment_graph(const runtime_segment *segment);

/* As runtime_compile, runtime_run and runtime_wanted_versions, on checked arguments. */
bool runtime_segment_compile(runtime_segment *segment, const runtime_call *call, sw_error *error);
bool runtime_segment_run(runtime_segment *segment, const runtime_call *call, ir_tensor *outputs,
                         sw_error *error);
void runtime_segment_weights(runtime_segment *segment, int input_count, bool *wanted);

#endif
