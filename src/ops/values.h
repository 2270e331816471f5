/* The elements of small integer tensors, as sizes. This is what makes shape arithmetic vanish. */
#ifndef OPS_VALUES_H
#define OPS_VALUES_H

#include "ops/ops.h"

/* The most elements that a computed tensor may have for these functions to follow it. */
enum { OPS_MAX_SYMBOLIC_VALUES = 64, OPS_MAX_CONSTANT_VALUES = 4096 };

typedef struct {
    int count;
    const sym *const *at; /* Row-major. */
} ops_values;

/* The elements of x, an integer or bool tensor, which an op needs for its shape. It follows x back
 * to constants, sizes and the graph's inputs, whose elements then become symbols, and adds the
 * guards that this takes. If x depends on data in any other way, it sets context->wanted to x and
 * raises SW_UNSUPPORTED; the runtime then computes x in an earlier segment. So x must be a direct
 * input of the composite being lowered.
 *
 * It succeeds for any constant, and for any input of up to OPS_MAX_CONSTANT_VALUES elements. */
ops_values ops_need_sizes(ir_graph *g, const ir_node *x);

/* The same, if it takes no element of an input, and no new guard other than that arithmetic on
 * sizes does not wrap around in 32 or 64 bits. Otherwise returns false. */
bool ops_known_sizes(ir_graph *g, const ir_node *x, ops_values *values);

static inline bool ops_is_exact(ir_dtype dtype)
{
    return dtype == IR_BOOL || ir_is_integer(dtype);
}

int64_t ops_hinted_count(const ir_node *n); /* Its elements in this call; saturates. */
bool ops_has_constant_shape(const ir_node *n);
bool ops_mentions_symbols(const ir_node *n); /* In its shape or its attributes. */

/* ops_reference_node with subnormals flushed, as in kernels, and each symbol at its hint. */
ir_tensor ops_evaluate(mem_arena *arena, const ir_graph *g, const ir_node *n,
                       const ir_tensor *inputs);

#endif
