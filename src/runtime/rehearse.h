/* Runs a task graph on one thread, to check it and to show how it would use more cores. */
#ifndef RUNTIME_REHEARSE_H
#define RUNTIME_REHEARSE_H

#include "base/trace.h"
#include "runtime/binding.h"

/* Runs each task as early as the graph allows at the expense of all others, so that a need that is
 * missing spoils the result. Then, for a trace, it plays the pool's own scheduling through with the
 * least times of a few such runs, as if each seat had a core and hand-overs cost nothing. That
 * leaves a "task" span for each task, on the thread -1 - seat, and a "rehearsal" span for the
 * whole. */
bool runtime_rehearse(const kernel_program *program, const runtime_binding *binding,
                      void *temporaries, pool_graph_task *task, void *context, trace *spans,
                      sw_error *error);

/* One order hides some missing needs behind others. So a test may see each binding that is
 * rehearsed, and name the task that runs as early as it can; the rest then run in their order. */
typedef pool_place runtime_director(const kernel_program *program, const runtime_binding *binding);

/* While nothing runs. NULL ends it. */
void runtime_direct_rehearsals(runtime_director *director);

#endif
