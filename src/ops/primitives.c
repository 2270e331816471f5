/* Type and shape inference of the primitives. */
#include "ops/ops.h"

#include <inttypes.h>

ir_dtype ops_dtype_nothing(ir_graph *g, const ir_node *n)
{
    return IR_NONE;
}

ir_dtype ops_dtype_attr(ir_graph *g, const ir_node *n)
{
    ir_dtype dtype = ir_need_attr(n, "dtype", IR_ATTR_DTYPE)->dtype;
    bool may_be_list = !g->has_shapes && (ops_is(n, OP_INPUT) || ops_has(n, OP_HOST));

    if (dtype == IR_NONE || (dtype == IR_LIST && !may_be_list))
        ir_reject(g, n, "its dtype is %s, which no tensor has", ir_dtype_name(dtype));
    return dtype;
}

ir_dtype ops_dtype_const(ir_graph *g, const ir_node *n)
{
    return ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor->dtype;
}

ir_dtype ops_dtype_first(ir_graph *g, const ir_node *n)
{
    if (!n->input_count || n->in[0]->dtype == IR_NONE)
        ir_reject(g, n, "it needs a tensor as its first input");
    return n->in[0]->dtype;
}

/* The dtype of the inputs from `first` on. */
static ir_dtype common_dtype(ir_graph *g, const ir_node *n, int first)
{
    ops_dtype_first(g, n);
    for (int i = first + 1; i < n->input_count; i++)
        if (n->in[i]->dtype != n->in[first]->dtype)
            ir_reject(g, n, "its inputs are %s and %s", ir_dtype_name(n->in[first]->dtype),
                      ir_dtype_name(n->in[i]->dtype));
    return n->in[first]->dtype;
}

ir_dtype ops_dtype_same(ir_graph *g, const ir_node *n)
{
    return common_dtype(g, n, 0);
}

static ir_dtype same_if(ir_graph *g, const ir_node *n, bool bools, bool integers, bool floats)
{
    ir_dtype t = common_dtype(g, n, 0);

    if (!(ir_is_float(t) ? floats : ir_is_integer(t) ? integers : bools))
        ir_reject(g, n, "it does not take %s", ir_dtype_name(t));
    return t;
}

ir_dtype ops_dtype_number(ir_graph *g, const ir_node *n)
{
    return same_if(g, n, false, true, true);
}

ir_dtype ops_dtype_float(ir_graph *g, const ir_node *n)
{
    return same_if(g, n, false, false, true);
}

ir_dtype ops_dtype_integer(ir_graph *g, const ir_node *n)
{
    return same_if(g, n, false, true, false);
}

ir_dtype ops_dtype_bits(ir_graph *g, const ir_node *n)
{
    return same_if(g, n, true, true, false);
}

ir_dtype ops_dtype_compare(ir_graph *g, const ir_node *n)
{
    common_dtype(g, n, 0);
    return IR_BOOL;
}

ir_dtype ops_dtype_select(ir_graph *g, const ir_node *n)
{
    if (n->in[0]->dtype != IR_BOOL)
        ir_reject(g, n, "its condition is %s, not bool", ir_dtype_name(n->in[0]->dtype));
    return common_dtype(g, n, 1);
}

ir_dtype ops_dtype_bitcast(ir_graph *g, const ir_node *n)
{
    ir_dtype from = n->in[0]->dtype, to = ops_dtype_attr(g, n);

    if (ir_dtype_size(from) != ir_dtype_size(to))
        ir_reject(g, n, "%s and %s differ in size", ir_dtype_name(from), ir_dtype_name(to));
    return to;
}

ir_dtype ops_dtype_top_k(ir_graph *g, const ir_node *n)
{
    ops_dtype_number(g, n);
    return IR_I32;
}

ir_dtype ops_dtype_nonzero(ir_graph *g, const ir_node *n)
{
    same_if(g, n, true, false, false);
    return IR_I32;
}

ir_dtype ops_dtype_first_equal(ir_graph *g, const ir_node *n)
{
    ops_dtype_integer(g, n);
    return IR_I32;
}

ir_dtype ops_dtype_contract(ir_graph *g, const ir_node *n)
{
    if (!ir_int(n, "rounds", 0))
        return ir_accumulator(ops_dtype_number(g, n));
    if ((n->in[0]->dtype != IR_BF16 && n->in[0]->dtype != IR_F16) || n->in[1]->dtype != IR_F32)
        ir_reject(g, n, "it rounds only a float32 to meet a 16-bit float");
    return IR_F32;
}

