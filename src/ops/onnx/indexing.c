/* ONNX's ops that read, write or pick at positions given by data. Indices may count from the end.
 */
#include "ops/onnx/common.h"

/* One that is out of range stays as it is, for the message. */
static const ir_node *from_start(ir_graph *g, const ir_node *indices, const sym *size)
{
    indices = ops_as_indices(g, indices);
    if (indices->dtype == IR_I32)
        indices = ops_cast(g, indices, ops_position_type(g, size));
    return OPS_MIXED(g, "i size: i < 0 & i >= -size ? i + size : i", {indices}, {.size = size});
}

static const ir_node *checked(ir_graph *g, const ir_node *indices, const sym *size)
{
    indices = from_start(g, indices, size);
    ops_check_indices(g, indices, size, ir_count(g, indices), "index");
    return indices;
}

const ir_node *ops_lower_pick(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *indices = n->in[1];
    int axis = ops_axis_of(g, n, 0, x->shape.rank);
    const sym *size = x->shape.dim[axis];
    ops_values known;

    /* One known position is a view. */
    if (!indices->shape.rank && ops_known_sizes(g, indices, &known) && sym_is_const(known.at[0])) {
        const sym *at = known.at[0]->low < 0 ? sym_add(known.at[0], size) : known.at[0];
        if (ops_ask_negative(g, at) || sym_ask_le(size, at))
            ir_reject(g, n, "index %lld is not on axis %d of shape %s", ops_hint(known.at[0]), axis,
                      ops_shape_text(g, x));
        return ops_drop_axes(g, ops_slice(g, x, axis, at, ir_size(g, 1), 1), 1U << axis);
    }
    return ops_checked_gather(g, n, x, from_start(g, indices, size), axis, 0);
}

/* Requires that the indices are no longer than x, but on the axis. */
static int elements_axis(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *indices = n->in[1];
    int axis = ops_axis_of(g, n, 0, x->shape.rank);

    ops_need_rank(g, n, indices, x->shape.rank, "the indices");
    for (int i = 0; i < x->shape.rank; i++)
        if (i != axis && !sym_ask_le(indices->shape.dim[i], x->shape.dim[i]))
            ir_reject(g, n, "indices %s reach outside shape %s", ops_shape_text(g, indices),
                      ops_shape_text(g, x));
    return axis;
}

const ir_node *ops_lower_pick_elements(ir_graph *g, const ir_node *n)
{
    int axis = elements_axis(g, n), last = n->in[0]->shape.rank - 1;
    const ir_node *x = n->in[0], *indices = from_start(g, n->in[1], x->shape.dim[axis]);

    for (int i = 0; i <= last; i++)
        if (i != axis)
            x = ops_slice(g, x, i, ir_size(g, 0), indices->shape.dim[i], 1);
    x = ops_move_axis(g, x, axis, last);
    x = ops_checked_gather(g, n, x, ops_move_axis(g, indices, axis, last), last, last);
    return ops_move_axis(g, x, last, axis);
}

/* The coordinates on the indices' last axis, as one index into `*depth` axes from `first` on. */
static const ir_node *merged(ir_graph *g, const ir_node *n, int first, int *depth)
{
    const ir_node *x = n->in[0], *indices = n->in[1];
    int last = indices->shape.rank - 1;

    if (last < first || !sym_ask_le(indices->shape.dim[last], ir_size(g, x->shape.rank - first)))
        ir_reject(g, n, "indices %s do not fit shape %s", ops_shape_text(g, indices),
                  ops_shape_text(g, x));
    *depth = (int)sym_ask_value(indices->shape.dim[last]);

    ir_shape points = indices->shape;
    points.rank = last;

    const ir_node *row = ops_filled(g, IR_I64, 0, &points);
    for (int i = 0; i < *depth; i++) {
        const sym *size = x->shape.dim[first + i];
        const ir_node *at = ops_cast(g, checked(g, ops_at(g, indices, last, i), size), IR_I64);
        row = OPS_MIXED(g, "row at size: row * size + at", {row}, {at}, {.size = size});
    }
    return row;
}

const ir_node *ops_lower_pick_nd(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    int batch = ops_need_axis(g, n, ir_int(n, "batch_dims", 0), x->shape.rank), depth;
    const ir_node *rows = merged(g, n, batch, &depth);

    for (int i = 0; i < batch; i++)
        if (!sym_ask_eq(x->shape.dim[i], rows->shape.dim[i]))
            ir_reject(g, n, "shapes %s and %s do not share %d batch dimensions",
                      ops_shape_text(g, x), ops_shape_text(g, n->in[1]), batch);
    return ops_checked_gather(g, n, ops_merge_axes(g, x, batch, batch + depth), rows, batch, batch);
}

