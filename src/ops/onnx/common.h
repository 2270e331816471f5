/* What the lowerings of ONNX's ops share. n is the composite being lowered. */
#ifndef OPS_ONNX_COMMON_H
#define OPS_ONNX_COMMON_H

#include "ops/formats.h"
#include "ops/indexing.h"
#include "ops/windows.h"

/* Input i as ONNX numbers them; NULL if it is left out. */
const ir_node *ops_operand(const ir_node *n, int i);
const ir_node *ops_need_operand(ir_graph *g, const ir_node *n, int i);

/* The place of a string attribute among the words of `choices`; 0 if it is absent. */
int ops_choice(ir_graph *g, const ir_node *n, const char *name, const char *choices);

/* An attribute that counts something, from 1 to INT32_MAX. */
int64_t ops_positive(ir_graph *g, const ir_node *n, const char *name, int64_t fallback);

/* Element i of an attribute that has `count` numbers, unless it is absent or empty. */
int64_t ops_listed(ir_graph *g, const ir_node *n, const char *name, int count, int i,
                   int64_t fallback);

int ops_axis_of(ir_graph *g, const ir_node *n, int64_t fallback, int rank); /* By `axis`. */

/* The one element of x, a direct input of n, as a size. */
const sym *ops_read_one(ir_graph *g, const ir_node *n, const ir_node *x, const char *what);

/* The axes that a direct input lists, in its order. Without one, the first `fallback` axes. */
typedef struct {
    int count, at[IR_MAX_RANK];
} ops_axes;

ops_axes ops_read_axis_list(ir_graph *g, const ir_node *n, const ir_node *x, int rank,
                            int fallback);

/* An operand of a formula: a node, or else a size or a number in the dtype of the first. */
typedef struct {
    const ir_node *node;
    const sym *size;
    double number;
} ops_term;

const ir_node *ops_mixed(ir_graph *g, const char *text, int count, const ops_term *terms);
#define OPS_MIXED(g, text, ...)                                                                    \
    ops_mixed(g, text, (int)(sizeof((ops_term[]){__VA_ARGS__}) / sizeof(ops_term)),                \
              (ops_term[]){__VA_ARGS__})

/* These pass NULL through. */
const ir_node *ops_widen(ir_graph *g, const ir_node *x); /* To its accumulator. */
const ir_node *ops_as_scalar(ir_graph *g, const ir_node *n, const ir_node *x, const char *what);

/* With axes of size 1 after its own, up to that rank. */
const ir_node *ops_extend(ir_graph *g, const ir_node *x, int rank);

/* 0 to size - 1, followed by `trailing` axes of size 1. */
const ir_node *ops_positions(ir_graph *g, ir_dtype dtype, const sym *size, int trailing);

/* Without the axis. */
const ir_node *ops_at(ir_graph *g, const ir_node *x, int axis, int64_t index);

/* That axis becomes [parts, the rest]; n rejects a size that does not divide. */
const ir_node *ops_split_axis(ir_graph *g, const ir_node *n, const ir_node *x, int axis,
                              const sym *parts);

/* Crops the axis where a width is negative, and pads it with the scalar where it is positive. */
const ir_node *ops_resize_axis(ir_graph *g, const ir_node *x, int axis, const sym *before,
                               const sym *after, const ir_node *value);

void ops_need_shape(ir_graph *g, const ir_node *n, const ir_node *x, const ir_shape *shape,
                    const char *what);

/* x, broadcast to a shape that it must not widen. */
const ir_node *ops_fit(ir_graph *g, const ir_node *n, const ir_node *x, const ir_shape *shape,
                       const char *what);

/* The mean over those axes, which stay. */
const ir_node *ops_average(ir_graph *g, const ir_node *x, unsigned axes);

/* The p-norm over those axes, which stay. */
const ir_node *ops_p_norm(ir_graph *g, const ir_node *x, unsigned axes, int64_t p);

/* NumPy's matmul; with b transposed if `turns_b`. The result has the operands' dtype. */
const ir_node *ops_multiply(ir_graph *g, const ir_node *a, const ir_node *b, bool turns_b);

/* From [batch, channels, spatial...] to channels last, and back, with the tags that let the pass
 * `formats` cancel the two. */
const ir_node *ops_image_in(ir_graph *g, const ir_node *x);
const ir_node *ops_image_out(ir_graph *g, const ir_node *x);

/* convolutions.c */

/* Whether a last window may overhang, if it starts before the padding at the end. That padding then
 * grows by a stride less 1. */
bool ops_onnx_overhangs(ir_graph *g, const ir_node *n);

/* The windows that n's auto_pad, pads, strides, dilations and ceil_mode describe, over axes of
 * those sizes. */
ops_sliding ops_onnx_windows(ir_graph *g, const ir_node *n, int rank, const sym *const *sizes,
                             const sym *const *taps);

/* Conv by n's attributes, without a bias. The result is channels last. */
const ir_node *ops_onnx_convolve(ir_graph *g, const ir_node *n, const ir_node *x, const ir_node *w);

/* To y, which is channels last; the bias may be NULL. */
const ir_node *ops_add_bias(ir_graph *g, const ir_node *n, const ir_node *y, const ir_node *bias);

/* reductions.c */

/* In f16 each step rounds, as in ONNX's definition, but for a sum that would overflow. */
const ir_node *ops_onnx_softmax(ir_graph *g, const ir_node *x, int axis);

/* resizing.c */

/* The weight of a tap at that distance: linear; or cubic, with the coefficient a. */
const ir_node *ops_tap_weight(ir_graph *g, const ir_node *distance, bool is_cubic, double a);

#endif
