/* Composites that write at coordinates, count into bins, or sum chosen rows by segment. */
#include "ops/indexing.h"

#include <math.h>

/* The number of coordinates, after the checks of all shapes. */
static int scatter_depth(ir_graph *g, const ir_node *n, const ir_shape *shape,
                         const ir_node *indices, const ir_node *updates)
{
    bool is_empty = ops_ask_is(g, ir_count(g, indices), 0);
    ops_need_least_rank(g, n, indices, is_empty ? 1 : 2, "indices");
    ops_need_least_rank(g, n, updates, 1, "updates");
    ir_shape expected = indices->shape;
    const sym *coordinates = expected.dim[--expected.rank];
    if (shape->rank == 0 || !sym_ask_le(coordinates, ir_size(g, shape->rank)))
        ir_reject(g, n, "indices %s do not fit an output of shape %s", ops_shape_text(g, indices),
                  ir_shape_text(g, shape));
    int depth = (int)sym_ask_value(coordinates);
    for (int i = depth; i < shape->rank; i++)
        ir_shape_push(&expected, shape->dim[i]);
    if (!ops_ask_same_shape(&expected, &updates->shape))
        ir_reject(g, n, "updates must have shape %s, but have %s", ir_shape_text(g, &expected),
                  ops_shape_text(g, updates));
    bool is_idle = is_empty && ops_ask_is(g, ir_count(g, updates), 0);
    if (!is_idle && (depth == 0 || ops_ask_is(g, ir_product(g, shape, 0, shape->rank), 0)))
        ir_reject(g, n, "indices %s name no element of shape %s", ops_shape_text(g, indices),
                  ir_shape_text(g, shape));
    return depth;
}

/* `initial` is a scalar or has the shape. */
static const ir_node *scatter_at(ir_graph *g, const ir_node *n, ops_id combine,
                                 const ir_node *initial, const ir_shape *shape,
                                 const ir_node *indices, const ir_node *updates)
{
    int depth = scatter_depth(g, n, shape, indices, updates);
    const ir_node *ids = ops_merge_coordinates(g, indices, shape, depth);
    const sym *rows = ir_product(g, shape, 0, depth);
    return ops_reshape(g, ops_scatter_rows(g, combine, initial, rows, ids, updates), shape);
}

const ir_node *ops_lower_scatter_new(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[2], 1, "the shape");
    ir_shape shape = ops_read_shape(g, n, n->in[2]);
    ops_id combine = n->dtype == IR_BOOL ? OP_MAX : OP_ADD;
    return scatter_at(g, n, combine, ops_scalar(g, n->dtype, 0), &shape, n->in[0], n->in[1]);
}

/* A minimum or maximum keeps a NaN that is there, and ignores one that comes. */
const ir_node *ops_lower_scatter_into(ir_graph *g, const ir_node *n)
{
    const ir_node *updates = n->in[2];
    ops_id combine = ops_combiner(n);
    if (ir_int(n, "negate", 0))
        updates = ops_unary(g, OP_NEG, updates);
    if (ir_is_float(n->dtype) && (combine == OP_MIN || combine == OP_MAX)) {
        const ir_node *never = ops_scalar(g, n->dtype, combine == OP_MIN ? INFINITY : -INFINITY);
        updates = OPS_FORMULA(g, "x never: x != x ? never : x", updates, never);
    }
    return scatter_at(g, n, combine, n->in[0], &n->in[0]->shape, n->in[1], updates);
}

const ir_node *ops_lower_densify(ir_graph *g, const ir_node *n)
{
    const ir_node *indices = n->in[0], *values = n->in[2];
    if (indices->shape.rank > 2)
        ir_reject(g, n, "the indices must have rank 2 or less, but have shape %s",
                  ops_shape_text(g, indices));
    while (indices->shape.rank < 2)
        indices = ops_insert_axis(g, indices, indices->shape.rank);
    ops_need_rank(g, n, n->in[1], 1, "output_shape");
    ops_need_rank(g, n, n->in[3], 0, "default_value");
    ir_shape shape = ops_read_shape(g, n, n->in[1]), list = {1, {indices->shape.dim[0]}};
    if (!ops_ask_is(g, indices->shape.dim[1], shape.rank))
        ir_reject(g, n, "indices %s do not fit an output of shape %s", ops_shape_text(g, n->in[0]),
                  ir_shape_text(g, &shape));
    if (values->shape.rank > 0 && !ops_ask_same_shape(&values->shape, &list))
        ir_reject(g, n, "the values must be a scalar or have shape %s, but have %s",
                  ir_shape_text(g, &list), ops_shape_text(g, values));

    const ir_node *ids = ops_merge_coordinates(g, indices, &shape, shape.rank);
    if (ir_int(n, "validate_indices", 1))
        ops_check(g, ops_is_ordered(g, OP_LT, ids), "an index is repeated or out of order", 0, NULL,
                  0);
    values = ops_broadcast(g, values, &list);
    const sym *count = ir_product(g, &shape, 0, shape.rank);
    return ops_reshape(g, ops_scatter_rows(g, OP_COPY, n->in[3], count, ids, values), &shape);
}

