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
bool runtime_rehearse(const runtime_binding *binding, void *temporaries, pool_graph_task *task,
                      void *context, trace *spans, sw_error *error);

#endif
