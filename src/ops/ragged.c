/* Rows of different lengths: ragged tensors, whose row i runs from splits[i] to splits[i + 1], and
 * padded batches. */
#include "ops/formats.h"
#include "ops/indexing.h"

enum { SHAPE, VALUES, DEFAULT, FIRST_SPLITS }; /* The inputs of from_ragged. */

const ir_node *ops_lower_row_splits(ir_graph *g, const ir_node *n)
{
    const ir_node *ids = n->in[0];
    const sym *rows = ops_read_count(g, n, n->in[1], "the number of rows");

    ops_need_rank(g, n, ids, 1, "the row ids");
    ops_check_indices(g, ids, rows, ids->shape.dim[0], "row id");
    ops_check(g, ops_is_ordered(g, OP_LE, ids), "row ids are not increasing", 0, NULL, 0);

    const ir_node *lengths = ops_cast(g, ops_count_ids(g, sym_plus(rows, 1), ids), n->dtype);
    return ops_scan(g, OP_ADD, lengths, 0, true, false);
}

/* The starts or the ends of the rows. */
static const ir_node *row_bounds(ir_graph *g, const ir_node *n, const ir_node *splits, bool ends)
{
    ops_need_rank(g, n, splits, 1, "the splits");
    if (ops_ask_is(g, splits->shape.dim[0], 0))
        ir_reject(g, n, "the splits must not be empty");
    return ops_slice(g, splits, 0, ir_size(g, ends), sym_plus(splits->shape.dim[0], -1), 1);
}

static const ir_node *row_lengths(ir_graph *g, const ir_node *n, const ir_node *splits)
{
    const ir_node *ends = row_bounds(g, n, splits, true);

    return ops_binary(g, OP_SUB, ends, row_bounds(g, n, splits, false));
}

/* Checks the splits too, before a width that means nothing sizes a tensor. */
const ir_node *ops_lower_longest_row(ir_graph *g, const ir_node *n)
{
    const ir_node *longest = ops_reduce_all(g, OP_MAX, row_lengths(g, n, n->in[0]));
    const ir_node *first = ops_slice(g, n->in[0], 0, ir_size(g, 0), ir_size(g, 1), 1);

    first = ops_drop_axes(g, first, 1);
    ops_check(g, OPS_FORMULA(g, "first: first == 0", first), "the splits start at {}, not at 0", 1,
              &first, 1);
    ops_check(g, ops_is_ordered(g, OP_LE, n->in[0]), "the splits are not increasing", 0, NULL, 0);
    return ops_cast(g, OPS_FORMULA(g, "n: max(n, 0)", longest), n->dtype);
}

/* The size that the input SHAPE asks for on an axis, or NULL if it leaves that open. */
static const sym *asked_size(ir_graph *g, const ir_node *n, int axis, int rank)
{
    const ir_node *shape = n->in[SHAPE];
    const sym *size = shape->shape.rank ? ops_read_per_axis(g, n, shape, rank, "the shape").at[axis]
                                        : ops_read_scalar(g, n, shape, "the shape");

    if (shape->shape.rank && !ops_ask_negative(g, size))
        return size;
    if (!ops_ask_is(g, size, -1))
        ir_reject(g, n, "the shape cannot hold %lld", ops_hint(size));
    return NULL;
}

static ir_shape dense_shape(ir_graph *g, const ir_node *n, int levels)
{
    const ir_node *values = n->in[VALUES];
    int rank = levels + values->shape.rank;
    ir_shape shape = {0};

    for (int axis = 0; axis < rank; axis++) {
        const sym *size = asked_size(g, n, axis, rank);
        if (axis > levels) {
            if (size && !sym_ask_eq(size, values->shape.dim[axis - levels]))
                ir_reject(g, n, "values of shape %s cannot have %lld on axis %d",
                          ops_shape_text(g, values), ops_hint(size), axis);
            size = values->shape.dim[axis - levels];
        } else if (!size) {
            size = axis == 0
                       ? row_bounds(g, n, n->in[FIRST_SPLITS], false)->shape.dim[0]
                       : ops_read_count(g, n, n->in[FIRST_SPLITS + 2 * axis - 1], "the width");
        }
        ir_shape_push(&shape, size);
    }
    return shape;
}

/* For each of `rows`, the numbers of its first `width` items among the `count` that there are. Here
 * and there, -1 stands for none. */
