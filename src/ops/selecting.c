/* Composites that pick elements by their values, so that the size of the result depends on data.
 *
 * Each takes that size as its last input, and before it what the size was counted from. Both are
 * nodes of their own, which an earlier segment holds. */
#include "ops/indexing.h"

enum { HIGHEST_RANK_OF_WHERE = 8 };

/* The positions, counted through all axes, of the `count` true elements. */
static const ir_node *true_positions(ir_graph *g, const ir_node *mask, const sym *count)
{
    return ops_nonzero(g, ops_merge_axes(g, mask, 0, mask->shape.rank), count);
}

/* The positions are in range, and there are none if the axis is empty. */
static const ir_node *pick(ir_graph *g, const ir_node *x, const ir_node *positions, int axis)
{
    ir_shape shape = x->shape;
    shape.dim[axis] = positions->shape.dim[0];
    if (ops_ask_is(g, x->shape.dim[axis], 0))
        return ops_filled(g, x->dtype, 0, &shape);
    return ops_gather(g, x, positions, axis, 0);
}

const ir_node *ops_lower_count_true(ir_graph *g, const ir_node *n)
{
    ops_need_short(g, ir_count(g, n->in[0]));
    const ir_node *flat = ops_merge_axes(g, n->in[0], 0, n->in[0]->shape.rank);
    return ops_cast(g, ops_reduce_all(g, OP_ADD, ops_cast(g, flat, IR_I32)), n->dtype);
}

const ir_node *ops_lower_is_nonzero(ir_graph *g, const ir_node *n)
{
    return n->in[0]->dtype == IR_BOOL ? n->in[0] : ops_formula(g, "x: x != 0", n->in);
}

const ir_node *ops_lower_where(ir_graph *g, const ir_node *n)
{
    const ir_shape *shape = &n->in[0]->shape;
    if (shape->rank < 1 || shape->rank > HIGHEST_RANK_OF_WHERE)
        ir_reject(g, n, "the condition must have rank 1 to %d, but has shape %s",
                  HIGHEST_RANK_OF_WHERE, ops_shape_text(g, n->in[0]));
    const sym *count = ops_read_count(g, n, n->in[1], "the count");
    const ir_node *rest = ops_insert_axis(g, true_positions(g, n->in[0], count), 1);
    const ir_node *coordinates[IR_MAX_RANK];
    for (int i = shape->rank - 1; i > 0; i--) {
        const ir_node *size = ops_size(g, IR_I32, shape->dim[i]);
        const ir_node *before = ops_binary(g, OP_DIV, rest, size);
        const ir_node *own =
            OPS_FORMULA(g, "all before size: all - before * size", rest, before, size);
        coordinates[i] = ops_cast(g, own, n->dtype);
        rest = before;
    }
    coordinates[0] = ops_cast(g, rest, n->dtype);
    return ops_concat(g, shape->rank, coordinates, 1);
}

const ir_node *ops_lower_in_partition(ir_graph *g, const ir_node *n)
{
    int64_t result = ir_int(n, "result", 0);
    ops_check_indices(g, n->in[0], ir_size(g, ir_int(n, "results", 1)), ir_count(g, n->in[0]),
                      "partition");
    return ops_binary(g, OP_EQ, n->in[0], ops_integer(g, n->in[0]->dtype, result));
}

const ir_node *ops_lower_compress(ir_graph *g, const ir_node *n)
{
    const ir_node *data = n->in[0], *mask = n->in[1];
    ops_need_prefix(g, n, mask, data);
    const ir_node *positions = true_positions(g, mask, ops_read_count(g, n, n->in[2], "the count"));
    return pick(g, ops_merge_axes(g, data, 0, mask->shape.rank), positions, 0);
}

/* With the list first, an element that is in it has its first equal there. */
const ir_node *ops_lower_is_absent(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[0], 1, "x");
    ops_need_rank(g, n, n->in[1], 1, "y");
    const sym *listed = n->in[1]->shape.dim[0];
    const ir_node *both = ops_concat(g, 2, (const ir_node *[]){n->in[1], n->in[0]}, 0);
    const ir_node *first = ops_first_equal(g, ops_insert_axis(g, ops_as_indices(g, both), 1));
    first = ops_slice(g, ops_drop_axes(g, first, 1U << 1), 0, listed, n->in[0]->shape.dim[0], 1);
    return ops_binary(g, OP_LE, ops_size(g, IR_I32, listed), first);
}

