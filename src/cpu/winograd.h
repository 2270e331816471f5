/* Winograd's F(2x2, 3x3), for a float32 GEMM whose a is the 3x3 windows of an image at stride 1.
 *
 * A patch of 2x2 results takes 16 multiplications for each pair of channels, in place of 36. A task
 * is some patches by some columns. For each slice of the channels it spreads the input and the
 * filter into 16 planes, and multiplies those on the GEMM's microkernels. All of that stays in L2,
 * so the planes are never kept. A filter that is kept has the direct product's packed form.
 *
 * The transforms subtract, and so make NaN of an infinity. A result that is not finite is therefore
 * computed again, directly. */
#ifndef CPU_WINOGRAD_H
#define CPU_WINOGRAD_H

#include "cpu/gemm.h"

/* It depends on the dtype, sizes and strides alone, as the result's bits must. */
bool cpu_suits_winograd(const kernel_gemm *gemm);

/* Changes the direct plan of such a GEMM, whose b_access is not CPU_KEPT, and its layout. */
void cpu_plan_winograd(const kernel_target *target, kernel_gemm_plan *plan, cpu_gemm_layout *l,
                       int threads);

/* As in kernel_target. */
void cpu_rows_of_winograd(const kernel_gemm_plan *plan, int64_t task, int64_t *first,
                          int64_t *last);
void cpu_run_winograd(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task,
                      void *scratch);

#endif