static const ir_node *items_of(ir_graph *g, const ir_node *n, const ir_node *splits,
                               const ir_node *rows, const sym *width, const sym *count)
{
    const ir_node *in[3], *ends[2];

    ends[0] =
        ops_slice(g, splits, 0, row_bounds(g, n, splits, true)->shape.dim[0], ir_size(g, 1), 1);
    ends[1] = ops_size(g, splits->dtype, count);
    ops_check(g, ops_drop_axes(g, ops_formula(g, "end count: end <= count", ends), 1),
              "the splits end at {}, but there are only {} items", 2, ends, 1);

    splits = ops_cast(g, splits, ops_position_type(g, sym_add(count, width)));
    rows = ops_insert_axis(g, rows, rows->shape.rank);
    /* A row that does not exist is clamped to an end, and so is empty. */
    in[1] = ops_gather(g, splits, rows, 0, 0);
    in[2] = ops_gather(g, splits, OPS_FORMULA(g, "row: row + 1", rows), 0, 0);
    in[0] = ops_iota(g, splits->dtype, &(ir_shape){1, {width}}, 0);
    return ops_formula(g, "i start end: i + start < end ? i + start : -1", in);
}

const ir_node *ops_lower_from_ragged(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, FIRST_SPLITS + 2);

    const ir_node *values = n->in[VALUES], *padding = n->in[DEFAULT];
    int levels = (n->input_count - FIRST_SPLITS) / 2;
    ops_need_least_rank(g, n, values, 1, "the values");
    if (padding->shape.rank >= values->shape.rank)
        ir_reject(g, n, "a default of shape %s is no element of values of shape %s",
                  ops_shape_text(g, padding), ops_shape_text(g, values));

    ir_shape shape = dense_shape(g, n, levels);
    const ir_node *items = ops_iota(g, ops_position_type(g, sym_plus(shape.dim[0], 1)),
                                    &(ir_shape){1, {shape.dim[0]}}, 0);
    ir_shape element = values->shape;
    element.dim[0] = ir_size(g, 1);
    padding = ops_broadcast(g, ops_broadcast(g, padding, &element), &shape);
    for (int i = 0; i < levels; i++) {
        const ir_node *const *splits = &n->in[FIRST_SPLITS + 2 * i];
        const ir_node *next = i + 1 < levels ? row_bounds(g, n, splits[2], false) : values;
        items = items_of(g, n, splits[0], items, shape.dim[i + 1], next->shape.dim[0]);
    }
    if (ops_ask_is(g, values->shape.dim[0], 0))
        return padding;

    values = ops_gather(g, values, items, 0, 0);
    while (items->shape.rank < shape.rank)
        items = ops_insert_axis(g, items, items->shape.rank);
    return OPS_FORMULA(g, "item x padding: item < 0 ? padding : x", items, values, padding);
}

const ir_node *ops_lower_reverse_sequence(ir_graph *g, const ir_node *n)
{
    enum { HIGHEST_RANK = 5 };
    const ir_node *x = n->in[0], *lengths = n->in[1];
    int64_t batch = ir_int(n, "batch_dim", 0), time = ir_int(n, "seq_dim", 0);
    int rank = x->shape.rank;

    if (rank > HIGHEST_RANK || batch == time || batch < 0 || time < 0 || batch >= rank ||
        time >= rank)
        ir_reject(g, n, "shape %s cannot have batch_dim %lld and seq_dim %lld",
                  ops_shape_text(g, x), (long long)batch, (long long)time);
    ops_need_rank(g, n, lengths, 1, "seq_lengths");
    if (!sym_ask_eq(lengths->shape.dim[0], x->shape.dim[batch]))
        ir_reject(g, n, "there are %lld lengths for axis %lld of shape %s",
                  ops_hint(lengths->shape.dim[0]), (long long)batch, ops_shape_text(g, x));

    const sym *steps = x->shape.dim[time];
    ops_check_indices(g, lengths, sym_plus(steps, 1), lengths->shape.dim[0], "length");
    lengths = ops_insert_axis(g, ops_cast(g, lengths, ops_position_type(g, steps)), 1);

    const ir_node *source = ops_iota(g, lengths->dtype, &(ir_shape){1, {steps}}, 0);
    source = OPS_FORMULA(g, "t length: t < length ? length - 1 - t : t", source, lengths);
    x = ops_gather(g, ops_move_axis(g, x, (int)batch, 0), source, (int)time + (time < batch), 1);
    return ops_move_axis(g, x, 0, (int)batch);
}
