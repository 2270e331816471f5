/* What two shapes broadcast to, and the sums by which a gradient undoes that. */
#include "ops/lower.h"

typedef struct {
    ir_shape operands[2], common;
    bool at_run_time; /* No guard says which operand's dimensions are 1. */
} broadcast;

/* The size of an operand on an axis of the common shape. */
static const sym *size_on(ir_graph *g, const broadcast *b, int operand, int axis)
{
    const ir_shape *own = &b->operands[operand];
    int added = b->common.rank - own->rank;

    return axis < added ? ir_size(g, 1) : sym_resolve(own->dim[axis - added]);
}

static broadcast read_broadcast(ir_graph *g, const ir_node *n, const ir_node *const *shapes,
                                bool at_run_time)
{
    broadcast b = {.at_run_time = at_run_time};

    for (int i = 0; i < 2; i++) {
        ops_need_rank(g, n, shapes[i], 1, "a shape");
        ops_values sizes = ops_need_sizes(g, shapes[i]); /* TensorFlow lets negative ones pass. */
        for (int d = 0; d < sizes.count; d++) {
            ir_shape_push(&b.operands[i], sizes.at[d]);
            b.at_run_time = b.at_run_time && sym_ask_le(ir_size(g, 1), sizes.at[d]);
        }
    }

    bool usual = g->context->broadcast_at_run_time;
    g->context->broadcast_at_run_time = b.at_run_time;
    b.common = ops_common_shape(g, &b.operands[0], &b.operands[1]);
    g->context->broadcast_at_run_time = usual;
    for (int i = 0; b.at_run_time && i < 2; i++) /* For the guards that the shapes fit. */
        ops_broadcast(g, ops_filled(g, IR_BOOL, 0, &b.operands[i]), &b.common);
    return b;
}

const ir_node *ops_lower_broadcast_shape(ir_graph *g, const ir_node *n)
{
    broadcast b = read_broadcast(g, n, n->in, g->context->broadcast_at_run_time);

    return ops_size_vector(g, n->dtype, b.common.rank, b.common.dim);
}

/* TensorFlow lists every axis on which the operand has size 1, unless both shapes are equal. */
static unsigned listed_axes(ir_graph *g, const broadcast *b, int operand)
{
    bool is_equal = ops_ask_same_shape(&b->operands[0], &b->operands[1]);
    unsigned axes = 0;

    for (int i = 0; !is_equal && i < b->common.rank; i++)
        axes |= (unsigned)ops_ask_is(g, size_on(g, b, operand, i), 1) << i;
    return axes;
}

const ir_node *ops_lower_broadcast_axes(ir_graph *g, const ir_node *n)
{
    broadcast b = read_broadcast(g, n, n->in, false);
    unsigned listed = listed_axes(g, &b, ir_int(n, "result", 0) != 0);
    const sym *axes[IR_MAX_RANK];
    int count = 0;

    for (int i = 0; i < b.common.rank; i++)
        if (listed >> i & 1)
            axes[count++] = ir_size(g, i);
    return ops_size_vector(g, n->dtype, count, axes);
}

/* x summed along the axis if `size` is 1, or else as it is. Both are computed, and a run picks. */
static const ir_node *sum_if_one(ir_graph *g, const ir_node *x, int axis, const sym *size)
{
    const ir_node *sum = ops_reduce(g, OP_ADD, x, 1U << axis);
    const ir_node *kept = ops_slice(g, x, axis, ir_size(g, 0), size, 1);
    const ir_node *is_one = OPS_FORMULA(g, "size: size == 1", ops_size(g, IR_I64, size));

    return ops_select(g, is_one, sum, kept);
}

/* Asking which sizes are 1 would give a batch of one a variant of its own. So an axis whose sum
 * would change nothing is left out without asking. */
const ir_node *ops_unbroadcast(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    broadcast b = read_broadcast(g, n, n->in + 1, g->context->broadcast_at_run_time);
    int operand = ir_int(n, "result", 0) != 0;

    if (!ops_ask_starts_with(&x->shape, &b.common)) {
        unsigned listed = listed_axes(g, &b, operand);
        if (listed >> x->shape.rank)
            ir_reject(g, n, "shape %s lacks an axis that is to be summed", ops_shape_text(g, x));
        return ops_reduce(g, OP_ADD, x, listed);
    }

    unsigned summed = 0, unsettled = 0;
    for (int i = 0; i < b.common.rank; i++) {
        const sym *size = size_on(g, &b, operand, i), *whole = sym_resolve(b.common.dim[i]);
        if (b.at_run_time && !sym_is(size, 1) && size != whole)
            unsettled |= 1U << i;
        else if (sym_is(size, 1) || !sym_ask_eq(size, whole))
            summed |= 1U << i;
    }
    x = ops_reduce(g, OP_ADD, unsettled ? ops_cast(g, x, ir_accumulator(x->dtype)) : x, summed);
    for (int i = 0; i < b.common.rank; i++)
        if (unsettled >> i & 1)
            x = sum_if_one(g, x, i, size_on(g, &b, operand, i));
    return ops_cast(g, x, n->dtype);
}
