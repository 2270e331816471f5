/* The types of loops, branches and lists, and the composites that go with them. */
#include "ops/lower.h"

ir_shape ops_shape_host(ir_graph *g, const ir_node *n)
{
    ir_unsupported(g, n, "it cannot be part of a segment");
}

static void need_types(ir_graph *g, const ir_node *n, int count, const ir_node *const *expected,
                       const ir_nodes *given, const char *what)
{
    if (given->count != count)
        ir_reject(g, n, "its graph has %d %ss, not %d", given->count, what, count);
    for (int i = 0; i < count; i++)
        if (given->at[i]->dtype != expected[i]->dtype)
            ir_reject(g, n, "%s %d of its graph is %s, not %s", what, i,
                      ir_dtype_name(given->at[i]->dtype), ir_dtype_name(expected[i]->dtype));
}

ir_dtype ops_dtype_branch(ir_graph *g, const ir_node *n)
{
    const ir_nodes *results = &ir_need_attr(n, "body", IR_ATTR_GRAPH)->graph->outputs;

    if (ops_dtype_first(g, n) == IR_LIST)
        ir_reject(g, n, "its condition is a list");
    if (ops_is(n, OP_IF) && n->attr_count != 2)
        ir_reject(g, n, "it needs two graphs");
    for (const ir_attr *attr = n->attrs; attr < n->attrs + n->attr_count; attr++) {
        if (attr->kind != IR_ATTR_GRAPH)
            ir_reject(g, n, "its attribute %s is not a graph", attr->name);
        need_types(g, n, n->input_count, n->in, &attr->graph->inputs, "input");
        need_types(g, n, results->count, results->at, &attr->graph->outputs, "output");
    }
    return IR_NONE;
}

ir_dtype ops_dtype_loop(ir_graph *g, const ir_node *n)
{
    ops_dtype_branch(g, n);
    need_types(g, n, n->input_count, n->in, &n->attrs[0].graph->outputs, "output");
    return IR_NONE;
}

ir_dtype ops_dtype_list(ir_graph *g, const ir_node *n)
{
    return IR_LIST;
}

ir_dtype ops_dtype_edit(ir_graph *g, const ir_node *n)
{
    if (ops_dtype_first(g, n) != IR_LIST)
        ir_reject(g, n, "its first input is %s, not a list", ir_dtype_name(n->in[0]->dtype));
    return IR_LIST;
}

ir_dtype ops_dtype_read(ir_graph *g, const ir_node *n)
{
    ops_dtype_edit(g, n);
    return ops_dtype_attr(g, n);
}

ir_dtype ops_dtype_update(ir_graph *g, const ir_node *n)
{
    if (n->in[0]->dtype != n->in[1]->dtype || n->in[0]->dtype >= IR_NONE)
        ir_reject(g, n, "it cannot update %s with %s", ir_dtype_name(n->in[0]->dtype),
                  ir_dtype_name(n->in[1]->dtype));
    return n->in[0]->dtype;
}

const ir_node *ops_lower_truth(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];

    if (x->shape.rank > 0)
        return ops_integer(g, IR_BOOL, !ops_ask_is(g, ir_count(g, x), 0));
    return x->dtype == IR_BOOL ? x : ops_formula(g, "x: x != 0", &x);
}

static void need_starts(ir_graph *g, const ir_node *n, const ir_node *starts, int rank)
{
    if (starts->shape.rank != 1 || !ops_ask_is(g, starts->shape.dim[0], rank))
        ir_reject(g, n, "the indices must be a vector of %d elements, but have shape %s", rank,
                  ops_shape_text(g, starts));
}

/* Where a slice of that size starts on an axis of x, as a scalar. NULL if it is the whole axis. */
static const ir_node *start_of(ir_graph *g, const ir_node *n, const ir_node *starts, int axis,
                               const sym *size)
{
    const sym *whole = n->in[0]->shape.dim[axis];

    if (ops_ask_negative(g, size) || !sym_ask_le(size, whole))
        ir_reject(g, n, "a slice of size %lld does not fit on axis %d of shape %s", ops_hint(size),
                  axis, ops_shape_text(g, n->in[0]));
    if (size == whole || (size->hint == whole->hint && sym_ask_eq(size, whole)))
        return NULL;

    const ir_node *start = ops_slice(g, starts, 0, ir_size(g, axis), ir_size(g, 1), 1);
    start = ops_cast(g, ops_drop_axes(g, start, 1), IR_I64);
    start = OPS_FORMULA(g, "start last: min(max(start, 0), last)", start,
                        ops_size(g, IR_I64, sym_sub(whole, size)));
    return ops_cast(g, start, ops_position_type(g, whole));
}

const ir_node *ops_lower_dynamic_slice(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_values sizes = ops_read_per_axis(g, n, n->in[2], x->shape.rank, "the sizes");

    need_starts(g, n, n->in[1], x->shape.rank);
    for (int axis = 0; axis < sizes.count; axis++) {
        const ir_node *start = start_of(g, n, n->in[1], axis, sizes.at[axis]);
        if (!start)
            continue;

        const ir_node *steps = ops_iota(g, start->dtype, &(ir_shape){1, {sizes.at[axis]}}, 0);
        x = ops_gather(g, x, ops_binary(g, OP_ADD, steps, start), axis, 0);
    }
    return x;
}

/* This form copies all of x. In a loop the runtime writes in place instead. */
const ir_node *ops_lower_update_slice(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *update = n->in[1], *inside = NULL;
    bool is_empty = ops_ask_is(g, ir_count(g, update), 0);

    ops_need_rank(g, n, update, x->shape.rank, "the update");
    need_starts(g, n, n->in[2], x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const sym *size = n->in[1]->shape.dim[axis];
        const ir_node *start = start_of(g, n, n->in[2], axis, size);
        if (!start || is_empty)
            continue;

        const ir_node *place = ops_iota(g, start->dtype, &(ir_shape){1, {x->shape.dim[axis]}}, 0);
        place = ops_binary(g, OP_SUB, place, start);
        if (!sym_is(size, 1))
            update = ops_gather(g, update, place, axis, 0);

        const ir_node *within = OPS_FORMULA(g, "place size: place >= 0 & place < size", place,
                                            ops_size(g, place->dtype, size));
        while (within->shape.rank < x->shape.rank - axis)
            within = ops_insert_axis(g, within, within->shape.rank);
        inside = inside ? ops_binary(g, OP_AND, inside, within) : within;
    }
    return is_empty ? x : inside ? ops_select(g, inside, update, x) : update;
}
