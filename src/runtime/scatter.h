/* A scatter into a tensor that its caller holds alone, outside any compiled program. */
#ifndef RUNTIME_SCATTER_H
#define RUNTIME_SCATTER_H

#include "kernel/target.h"

/* `in` is as for run_routine, and in[0] is overwritten. The routine has all but its plan. */
void runtime_scatter_in_place(const kernel_target *target, int threads, kernel_routine routine,
                              const void *const *in);

#endif
