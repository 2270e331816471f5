/* ONNX's reductions, softmaxes and losses. */
#include "ops/onnx/common.h"

typedef enum { SUM, PRODUCT, MIN, MAX, MEAN, L1, SQUARES, L2, LOG_SUM, LOG_SUM_EXP } summary;

static const ir_node *finite_peak(ir_graph *g, const ir_node *x, unsigned axes)
{
    return OPS_FORMULA(g, "p: abs(p) < inf ? p : 0", ops_reduce(g, OP_MAX, x, axes));
}

/* Of values less their peak. The peak's own 1 stays out of the sum, where it would swamp the rest.
 */
static const ir_node *log_of_shifted(ir_graph *g, const ir_node *x, unsigned axes)
{
    const ir_node *rest = ops_reduce(g, OP_ADD, OPS_FORMULA(g, "x: x == 0 ? 0 : exp(x)", x), axes);
    const ir_node *peaks = ops_reduce(g, OP_ADD, OPS_FORMULA(g, "x: cast(x == 0)", x), axes);

    return OPS_FORMULA(g, "rest peaks: log1p(rest + (peaks - 1))", rest, peaks);
}

static const ir_node *log_sum_exp(ir_graph *g, const ir_node *x, unsigned axes)
{
    const ir_node *peak = finite_peak(g, x, axes);

    return ops_binary(g, OP_ADD, log_of_shifted(g, ops_binary(g, OP_SUB, x, peak), axes), peak);
}

static const ir_node *summarized(ir_graph *g, summary kind, const ir_node *x, unsigned axes)
{
    static const ops_id plain[] = {OP_ADD, OP_MUL, OP_MIN, OP_MAX};

    if (kind <= MAX)
        return ops_reduce(g, plain[kind], x, axes);
    if (ir_is_integer(x->dtype) && kind != L1 && kind != SQUARES)
        x = ops_cast(g, x, kind != MEAN ? IR_F64 : ir_is_unsigned(x->dtype) ? IR_U64 : IR_I64);
    x = ops_widen(g, x);
    switch (kind) {
    case MEAN: return ops_average(g, x, axes);
    case SQUARES: return ops_reduce(g, OP_ADD, ops_binary(g, OP_MUL, x, x), axes);
    case LOG_SUM: return ops_unary(g, OP_LOG, ops_reduce(g, OP_ADD, x, axes));
    case LOG_SUM_EXP: return log_sum_exp(g, x, axes);
    default: return ops_p_norm(g, x, axes, kind == L1 ? 1 : 2);
    }
}

static const ir_node *finish(ir_graph *g, const ir_node *n, const ir_node *x, unsigned axes)
{
    x = ops_cast(g, x, n->dtype);
    return ir_int(n, "keepdims", 1) ? x : ops_drop_axes(g, x, axes);
}

const ir_node *ops_lower_summarize(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *named = ops_operand(n, 1);
    int kind =
        ops_choice(g, n, "kind", "sum product min max mean l1 squares l2 log_sum log_sum_exp");
    unsigned axes = named ? ops_read_axes(g, n, named, x->shape.rank) : 0;

    if (!axes && !ir_int(n, "noop_with_empty_axes", 0))
        axes = ops_every_axis(x);
    return finish(g, n, summarized(g, (summary)kind, x, axes), axes);
}

/* Of the first or the last best element, where NaN is best. The axis stays. */
static const ir_node *best_place(ir_graph *g, const ir_node *x, int axis, ops_id combine, bool last)
{
    const ir_node *best = ops_reduce(g, combine, x, 1U << axis);
    const ir_node *at = ops_iota(g, ops_position_type(g, x->shape.dim[axis]), &x->shape, axis);

    at = OPS_FORMULA(g,
                     last ? "at x best: x == best | x != x ? at : 0"
                          : "at x best: x == best | x != x ? at : inf",
                     at, x, best);
    return ops_reduce(g, last ? OP_MAX : OP_MIN, at, 1U << axis);
}

const ir_node *ops_lower_best_place(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    int axis = ops_axis_of(g, n, 0, x->shape.rank);

    if (ops_ask_is(g, x->shape.dim[axis], 0))
        ir_reject(g, n, "axis %d of shape %s is empty", axis, ops_shape_text(g, x));
    return finish(g, n, best_place(g, x, axis, ops_combiner(n), ir_int(n, "select_last_index", 0)),
                  1U << axis);
}

