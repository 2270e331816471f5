/* Composites that read or write at positions given by data. */
#include "ops/indexing.h"

const ir_node *ops_checked_gather(ir_graph *g, const ir_node *n, const ir_node *table,
                                  const ir_node *indices, int axis, int batch_dims)
{
    ir_shape shape = table->shape;
    shape.rank = axis;
    for (int i = batch_dims; i < indices->shape.rank; i++)
        ir_shape_push(&shape, indices->shape.dim[i]);
    for (int i = axis + 1; i < table->shape.rank; i++)
        ir_shape_push(&shape, table->shape.dim[i]);
    const sym *count = ir_product(g, &shape, 0, shape.rank);

    if (ops_ask_is(g, table->shape.dim[axis], 0)) {
        if (!ops_ask_is(g, count, 0))
            ir_reject(g, n, "no index is in [0, 0): axis %d of shape %s is empty", axis,
                      ops_shape_text(g, table));
        return ops_filled(g, table->dtype, 0, &shape);
    }
    ops_check_indices(g, indices, table->shape.dim[axis], count, "index");
    return ops_gather(g, table, indices, axis, batch_dims);
}

const ir_node *ops_lower_take(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 2);
    const ir_node *table = n->in[0], *indices = ops_as_indices(g, n->in[1]);
    ops_need_least_rank(g, n, table, 1, "params");
    int axis = 0;
    if (n->input_count > 2) {
        ops_need_rank(g, n, n->in[2], 0, "the axis");
        axis = ops_read_axis(g, n, n->in[2], table->shape.rank);
    }
    int64_t given = ir_int(n, "batch_dims", 0);
    int64_t batch_dims = given < 0 ? given + indices->shape.rank : given;
    bool fits = batch_dims >= 0 && batch_dims <= indices->shape.rank && batch_dims <= axis;
    for (int i = 0; fits && i < batch_dims; i++)
        fits = sym_ask_eq(table->shape.dim[i], indices->shape.dim[i]);
    if (!fits)
        ir_reject(g, n,
                  "params %s and indices %s do not share %lld batch dimensions before axis %d",
                  ops_shape_text(g, table), ops_shape_text(g, indices), (long long)given, axis);
    return ops_checked_gather(g, n, table, indices, axis, (int)batch_dims);
}

const ir_node *ops_merge_coordinates(ir_graph *g, const ir_node *indices, const ir_shape *shape,
                                     int depth)
{
    ir_shape points = indices->shape;
    int last = --points.rank;
    ir_dtype dtype = ops_position_type(g, ir_product(g, shape, 0, depth));
    const ir_node *row = ops_filled(g, dtype, 0, &points);
    indices = ops_as_indices(g, indices);
    for (int i = 0; i < depth; i++) {
        const sym *start = ir_size(g, i);
        const ir_node *at = ops_slice(g, indices, last, start, ir_size(g, 1), 1);
        at = ops_reshape(g, at, &points);
        ops_check_indices(g, at, shape->dim[i], ir_count(g, at), "index");
        at = ops_cast(g, at, dtype);
        row = i == 0 ? at
                     : OPS_FORMULA(g, "row at size: row * size + at", row, at,
                                   ops_size(g, dtype, shape->dim[i]));
    }
    return row;
}

const ir_node *ops_lower_take_nd(ir_graph *g, const ir_node *n)
{
    const ir_node *table = n->in[0], *indices = ops_as_indices(g, n->in[1]);
    ops_need_least_rank(g, n, table, 1, "params");
    ops_need_least_rank(g, n, indices, 1, "indices");
    int last = indices->shape.rank - 1;
    if (!sym_ask_le(indices->shape.dim[last], ir_size(g, table->shape.rank)))
        ir_reject(g, n, "indices %s have more coordinates than params %s have axes",
                  ops_shape_text(g, indices), ops_shape_text(g, table));
    int depth = (int)sym_ask_value(indices->shape.dim[last]);
    ir_shape points = indices->shape;
    points.rank = last;
    const sym *count = ir_product(g, &points, 0, last);
    const ir_node *rows = ops_merge_axes(g, table, 0, depth);
    if (ops_ask_is(g, ir_count(g, table), 0)) {
        if (!ops_ask_is(g, count, 0))
            ir_reject(g, n, "indices %s ask for entries, but params %s is empty",
                      ops_shape_text(g, indices), ops_shape_text(g, table));
        return ops_checked_gather(g, n, rows, ops_filled(g, IR_I32, 0, &points), 0, 0);
    }
    return ops_gather(g, rows, ops_merge_coordinates(g, indices, &table->shape, depth), 0, 0);
}

