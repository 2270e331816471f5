/* One run of a bound variant. Neither function raises. On success each output has a buffer for
 * runtime_release; on failure none has. */
#ifndef RUNTIME_EXECUTE_H
#define RUNTIME_EXECUTE_H

#include "runtime/binding.h"

bool runtime_execute(const runtime_graph *graph, const kernel_program *program,
                     const runtime_binding *binding, const runtime_call *call, ir_tensor *outputs,
                     sw_error *error);

/* By the reference interpreter. */
bool runtime_interpret(const runtime_graph *graph, const ir_graph *primitives,
                       const int64_t *symbols, const runtime_call *call, ir_tensor *outputs,
                       sw_error *error);

/* Leaves their data NULL. */
void runtime_release_all(int count, ir_tensor *tensors);

#endif
