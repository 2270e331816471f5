/* Composites that rearrange, join and split tensors. */
#include "ops/lower.h"

/* The size that -1 stands for at `axis`. If another dimension is 0, zeros count on neither side. */
static const sym *missing_size(ir_graph *g, const ir_shape *from, const ir_shape *to, int axis)
{
    const sym *have = ir_size(g, 1), *given = have;
    bool is_empty = false;
    for (int i = 0; i < to->rank; i++) {
        if (i != axis && ops_ask_is(g, to->dim[i], 0))
            is_empty = true;
        else if (i != axis)
            given = sym_mul(given, to->dim[i]);
    }
    for (int i = 0; i < from->rank; i++)
        if (!is_empty || !ops_ask_is(g, from->dim[i], 0))
            have = sym_mul(have, from->dim[i]);
    have = sym_resolve(have);
    given = sym_resolve(given);
    const sym *exact = sym_exact_div(have, given);
    return exact ? exact : sym_div(have, given);
}

const ir_node *ops_lower_reshape_to(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    if (n->in[1]->shape.rank > 0)
        ops_need_rank(g, n, n->in[1], 1, "the shape");
    ops_values sizes = ops_need_sizes(g, n->in[1]);
    ir_shape asked = {0};
    int missing = -1;
    for (int i = 0; i < sizes.count; i++) {
        ir_shape_push(&asked, sizes.at[i]);
        if (!ops_ask_negative(g, sizes.at[i]))
            continue;
        if (missing >= 0 || !ops_ask_is(g, sizes.at[i], -1))
            ir_reject(g, n, "dimension %d is %lld, but only one may be negative, and only -1", i,
                      ops_hint(sizes.at[i]));
        missing = i;
    }
    ir_shape shape = asked;
    if (missing >= 0)
        shape.dim[missing] = missing_size(g, &x->shape, &asked, missing);
    const sym *count = ir_count(g, x);
    if (!sym_ask_eq(count, ir_product(g, &shape, 0, shape.rank)))
        ir_reject(g, n, "cannot reshape %s, with %lld values, to %s", ops_shape_text(g, x),
                  ops_hint(count), ir_shape_text(g, &asked));
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_lower_expand_dims(ir_graph *g, const ir_node *n)
{
    return ops_insert_axis(g, n->in[0], ops_read_axis(g, n, n->in[1], n->in[0]->shape.rank + 1));
}

const ir_node *ops_lower_squeeze(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    const ir_attr *named = ir_find_attr(n, "squeeze_dims");
    int count = named ? ir_need_attr(n, "squeeze_dims", IR_ATTR_INTS)->count : 0;
    unsigned axes = 0;
    for (int i = 0; i < count; i++) {
        int axis = ops_need_axis(g, n, named->ints[i], x->shape.rank);
        if (!ops_ask_is(g, x->shape.dim[axis], 1))
            ir_reject(g, n, "cannot squeeze axis %d of shape %s", axis, ops_shape_text(g, x));
        axes |= 1U << axis;
    }
    for (int i = 0; count == 0 && i < x->shape.rank; i++)
        axes |= (unsigned)ops_ask_is(g, x->shape.dim[i], 1) << i;
    return ops_drop_axes(g, x, axes);
}

const ir_node *ops_lower_permute(ir_graph *g, const ir_node *n)
{
    int rank = n->in[0]->shape.rank;
    ops_values values = ops_read_per_axis(g, n, n->in[1], rank, "the permutation");
    ops_read_axes(g, n, n->in[1], rank);
    int64_t perm[IR_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        perm[i] = ops_need_axis(g, n, sym_ask_value(values.at[i]), rank);
    return ops_transpose(g, n->in[0], perm);
}

const ir_node *ops_lower_broadcast_to(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_need_rank(g, n, n->in[1], 1, "the shape");
    ir_shape shape = ops_read_shape(g, n, n->in[1]);
    bool fits = x->shape.rank <= shape.rank;
    if (fits) {
        ir_shape common = ops_common_shape(g, &x->shape, &shape);
        fits = ops_ask_same_shape(&common, &shape);
    }
    if (!fits)
        ir_reject(g, n, "cannot broadcast %s to %s", ops_shape_text(g, x),
                  ir_shape_text(g, &shape));
    return ops_broadcast(g, x, &shape);
}

static const ir_node *repeat_axis(ir_graph *g, const ir_node *x, int axis, const sym *times)
{
    bool is_single = sym_is(x->shape.dim[axis], 1);
    if (!is_single)
        x = ops_insert_axis(g, x, axis);
    ir_shape shape = x->shape;
    shape.dim[axis] = times;
    x = ops_broadcast(g, x, &shape);
    return is_single ? x : ops_merge_axes(g, x, axis, axis + 2);
}

const ir_node *ops_lower_tile(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_read_per_axis(g, n, n->in[1], x->shape.rank, "multiples");
    ir_shape multiples = ops_read_shape(g, n, n->in[1]);
    for (int i = 0; i < multiples.rank; i++)
        if (!sym_is(multiples.dim[i], 1))
            x = repeat_axis(g, x, i, multiples.dim[i]);
    return x;
}

const ir_node *ops_lower_join(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 2);
    int count = n->input_count - 1;
    const ir_node *first = n->in[0];
    if (n->in[count]->shape.rank > 1)
        ops_need_rank(g, n, n->in[count], 0, "the axis");
    ops_need_least_rank(g, n, first, 1, "each part");
    int axis = ops_read_axis(g, n, n->in[count], first->shape.rank);
    for (int i = 1; i < count; i++) {
        ir_shape across = n->in[i]->shape;
        across.dim[axis] = first->shape.dim[axis];
        if (!ops_ask_same_shape(&first->shape, &across))
            ir_reject(g, n, "shapes %s and %s must be equal but for axis %d",
                      ops_shape_text(g, first), ops_shape_text(g, n->in[i]), axis);
    }
    return ops_concat(g, count, n->in, axis);
}

const ir_node *ops_lower_stack(ir_graph *g, const ir_node *n)
{
    int axis = ops_need_axis(g, n, ir_int(n, "axis", 0), n->in[0]->shape.rank + 1);
    const ir_node **parts = MEM_NEW(g->context->scratch, const ir_node *, n->input_count);
    for (int i = 0; i < n->input_count; i++) {
        ops_need_same_shape(g, n, n->in[0], n->in[i]);
        parts[i] = ops_insert_axis(g, n->in[i], axis);
    }
    return ops_concat(g, n->input_count, parts, axis);
}

static int result_count(ir_graph *g, const ir_node *n)
{
    int64_t result = ir_int(n, "result", 0), results = ir_int(n, "results", 1);
    if (result < 0 || result >= results || results > INT32_MAX)
        ir_reject(g, n, "has no result %lld among %lld", (long long)result, (long long)results);
    return (int)results;
}

const ir_node *ops_lower_unstack(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    int count = result_count(g, n);
    int64_t named = ir_int(n, "axis", 0);
    if (ir_int(n, "guessed", 0) && /* By the pass `unstack`, so it is not the user's error. */
        (named >= x->shape.rank || !ops_ask_is(g, x->shape.dim[named], count)))
        ir_unsupported(g, n, "a loop changes the number of parts of shape %s",
                       ops_shape_text(g, x));
    int axis = ops_need_axis(g, n, named, x->shape.rank);
    if (!ops_ask_is(g, x->shape.dim[axis], count))
        ir_reject(g, n, "axis %d of shape %s must have size %d", axis, ops_shape_text(g, x), count);
    const sym *start = ir_size(g, ir_int(n, "result", 0));
    return ops_drop_axes(g, ops_slice(g, x, axis, start, ir_size(g, 1), 1), 1U << axis);
}

const ir_node *ops_lower_split(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_need_rank(g, n, n->in[1], 0, "the axis");
    int axis = ops_read_axis(g, n, n->in[1], x->shape.rank);
    int count = result_count(g, n);
    const sym *size = sym_div(x->shape.dim[axis], ir_size(g, count));
    if (!sym_ask_eq(sym_times(size, count), x->shape.dim[axis]))
        ir_reject(g, n, "axis %d of shape %s does not split evenly into %d", axis,
                  ops_shape_text(g, x), count);
    return ops_slice(g, x, axis, sym_times(size, ir_int(n, "result", 0)), size, 1);
}

const ir_node *ops_lower_split_sizes(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    int axis = ops_read_axis(g, n, n->in[2], x->shape.rank);
    int result = (int)ir_int(n, "result", 0), missing = -1;
    ops_values sizes = ops_read_per_axis(g, n, n->in[1], result_count(g, n), "the sizes");

    const sym *start = ir_size(g, 0), *rest = x->shape.dim[axis];
    for (int i = 0; i < sizes.count; i++) {
        if (!ops_ask_negative(g, sizes.at[i])) {
            rest = sym_sub(rest, sizes.at[i]);
            start = i < result ? sym_add(start, sizes.at[i]) : start;
        } else if (missing < 0 && ops_ask_is(g, sizes.at[i], -1)) {
            missing = i;
        } else {
            ir_reject(g, n, "size %d is %lld, but only one may be negative, and only -1", i,
                      ops_hint(sizes.at[i]));
        }
    }
    if (missing >= 0 ? ops_ask_negative(g, rest) : !ops_ask_is(g, rest, 0))
        ir_reject(g, n, "sizes that add up to %lld do not split axis %d of shape %s",
                  ops_hint(sym_sub(x->shape.dim[axis], rest)), axis, ops_shape_text(g, x));
    if (missing >= 0 && missing < result)
        start = sym_add(start, rest);
    return ops_slice(g, x, axis, start, missing == result ? rest : sizes.at[result], 1);
}

const ir_node *ops_lower_reverse(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_need_rank(g, n, n->in[1], 1, "the axes");
    unsigned axes = ops_read_axes(g, n, n->in[1], x->shape.rank);
    for (int i = 0; i < x->shape.rank; i++)
        if (axes >> i & 1)
            x = ops_reverse_axis(g, x, i);
    return x;
}

const ir_node *ops_lower_roll(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_need_least_rank(g, n, x, 1, "the input");
    ops_need_same_shape(g, n, n->in[1], n->in[2]);
    if (n->in[1]->shape.rank > 0)
        ops_need_rank(g, n, n->in[1], 1, "the shifts");
    ops_values shifts = ops_need_sizes(g, n->in[1]);
    ops_values axes = ops_need_sizes(g, n->in[2]);
    for (int i = 0; i < axes.count; i++) {
        int axis = ops_need_axis(g, n, sym_ask_value(axes.at[i]), x->shape.rank);
        const sym *size = x->shape.dim[axis];
        if (ops_ask_is(g, size, 0))
            continue;
        const sym *wrapped = sym_mod(shifts.at[i], size), *kept = sym_sub(size, wrapped);
        const ir_node *parts[2] = {ops_slice(g, x, axis, kept, wrapped, 1)};
        parts[1] = ops_slice(g, x, axis, ir_size(g, 0), kept, 1);
        x = ops_concat(g, 2, parts, axis);
    }
    return x;
}