/* Bins. */

static void check_not_negative(ir_graph *g, const ir_node *x, const char *what)
{
    const ir_node *least = ops_reduce_all(g, OP_MIN, x);
    const char *message = mem_format(g->context->scratch, "%s {} is negative", what);
    ops_check(g, OPS_FORMULA(g, "x: x >= 0", least), message, 1, &least, 1);
}

/* The last two inputs are the number of bins and the weights, which may be empty. With `rows`, each
 * value counts in the row that row_ids names. A value outside the bins is dropped. */
static const ir_node *fill_bins(ir_graph *g, const ir_node *n, const ir_node *values,
                                const sym *rows, const ir_node *row_ids)
{
    const ir_node *weights = n->in[n->input_count - 1];
    const sym *bins = ops_read_count(g, n, n->in[n->input_count - 2], "size");
    bool is_binary = ir_int(n, "binary_output", 0);
    bool has_weights = !ops_ask_is(g, ir_count(g, weights), 0);
    if (has_weights && ir_int(n, "flat", 0))
        weights = ops_reshape(g, weights, &values->shape);
    if (has_weights)
        ops_need_same_shape(g, n, weights, values);
    if (!has_weights || is_binary)
        weights = ops_filled(g, n->dtype, 1, &values->shape);

    ir_shape shape = {1, {bins}};
    if (rows) {
        shape = (ir_shape){2, {rows, bins}};
        ir_dtype dtype = ops_position_type(g, sym_mul(rows, bins));
        dtype = values->dtype == IR_I64 ? IR_I64 : dtype;
        const ir_node *operands[3] = {ops_cast(g, values, dtype)};
        operands[1] = ops_cast(g, row_ids, dtype);
        operands[2] = ops_size(g, dtype, bins);
        values = ops_formula(g, "x row bins: x >= 0 & x < bins ? row * bins + x : -1", operands);
    }
    const ir_node *totals =
        ops_scatter_rows(g, is_binary ? OP_COPY : OP_ADD, ops_scalar(g, n->dtype, 0),
                         ir_product(g, &shape, 0, shape.rank), values, weights);
    return ops_reshape(g, totals, &shape);
}

const ir_node *ops_lower_bins(ir_graph *g, const ir_node *n)
{
    const ir_node *values = n->in[0];
    check_not_negative(g, values, "the value");
    if (ir_int(n, "flat", 0) || values->shape.rank < 2)
        return fill_bins(g, n, values, NULL, NULL);
    ops_need_rank(g, n, values, 2, "the input");
    return fill_bins(g, n, values, values->shape.dim[0], ops_iota(g, IR_I32, &values->shape, 0));
}

const ir_node *ops_lower_sparse_bins(ir_graph *g, const ir_node *n)
{
    const ir_node *indices = n->in[0], *values = n->in[1];
    ops_need_rank(g, n, values, 1, "values");
    ops_need_rank(g, n, n->in[2], 1, "dense_shape");
    ir_shape shape = ops_read_shape(g, n, n->in[2]), expected = values->shape;
    ir_shape_push(&expected, ir_size(g, shape.rank));
    if (shape.rank == 0 || !ops_ask_same_shape(&indices->shape, &expected))
        ir_reject(g, n, "indices %s do not fit values %s and the shape %s",
                  ops_shape_text(g, indices), ops_shape_text(g, values), ir_shape_text(g, &shape));
    ops_merge_coordinates(g, indices, &shape, shape.rank); /* For its checks. */
    if (shape.rank > 1)
        return fill_bins(g, n, values, shape.dim[0], ops_merge_coordinates(g, indices, &shape, 1));
    check_not_negative(g, values, "the value");
    return fill_bins(g, n, values, NULL, NULL);
}

const ir_node *ops_lower_ragged_bins(ir_graph *g, const ir_node *n)
{
    const ir_node *splits = n->in[0], *values = n->in[1];
    ops_need_rank(g, n, splits, 1, "splits");
    if (ops_ask_is(g, splits->shape.dim[0], 0))
        ir_reject(g, n, "splits must not be empty");
    const sym *rows = sym_plus(splits->shape.dim[0], -1), *one = ir_size(g, 1);
    const sym *count = ir_count(g, values);
    const ir_node *ends[3] = {ops_slice(g, splits, 0, ir_size(g, 0), one, 1)};
    ends[1] = ops_slice(g, splits, 0, rows, one, 1);
    ends[2] = ops_size(g, splits->dtype, count);
    ops_check(g, ops_formula(g, "first last count: first == 0 & last == count", ends),
              "splits run from {} to {} instead of from 0 to {}", 3, ends, 1);
    ops_check(g, ops_is_ordered(g, OP_LE, splits), "splits are not increasing", 0, NULL, 0);
    check_not_negative(g, values, "the value");

    const ir_node *ended = ops_count_ids(g, count, ops_slice(g, splits, 0, one, rows, 1));
    const ir_node *row_ids = ops_scan(g, OP_ADD, ended, 0, false, false);
    return fill_bins(g, n, values, rows, ops_reshape(g, row_ids, &values->shape));
}

