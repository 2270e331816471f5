#include "ops/build.h"

#include <string.h>

#define SHAPE(shape) IR_SIZES("shape", (shape)->rank, (shape)->dim)
#define COMBINE(op) IR_STRING("combine", ops_table[op].name)

const ir_node *ops_emit(ir_graph *g, ops_id op, int input_count, const ir_node *const *inputs,
                        int attr_count, const ir_attr *attrs)
{
    return ir_emit(g, &(ir_node){.op = &ops_table[op],
                                 .input_count = input_count,
                                 .in = inputs,
                                 .attr_count = attr_count,
                                 .attrs = attrs});
}

static const ir_node *add_input(ir_graph *g, ir_dtype dtype, const ir_attr *sizes, bool stable)
{
    ir_attr attrs[4] = {IR_INT("index", g->inputs.count), IR_DTYPE("dtype", dtype)};
    int count = 2;

    if (sizes)
        attrs[count++] = *sizes;
    if (stable)
        attrs[count++] = IR_INT("stable", 1);

    const ir_node *n = ops_emit(g, OP_INPUT, 0, NULL, count, attrs);
    VEC_PUSH(g->context->scratch, &g->inputs, n);
    return n;
}

const ir_node *ops_input(ir_graph *g, ir_dtype dtype, int rank, const int64_t *declared,
                         bool stable)
{
    return add_input(g, dtype, rank < 0 ? NULL : &IR_INTS("declared", rank, declared), stable);
}

const ir_node *ops_shaped_input(ir_graph *g, ir_dtype dtype, const ir_shape *shape, bool stable)
{
    return add_input(g, dtype, &SHAPE(shape), stable);
}

const ir_node *ops_tensor(ir_graph *g, const ir_tensor *tensor)
{
    const ir_tensor *kept = mem_copy(g->context->scratch, tensor, sizeof *tensor);

    return ops_emit(g, OP_CONST, 0, NULL, 1, &(ir_attr){"value", IR_ATTR_TENSOR, .tensor = kept});
}

const ir_node *ops_scalar(ir_graph *g, ir_dtype dtype, double value)
{
    ir_tensor scalar = {.dtype = dtype, .data = MEM_NEW(g->context->lasting, int64_t, 1)};

    ir_store_float(dtype, scalar.data, 0, value);
    return ops_tensor(g, &scalar);
}

const ir_node *ops_integer(ir_graph *g, ir_dtype dtype, int64_t value)
{
    ir_tensor scalar = {.dtype = dtype, .data = MEM_NEW(g->context->lasting, int64_t, 1)};

    ir_store_integer(dtype, scalar.data, 0, value);
    return ops_tensor(g, &scalar);
}

const ir_node *ops_sizes(ir_graph *g, ir_dtype dtype, const ir_shape *shape,
                         const sym *const *values)
{
    int count = (int)sym_ask_value(ir_product(g, shape, 0, shape->rank));
    ir_tensor tensor = {.dtype = dtype, .rank = shape->rank};
    ir_shape fixed = {0};
    bool is_const = true;

    for (int i = 0; i < shape->rank; i++) {
        tensor.dim[i] = sym_ask_value(shape->dim[i]);
        ir_shape_push(&fixed, ir_size(g, tensor.dim[i]));
    }
    for (int i = 0; i < count; i++)
        is_const = is_const && sym_is_const(values[i]);
    if (!is_const) {
        ir_attr attrs[] = {IR_DTYPE("dtype", dtype), SHAPE(&fixed),
                           IR_SIZES("values", count, values)};
        return ops_emit(g, OP_SIZES, 0, NULL, 3, attrs);
    }
    tensor.data = mem_alloc(g->context->lasting, (size_t)count, (size_t)ir_dtype_size(dtype));
    for (int i = 0; i < count; i++)
        ir_store_integer(dtype, tensor.data, i, values[i]->low);
    return ops_tensor(g, &tensor);
}

const ir_node *ops_size(ir_graph *g, ir_dtype dtype, const sym *value)
{
    if (sym_is_const(value))
        return ops_integer(g, dtype, value->low);
    return ops_cast(g, ops_sizes(g, dtype == IR_I32 ? IR_I32 : IR_I64, &(ir_shape){0}, &value),
                    dtype);
}

