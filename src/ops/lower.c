#include "ops/lower.h"

#include <float.h>

ir_dtype ops_dtype_second(ir_graph *g, const ir_node *n)
{
    return n->in[1]->dtype;
}

ir_dtype ops_dtype_last(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 1);
    return n->in[n->input_count - 1]->dtype;
}

bool ops_ask_is(ir_graph *g, const sym *s, int64_t value)
{
    return sym_ask_eq(s, ir_size(g, value));
}

bool ops_ask_negative(ir_graph *g, const sym *s)
{
    return !sym_ask_le(ir_size(g, 0), s);
}

bool ops_ask_same_shape(const ir_shape *a, const ir_shape *b)
{
    return a->rank == b->rank && ops_ask_starts_with(a, b);
}

bool ops_ask_starts_with(const ir_shape *shape, const ir_shape *start)
{
    bool same = shape->rank >= start->rank;
    for (int i = 0; same && i < start->rank; i++)
        same = sym_ask_eq(shape->dim[i], start->dim[i]);
    return same;
}

void ops_need_inputs(ir_graph *g, const ir_node *n, int least)
{
    if (n->input_count < least)
        ir_reject(g, n, "needs at least %d inputs, but has %d", least, n->input_count);
}

void ops_need_rank(ir_graph *g, const ir_node *n, const ir_node *x, int rank, const char *what)
{
    if (x->shape.rank != rank)
        ir_reject(g, n, "%s must have rank %d, but has shape %s", what, rank, ops_shape_text(g, x));
}

void ops_need_least_rank(ir_graph *g, const ir_node *n, const ir_node *x, int rank,
                         const char *what)
{
    if (x->shape.rank < rank)
        ir_reject(g, n, "%s must have rank %d or more, but has shape %s", what, rank,
                  ops_shape_text(g, x));
}

void ops_need_same_shape(ir_graph *g, const ir_node *n, const ir_node *a, const ir_node *b)
{
    if (!ops_ask_same_shape(&a->shape, &b->shape))
        ir_reject(g, n, "shapes %s and %s must be equal", ops_shape_text(g, a),
                  ops_shape_text(g, b));
}

