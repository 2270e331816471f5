/* Biases, softmax and cross-entropies. */
#include "ops/lower.h"

static int channel_axis(ir_graph *g, const ir_node *n)
{
    ops_need_least_rank(g, n, n->in[0], 2, "the input");
    return ops_need_axis(g, n, ir_int(n, "axis", -1), n->in[0]->shape.rank);
}

const ir_node *ops_lower_bias_add(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *bias = n->in[1];
    int axis = channel_axis(g, n);
    ops_need_rank(g, n, bias, 1, "the bias");
    if (!sym_ask_eq(bias->shape.dim[0], x->shape.dim[axis]))
        ir_reject(g, n, "a bias of shape %s does not fit axis %d of shape %s",
                  ops_shape_text(g, bias), axis, ops_shape_text(g, x));
    while (bias->shape.rank < x->shape.rank - axis)
        bias = ops_insert_axis(g, bias, 1);
    return ops_binary(g, OP_ADD, x, bias);
}

const ir_node *ops_lower_bias_add_grad(ir_graph *g, const ir_node *n)
{
    unsigned others = ops_every_axis(n->in[0]) & ~(1U << channel_axis(g, n));
    return ops_drop_axes(g, ops_reduce(g, OP_ADD, n->in[0], others), others);
}

/* The parts of a softmax along the last axis, in the type in which sums are kept. */
typedef struct {
    unsigned axis;          /* As a bit. */
    const ir_node *shifted; /* By the peak, which keeps exp from overflowing. */
    const ir_node *weights, *total;
} softmax_parts;

static softmax_parts take_apart(ir_graph *g, const ir_node *n, const ir_node *logits)
{
    ops_need_least_rank(g, n, logits, 1, "logits");
    softmax_parts s = {1U << (logits->shape.rank - 1)};
    logits = ops_cast(g, logits, ir_accumulator(logits->dtype));
    s.shifted = ops_binary(g, OP_SUB, logits, ops_reduce(g, OP_MAX, logits, s.axis));
    s.weights = ops_unary(g, OP_EXP, s.shifted);
    s.total = ops_reduce(g, OP_ADD, s.weights, s.axis);
    return s;
}

const ir_node *ops_lower_softmax(ir_graph *g, const ir_node *n)
{
    softmax_parts s = take_apart(g, n, n->in[0]);
    return ops_cast(g, OPS_FORMULA(g, "w total: w * (1 / total)", s.weights, s.total), n->dtype);
}

const ir_node *ops_lower_log_softmax(ir_graph *g, const ir_node *n)
{
    softmax_parts s = take_apart(g, n, n->in[0]);
    return ops_cast(g, OPS_FORMULA(g, "x total: x - log(total)", s.shifted, s.total), n->dtype);
}

static const ir_node *loss_gradient(ir_graph *g, const ir_node *n, const softmax_parts *s,
                                    const ir_node *labels)
{
    const ir_node *gradient =
        OPS_FORMULA(g, "w total labels: w / total - cast(labels)", s->weights, s->total, labels);
    return ops_cast(g, gradient, n->dtype);
}

const ir_node *ops_lower_cross_entropy(ir_graph *g, const ir_node *n)
{
    ir_shape shape = ops_common_shape(g, &n->in[0]->shape, &n->in[1]->shape);
    if (shape.rank != 2)
        ir_reject(g, n, "logits %s and labels %s must broadcast to a matrix",
                  ops_shape_text(g, n->in[0]), ops_shape_text(g, n->in[1]));
    softmax_parts s = take_apart(g, n, ops_broadcast(g, n->in[0], &shape));
    if (ir_int(n, "result", 0))
        return loss_gradient(g, n, &s, n->in[1]);
    const ir_node *terms = OPS_FORMULA(g, "x total labels: cast(labels) * (log(total) - x)",
                                       s.shifted, s.total, n->in[1]);
    return ops_cast(g, ops_drop_axes(g, ops_reduce(g, OP_ADD, terms, s.axis), s.axis), n->dtype);
}

const ir_node *ops_lower_sparse_cross_entropy(ir_graph *g, const ir_node *n)
{
    const ir_node *logits = n->in[0], *labels = ops_as_indices(g, n->in[1]);
    ops_need_rank(g, n, logits, 2, "logits");
    ops_need_rank(g, n, labels, 1, "labels");
    const sym *batch = logits->shape.dim[0], *classes = logits->shape.dim[1];
    if (!sym_ask_eq(batch, labels->shape.dim[0]))
        ir_reject(g, n, "logits %s and labels %s must have the same first dimension",
                  ops_shape_text(g, logits), ops_shape_text(g, labels));
    if (ops_ask_is(g, classes, 0))
        ir_reject(g, n, "logits of shape %s have no class", ops_shape_text(g, logits));
    ops_check_indices(g, labels, classes, batch, "label");

    softmax_parts s = take_apart(g, n, logits);
    const ir_node *named = ops_is_named(g, labels, 1, classes);
    if (ir_int(n, "result", 0))
        return loss_gradient(g, n, &s, named);
    const ir_node *own = OPS_FORMULA(g, "x named: named ? x : 0", s.shifted, named);
    own = ops_reduce(g, OP_ADD, own, s.axis);
    const ir_node *loss = OPS_FORMULA(g, "total own: log(total) - own", s.total, own);
    return ops_cast(g, ops_drop_axes(g, loss, s.axis), n->dtype);
}