static const ir_node *body_output(ir_graph *g, const ir_node *n)
{
    const ir_graph *body = ir_need_attr(n->in[0], "body", IR_ATTR_GRAPH)->graph;
    int64_t index = ir_int(n, "index", 0);

    if (body->has_shapes != g->has_shapes)
        ir_reject(g, n, "of its graph and its input's body, only one has shapes");
    if (index < 0 || index >= body->outputs.count)
        ir_reject(g, n, "its input has no result %" PRId64, index);
    return body->outputs.at[index];
}

ir_dtype ops_dtype_result(ir_graph *g, const ir_node *n)
{
    return body_output(g, n)->dtype;
}

ir_shape ops_shape_result(ir_graph *g, const ir_node *n)
{
    return body_output(g, n)->shape;
}

ir_shape ops_shape_nothing(ir_graph *g, const ir_node *n)
{
    return (ir_shape){0};
}

ir_shape ops_shape_attr(ir_graph *g, const ir_node *n)
{
    const ir_attr *attr = ir_need_attr(n, "shape", IR_ATTR_SIZES);
    ir_shape shape = {0};

    for (int i = 0; i < attr->count; i++) {
        if (!sym_ask_le(ir_size(g, 0), attr->sizes[i]))
            ir_reject(g, n, "a dimension is %" PRId64 ", which is negative", attr->sizes[i]->hint);
        ir_shape_push(&shape, attr->sizes[i]);
    }
    return shape;
}

ir_shape ops_shape_sizes(ir_graph *g, const ir_node *n)
{
    ir_shape shape = ops_shape_attr(g, n);
    int count = ir_need_attr(n, "values", IR_ATTR_SIZES)->count;

    if (!sym_is(ir_product(g, &shape, 0, shape.rank), count))
        ir_reject(g, n, "%d values do not fill the shape %s", count, ir_shape_text(g, &shape));
    return shape;
}

ir_shape ops_shape_const(ir_graph *g, const ir_node *n)
{
    const ir_tensor *tensor = ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor;
    ir_shape shape = {0};

    for (int i = 0; i < tensor->rank; i++)
        ir_shape_push(&shape, ir_size(g, tensor->dim[i]));
    return shape;
}

static _Noreturn void mismatch(ir_graph *g, const ir_node *n, const ir_shape *a, const ir_shape *b)
{
    ir_reject(g, n, "the shapes %s and %s do not fit", ir_shape_text(g, a), ir_shape_text(g, b));
}

/* Requires equal sizes on the axes from `from` up to `to`, which both must have. */
static void match_axes(ir_graph *g, const ir_node *n, const ir_shape *a, const ir_shape *b,
                       int from, int to)
{
    for (int i = from; i < to; i++)
        if (i >= a->rank || i >= b->rank || !sym_ask_eq(a->dim[i], b->dim[i]))
            mismatch(g, n, a, b);
}

ir_shape ops_shape_same(ir_graph *g, const ir_node *n)
{
    const ir_shape *first = &n->in[0]->shape;

    for (int i = 1; i < n->input_count; i++) {
        const ir_shape *other = &n->in[i]->shape;
        match_axes(g, n, first, other, 0, first->rank > other->rank ? first->rank : other->rank);
    }
    return *first;
}

static int axis_of(ir_graph *g, const ir_node *n, const ir_shape *shape)
{
    int64_t axis = ir_need_attr(n, "axis", IR_ATTR_INT)->i;

    if (axis < 0 || axis >= shape->rank)
        ir_reject(g, n, "the shape %s has no axis %" PRId64, ir_shape_text(g, shape), axis);
    return (int)axis;
}

ir_shape ops_shape_iota(ir_graph *g, const ir_node *n)
{
    ir_shape shape = ops_shape_attr(g, n);

    axis_of(g, n, &shape);
    return shape;
}

ir_shape ops_shape_scan(ir_graph *g, const ir_node *n)
{
    axis_of(g, n, &n->in[0]->shape);
    return n->in[0]->shape;
}