void ops_need_short(ir_graph *g, const sym *length)
{
    if (!sym_ask_le(length, ir_size(g, INT32_MAX)))
        ir_unsupported(g, NULL, "it numbers positions in 32 bits, but has %lld elements to number",
                       (long long)length->hint);
}

const ir_node *ops_iota(ir_graph *g, ir_dtype dtype, const ir_shape *shape, int axis)
{
    if (dtype == IR_I32 && g->context->lowering)
        ops_need_short(g, shape->dim[axis]);

    ir_attr attrs[] = {IR_DTYPE("dtype", dtype == IR_I32 ? IR_I32 : IR_I64), SHAPE(shape),
                       IR_INT("axis", axis)};

    return ops_cast(g, ops_emit(g, OP_IOTA, 0, NULL, 3, attrs), dtype);
}

/* The size to which a and b broadcast, or NULL. Equal hints guard equality. */
static const sym *common_size(ir_graph *g, const sym *a, const sym *b)
{
    const sym *one = ir_size(g, 1);

    if (a == b || b == one)
        return a;
    if (a == one)
        return b;
    if (a->hint != b->hint && a->hint != 1 && b->hint != 1)
        return NULL;
    if (g->context->broadcast_at_run_time) {
        /* The broadcasts that follow require that each is 1 or this. */
        if (sym_is_const(a) || sym_is_const(b))
            return sym_is_const(a) ? a : b;
        return sym_mul(sym_max(a, b), sym_min(sym_min(a, b), one));
    }
    if (a->hint == b->hint)
        return sym_ask_eq(a, b) && sym_is_const(b) ? b : a;
    return a->hint == 1 ? b : a;
}

ir_shape ops_common_shape(ir_graph *g, const ir_shape *a, const ir_shape *b)
{
    const ir_shape *longer = a->rank >= b->rank ? a : b, *shorter = longer == a ? b : a;
    ir_shape shape = *longer;

    for (int i = 0, at = longer->rank - shorter->rank; i < shorter->rank; i++, at++) {
        const sym *x = longer->dim[at], *y = shorter->dim[i];
        shape.dim[at] = common_size(g, x, y);
        if (!shape.dim[at])
            ir_reject(g, NULL, "incompatible shapes: %s and %s", ir_shape_text(g, a),
                      ir_shape_text(g, b));
        if (x->hint != y->hint && !g->context->broadcast_at_run_time)
            sym_ask_value(x->hint == 1 ? x : y);
    }
    return shape;
}

const ir_node *ops_broadcast(ir_graph *g, const ir_node *x, const ir_shape *shape)
{
    int added = shape->rank - x->shape.rank;
    const sym *one = ir_size(g, 1);
    ir_shape padded = *shape;

    if (added < 0)
        ir_reject(g, NULL, "the shape %s does not broadcast to %s", ir_shape_text(g, &x->shape),
                  ir_shape_text(g, shape));
    for (int i = 0; i < shape->rank; i++) {
        const sym *own = i < added ? one : x->shape.dim[i - added];
        if (own == one || own == shape->dim[i] || g->context->broadcast_at_run_time)
            padded.dim[i] = own;
        else if (own->hint != shape->dim[i]->hint || !sym_ask_eq(own, shape->dim[i]))
            padded.dim[i] = own->hint == 1 && sym_ask_eq(own, one) ? one : own;
    }
    x = ops_reshape(g, x, &padded);
    return ir_same_shape(&padded, shape) ? x : ops_emit(g, OP_BROADCAST, 1, &x, 1, &SHAPE(shape));
}

static const ir_node *elementwise(ir_graph *g, ops_id op, int count, const ir_node **in)
{
    ir_shape shape = in[0]->shape;

    for (int i = 1; i < count; i++)
        shape = ops_common_shape(g, &shape, &in[i]->shape);
    for (int i = 0; i < count; i++)
        in[i] = ops_broadcast(g, in[i], &shape);
    return ops_emit(g, op, count, in, 0, NULL);
}

