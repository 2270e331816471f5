/* Reductions, scans, and searches for the largest elements. */
#include "ops/lower.h"

static unsigned reduced_axes(ir_graph *g, const ir_node *n)
{
    return ops_read_axes(g, n, n->in[1], n->in[0]->shape.rank);
}

static const ir_node *finish(ir_graph *g, const ir_node *n, const ir_node *reduced, unsigned axes)
{
    reduced = ops_cast(g, reduced, n->dtype);
    return ir_int(n, "keep_dims", 0) ? reduced : ops_drop_axes(g, reduced, axes);
}

const ir_node *ops_lower_reduction(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 2);
    if (n->input_count > 2)
        return ops_unbroadcast(g, n);
    unsigned axes = reduced_axes(g, n);
    return finish(g, n, ops_reduce(g, ops_combiner(n), n->in[0], axes), axes);
}

static ir_dtype sum_type(const ir_node *n)
{
    return ir_int(n, "wide", 0) ? ir_accumulator(n->dtype) : n->dtype;
}

/* TensorFlow's f16 sum overflows, unless its roundings, of up to 16 each, happen to prevent that.
 * Where its count overflows too, its result is 0 or NaN by chance. */
static const ir_node *overflow_as_half(ir_graph *g, const ir_node *sum, const sym *count)
{
    return OPS_FORMULA(g, "s n: (abs(s) > 65504 + 16 * n) & (n < 65520) ? s * inf : s", sum,
                       ops_size(g, sum->dtype, count));
}

static ir_dtype mean_type(ir_dtype dtype)
{
    if (ir_is_integer(dtype))
        return ir_is_unsigned(dtype) ? IR_U64 : IR_I64;
    return ir_accumulator(dtype);
}

const ir_node *ops_lower_mean(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    unsigned axes = reduced_axes(g, n);
    const sym *count = ir_size(g, 1);
    for (int i = 0; i < x->shape.rank; i++)
        if (axes >> i & 1)
            count = sym_mul(count, x->shape.dim[i]);
    if (sym_is(count, 1))
        return finish(g, n, x, axes);
    const ir_node *sum = ops_reduce(g, OP_ADD, ops_cast(g, x, mean_type(n->dtype)), axes);
    if (sum_type(n) == IR_F16)
        sum = overflow_as_half(g, sum, count);
    return finish(g, n, ops_binary(g, OP_DIV, sum, ops_size(g, sum->dtype, count)), axes);
}

const ir_node *ops_lower_norm(ir_graph *g, const ir_node *n)
{
    unsigned axes = reduced_axes(g, n);
    const ir_node *x = ops_cast(g, n->in[0], n->dtype == IR_BF16 ? IR_F32 : sum_type(n));
    const ir_node *sum = ops_reduce(g, OP_ADD, ops_binary(g, OP_MUL, x, x), axes);
    return finish(g, n, ops_unary(g, OP_SQRT, sum), axes);
}

const ir_node *ops_lower_l2_loss(ir_graph *g, const ir_node *n)
{
    return ops_reduce_all(g, OP_ADD, ops_formula(g, "x: x * x * 0.5", n->in));
}

/* The first position of the best value. TensorFlow starts at position 0 with the worst finite
 * value, and moves on only for a better one: never for NaN, nor for the worse infinity. */
const ir_node *ops_lower_arg_best(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_id combine = ops_combiner(n);
    ops_need_rank(g, n, n->in[1], 0, "the axis");
    int axis = ops_read_axis(g, n, n->in[1], x->shape.rank);
    const sym *size = x->shape.dim[axis];
    if (ops_ask_is(g, size, 0))
        ir_reject(g, n, "reduction axis %d is empty in shape %s", axis, ops_shape_text(g, x));

    if (ir_is_float(x->dtype)) {
        double worst = combine == OP_MAX ? -ops_largest(x->dtype) : ops_largest(x->dtype);
        x = OPS_FORMULA(g, combine == OP_MAX ? "x w: x > w ? x : w" : "x w: x < w ? x : w", x,
                        ops_scalar(g, x->dtype, worst));
    }
    const ir_node *best = ops_reduce(g, combine, x, 1U << axis);
    const ir_node *position = ops_iota(g, ops_position_type(g, size), &x->shape, axis);
    position = OPS_FORMULA(g, "position x best: x == best ? position : inf", position, x, best);
    return finish(g, n, ops_reduce(g, OP_MIN, position, 1U << axis), 1U << axis);
}

const ir_node *ops_lower_cumulate(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[1], 0, "the axis");
    int axis = ops_read_axis(g, n, n->in[1], n->in[0]->shape.rank);
    return ops_scan(g, ops_combiner(n), n->in[0], axis, ir_int(n, "exclusive", 0),
                    ir_int(n, "reverse", 0));
}

const ir_node *ops_lower_largest(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_need_least_rank(g, n, x, 1, "the input");
    int last = x->shape.rank - 1;
    const sym *k = ops_read_count(g, n, n->in[1], "k");
    if (!sym_ask_le(k, x->shape.dim[last]))
        ir_reject(g, n, "the input must have at least k = %lld columns, but has shape %s",
                  ops_hint(k), ops_shape_text(g, x));
    const ir_node *positions = ops_top_k(g, x, k);
    return ir_int(n, "result", 0) ? ops_cast(g, positions, n->dtype)
                                  : ops_gather(g, x, positions, last, last);
}

/* False for a target out of range, and for a row that is not all finite. */
const ir_node *ops_lower_in_top_k(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *targets = n->in[1];
    ops_need_rank(g, n, x, 2, "predictions");
    ops_need_rank(g, n, targets, 1, "targets");
    ops_need_rank(g, n, n->in[2], 0, "k");
    if (!sym_ask_eq(x->shape.dim[0], targets->shape.dim[0]))
        ir_reject(g, n, "predictions %s and targets %s must have the same first dimension",
                  ops_shape_text(g, x), ops_shape_text(g, targets));

    const unsigned row = 1U << 1;
    const ir_node *named = ops_is_named(g, targets, 1, x->shape.dim[1]);
    const ir_node *own =
        ops_reduce(g, OP_MAX, OPS_FORMULA(g, "x named: named ? x : -inf", x, named), row);
    const ir_node *finite = ops_reduce(g, OP_MIN, OPS_FORMULA(g, "x: abs(x) < inf", x), row);
    const ir_node *better = ops_binary(g, OP_LT, own, x);
    better = ops_cast(g, better, ops_position_type(g, x->shape.dim[1]));
    better = ops_cast(g, ops_reduce(g, OP_ADD, better, row), IR_I64);
    const ir_node *within = OPS_FORMULA(g, "own finite better k: own > -inf & finite & better < k",
                                        own, finite, better, ops_cast(g, n->in[2], IR_I64));
    return ops_drop_axes(g, within, row);
}
