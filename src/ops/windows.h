/* Windows that slide over the spatial axes of a channels-last tensor, [batch, spatial...,
 * channels]: what convolutions, pooling and their gradients share. */
#ifndef OPS_WINDOWS_H
#define OPS_WINDOWS_H

#include "ops/lower.h"

enum { OPS_MAX_SPATIAL = 3 };

/* Tap t of window p is element start + p * stride + t * dilation of the padded axis. */
typedef struct {
    const sym *size; /* Before padding. */
    int64_t taps, stride, dilation;
    const sym *before, *after, *positions;
    int64_t start;
    bool may_lack_taps; /* TensorFlow gives an empty filter its gradients. */
} ops_sliding_axis;

typedef struct {
    int rank;
    ops_sliding_axis axis[OPS_MAX_SPATIAL];
} ops_sliding;

/* Completes an axis that has its first four fields, by TensorFlow's rule for "SAME", "VALID" or
 * "EXPLICIT"; only the last reads `widths`, the padding before and after. Raises in n's name.
 * `positions` is the constant 0, or is guarded to be positive. */
void ops_slide(ir_graph *g, const ir_node *n, ops_sliding_axis *axis, const char *padding,
               const int64_t *widths);

/* Any stride describes an axis with one window. This picks the window's length, so that a gradient
 * looks for no others that might hold an element. Only a long window is worth a guard. */
void ops_isolate_lone_window(ir_graph *g, ops_sliding_axis *axis);

/* [batch, positions..., taps..., channels], a view of x padded with a scalar. `value` may be NULL
 * for zero. The padding costs no pass: x's producer writes into the padded tensor. */
const ir_node *ops_windows(ir_graph *g, const ir_node *x, const ops_sliding *sliding,
                           const ir_node *value);

/* The transpose of ops_windows, for gradients. Elements of x that lie a stride apart are reached by
 * the same taps, and form a phase. With y of shape [batch, positions..., any],
 * ops_windows(g, y, &phase->covering, value) lists for each element of the phase the positions
 * whose windows hold it; one that does not exist gives `value`. */
typedef struct {
    ops_sliding covering;
    /* On each axis, entry j of that list holds the element as its tap first_tap + j * tap_step. The
     * step is negative. */
    int64_t first_tap[OPS_MAX_SPATIAL], tap_step[OPS_MAX_SPATIAL];
} ops_phase;

/* Returns [batch, the covering's positions..., channels]. */
typedef const ir_node *ops_phase_maker(ir_graph *g, const ops_phase *phase, const void *state);

/* Interleaves the phases, as many as the product of the strides, into a tensor of x's shape.
 * Elements that no tap reaches are zero. Neither x nor y may be empty. */
const ir_node *ops_join_phases(ir_graph *g, const ops_sliding *sliding, const ir_shape *shape,
                               ir_dtype dtype, ops_phase_maker *make, const void *state);

#endif