const ir_node *ops_unary(ir_graph *g, ops_id op, const ir_node *x)
{
    return ops_emit(g, op, 1, &x, 0, NULL);
}

const ir_node *ops_binary(ir_graph *g, ops_id op, const ir_node *a, const ir_node *b)
{
    return elementwise(g, op, 2, (const ir_node *[]){a, b});
}

const ir_node *ops_select(ir_graph *g, const ir_node *condition, const ir_node *a, const ir_node *b)
{
    return elementwise(g, OP_SELECT, 3, (const ir_node *[]){condition, a, b});
}

const ir_node *ops_cast(ir_graph *g, const ir_node *x, ir_dtype dtype)
{
    return x->dtype == dtype ? x : ops_emit(g, OP_CAST, 1, &x, 1, &IR_DTYPE("dtype", dtype));
}

const ir_node *ops_bitcast(ir_graph *g, const ir_node *x, ir_dtype dtype)
{
    return x->dtype == dtype ? x : ops_emit(g, OP_BITCAST, 1, &x, 1, &IR_DTYPE("dtype", dtype));
}

const ir_node *ops_reshape(ir_graph *g, const ir_node *x, const ir_shape *shape)
{
    return ir_same_shape(&x->shape, shape) ? x : ops_emit(g, OP_RESHAPE, 1, &x, 1, &SHAPE(shape));
}

const ir_node *ops_transpose(ir_graph *g, const ir_node *x, const int64_t *perm)
{
    for (int i = 0; i < x->shape.rank; i++)
        if (perm[i] != i)
            return ops_emit(g, OP_TRANSPOSE, 1, &x, 1, &IR_INTS("perm", x->shape.rank, perm));
    return x;
}

const ir_node *ops_slice(ir_graph *g, const ir_node *x, int axis, const sym *start, const sym *size,
                         int64_t step)
{
    const sym *range[] = {start, size};
    ir_attr attrs[] = {IR_INT("axis", axis), IR_INT("step", sym_is(size, 1) ? 1 : step),
                       IR_SIZES("range", 2, range)};

    if (axis >= 0 && axis < x->shape.rank && size == x->shape.dim[axis] && attrs[1].i == 1 &&
        sym_is(start, 0))
        return x;
    return ops_emit(g, OP_SLICE, 1, &x, 3, attrs);
}

const ir_node *ops_window(ir_graph *g, const ir_node *x, int axis, const sym *start,
                          const sym *positions, int64_t step, int64_t taps, int64_t dilation)
{
    const sym *range[] = {start, positions};
    ir_attr attrs[] = {IR_INT("axis", axis), IR_INT("step", step), IR_INT("taps", taps),
                       IR_INT("dilation", dilation), IR_SIZES("range", 2, range)};
    const ir_node *window = ops_emit(g, OP_WINDOW, 1, &x, 5, attrs);
    bool tiles = taps == 1 ? step == 1 : dilation == 1 && (step == taps || sym_is(positions, 1));

    if (tiles && sym_is(start, 0) && sym_times(positions, taps) == x->shape.dim[axis])
        return ops_reshape(g, x, &window->shape);
    return window;
}

const ir_node *ops_concat(ir_graph *g, int count, const ir_node *const *parts, int axis)
{
    return count == 1 ? parts[0] : ops_emit(g, OP_CONCAT, count, parts, 1, &IR_INT("axis", axis));
}

const ir_node *ops_gather(ir_graph *g, const ir_node *table, const ir_node *indices, int axis,
                          int batch_dims)
{
    ir_attr attrs[] = {IR_INT("axis", axis), IR_INT("batch_dims", batch_dims)};

    return ops_emit(g, OP_GATHER, 2, (const ir_node *[]){table, indices}, 2, attrs);
}

const ir_node *ops_scatter(ir_graph *g, ops_id combine, const ir_node *target,
                           const ir_node *indices, const ir_node *updates)
{
    return ops_emit(g, OP_SCATTER, 3, (const ir_node *[]){target, indices, updates}, 1,
                    &COMBINE(combine));
}

