/* A program's own ops. Each has a row of its own outside the table: a copy of OP_OWN_LOWERED's with
 * a lowering, or a copy of OP_OWN_KERNEL's that is the start of an ops_kernel. */
#ifndef OPS_OWN_H
#define OPS_OWN_H

#include "ops/ops.h"

enum { OPS_MOST_OPERANDS = 64 }; /* Of a kernel: inputs, and outputs. */

/* Its functions raise. */
typedef struct {
    ir_op row;
    int output_count;
    void (*describe)(const ir_node *n, const ir_tensor *inputs, ir_tensor *outputs); /* No data. */
    void (*compute)(const ir_node *n, const ir_tensor *inputs, ir_tensor *outputs);
} ops_kernel;

#endif
