/* What the lowerings of composites share. n is the composite being lowered, in whose name these
 * raise; `what` is the user's word for the operand. */
#ifndef OPS_LOWER_H
#define OPS_LOWER_H

#include "ops/formula.h"
#include "ops/values.h"

/* For "%lld" in a message. */
static inline long long ops_hint(const sym *s)
{
    return s->hint;
}

static inline const char *ops_shape_text(const ir_graph *g, const ir_node *x)
{
    return ir_shape_text(g, &x->shape);
}

static inline unsigned ops_every_axis(const ir_node *x)
{
    return (1U << x->shape.rank) - 1;
}

/* Questions, which record guards as those of ir/sym.h do. */
bool ops_ask_is(ir_graph *g, const sym *s, int64_t value);
bool ops_ask_negative(ir_graph *g, const sym *s);
bool ops_ask_same_shape(const ir_shape *a, const ir_shape *b);
bool ops_ask_starts_with(const ir_shape *shape, const ir_shape *start);

/* Requirements. */
void ops_need_inputs(ir_graph *g, const ir_node *n, int least);
void ops_need_rank(ir_graph *g, const ir_node *n, const ir_node *x, int rank, const char *what);
void ops_need_least_rank(ir_graph *g, const ir_node *n, const ir_node *x, int rank,
                         const char *what);
void ops_need_same_shape(ir_graph *g, const ir_node *n, const ir_node *a, const ir_node *b);

/* From 0, for an axis that may count from the end. */
int ops_need_axis(ir_graph *g, const ir_node *n, int64_t axis, int rank);

/* These read x, a direct input of n, by ops_need_sizes. */
const sym *ops_read_scalar(ir_graph *g, const ir_node *n, const ir_node *x, const char *what);
const sym *ops_read_count(ir_graph *g, const ir_node *n, const ir_node *x, const char *what);
int ops_read_axis(ir_graph *g, const ir_node *n, const ir_node *x, int rank); /* One element. */
unsigned ops_read_axes(ir_graph *g, const ir_node *n, const ir_node *x, int rank); /* As bits. */
ir_shape ops_read_shape(ir_graph *g, const ir_node *n, const ir_node *x);

/* A vector with an element for each of `rank` axes. */
ops_values ops_read_per_axis(ir_graph *g, const ir_node *n, const ir_node *x, int rank,
                             const char *what);

/* For each of `rank` axes, the width before it and the width after it. */
const sym *const *ops_read_widths(ir_graph *g, const ir_node *n, const ir_node *x, int rank);

/* The largest finite value of a float type. */
double ops_largest(ir_dtype dtype);

const ir_node *ops_filled(ir_graph *g, ir_dtype dtype, double value, const ir_shape *shape);
const ir_node *ops_size_vector(ir_graph *g, ir_dtype dtype, int count, const sym *const *values);

/* Copies the elements. */
const ir_node *ops_constant_vector(ir_graph *g, ir_dtype dtype, int count, const void *data);

/* Views. */
const ir_node *ops_insert_axis(ir_graph *g, const ir_node *x, int axis);
const ir_node *ops_drop_axes(ir_graph *g, const ir_node *x, unsigned axes);     /* Of size 1. */
const ir_node *ops_merge_axes(ir_graph *g, const ir_node *x, int from, int to); /* Into one. */
const ir_node *ops_reverse_axis(ir_graph *g, const ir_node *x, int axis);
const ir_node *ops_repeat_each(ir_graph *g, const ir_node *x, int axis, int64_t times);

/* With that many copies of a scalar at the two ends of an axis. */
const ir_node *ops_pad_axis(ir_graph *g, const ir_node *x, int axis, const sym *before,
                            const sym *after, const ir_node *value);

/* Reduces every axis away. */
const ir_node *ops_reduce_all(ir_graph *g, ops_id combine, const ir_node *x);

/* n's inputs are a gradient and the shapes of two operands that were broadcast against each other.
 * Sums the gradient down to the operand `result`, and keeps its rank. */
const ir_node *ops_unbroadcast(ir_graph *g, const ir_node *n);

/* The narrower of i32 and i64 that holds that size. */
ir_dtype ops_position_type(ir_graph *g, const sym *size);

/* x as i32 or i64, which is what gathers and scatters take. */
const ir_node *ops_as_indices(ir_graph *g, const ir_node *x);

/* Whether each position along a new axis of that size is the one that indices names. */
const ir_node *ops_is_named(ir_graph *g, const ir_node *indices, int axis, const sym *size);

/* ok, or true if `count` is zero: an op that has no work to do reads no operand. */
const ir_node *ops_unless_empty(ir_graph *g, const ir_node *ok, const sym *count);

/* Checks that all of indices, i32 or i64, lie in [0, limit), unless `count` is zero. */
void ops_check_indices(ir_graph *g, const ir_node *indices, const sym *limit, const sym *count,
                       const char *what);

#endif
