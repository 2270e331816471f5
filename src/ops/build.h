/* Builders of primitives, for lowerings and passes. Except for ops_emit, ops_input and ops_tensor,
 * they need a graph with shapes. They raise, in the name of the user's node, if shapes do not fit.
 * A builder that would change nothing returns its input.
 *
 * Never pass two builder calls as sibling arguments: C leaves their order open, so node numbers
 * would differ between compilers. */
#ifndef OPS_BUILD_H
#define OPS_BUILD_H

#include "ops/ops.h"

const ir_node *ops_emit(ir_graph *g, ops_id op, int input_count, const ir_node *const *inputs,
                        int attr_count, const ir_attr *attrs);

/* Appends an input to the graph. `declared` has the dimensions that every run will have, with
 * IR_UNKNOWN for the others; rank may be IR_UNKNOWN too. A stable input is one that may come with
 * a version (see runtime/session.h). */
const ir_node *ops_input(ir_graph *g, ir_dtype dtype, int rank, const int64_t *declared,
                         bool stable);

/* Appends an input to a graph with shapes. */
const ir_node *ops_shaped_input(ir_graph *g, ir_dtype dtype, const ir_shape *shape, bool stable);

/* Borrows the tensor's data, which must outlive the compiled program: see ir_context.lasting. */
const ir_node *ops_tensor(ir_graph *g, const ir_tensor *tensor);

const ir_node *ops_scalar(ir_graph *g, ir_dtype dtype, double value); /* As ir_store_float. */
const ir_node *ops_integer(ir_graph *g, ir_dtype dtype, int64_t value);

/* An integer tensor of a constant shape, whose elements are sizes. */
const ir_node *ops_sizes(ir_graph *g, ir_dtype dtype, const ir_shape *shape,
                         const sym *const *values);

/* A scalar of any dtype. */
const ir_node *ops_size(ir_graph *g, ir_dtype dtype, const sym *value);

/* In a lowering: refuses a length whose positions do not fit in i32. */
void ops_need_short(ir_graph *g, const sym *length);

const ir_node *ops_iota(ir_graph *g, ir_dtype dtype, const ir_shape *shape, int axis);

/* Operands broadcast against each other by NumPy's rule. */
const ir_node *ops_unary(ir_graph *g, ops_id op, const ir_node *x);
const ir_node *ops_binary(ir_graph *g, ops_id op, const ir_node *a, const ir_node *b);
const ir_node *ops_select(ir_graph *g, const ir_node *condition, const ir_node *a,
                          const ir_node *b);
const ir_node *ops_cast(ir_graph *g, const ir_node *x, ir_dtype dtype);
const ir_node *ops_bitcast(ir_graph *g, const ir_node *x, ir_dtype dtype);

/* The shape to which a and b broadcast. Raises in the name of the composite being lowered. */
ir_shape ops_common_shape(ir_graph *g, const ir_shape *a, const ir_shape *b);

const ir_node *ops_reshape(ir_graph *g, const ir_node *x, const ir_shape *shape);

/* Axis i of the result is axis perm[i] of x. */
const ir_node *ops_transpose(ir_graph *g, const ir_node *x, const int64_t *perm);

/* By NumPy's rule. In the primitive each dimension of x is the result's, or the constant 1, or
 * (any other expression) one of the two at run time. */
const ir_node *ops_broadcast(ir_graph *g, const ir_node *x, const ir_shape *shape);

/* Elements start + step * i of one axis, for i below size. The caller sees that they exist. */
const ir_node *ops_slice(ir_graph *g, const ir_node *x, int axis, const sym *start, const sym *size,
                         int64_t step);

/* The axis becomes [positions, taps], and element [p, t] is start + p * step + t * dilation of it.
 * The caller sees that they exist. */
const ir_node *ops_window(ir_graph *g, const ir_node *x, int axis, const sym *start,
                          const sym *positions, int64_t step, int64_t taps, int64_t dilation);

const ir_node *ops_concat(ir_graph *g, int count, const ir_node *const *parts, int axis);

/* As TensorFlow's GatherV2, with i32 or i64 indices, but it clamps them: the caller adds the
 * check. The axis must not be empty unless the result is. */
const ir_node *ops_gather(ir_graph *g, const ir_node *table, const ir_node *indices, int axis,
                          int batch_dims);

/* target [n, w] with each row of updates [m, w] combined, in order, into the row that indices [m]
 * (i32 or i64) names. Rows with an index out of range are dropped. combine is ADD, MUL, MIN, MAX,
 * or COPY to overwrite. Except under COPY, the dtype takes 4 or 8 bytes.
 *
 * Three forms, which only legalize makes, each save a pass over memory. With the attribute `shape`
 * the target is one element, repeated. With a fourth input, i64 [m] and in range, update i is the
 * row of `updates` that this names. A sum of floats may have a fifth, [m, parts], with a factor for
 * each equal part of each update; then -1 in the fourth names a row of zeros. */
const ir_node *ops_scatter(ir_graph *g, ops_id combine, const ir_node *target,
                           const ir_node *indices, const ir_node *updates);

/* Combines with ADD, MUL, MIN or MAX (the last two also on bool) over the axes whose bits are set,
 * in any order. They stay, at size 1. 16-bit floats accumulate in f32 and round at the end.
 *
 * With the attribute `block`, which only the fuser sets, there is one axis, and each run of that
 * many elements along it gives one result. */
const ir_node *ops_reduce(ir_graph *g, ops_id combine, const ir_node *x, unsigned axes);

/* With the attribute `whole`, which forbids such blocks: for a run that is known to be short, or
 * whose indices would need divisions in them. */
const ir_node *ops_reduce_whole(ir_graph *g, ops_id combine, const ir_node *x, unsigned axes);

/* Running ADD or MUL along an axis, in order, rounding to x's dtype after each step. */
const ir_node *ops_scan(ir_graph *g, ops_id combine, const ir_node *x, int axis, bool exclusive,
                        bool reverse);

/* The i32 positions of the k largest along the last axis: largest first, and of equals the first
 * first. NaN counts as larger than any number. The caller sees that k fits. */
const ir_node *ops_top_k(ir_graph *g, const ir_node *x, const sym *k);

/* The i32 positions of the first k true elements of a bool vector; 0 for each that is lacking. */
const ir_node *ops_nonzero(ir_graph *g, const ir_node *mask, const sym *k);

/* For each row of an i32 or i64 matrix, the position of the first equal row, as i32 [rows, 1]. */
const ir_node *ops_first_equal(ir_graph *g, const ir_node *rows);

/* [batch..., m, k] by [batch..., k, n], of one dtype other than bool; the batch dimensions
 * broadcast. The result has the dtype's accumulator. Transposed operands cost nothing. */
const ir_node *ops_contract(ir_graph *g, const ir_node *a, const ir_node *b);

/* Adds an effect: unless the bool scalar ok is true, the run fails with SW_INVALID_ARGUMENT and
 * "origin: message". Each "{}" of the message stands for the next of `shown`, of which at most
 * `summarize` elements are printed, and "{{" for "{". All other nodes may still run. The message
 * is copied. */
const ir_node *ops_check(ir_graph *g, const ir_node *ok, const char *message, int shown_count,
                         const ir_node *const *shown, int summarize);

/* The same, for a failure of another kind. */
const ir_node *ops_check_as(ir_graph *g, sw_status status, const ir_node *ok, const char *message,
                            int shown_count, const ir_node *const *shown, int summarize);

#endif