const ir_node *ops_lower_one_hot(ir_graph *g, const ir_node *n)
{
    int rank = n->in[0]->shape.rank;
    int64_t axis = ir_int(n, "axis", -1);
    if (axis < -1 || axis > rank)
        ir_reject(g, n, "axis %lld is not in [-1, %d]", (long long)axis, rank);
    ops_need_rank(g, n, n->in[2], 0, "on_value");
    ops_need_rank(g, n, n->in[3], 0, "off_value");
    const sym *depth = ops_read_count(g, n, n->in[1], "depth");
    const ir_node *hot = ops_is_named(g, n->in[0], axis < 0 ? rank : (int)axis, depth);
    return ops_select(g, hot, n->in[2], n->in[3]);
}

/* A scatter that combines in the wider type of its updates, but widens only the rows that it
 * touches: each collects its updates in the place of the first. */
static const ir_node *scatter_narrow(ir_graph *g, ops_id combine, const ir_node *target,
                                     const ir_node *ids, const ir_node *updates)
{
    const ir_node *first = ops_first_equal(g, ops_insert_axis(g, ids, 1));
    first = ops_reshape(g, first, &ids->shape);
    const ir_node *rows = ops_cast(g, ops_gather(g, target, ids, 0, 0), updates->dtype);
    rows = ops_gather(g, ops_scatter(g, combine, rows, first, updates), first, 0, 0);
    return ops_scatter(g, OP_COPY, target, ids, ops_cast(g, rows, target->dtype));
}

const ir_node *ops_scatter_rows(ir_graph *g, ops_id combine, const ir_node *initial,
                                const sym *rows, const ir_node *ids, const ir_node *data)
{
    int rank = ids->shape.rank;
    ids = ops_merge_axes(g, ops_as_indices(g, ids), 0, rank);
    data = ops_merge_axes(g, data, 0, rank);
    ir_shape shape = data->shape;
    shape.dim[0] = rows;

    ir_dtype dtype = data->dtype, wide = dtype;
    if (combine != OP_COPY && ir_dtype_size(dtype) < 4)
        wide = ir_is_float(dtype) ? IR_F32 : IR_I32;
    data = ops_cast(g, ops_merge_axes(g, data, 1, data->shape.rank), wide);
    ir_shape flat = {2, {rows, data->shape.dim[1]}};
    const sym *count = ids->shape.dim[0];
    if (wide != dtype && initial->shape.rank && rows->low > 0 && count->high <= INT32_MAX &&
        sym_typical(count) <= sym_typical(rows))
        return ops_reshape(g, scatter_narrow(g, combine, ops_reshape(g, initial, &flat), ids, data),
                           &shape);
    const ir_node *target = ops_cast(g, initial, wide);
    target = target->shape.rank ? ops_reshape(g, target, &flat) : ops_broadcast(g, target, &flat);
    return ops_reshape(g, ops_cast(g, ops_scatter(g, combine, target, ids, data), dtype), &shape);
}

const ir_node *ops_count_ids(ir_graph *g, const sym *rows, const ir_node *ids)
{
    const ir_node *ones = ops_filled(g, IR_I32, 1, &ids->shape);
    return ops_scatter_rows(g, OP_ADD, ops_integer(g, IR_I32, 0), rows, ids, ones);
}

void ops_need_prefix(ir_graph *g, const ir_node *n, const ir_node *ids, const ir_node *data)
{
    if (!ops_ask_starts_with(&data->shape, &ids->shape))
        ir_reject(g, n, "the data's shape %s does not start with that of its indices, %s",
                  ops_shape_text(g, data), ops_shape_text(g, ids));
}

/* The elements of x, if algebra shows them to be constants from 0 up to `limit`. */
static bool known_indices(ir_graph *g, const ir_node *x, int64_t limit, ops_values *values)
{
    bool known = ops_known_sizes(g, x, values);
    for (int i = 0; known && i < values->count; i++)
        known =
            sym_is_const(values->at[i]) && values->at[i]->low >= 0 && values->at[i]->low < limit;
    return known;
}

