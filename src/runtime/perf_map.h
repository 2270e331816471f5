/* Names for generated code, where Linux's perf looks for them: /tmp/perf-PID.map. */
#ifndef RUNTIME_PERF_MAP_H
#define RUNTIME_PERF_MAP_H

#include "runtime/graph.h"

/* Adds the program's kernels. A file that cannot be written is only a warning. Raises for lack of
 * memory. */
void runtime_write_perf_map(mem_arena *scratch, const runtime_graph *graph,
                            const kernel_program *program);

#endif
