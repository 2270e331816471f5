/* Views as arithmetic. A position is an element's row-major offset in its tensor, as an expression
 * of loop variables; so a reshape changes nothing, and quotients that cancel never reach a kernel.
 */
#ifndef PASSES_POSITION_H
#define PASSES_POSITION_H

#include "ops/ops.h"

/* The part of a position that the axes from `from` up to `to` make, counted as one axis. */
const sym *pass_coordinate(const ir_graph *g, const ir_shape *shape, int from, int to,
                           const sym *position);

/* Where a view's element lies in the view's input. */
const sym *pass_position_in_input(const ir_graph *g, const ir_node *view, const sym *position);

/* The reverse, for a transpose. */
const sym *pass_position_after_transpose(const ir_graph *g, const ir_node *transpose,
                                         const sym *position);

/* A view of a dense tensor in which each axis has one stride. */
typedef struct {
    const sym *offset, *stride[IR_MAX_RANK];
} pass_strides;

/* Whether the chain of views from base to view can be written so. */
bool pass_find_strides(const ir_graph *g, const ir_node *view, const ir_node *base,
                       pass_strides *strides);

const ir_node *pass_below_reshapes(const ir_node *n);
const ir_node *pass_below_views(const ir_node *n);

/* If n copies a transpose that leaves rows whole, that transpose. Such a copy runs in the order of
 * what it reads, so that it can join the kernel that makes it. */
const ir_node *pass_transposed_store(const ir_node *n);

#endif