ir_shape ops_shape_reshape(ir_graph *g, const ir_node *n)
{
    ir_shape shape = ops_shape_attr(g, n);

    if (!sym_ask_eq(ir_product(g, &shape, 0, shape.rank), ir_count(g, n->in[0])))
        ir_reject(g, n, "the shape %s cannot be reshaped to %s", ir_shape_text(g, &n->in[0]->shape),
                  ir_shape_text(g, &shape));
    return shape;
}

ir_shape ops_shape_transpose(ir_graph *g, const ir_node *n)
{
    const ir_attr *perm = ir_need_attr(n, "perm", IR_ATTR_INTS);
    const ir_shape *x = &n->in[0]->shape;
    ir_shape shape = {0};
    unsigned seen = 0;

    for (int i = 0; i < x->rank && perm->count == x->rank; i++)
        if (perm->ints[i] >= 0 && perm->ints[i] < x->rank) {
            seen |= 1U << perm->ints[i];
            ir_shape_push(&shape, x->dim[perm->ints[i]]);
        }
    if (perm->count != x->rank || seen != (1U << x->rank) - 1)
        ir_reject(g, n, "the axes are no permutation of those of %s", ir_shape_text(g, x));
    return shape;
}

ir_shape ops_shape_broadcast(ir_graph *g, const ir_node *n)
{
    const ir_shape *x = &n->in[0]->shape;
    ir_shape shape = ops_shape_attr(g, n);
    bool fits = x->rank == shape.rank;

    for (int i = 0; fits && i < x->rank; i++)
        if (x->dim[i] != shape.dim[i] && !sym_is(x->dim[i], 1)) {
            const sym *gap = sym_sub(x->dim[i], shape.dim[i]), *one = ir_size(g, 1);
            const sym *differs = sym_min(sym_max(gap, sym_times(gap, -1)), one);
            fits = sym_ask_eq(sym_mul(differs, sym_sub(x->dim[i], one)), ir_size(g, 0));
        }
    if (!fits)
        ir_reject(g, n, "the shape %s does not broadcast to %s", ir_shape_text(g, x),
                  ir_shape_text(g, &shape));
    return shape;
}

ir_shape ops_shape_slice(ir_graph *g, const ir_node *n)
{
    const ir_attr *range = ir_need_attr(n, "range", IR_ATTR_SIZES);
    ir_shape shape = n->in[0]->shape;

    if (range->count != 2)
        ir_reject(g, n, "its range must be a start and a size");
    shape.dim[axis_of(g, n, &shape)] = range->sizes[1];
    return shape;
}

ir_shape ops_shape_window(ir_graph *g, const ir_node *n)
{
    ir_shape sliced = ops_shape_slice(g, n), shape = {0};
    int64_t taps = ir_need_attr(n, "taps", IR_ATTR_INT)->i;
    int axis = axis_of(g, n, &sliced);

    if (taps < 1)
        ir_reject(g, n, "it cannot have %" PRId64 " taps", taps);
    for (int i = 0; i < sliced.rank; i++) {
        ir_shape_push(&shape, sliced.dim[i]);
        if (i == axis)
            ir_shape_push(&shape, ir_size(g, taps));
    }
    return shape;
}

ir_shape ops_shape_concat(ir_graph *g, const ir_node *n)
{
    const ir_shape *first = &n->in[0]->shape;
    ir_shape shape = *first;
    int axis = axis_of(g, n, first);

    for (int i = 1; i < n->input_count; i++) {
        const ir_shape *part = &n->in[i]->shape;
        if (part->rank != first->rank)
            mismatch(g, n, first, part);
        match_axes(g, n, first, part, 0, axis);
        match_axes(g, n, first, part, axis + 1, first->rank);
        shape.dim[axis] = sym_add(shape.dim[axis], part->dim[axis]);
    }
    return shape;
}

static void need_indices(ir_graph *g, const ir_node *n, const ir_node *indices)
{
    if (indices->dtype != IR_I32 && indices->dtype != IR_I64)
        ir_reject(g, n, "its indices are %s, not i32 or i64", ir_dtype_name(indices->dtype));
}