/* Sparse segments. The inputs start with rows, indices and segment ids. */

static void need_lists(ir_graph *g, const ir_node *n)
{
    ops_need_least_rank(g, n, n->in[0], 1, "the data");
    ops_need_rank(g, n, n->in[1], 1, "indices");
    ops_need_same_shape(g, n, n->in[1], n->in[2]);
}

/* Each row of x, divided as the op says by the size of its segment. */
static const ir_node *averaged(ir_graph *g, const ir_node *n, const ir_node *x)
{
    if (!ir_int(n, "mean", 0))
        return x;
    const ir_node *members = ops_cast(g, ops_count_ids(g, x->shape.dim[0], n->in[2]), x->dtype);
    members = OPS_FORMULA(g, ir_int(n, "root", 0) ? "n: sqrt(max(n, 1))" : "n: max(n, 1)", members);
    while (members->shape.rank < x->shape.rank)
        members = ops_insert_axis(g, members, 1);
    return ops_binary(g, OP_DIV, x, members);
}

static const ir_node *widened(ir_graph *g, const ir_node *x)
{
    return ir_is_float(x->dtype) ? ops_cast(g, x, ir_accumulator(x->dtype)) : x;
}

static const ir_node *sum_rows(ir_graph *g, const sym *rows, const ir_node *ids, const ir_node *x)
{
    return ops_scatter_rows(g, OP_ADD, ops_scalar(g, x->dtype, 0), rows, ids, x);
}

const ir_node *ops_lower_sparse_segments(ir_graph *g, const ir_node *n)
{
    const ir_node *data = n->in[0], *indices = n->in[1], *ids = n->in[2];
    need_lists(g, n);
    const sym *rows = ops_read_count(g, n, n->in[3], "num_segments"), *count = ids->shape.dim[0];
    ops_check(g, ops_is_ordered(g, OP_LE, ids), "segment ids are not increasing", 0, NULL, 0);
    ops_check_indices(g, ids, rows, count, "segment id");
    ops_check_indices(g, indices, data->shape.dim[0], count, "index");
    const ir_node *chosen = widened(g, ops_checked_gather(g, n, data, indices, 0, 0));
    return ops_cast(g, averaged(g, n, sum_rows(g, rows, ids, chosen)), n->dtype);
}

/* For each index, its share of the gradient. Input 3 is the number of rows that they index. */
static const ir_node *shares(ir_graph *g, const ir_node *n, const sym *rows)
{
    const ir_node *ids = n->in[2];
    ops_check_indices(g, n->in[1], rows, ids->shape.dim[0], "index");
    ops_check_indices(g, ids, n->in[0]->shape.dim[0], ids->shape.dim[0], "segment id");
    return ops_checked_gather(g, n, averaged(g, n, widened(g, n->in[0])), ids, 0, 0);
}

static const ir_node *without_rows(ir_graph *g, const ir_node *x)
{
    ir_shape shape = x->shape;
    shape.dim[0] = ir_size(g, 0);
    return ops_filled(g, x->dtype, 0, &shape);
}

const ir_node *ops_lower_sparse_segments_grad(ir_graph *g, const ir_node *n)
{
    need_lists(g, n);
    const sym *rows = ops_read_count(g, n, n->in[3], "output_dim0");
    if (ops_ask_is(g, rows, 0))
        return without_rows(g, n->in[0]);
    return ops_cast(g, sum_rows(g, rows, n->in[1], shares(g, n, rows)), n->dtype);
}

const ir_node *ops_lower_sparse_segments_rows(ir_graph *g, const ir_node *n)
{
    need_lists(g, n);
    const sym *rows = ops_read_count(g, n, n->in[3], "dense_output_dim0");
    const sym *count = ops_read_count(g, n, n->in[5], "the count");
    bool gives_indices = ir_int(n, "result", 0);
    if (ops_ask_is(g, rows, 0) || ops_ask_is(g, n->in[1]->shape.dim[0], 0))
        return without_rows(g, n->in[gives_indices]);

    const ir_node *values = shares(g, n, rows);
    ops_distinct distinct = ops_number_distinct(g, n->in[4], count);
    const ir_node *indices = ops_gather(g, n->in[1], distinct.positions, 0, 0);
    const ir_node *order = ops_top_k(g, ops_unary(g, OP_NOT, indices), count);
    if (gives_indices)
        return ops_gather(g, indices, order, 0, 0);
    const ir_node *steps = ops_iota(g, IR_I32, &order->shape, 0);
    const ir_node *ranks =
        ops_scatter_rows(g, OP_COPY, ops_integer(g, IR_I32, 0), count, order, steps);
    const ir_node *ids = ops_gather(g, ranks, distinct.ids, 0, 0);
    return ops_cast(g, sum_rows(g, count, ids, values), n->dtype);
}