const ir_node *ops_lower_invert_permutation(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_need_rank(g, n, x, 1, "the permutation");
    const sym *size = x->shape.dim[0];
    ops_values values;
    if (known_indices(g, x, size->low, &values)) {
        const sym **inverse = MEM_NEW(g->context->scratch, const sym *, values.count);
        for (int i = 0; i < values.count; i++) {
            if (inverse[values.at[i]->low])
                ir_reject(g, n, "%lld is duplicated in the input", ops_hint(values.at[i]));
            inverse[values.at[i]->low] = ir_size(g, i);
        }
        return ops_size_vector(g, n->dtype, values.count, inverse);
    }
    const ir_node *positions = ops_iota(g, n->dtype, &x->shape, 0);
    const ir_node *inverse =
        ops_scatter_rows(g, OP_COPY, ops_integer(g, n->dtype, -1), size, x, positions);
    const ir_node *ok = ops_reduce_all(g, OP_MIN, OPS_FORMULA(g, "i: i >= 0", inverse));
    ops_check(g, ok, "[{}] is not a permutation", 1, &x, IR_MAX_RANK);
    return inverse;
}

/* The largest of the indices and of `largest`, as an i64 scalar. */
static const ir_node *largest_index(ir_graph *g, const ir_node *indices, const ir_node *largest)
{
    const ir_node *own = ops_cast(g, ops_reduce_all(g, OP_MAX, indices), IR_I64);
    return ops_binary(g, OP_MAX, own, largest);
}

const ir_node *ops_lower_stitch_length(ir_graph *g, const ir_node *n)
{
    const ir_node *largest = ops_integer(g, IR_I64, -1);
    for (int i = 0; i < n->input_count; i++)
        largest = largest_index(g, n->in[i], largest);
    return ops_cast(g, OPS_FORMULA(g, "largest: largest + 1", largest), n->dtype);
}

/* A stitch as a gather, through which shapes can be followed. NULL unless the indices are small
 * constants. */
static const ir_node *stitch_known(ir_graph *g, const ir_node *indices, const ir_node *rows)
{
    enum { MOST = 64 };
    ops_values values;
    if (!known_indices(g, indices, MOST, &values))
        return NULL;

    /* A row that no index names comes from one of zeros, which follows the others. */
    int32_t source[MOST];
    int length = 0;
    for (int i = 0; i < MOST; i++)
        source[i] = values.count;
    for (int i = 0; i < values.count; i++) {
        int index = (int)values.at[i]->low;
        source[index] = i;
        length = index < length ? length : index + 1;
    }
    ir_shape row = rows->shape;
    row.dim[0] = ir_size(g, 1);
    const ir_node *parts[2] = {rows, ops_filled(g, rows->dtype, 0, &row)};
    const ir_node *table = ops_concat(g, 2, parts, 0);
    return ops_gather(g, table, ops_constant_vector(g, IR_I32, length, source), 0, 0);
}

const ir_node *ops_lower_stitch(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 3);
    if (n->input_count % 2 == 0)
        ir_reject(g, n, "it needs as many tensors of data as of indices");
    int count = n->input_count / 2;
    const ir_node **ids = MEM_NEW(g->context->scratch, const ir_node *, count);
    const ir_node **rows = MEM_NEW(g->context->scratch, const ir_node *, count);
    for (int i = 0; i < count; i++) {
        const ir_node *indices = n->in[1 + i], *data = n->in[1 + count + i];
        ops_need_prefix(g, n, indices, data);
        ids[i] = ops_merge_axes(g, indices, 0, indices->shape.rank);
        rows[i] = ops_merge_axes(g, data, 0, indices->shape.rank);
        ir_shape like_first = rows[i]->shape;
        like_first.dim[0] = rows[0]->shape.dim[0];
        if (!ops_ask_same_shape(&like_first, &rows[0]->shape))
            ir_reject(g, n, "data of shapes %s and %s have rows of different shapes",
                      ops_shape_text(g, n->in[1 + count]), ops_shape_text(g, data));
    }
    const ir_node *indices = ops_concat(g, count, ids, 0);
    const ir_node *data = ops_concat(g, count, rows, 0);
    const ir_node *known = stitch_known(g, indices, data);
    if (known)
        return known;
    const sym *length = ops_read_count(g, n, n->in[0], "the length");
    ops_check_indices(g, indices, length, indices->shape.dim[0], "index");
    return ops_scatter_rows(g, OP_COPY, ops_scalar(g, n->dtype, 0), length, indices, data);
}