ir_shape ops_shape_gather(ir_graph *g, const ir_node *n)
{
    const ir_shape *table = &n->in[0]->shape, *indices = &n->in[1]->shape;
    int axis = axis_of(g, n, table);
    int64_t batch_dims = ir_int(n, "batch_dims", 0);
    ir_shape shape = *table;

    need_indices(g, n, n->in[1]);
    if (batch_dims < 0 || batch_dims > axis)
        ir_reject(g, n, "it cannot have %" PRId64 " batch dimensions and axis %d", batch_dims,
                  axis);
    match_axes(g, n, table, indices, 0, (int)batch_dims);
    shape.rank = axis;
    for (int i = (int)batch_dims; i < indices->rank; i++)
        ir_shape_push(&shape, indices->dim[i]);
    for (int i = axis + 1; i < table->rank; i++)
        ir_shape_push(&shape, table->dim[i]);
    return shape;
}

ir_shape ops_shape_scatter(ir_graph *g, const ir_node *n)
{
    if (n->input_count < 3 || n->input_count > 5 ||
        (n->input_count > 3 && n->in[3]->dtype != IR_I64))
        ir_reject(g, n, "it needs a target, indices, updates, and perhaps their i64 sources");
    if (n->input_count == 5 && (n->in[4]->shape.rank != 2 || n->in[4]->dtype != n->in[0]->dtype))
        ir_reject(g, n, "its factors must be a matrix of the target's dtype");

    ir_shape target = ir_find_attr(n, "shape") ? ops_shape_attr(g, n) : n->in[0]->shape;
    const ir_shape *indices = &n->in[1]->shape, *updates = &n->in[2]->shape;

    need_indices(g, n, n->in[1]);
    if (target.rank != 2 || indices->rank != 1 || updates->rank != 2 ||
        n->in[2]->dtype != n->in[0]->dtype)
        mismatch(g, n, &target, updates);
    for (int i = n->input_count > 3 ? 3 : 2; i < n->input_count; i++)
        match_axes(g, n, indices, &n->in[i]->shape, 0, 1);
    match_axes(g, n, &target, updates, 1, 2);
    return target;
}

ir_shape ops_shape_reduce(ir_graph *g, const ir_node *n)
{
    int64_t axes = ir_need_attr(n, "axes", IR_ATTR_INT)->i, block = ir_int(n, "block", 0);
    ir_shape shape = n->in[0]->shape;

    if (block < 0)
        ir_reject(g, n, "it cannot have blocks of %" PRId64, block);
    if (axes >> shape.rank)
        ir_reject(g, n, "the shape %s lacks an axis to reduce", ir_shape_text(g, &shape));
    for (int i = 0; i < shape.rank; i++)
        if (axes >> i & 1)
            shape.dim[i] = block ? sym_ceil_div(shape.dim[i], ir_size(g, block)) : ir_size(g, 1);
    return shape;
}

ir_shape ops_shape_top_k(ir_graph *g, const ir_node *n)
{
    const ir_attr *k = ir_need_attr(n, "k", IR_ATTR_SIZES);
    ir_shape shape = n->in[0]->shape;

    if (shape.rank == 0 || k->count != 1)
        ir_reject(g, n, "it needs one k, and an input that is not a scalar");
    shape.dim[shape.rank - 1] = k->sizes[0];
    return shape;
}

ir_shape ops_shape_nonzero(ir_graph *g, const ir_node *n)
{
    if (n->in[0]->shape.rank != 1)
        ir_reject(g, n, "it needs a vector");
    return ops_shape_top_k(g, n);
}

ir_shape ops_shape_first_equal(ir_graph *g, const ir_node *n)
{
    need_indices(g, n, n->in[0]);
    if (n->in[0]->shape.rank != 2)
        ir_reject(g, n, "it needs a matrix");
    return (ir_shape){2, {n->in[0]->shape.dim[0], ir_size(g, 1)}};
}

ir_shape ops_shape_contract(ir_graph *g, const ir_node *n)
{
    const ir_shape *a = &n->in[0]->shape, *b = &n->in[1]->shape;
    ir_shape shape = *a;
    int rank = a->rank;

    if (rank < 2 || b->rank != rank || !sym_ask_eq(a->dim[rank - 1], b->dim[rank - 2]))
        ir_reject(g, n, "matrices of shapes %s and %s cannot be multiplied", ir_shape_text(g, a),
                  ir_shape_text(g, b));
    match_axes(g, n, a, b, 0, rank - 2);
    shape.dim[rank - 1] = b->dim[rank - 1];
    return shape;
}
