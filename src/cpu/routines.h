/* The routines of the CPU targets, as in kernel_target. */
#ifndef CPU_ROUTINES_H
#define CPU_ROUTINES_H

#include "cpu/kernels.h"

void cpu_plan_routine(const kernel_target *target, kernel_routine *routine, int threads);
void cpu_run_routine(const cpu_kernels *kernels, const kernel_routine *routine,
                     const void *const *in, void *out, int64_t task, void *scratch);

/* Their part for nonzero and first_equal. */
void cpu_plan_selection(kernel_routine *routine, int threads);
void cpu_run_selection(const kernel_routine *routine, const void *in, void *out, int64_t task,
                       void *scratch);

#endif