const ir_node *ops_is_ordered(ir_graph *g, ops_id order, const ir_node *x)
{
    const sym *zero = ir_size(g, 0), *size = x->shape.dim[0];
    const sym *pairs = sym_max(sym_plus(size, -1), zero);
    const ir_node *left = ops_slice(g, x, 0, zero, pairs, 1);
    const ir_node *right = ops_slice(g, x, 0, sym_sub(size, pairs), pairs, 1);
    return ops_reduce_all(g, OP_MIN, ops_binary(g, order, left, right));
}

const ir_node *ops_lower_segment_count(ir_graph *g, const ir_node *n)
{
    const ir_node *ids = n->in[0];
    ops_need_rank(g, n, ids, 1, "segment_ids");
    const ir_node *sorted = ops_is_ordered(g, OP_LE, ids);
    ops_check(g, sorted, "segment ids are not increasing", 0, NULL, 0);
    const ir_node *least = ops_reduce_all(g, OP_MIN, ids);
    ops_check(g, OPS_FORMULA(g, "id: id >= 0", least), "segment id {} is negative", 1, &least, 1);

    const ir_node *largest = largest_index(g, ids, ops_integer(g, IR_I64, -1));
    return ops_cast(g, OPS_FORMULA(g, "id sorted: sorted ? id + 1 : 0", largest, sorted), n->dtype);
}

static const ir_node *identity_of(ir_graph *g, ops_id combine, ir_dtype dtype)
{
    ir_tensor scalar = {.dtype = dtype, .data = MEM_NEW(g->context->lasting, int64_t, 1)};
    ops_identity(combine, dtype, scalar.data);
    return ops_tensor(g, &scalar);
}

/* Over sorted ids. An empty segment gives 0, or 1 for a product. */
const ir_node *ops_lower_segments(ir_graph *g, const ir_node *n)
{
    const ir_node *data = n->in[0], *ids = n->in[1];
    ops_need_rank(g, n, ids, 1, "segment_ids");
    ops_need_prefix(g, n, ids, data);
    const sym *rows = ops_read_count(g, n, n->in[2], "the number of segments");
    ops_id combine = ops_combiner(n);
    const ir_node *result =
        ops_scatter_rows(g, combine, identity_of(g, combine, n->dtype), rows, ids, data);
    bool is_mean = ir_int(n, "mean", 0);
    if (!is_mean && (combine == OP_ADD || combine == OP_MUL))
        return result;

    const ir_node *members = ops_count_ids(g, rows, ids);
    while (members->shape.rank < result->shape.rank)
        members = ops_insert_axis(g, members, 1);
    const ir_node *any = OPS_FORMULA(g, "members: members > 0", members);
    return OPS_FORMULA(g, is_mean ? "x any n: any ? x / cast(n) : 0" : "x any: any ? x : 0", result,
                       any, members);
}

/* An empty segment gives the largest or lowest finite value where a reduction gives an infinity. */
static const ir_node *finite_identity_of(ir_graph *g, ops_id combine, ir_dtype dtype)
{
    if (!ir_is_float(dtype) || combine == OP_ADD || combine == OP_MUL)
        return identity_of(g, combine, dtype);
    return ops_scalar(g, dtype, combine == OP_MIN ? ops_largest(dtype) : -ops_largest(dtype));
}

/* Rows with a negative id are dropped. */
const ir_node *ops_lower_unsorted_segments(ir_graph *g, const ir_node *n)
{
    const ir_node *data = n->in[0], *ids = n->in[1];
    ops_need_prefix(g, n, ids, data);
    const sym *rows = ops_read_count(g, n, n->in[2], "num_segments");
    const ir_node *shown[2] = {ops_cast(g, ops_reduce_all(g, OP_MAX, ids), IR_I64)};
    shown[1] = ops_size(g, IR_I64, rows);
    const ir_node *ok = ops_binary(g, OP_LT, shown[0], shown[1]);
    ops_check(g, ops_unless_empty(g, ok, ir_count(g, data)), "segment id {} is not in [0, {})", 2,
              shown, 1);
    ops_id combine = ops_combiner(n);
    return ops_scatter_rows(g, combine, finite_identity_of(g, combine, n->dtype), rows, ids, data);
}
