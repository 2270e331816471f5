/* For tests: which schedules this process has bound, so that they can show what they reach. */
#ifndef RUNTIME_CENSUS_H
#define RUNTIME_CENSUS_H

#include "runtime/binding.h"

/* Counts a binding that is about to run. */
void runtime_take_census(const runtime_graph *graph, const kernel_program *program,
                         const runtime_binding *binding, const runtime_call *call);

/* Gives the number of bindings that have had schedule i, and its name; NULL after the last. */
SW_API const char *sw_internal_schedule_count(int i, int64_t *count);

#endif