/* Input 2 into the rows that the first `depth` axes of input 0 make. */
static const ir_node *put(ir_graph *g, const ir_node *n, const ir_node *ids, int depth)
{
    static const ops_id combiners[] = {OP_COPY, OP_ADD, OP_MUL, OP_MAX, OP_MIN, OP_ADD};
    enum { MEAN = 5 };
    int reduction = ops_choice(g, n, "reduction", "none add mul max min mean");
    const ir_node *x = ops_merge_axes(g, n->in[0], 0, depth), *updates = n->in[2];
    const sym *rows = x->shape.dim[0];

    if (reduction == MEAN) {
        x = ops_cast(g, x, ir_is_float(n->dtype) ? IR_F64 : n->dtype == IR_U64 ? IR_U64 : IR_I64);
        updates = ops_cast(g, updates, x->dtype);
    }
    x = ops_scatter_rows(g, combiners[reduction], x, rows, ids, updates);
    if (reduction == MEAN) {
        const ir_node *count = ops_extend(g, ops_count_ids(g, rows, ids), x->shape.rank);
        x = OPS_FORMULA(
            g, ir_is_float(n->dtype) ? "x k: x / (cast(k) + 1)" : "x k: floor_div(x, cast(k) + 1)",
            x, count);
    }
    return ops_reshape(g, ops_cast(g, x, n->dtype), &n->in[0]->shape);
}

/* For each of the indices, its place in a tensor of that shape if it stands for the axis. */
static const ir_node *flat_places(ir_graph *g, const ir_shape *shape, const ir_node *indices,
                                  int axis)
{
    int rank = indices->shape.rank;
    const ir_node *place = ops_integer(g, IR_I64, 0);

    for (int i = 0; i < rank; i++) {
        const ir_node *at = i == axis
                                ? ops_cast(g, indices, IR_I64)
                                : ops_positions(g, IR_I64, indices->shape.dim[i], rank - 1 - i);
        place = OPS_MIXED(g, "place at size: place * size + at", {place}, {at},
                          {.size = shape->dim[i]});
    }
    return place;
}

const ir_node *ops_lower_put_elements(ir_graph *g, const ir_node *n)
{
    const ir_shape *shape = &n->in[0]->shape;
    int axis = elements_axis(g, n);

    ops_need_same_shape(g, n, n->in[1], n->in[2]);
    return put(g, n, flat_places(g, shape, checked(g, n->in[1], shape->dim[axis]), axis),
               shape->rank);
}

const ir_node *ops_lower_put_nd(ir_graph *g, const ir_node *n)
{
    int depth;
    const ir_node *rows = merged(g, n, 0, &depth);
    ir_shape expected = rows->shape;

    for (int i = depth; i < n->in[0]->shape.rank; i++)
        ir_shape_push(&expected, n->in[0]->shape.dim[i]);
    ops_need_shape(g, n, n->in[2], &expected, "the updates");
    return put(g, n, rows, depth);
}

const ir_node *ops_lower_put_rows(ir_graph *g, const ir_node *n)
{
    const ir_node *cache = n->in[0], *update = ops_need_operand(g, n, 1),
                  *starts = ops_operand(n, 2);
    int axis = ops_axis_of(g, n, -2, cache->shape.rank);
    ir_shape shape = cache->shape;
    const sym *room = shape.dim[axis];

    ops_need_rank(g, n, update, shape.rank, "the update");
    shape.dim[axis] = update->shape.dim[axis];
    if (!axis || !ops_ask_same_shape(&shape, &update->shape) || !sym_ask_le(shape.dim[axis], room))
        ir_reject(g, n, "an update of shape %s does not fit axis %d of shape %s",
                  ops_shape_text(g, update), axis, ops_shape_text(g, cache));

    const ir_node *at = ops_positions(g, IR_I64, shape.dim[axis], 0);
    if (starts) {
        ops_need_shape(g, n, starts, &(ir_shape){1, {shape.dim[0]}}, "write_indices");
        at = ops_binary(g, OP_ADD, ops_extend(g, ops_cast(g, starts, IR_I64), axis + 1), at);
    }
    if (ops_choice(g, n, "mode", "linear circular"))
        at = OPS_MIXED(g, "at room: floor_mod(at, room)", {at}, {.size = room});
    ops_check_indices(g, at, room, ir_count(g, at), "position");
    shape.rank = axis + 1;
    at = flat_places(g, &cache->shape, ops_broadcast(g, at, &shape), axis);

    const sym *rows = ir_product(g, &cache->shape, 0, axis + 1);
    return ops_reshape(g, ops_scatter_rows(g, OP_COPY, cache, rows, at, update), &cache->shape);
}

const ir_node *ops_lower_mark_hot(ir_graph *g, const ir_node *n)
{
    const ir_node *values = n->in[2];
    const sym *depth = ops_read_count(g, n, n->in[1], "depth");
    int axis = ops_axis_of(g, n, -1, n->in[0]->shape.rank + 1);

    ops_need_shape(g, n, values, &(ir_shape){1, {ir_size(g, 2)}}, "values");

    const ir_node *hot =
        ops_is_named(g, from_start(g, ops_cast(g, n->in[0], IR_I64), depth), axis, depth);
    const ir_node *off = ops_at(g, values, 0, 0);
    return ops_select(g, hot, ops_at(g, values, 0, 1), off);
}

