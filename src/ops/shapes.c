/* Shapes as values, and tensors that are made from them. */
#include "ops/lower.h"

static void need_fit(ir_graph *g, const ir_node *n, const sym *size)
{
    if (n->dtype == IR_I32 && ops_position_type(g, size) != IR_I32)
        ir_reject(g, n, "the size %lld does not fit in i32", ops_hint(size));
}

const ir_node *ops_lower_shape_of(ir_graph *g, const ir_node *n)
{
    const ir_shape *shape = &n->in[0]->shape;
    for (int i = 0; i < shape->rank; i++)
        need_fit(g, n, shape->dim[i]);
    return ops_size_vector(g, n->dtype, shape->rank, shape->dim);
}

const ir_node *ops_lower_size_of(ir_graph *g, const ir_node *n)
{
    const sym *count = ir_count(g, n->in[0]);
    need_fit(g, n, count);
    return ops_size(g, n->dtype, count);
}

const ir_node *ops_lower_rank_of(ir_graph *g, const ir_node *n)
{
    return ops_integer(g, n->dtype, n->in[0]->shape.rank);
}

const ir_node *ops_lower_concat_offset(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 2);
    int parts = n->input_count - 1;
    ops_need_rank(g, n, n->in[0], 1, "a shape");
    ops_need_rank(g, n, n->in[parts], 0, "the axis");
    ops_values first = ops_need_sizes(g, n->in[0]);
    int axis = ops_read_axis(g, n, n->in[parts], first.count);

    const sym **offset = MEM_NEW(g->context->scratch, const sym *, first.count);
    for (int i = 0; i < first.count; i++)
        offset[i] = ir_size(g, 0);
    for (int part = 0; part < parts; part++) {
        ops_values shape = ops_read_per_axis(g, n, n->in[part], first.count, "each shape");
        for (int i = 0; i < first.count; i++)
            if (i != axis && !sym_ask_eq(shape.at[i], first.at[i]))
                ir_reject(g, n, "dimension %d is %lld in shape 0, but %lld in shape %d", i,
                          ops_hint(first.at[i]), ops_hint(shape.at[i]), part);
        if (part < ir_int(n, "result", 0))
            offset[axis] = sym_add(offset[axis], shape.at[axis]);
    }
    return ops_size_vector(g, n->dtype, first.count, offset);
}

/* Old graphs have a vector of one element where a scalar is meant. */
static const ir_node *as_scalar(ir_graph *g, const ir_node *n, const ir_node *x, const char *what)
{
    if (x->shape.rank == 1 && ops_ask_is(g, x->shape.dim[0], 1))
        return ops_drop_axes(g, x, 1);
    ops_need_rank(g, n, x, 0, what);
    return x;
}

const ir_node *ops_lower_fill(ir_graph *g, const ir_node *n)
{
    if (n->in[0]->shape.rank > 0)
        ops_need_rank(g, n, n->in[0], 1, "the shape");
    const ir_node *value = as_scalar(g, n, n->in[1], "the value");
    ir_shape shape = ops_read_shape(g, n, n->in[0]);
    return ops_broadcast(g, value, &shape);
}

const ir_node *ops_lower_zeros(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[0], 1, "the shape");
    ir_shape shape = ops_read_shape(g, n, n->in[0]);
    return ops_filled(g, n->dtype, 0, &shape);
}

const ir_node *ops_lower_fill_like(ir_graph *g, const ir_node *n)
{
    return ops_filled(g, n->dtype, (double)ir_int(n, "value", 0), &n->in[0]->shape);
}

static void read_bounds(ir_graph *g, const ir_node *n, const ir_node **bounds)
{
    static const char *const names[] = {"start", "limit", "delta"};
    for (int i = 0; i < 3; i++)
        bounds[i] = as_scalar(g, n, n->in[i], names[i]);
}

const ir_node *ops_lower_range_length(ir_graph *g, const ir_node *n)
{
    const ir_node *bounds[3];
    read_bounds(g, n, bounds);
    const ir_node *length =
        ops_formula(g, "start limit delta: ceil(abs((limit - start) / delta))", bounds);
    const ir_node *ok = OPS_FORMULA(
        g, "start limit delta length: (delta > 0 ? start <= limit : start >= limit) & length < inf",
        bounds[0], bounds[1], bounds[2], length);
    ops_check(g, ok, "no range goes from {} to {} in steps of {}", 3, bounds, 1);
    return ops_cast(g, OPS_FORMULA(g, "length ok: ok ? length : 0", length, ok), n->dtype);
}

static const sym *integer_range_length(ir_graph *g, const ir_node *n)
{
    const sym *start = ops_need_sizes(g, n->in[0]).at[0];
    const sym *limit = ops_need_sizes(g, n->in[1]).at[0];
    const sym *delta = ops_need_sizes(g, n->in[2]).at[0];
    bool falls = ops_ask_negative(g, delta);
    const sym *span = falls ? sym_sub(start, limit) : sym_sub(limit, start);
    if (ops_ask_is(g, delta, 0) || ops_ask_negative(g, span))
        ir_reject(g, n, "no range goes from %lld to %lld in steps of %lld", ops_hint(start),
                  ops_hint(limit), ops_hint(delta));
    return sym_ceil_div(span, falls ? sym_times(delta, -1) : delta);
}

static bool is_known_to_be(ir_graph *g, const ir_node *x, int64_t value)
{
    ops_values values;
    return ir_is_integer(x->dtype) && ops_known_sizes(g, x, &values) && sym_is(values.at[0], value);
}

const ir_node *ops_lower_range(ir_graph *g, const ir_node *n)
{
    bool is_float = ir_is_float(n->dtype);
    ops_need_inputs(g, n, is_float ? 4 : 3);
    const ir_node *bounds[3];
    read_bounds(g, n, bounds);
    const sym *length =
        is_float ? ops_read_count(g, n, n->in[3], "the length") : integer_range_length(g, n);

    ir_dtype counter = n->dtype == IR_I64 ? IR_I64 : ops_position_type(g, length);
    const ir_node *x = ops_cast(g, ops_iota(g, counter, &(ir_shape){1, {length}}, 0), n->dtype);
    if (!is_known_to_be(g, n->in[2], 1))
        x = ops_binary(g, OP_MUL, x, bounds[2]);
    return is_known_to_be(g, n->in[0], 0) ? x : ops_binary(g, OP_ADD, bounds[0], x);
}
