#include "passes/position.h"

#include "ir/polynomial.h"

const sym *pass_coordinate(const ir_graph *g, const ir_shape *shape, int from, int to,
                           const sym *position)
{
    const sym *size = ir_product(g, shape, from, to);

    if (sym_is(size, 1))
        return ir_size(g, 0);

    const sym *stride = ir_product(g, shape, to, shape->rank), *upper = sym_div(position, stride);
    if (sym_is(ir_product(g, shape, 0, from), 1))
        return upper;
    return sym_sub(upper, sym_mul(size, sym_div(position, sym_mul(stride, size))));
}

static const sym *before_broadcast(const ir_graph *g, const ir_node *n, const sym *position)
{
    const ir_shape *in = &n->in[0]->shape, *out = &n->shape;
    const sym *result = ir_size(g, 0);

    for (int from = 0, to; from < in->rank; from = to) {
        bool is_kept = in->dim[from] == out->dim[from];
        for (to = from + 1; is_kept && to < in->rank && in->dim[to] == out->dim[to];)
            to++;

        const sym *size = ir_product(g, in, from, to);
        if (sym_is(size, 1))
            continue;

        const sym *coordinate = pass_coordinate(g, out, from, to, position);
        if (!is_kept) /* The size is 1 or the result's, so the stride is 0 or 1. */
            coordinate = sym_mul(coordinate, sym_min(sym_plus(size, -1), ir_size(g, 1)));
        result = sym_add(sym_mul(result, size), coordinate);
    }
    return result;
}

static const sym *before_slice(const ir_graph *g, const ir_node *n, const sym *position)
{
    const ir_shape *out = &n->shape;
    int axis = (int)ir_int(n, "axis", 0);
    int64_t step = ir_int(n, "step", 1);
    const sym *shift = ir_need_attr(n, "range", IR_ATTR_SIZES)->sizes[0];
    const sym *skipped = sym_sub(n->in[0]->shape.dim[axis], out->dim[axis]);

    shift = sym_add(shift, sym_mul(skipped, pass_coordinate(g, out, 0, axis, position)));
    if (step != 1)
        shift =
            sym_add(shift, sym_times(pass_coordinate(g, out, axis, axis + 1, position), step - 1));
    return sym_add(position, sym_mul(shift, ir_product(g, out, axis + 1, out->rank)));
}

static const sym *before_window(const ir_graph *g, const ir_node *n, const sym *position)
{
    const ir_shape *out = &n->shape;
    int axis = (int)ir_int(n, "axis", 0);
    const sym *which = pass_coordinate(g, out, axis, axis + 1, position);
    const sym *tap = pass_coordinate(g, out, axis + 1, axis + 2, position);
    const sym *row = sym_mul(pass_coordinate(g, out, 0, axis, position), n->in[0]->shape.dim[axis]);

    row = sym_add(row, ir_need_attr(n, "range", IR_ATTR_SIZES)->sizes[0]);
    row = sym_add(row, sym_times(which, ir_int(n, "step", 1)));
    row = sym_add(row, sym_times(tap, ir_int(n, "dilation", 1)));
    row = sym_mul(row, ir_product(g, out, axis + 2, out->rank));
    return sym_add(row, pass_coordinate(g, out, axis + 2, out->rank, position));
}

/* Axis i of `from` is axis perm[i] of `to`. Axes that stay together move as one. */
static const sym *permute(const ir_graph *g, const ir_shape *from, const ir_shape *to,
                          const int64_t *perm, const sym *position)
{
    const sym *result = ir_size(g, 0);

    for (int first = 0, end; first < from->rank; first = end) {
        for (end = first + 1; end < from->rank && perm[end] == perm[end - 1] + 1;)
            end++;

        const sym *stride = ir_product(g, to, (int)perm[end - 1] + 1, to->rank);
        result = sym_add(result, sym_mul(stride, pass_coordinate(g, from, first, end, position)));
    }
    return result;
}

const sym *pass_position_in_input(const ir_graph *g, const ir_node *view, const sym *position)
{
    switch (ops_id_of(view)) {
    case OP_BROADCAST: return before_broadcast(g, view, position);
    case OP_SLICE: return before_slice(g, view, position);
    case OP_WINDOW: return before_window(g, view, position);
    case OP_TRANSPOSE:
        return permute(g, &view->shape, &view->in[0]->shape,
                       ir_need_attr(view, "perm", IR_ATTR_INTS)->ints, position);
    default: return position;
    }
}

const sym *pass_position_after_transpose(const ir_graph *g, const ir_node *transpose,
                                         const sym *position)
{
    const ir_attr *perm = ir_need_attr(transpose, "perm", IR_ATTR_INTS);
    int64_t inverse[IR_MAX_RANK] = {0};

    for (int i = 0; i < perm->count; i++)
        inverse[perm->ints[i]] = i;
    return permute(g, &transpose->in[0]->shape, &transpose->shape, inverse, position);
}

bool pass_find_strides(const ir_graph *g, const ir_node *view, const ir_node *base,
                       pass_strides *strides)
{
    const ir_shape *shape = &view->shape;
    const sym *position = ir_size(g, 0);

    for (int i = 0; i < shape->rank; i++)
        position = sym_add(sym_mul(position, shape->dim[i]), sym_variable(i, shape->dim[i]));
    for (const ir_node *n = view; n != base; n = n->in[0])
        position = pass_position_in_input(g, n, position);
    for (int i = 0; i < shape->rank; i++) {
        const sym *variable = sym_variable(i, shape->dim[i]);
        if (sym_is_const(variable))
            strides->stride[i] = ir_size(g, 1); /* Any will do, and this one looks contiguous. */
        else
            sym_divide_terms(position, variable, &strides->stride[i], &position);
        if (strides->stride[i]->variables)
            return false;
    }
    strides->offset = position;
    return !position->variables;
}

const ir_node *pass_below_reshapes(const ir_node *n)
{
    while (ops_is(n, OP_RESHAPE))
        n = n->in[0];
    return n;
}

const ir_node *pass_below_views(const ir_node *n)
{
    while (ops_has(n, OP_VIEW))
        n = n->in[0];
    return n;
}

const ir_node *pass_transposed_store(const ir_node *n)
{
    if (!ops_is(n, OP_COPY))
        return NULL;

    const ir_node *source = pass_below_reshapes(n->in[0]);
    if (!ops_is(source, OP_TRANSPOSE) || source->shape.rank == 0)
        return NULL;

    int last = source->shape.rank - 1;
    bool keeps_rows = ir_need_attr(source, "perm", IR_ATTR_INTS)->ints[last] == last;
    return keeps_rows && !sym_is(source->shape.dim[last], 1) ? source : NULL;
}