/* The positions of the k largest or smallest along the last axis; of equals, the first first. */
static const ir_node *ranked(ir_graph *g, const ir_node *x, const sym *k, bool largest)
{
    return ops_top_k(g, largest ? x : ops_unary(g, ir_is_float(x->dtype) ? OP_NEG : OP_NOT, x), k);
}

const ir_node *ops_lower_best_k(ir_graph *g, const ir_node *n)
{
    int last = n->in[0]->shape.rank - 1, axis = ops_axis_of(g, n, -1, last + 1);
    const ir_node *x = ops_move_axis(g, n->in[0], axis, last);
    const sym *k = ops_read_one(g, n, n->in[1], "k");

    if (ops_ask_negative(g, k) || !sym_ask_le(k, x->shape.dim[last]))
        ir_reject(g, n, "axis %d of shape %s has no %lld elements", axis,
                  ops_shape_text(g, n->in[0]), ops_hint(k));

    const ir_node *at = ranked(g, x, k, ir_int(n, "largest", 1));
    x = ir_int(n, "result", 0) ? ops_cast(g, at, n->dtype) : ops_gather(g, x, at, last, last);
    return ops_move_axis(g, x, last, axis);
}

const ir_node *ops_lower_coordinates(ir_graph *g, const ir_node *n)
{
    const sym *count = ops_read_count(g, n, n->in[1], "the count");

    if (!n->in[0]->shape.rank)
        return ops_filled(g, n->dtype, 0, &(ir_shape){2, {ir_size(g, 0), count}});
    return ops_move_axis(g, ops_emit(g, OP_WHERE, 2, n->in, 1, &IR_DTYPE("dtype", n->dtype)), 0, 1);
}

const ir_node *ops_lower_keep_slices(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    const sym *count = ops_read_count(g, n, n->in[2], "the count");

    ops_need_rank(g, n, n->in[1], 1, "the condition");
    if (!ir_find_attr(n, "axis"))
        x = ops_merge_axes(g, x, 0, x->shape.rank);
    return ops_checked_gather(g, n, x, ops_nonzero(g, n->in[1], count),
                              ops_axis_of(g, n, 0, x->shape.rank), 0);
}

/* The positions that sort the slices along an axis: one stable sort for each element of a slice,
 * from the last. NaN comes last. */
static const ir_node *sorting_order(ir_graph *g, const ir_node *n, const ir_node *x, int axis)
{
    enum { WIDEST = 1024 };
    const sym *count = x->shape.dim[axis];
    const ir_node *rows = ops_merge_axes(g, ops_move_axis(g, x, axis, 0), 1, x->shape.rank);
    const ir_node *order = ops_positions(g, IR_I32, count, 0);
    int64_t width = sym_ask_value(rows->shape.dim[1]);

    if (width > WIDEST)
        ir_unsupported(g, n, "it sorts slices of more than %d elements", WIDEST);
    rows = rows->dtype == IR_BOOL ? ops_cast(g, rows, IR_I32) : rows;

    /* The order runs backwards until the end, since top_k puts the largest first. */
    order = ops_reverse_axis(g, order, 0);
    for (int64_t column = width - 1; column >= 0; column--) {
        const ir_node *keys = ops_gather(g, ops_at(g, rows, 1, column), order, 0, 0);
        order = ops_gather(g, order, ops_top_k(g, keys, count), 0, 0);
    }
    return ops_reverse_axis(g, order, 0);
}

const ir_node *ops_lower_distinct(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    const sym *count = ops_read_count(g, n, n->in[2], "the count");
    int axis = ops_axis_of(g, n, 0, x->shape.rank);
    ops_distinct d = ops_number_distinct(g, n->in[1], count);

    if (ir_int(n, "sorted", 1) && !ops_ask_is(g, count, 0)) {
        const ir_node *order = sorting_order(g, n, ops_gather(g, x, d.positions, axis, 0), axis);
        const ir_node *rank = ops_positions(g, IR_I32, count, 0);
        rank = ops_scatter_rows(g, OP_COPY, ops_integer(g, IR_I32, 0), count, order, rank);
        d.positions = ops_gather(g, d.positions, order, 0, 0);
        d.ids = ops_gather(g, rank, d.ids, 0, 0);
    }
    switch (ir_int(n, "result", 0)) {
    case 0: return ops_checked_gather(g, n, x, d.positions, axis, 0);
    case 1: return ops_cast(g, d.positions, n->dtype);
    case 2: return ops_cast(g, d.ids, n->dtype);
    default: return ops_cast(g, ops_count_ids(g, count, d.ids), n->dtype);
    }
}