/* No one shift suits every prefix, so each round joins sums that lie twice as far apart. */
const ir_node *ops_lower_log_cumulate(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]);
    const ir_node *nothing = OPS_FORMULA(g, "x: -inf", x);
    int axis = ops_axis_of(g, n, 0, x->shape.rank);

    for (int64_t reach = 1; !sym_ask_le(x->shape.dim[axis], ir_size(g, reach)); reach *= 2) {
        const sym *before = ir_size(g, reach);
        const ir_node *earlier = ops_resize_axis(g, x, axis, before, ir_size(g, -reach), nothing);
        x = OPS_FORMULA(g, "a b: p = max(a, b); abs(p) < inf ? p + log1p(exp(min(a, b) - p)) : p",
                        x, earlier);
    }
    return ops_cast(g, x, n->dtype);
}

static const ir_node *log_softmax(ir_graph *g, const ir_node *x, int axis)
{
    x = ops_widen(g, x);
    x = ops_binary(g, OP_SUB, x, finite_peak(g, x, 1U << axis));
    return ops_binary(g, OP_SUB, x, log_of_shifted(g, x, 1U << axis));
}

const ir_node *ops_onnx_softmax(ir_graph *g, const ir_node *x, int axis)
{
    int last = x->shape.rank - 1;

    if (x->dtype != IR_F16)
        return ops_move_axis(g, ops_unary(g, OP_SOFTMAX, ops_move_axis(g, x, axis, last)), last,
                             axis);
    x = ops_widen(g,
                  OPS_FORMULA(g, "x peak: exp(x - peak)", x, ops_reduce(g, OP_MAX, x, 1U << axis)));

    const ir_node *sum = ops_reduce(g, OP_ADD, x, 1U << axis);
    x = OPS_FORMULA(g, "x sum half: x / (cast(half) < inf ? cast(half) : sum)", x, sum,
                    ops_cast(g, sum, IR_F16));
    return ops_cast(g, x, IR_F16);
}

const ir_node *ops_lower_softmax_along(ir_graph *g, const ir_node *n)
{
    enum { SOFT, LOG, HARD };
    const ir_node *x = n->in[0];
    bool flattens = ir_int(n, "flattens", 0);
    int kind = ops_choice(g, n, "kind", "soft log hard");
    int axis = ops_axis_of(g, n, flattens ? 1 : -1, x->shape.rank);

    x = flattens ? ops_merge_axes(g, x, axis, x->shape.rank) : x;
    if (kind == HARD) {
        const ir_node *best = best_place(g, x, axis, OP_MAX, false);
        x = ops_cast(g, ops_binary(g, OP_EQ, ops_iota(g, best->dtype, &x->shape, axis), best),
                     n->dtype);
    } else {
        x = kind == LOG ? ops_cast(g, log_softmax(g, x, axis), n->dtype)
                        : ops_onnx_softmax(g, x, axis);
    }
    return ops_reshape(g, x, &n->in[0]->shape);
}

const ir_node *ops_lower_label_loss(ir_graph *g, const ir_node *n)
{
    enum { BY_MEAN, BY_SUM, EACH };
    const ir_node *x = ops_widen(g, n->in[0]), *weights = ops_widen(g, ops_operand(n, 2));
    const ir_node *labels = ops_cast(g, ops_need_operand(g, n, 1), IR_I64);
    int reduction = ops_choice(g, n, "reduction", "mean sum none"), last = x->shape.rank - 1;

    ops_need_least_rank(g, n, x, 2, "the input");
    x = ir_int(n, "logits", 0) ? log_softmax(g, x, 1) : x;
    if (ir_int(n, "result", 0))
        return ops_cast(g, x, n->dtype);
    x = ops_move_axis(g, x, 1, last);

    ir_shape points = x->shape;
    points.rank = last;
    ops_need_shape(g, n, labels, &points, "the labels");

    const ir_node *counts =
        ir_find_attr(n, "ignore_index")
            ? ops_binary(g, OP_NE, labels, ops_integer(g, IR_I64, ir_int(n, "ignore_index", 0)))
            : ops_filled(g, IR_BOOL, 1, &points);
    labels = OPS_FORMULA(g, "label counts: counts ? label : 0", labels, counts);
    if (weights)
        ops_need_shape(g, n, weights, &(ir_shape){1, {x->shape.dim[last]}}, "the weights");
    weights =
        weights ? ops_checked_gather(g, n, weights, labels, 0, 0) : ops_scalar(g, x->dtype, 1);
    x = OPS_FORMULA(g, "x w counts: counts ? -x * w : 0",
                    ops_checked_gather(g, n, x, labels, last, last), weights, counts);
    x = reduction == EACH ? x : ops_reduce_all(g, OP_ADD, x);
    if (reduction == BY_MEAN) {
        weights = OPS_FORMULA(g, "w counts: counts ? w : 0", weights, counts);
        x = ops_binary(g, OP_DIV, x, ops_reduce_all(g, OP_ADD, weights));
    }
    return ops_cast(g, x, n->dtype);
}
