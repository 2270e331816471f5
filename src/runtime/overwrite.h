/* Outputs that take the place of the inputs that they replace, as a weight's update can. */
#ifndef RUNTIME_OVERWRITE_H
#define RUNTIME_OVERWRITE_H

#include "runtime/binding.h"

/* Moves each output into the input that the call offers for it, if no step could tell and if the
 * run cannot fail afterwards. The binding has its steps and places. Raises for lack of memory. */
void runtime_plan_overwrites(runtime_binding *binding, const kernel_program *program,
                             const runtime_call *call, mem_arena *scratch);

#endif
