/* Which tasks of a binding must wait for which. */
#ifndef RUNTIME_ORDER_H
#define RUNTIME_ORDER_H

#include "runtime/binding.h"
#include "runtime/plan.h"

/* Sets the stages and the task graph of a binding that is otherwise complete. temporaries has one
 * for each place. Raises for lack of memory. */
void runtime_order_tasks(runtime_binding *binding, const kernel_program *program,
                         const kernel_target *target, const runtime_temporary *temporaries,
                         mem_arena *scratch);

#endif
