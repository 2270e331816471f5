/* The elements of small integer tensors, as sizes. This is what makes shape arithmetic vanish. */
#ifndef OPS_VALUES_H
#define OPS_VALUES_H

#include "ops/ops.h"

typedef struct {
    int count;
    const sym *const *at; /* Row-major. */
} ops_values;

/* The elements of x, an integer or bool tensor, which an op needs for its shape. It follows x back
 * to constants, sizes and the graph's inputs, whose elements then become symbols, and adds the
 * guards that this takes. If x depends on data in any other way, it sets context->wanted to x and
 * raises SW_UNSUPPORTED; the runtime then computes x in an earlier segment. So x must be a direct
 * input of the composite being lowered. */
ops_values ops_need_sizes(ir_graph *g, const ir_node *x);

/* The same, if it takes no new guard and no element of an input. Otherwise returns false. */
bool ops_known_sizes(ir_graph *g, const ir_node *x, ops_values *values);

#endif