int ops_need_axis(ir_graph *g, const ir_node *n, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        ir_reject(g, n, "axis %lld is not in [%d, %d)", (long long)axis, -rank, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

const sym *ops_read_scalar(ir_graph *g, const ir_node *n, const ir_node *x, const char *what)
{
    ops_need_rank(g, n, x, 0, what);
    return ops_need_sizes(g, x).at[0];
}

const sym *ops_read_count(ir_graph *g, const ir_node *n, const ir_node *x, const char *what)
{
    const sym *count = ops_read_scalar(g, n, x, what);
    if (ops_ask_negative(g, count))
        ir_reject(g, n, "%s must not be negative, but is %lld", what, ops_hint(count));
    return count;
}

int ops_read_axis(ir_graph *g, const ir_node *n, const ir_node *x, int rank)
{
    if (!ops_ask_is(g, ir_count(g, x), 1))
        ir_reject(g, n, "the axis must be one number, but has shape %s", ops_shape_text(g, x));
    return ops_need_axis(g, n, sym_ask_value(ops_need_sizes(g, x).at[0]), rank);
}

unsigned ops_read_axes(ir_graph *g, const ir_node *n, const ir_node *x, int rank)
{
    ops_values values = ops_need_sizes(g, x);
    unsigned axes = 0;
    for (int i = 0; i < values.count; i++) {
        int axis = ops_need_axis(g, n, sym_ask_value(values.at[i]), rank);
        if (axes >> axis & 1)
            ir_reject(g, n, "axis %d is named twice", axis);
        axes |= 1U << axis;
    }
    return axes;
}

ir_shape ops_read_shape(ir_graph *g, const ir_node *n, const ir_node *x)
{
    ops_values values = ops_need_sizes(g, x);
    ir_shape shape = {0};
    for (int i = 0; i < values.count; i++) {
        if (ops_ask_negative(g, values.at[i]))
            ir_reject(g, n, "dimension %d must not be negative, but is %lld", i,
                      ops_hint(values.at[i]));
        ir_shape_push(&shape, values.at[i]);
    }
    return shape;
}

ops_values ops_read_per_axis(ir_graph *g, const ir_node *n, const ir_node *x, int rank,
                             const char *what)
{
    if (x->shape.rank != 1 || !ops_ask_is(g, x->shape.dim[0], rank))
        ir_reject(g, n, "%s must be a vector of %d elements, but has shape %s", what, rank,
                  ops_shape_text(g, x));
    return ops_need_sizes(g, x);
}

double ops_largest(ir_dtype dtype)
{
    if (ir_dtype_size(dtype) == 2)
        return dtype == IR_F16 ? ir_from_f16(0x7bff) : ir_from_bf16(0x7f7f);
    return dtype == IR_F32 ? FLT_MAX : DBL_MAX;
}

const ir_node *ops_filled(ir_graph *g, ir_dtype dtype, double value, const ir_shape *shape)
{
    return ops_broadcast(g, ops_scalar(g, dtype, value), shape);
}

const ir_node *ops_size_vector(ir_graph *g, ir_dtype dtype, int count, const sym *const *values)
{
    return ops_sizes(g, dtype, &(ir_shape){1, {ir_size(g, count)}}, values);
}

const ir_node *ops_constant_vector(ir_graph *g, ir_dtype dtype, int count, const void *data)
{
    size_t bytes = (size_t)count * (size_t)ir_dtype_size(dtype);
    void *kept = mem_copy(g->context->lasting, data, bytes);
    return ops_tensor(g, &(ir_tensor){dtype, 1, {count}, kept});
}

const ir_node *ops_insert_axis(ir_graph *g, const ir_node *x, int axis)
{
    return ops_merge_axes(g, x, axis, axis);
}

const ir_node *ops_drop_axes(ir_graph *g, const ir_node *x, unsigned axes)
{
    ir_shape shape = {0};
    for (int i = 0; i < x->shape.rank; i++)
        if (!(axes >> i & 1))
            ir_shape_push(&shape, x->shape.dim[i]);
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_merge_axes(ir_graph *g, const ir_node *x, int from, int to)
{
    ir_shape shape = x->shape;
    shape.rank = from;
    ir_shape_push(&shape, ir_product(g, &x->shape, from, to));
    for (int i = to; i < x->shape.rank; i++)
        ir_shape_push(&shape, x->shape.dim[i]);
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_reverse_axis(ir_graph *g, const ir_node *x, int axis)
{
    const sym *size = x->shape.dim[axis];
    return sym_is(size, 1) ? x : ops_slice(g, x, axis, sym_plus(size, -1), size, -1);
}

const ir_node *ops_repeat_each(ir_graph *g, const ir_node *x, int axis, int64_t times)
{
    if (times == 1)
        return x;
    x = ops_insert_axis(g, x, axis + 1);
    ir_shape shape = x->shape;
    shape.dim[axis + 1] = ir_size(g, times);
    return ops_merge_axes(g, ops_broadcast(g, x, &shape), axis, axis + 2);
}

const ir_node *ops_reduce_all(ir_graph *g, ops_id combine, const ir_node *x)
{
    return ops_drop_axes(g, ops_reduce(g, combine, x, ops_every_axis(x)), ops_every_axis(x));
}

ir_dtype ops_position_type(ir_graph *g, const sym *size)
{
    return sym_ask_le(size, ir_size(g, INT32_MAX)) ? IR_I32 : IR_I64;
}

const ir_node *ops_as_indices(ir_graph *g, const ir_node *x)
{
    return ops_cast(g, x, x->dtype == IR_I32 || ir_dtype_size(x->dtype) < 4 ? IR_I32 : IR_I64);
}

const ir_node *ops_is_named(ir_graph *g, const ir_node *indices, int axis, const sym *size)
{
    indices = ops_as_indices(g, indices);
    if (indices->dtype == IR_I32)
        indices = ops_cast(g, indices, ops_position_type(g, size));
    indices = ops_insert_axis(g, indices, axis);
    ir_shape shape = indices->shape;
    shape.dim[axis] = size;
    return ops_binary(g, OP_EQ, ops_iota(g, indices->dtype, &shape, axis), indices);
}

const ir_node *ops_unless_empty(ir_graph *g, const ir_node *ok, const sym *count)
{
    count = sym_resolve(count);
    if (count->low > 0)
        return ok;
    return OPS_FORMULA(g, "count ok: ok | count == 0", ops_size(g, IR_I64, count), ok);
}

void ops_check_indices(ir_graph *g, const ir_node *indices, const sym *limit, const sym *count,
                       const char *what)
{
    /* Seen as unsigned, a negative index is larger than any other, so one reduction finds both. */
    const ir_node *bits = ops_bitcast(g, indices, indices->dtype == IR_I32 ? IR_U32 : IR_U64);
    const ir_node *worst = ops_bitcast(g, ops_reduce_all(g, OP_MAX, bits), indices->dtype);
    const ir_node *shown[2] = {ops_cast(g, worst, IR_I64)};
    shown[1] = ops_size(g, IR_I64, limit);
    const ir_node *ok = ops_formula(g, "index limit: index >= 0 & index < limit", shown);
    const char *message = mem_format(g->context->scratch, "%s {} is not in [0, {})", what);
    ops_check(g, ops_unless_empty(g, ok, count), message, 2, shown, 1);
}