const ir_node *ops_lower_difference(ir_graph *g, const ir_node *n)
{
    const sym *count = ops_read_count(g, n, n->in[2], "the count");
    const ir_node *positions = true_positions(g, n->in[1], count);
    return ir_int(n, "result", 0) ? ops_cast(g, positions, n->dtype)
                                  : pick(g, n->in[0], positions, 0);
}

/* Input 0 is x. If `has_axis`, input 1 is a list of no axis or one. */
static int unique_axis(ir_graph *g, const ir_node *n, bool has_axis)
{
    if (has_axis)
        ops_need_rank(g, n, n->in[1], 1, "the axis");
    if (has_axis && !ops_ask_is(g, n->in[1]->shape.dim[0], 0))
        return ops_read_axis(g, n, n->in[1], n->in[0]->shape.rank);
    ops_need_rank(g, n, n->in[0], 1, "x");
    return 0;
}

/* A matrix with a row for each position along the axis. */
static const ir_node *as_rows(ir_graph *g, const ir_node *x, int axis)
{
    int64_t perm[IR_MAX_RANK] = {axis};
    for (int i = 1; i < x->shape.rank; i++)
        perm[i] = i <= axis ? i - 1 : i;
    return ops_merge_axes(g, ops_transpose(g, x, perm), 1, x->shape.rank);
}

/* Both zeros are one value, and a NaN equals nothing. */
const ir_node *ops_lower_first_alike(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 1);
    const ir_node *rows = as_rows(g, n->in[0], unique_axis(g, n, n->input_count > 1)), *first;
    if (ir_is_float(rows->dtype)) {
        const ir_node *plain = OPS_FORMULA(g, "x: x == 0 ? 0 : x", rows);
        plain = ops_cast(g, plain, ir_accumulator(plain->dtype));
        first = ops_first_equal(g, ops_bitcast(g, plain, plain->dtype == IR_F64 ? IR_I64 : IR_I32));
        const ir_node *has_nan = ops_reduce(g, OP_MAX, OPS_FORMULA(g, "x: x != x", rows), 1U << 1);
        first = ops_select(g, has_nan, ops_iota(g, IR_I32, &first->shape, 0), first);
    } else {
        first = ops_first_equal(g, ops_as_indices(g, rows));
    }
    return ops_drop_axes(g, first, 1U << 1);
}

static const ir_node *is_first(ir_graph *g, const ir_node *first)
{
    return ops_binary(g, OP_EQ, first, ops_iota(g, IR_I32, &first->shape, 0));
}

const ir_node *ops_lower_count_distinct(ir_graph *g, const ir_node *n)
{
    const ir_node *ones = ops_cast(g, is_first(g, n->in[0]), IR_I32);
    return ops_cast(g, ops_reduce_all(g, OP_ADD, ones), n->dtype);
}

ops_distinct ops_number_distinct(ir_graph *g, const ir_node *first, const sym *count)
{
    const ir_node *starts = is_first(g, first);
    const ir_node *numbers = ops_scan(g, OP_ADD, ops_cast(g, starts, IR_I32), 0, true, false);
    ops_distinct distinct = {true_positions(g, starts, count)};
    distinct.ids = pick(g, numbers, first, 0);
    return distinct;
}

const ir_node *ops_lower_unique(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 3);
    int last = n->input_count - 1, axis = unique_axis(g, n, last > 2);
    const sym *count = ops_read_count(g, n, n->in[last], "the count");
    ops_distinct distinct = ops_number_distinct(g, n->in[last - 1], count);
    switch (ir_int(n, "result", 0)) {
    case 0: return pick(g, n->in[0], distinct.positions, axis);
    case 1: return ops_cast(g, distinct.ids, n->dtype);
    default: return ops_cast(g, ops_count_ids(g, count, distinct.ids), n->dtype);
    }
}