const ir_node *ops_reduce(ir_graph *g, ops_id combine, const ir_node *x, unsigned axes)
{
    for (int i = 0; i < x->shape.rank; i++)
        if (sym_is(x->shape.dim[i], 1))
            axes &= ~(1U << i);
    if (!axes)
        return x;
    return ops_emit(g, OP_REDUCE, 1, &x, 2, (ir_attr[]){COMBINE(combine), IR_INT("axes", axes)});
}

const ir_node *ops_reduce_whole(ir_graph *g, ops_id combine, const ir_node *x, unsigned axes)
{
    ir_attr attrs[] = {COMBINE(combine), IR_INT("axes", axes), IR_INT("whole", 1)};

    return ops_emit(g, OP_REDUCE, 1, &x, 3, attrs);
}

const ir_node *ops_scan(ir_graph *g, ops_id combine, const ir_node *x, int axis, bool exclusive,
                        bool reverse)
{
    ir_attr attrs[] = {COMBINE(combine), IR_INT("axis", axis), IR_INT("exclusive", exclusive),
                       IR_INT("reverse", reverse)};

    return ops_emit(g, OP_SCAN, 1, &x, 4, attrs);
}

const ir_node *ops_top_k(ir_graph *g, const ir_node *x, const sym *k)
{
    if (x->shape.rank > 0)
        ops_need_short(g, x->shape.dim[x->shape.rank - 1]);
    return ops_emit(g, OP_TOP_K, 1, &x, 1, &IR_SIZES("k", 1, &k));
}

const ir_node *ops_nonzero(ir_graph *g, const ir_node *mask, const sym *k)
{
    return ops_emit(g, OP_NONZERO, 1, &mask, 1, &IR_SIZES("k", 1, &k));
}

const ir_node *ops_first_equal(ir_graph *g, const ir_node *rows)
{
    ops_need_short(g, rows->shape.dim[0]);
    return ops_emit(g, OP_FIRST_EQUAL, 1, &rows, 0, NULL);
}

static const ir_node *with_batch(ir_graph *g, const ir_node *matrices, ir_shape batch)
{
    ir_shape_push(&batch, matrices->shape.dim[matrices->shape.rank - 2]);
    ir_shape_push(&batch, matrices->shape.dim[matrices->shape.rank - 1]);
    return ops_broadcast(g, matrices, &batch);
}

const ir_node *ops_contract(ir_graph *g, const ir_node *a, const ir_node *b)
{
    ir_shape a_batch = a->shape, b_batch = b->shape;

    a_batch.rank -= 2;
    b_batch.rank -= 2;
    if (a_batch.rank >= 0 && b_batch.rank >= 0) {
        ir_shape batch = ops_common_shape(g, &a_batch, &b_batch);
        a = with_batch(g, a, batch);
        b = with_batch(g, b, batch);
    }
    return ops_emit(g, OP_CONTRACT, 2, (const ir_node *[]){a, b}, 0, NULL);
}

const ir_node *ops_check_as(ir_graph *g, sw_status status, const ir_node *ok, const char *message,
                            int shown_count, const ir_node *const *shown, int summarize)
{
    mem_arena *arena = g->context->scratch;
    const ir_node **in = MEM_NEW(arena, const ir_node *, shown_count + 1);
    ir_attr attrs[] = {IR_STRING("message", mem_string(arena, message, strlen(message))),
                       IR_INT("summarize", summarize), IR_INT("status", status)};
    int attr_count = status == SW_INVALID_ARGUMENT ? 2 : 3;

    if (ok->dtype != IR_BOOL)
        ir_reject(g, NULL, "its condition is %s, not bool", ir_dtype_name(ok->dtype));
    in[0] = ops_reshape(g, ok, &(ir_shape){0});
    for (int i = 0; i < shown_count; i++)
        in[i + 1] = shown[i];

    const ir_node *check = ops_emit(g, OP_CHECK, shown_count + 1, in, attr_count, attrs);
    VEC_PUSH(arena, &g->effects, check);
    return check;
}

const ir_node *ops_check(ir_graph *g, const ir_node *ok, const char *message, int shown_count,
                         const ir_node *const *shown, int summarize)
{
    return ops_check_as(g, SW_INVALID_ARGUMENT, ok, message, shown_count, shown, summarize);
}
