/* ONNX's ops that rearrange, cut, pad and make tensors. */
#include "ops/onnx/common.h"

#include <stdlib.h>

/* No axis is this long, and sums and products with it still fit. */
static const int64_t far = INT64_C(1) << 40;

const ir_node *ops_lower_reshape_like(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_values sizes = ops_need_sizes(g, n->in[1]);
    ir_shape shape = {0};

    for (int i = 0; i < sizes.count; i++) {
        bool is_own = i < x->shape.rank && sizes.at[i] == x->shape.dim[i];
        bool copies = !is_own && !ir_int(n, "allowzero", 0) && ops_ask_is(g, sizes.at[i], 0);
        if (copies && i >= x->shape.rank)
            ir_reject(g, n, "shape %s has no dimension %d to copy", ops_shape_text(g, x), i);
        ir_shape_push(&shape, copies ? x->shape.dim[i] : sizes.at[i]);
    }

    const ir_node *in[] = {x, ops_size_vector(g, IR_I64, shape.rank, shape.dim)};
    return ops_emit(g, OP_RESHAPE_TO, 2, in, 0, NULL);
}

const ir_node *ops_lower_flatten(ir_graph *g, const ir_node *n)
{
    int rank = n->in[0]->shape.rank;
    int axis = ir_int(n, "axis", 1) == rank ? rank : ops_axis_of(g, n, 1, rank);

    return ops_merge_axes(g, ops_merge_axes(g, n->in[0], axis, rank), 0, axis);
}

const ir_node *ops_lower_drop_axes(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *named = ops_operand(n, 1);
    ops_axes axes = ops_read_axis_list(g, n, named, x->shape.rank, 0);
    int64_t list[IR_MAX_RANK] = {0};

    for (int i = 0; i < axes.count; i++)
        list[i] = axes.at[i];
    if (named && !axes.count)
        return x;
    return ops_emit(g, OP_SQUEEZE, 1, &x, 1, &IR_INTS("squeeze_dims", axes.count, list));
}

const ir_node *ops_lower_add_axes(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    int added = ops_need_sizes(g, n->in[1]).count;

    if (added > IR_MAX_RANK - x->shape.rank)
        ir_unsupported(g, n, "its result has more than %d dimensions", IR_MAX_RANK);

    ir_shape shape = {x->shape.rank + added};
    unsigned axes = ops_read_axes(g, n, n->in[1], shape.rank);
    for (int i = 0, next = 0; i < shape.rank; i++)
        shape.dim[i] = axes >> i & 1 ? ir_size(g, 1) : x->shape.dim[next++];
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_lower_reorder(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    int rank = x->shape.rank;
    int64_t perm[IR_MAX_RANK] = {0};

    if (ir_find_attr(n, "from")) {
        int from = ops_need_axis(g, n, ir_int(n, "from", 0), rank);
        return ops_move_axis(g, x, from, ops_need_axis(g, n, ir_int(n, "to", 0), rank));
    }
    for (int i = 0; i < rank; i++)
        perm[i] = ops_listed(g, n, "perm", rank, i, rank - 1 - i);
    return ops_emit(g, OP_PERMUTE, 2,
                    (const ir_node *[]){x, ops_constant_vector(g, IR_I64, rank, perm)}, 0, NULL);
}

const ir_node *ops_lower_expand(ir_graph *g, const ir_node *n)
{
    ir_shape shape = ops_read_shape(g, n, n->in[1]);

    shape = ops_common_shape(g, &n->in[0]->shape, &shape);
    return ops_broadcast(g, n->in[0], &shape);
}

/* Parts of that size, of which the last ones may be shorter. */
static const ir_node *even_parts(ir_graph *g, const sym *whole, const sym *each, int count)
{
    const sym **sizes = MEM_NEW(g->context->scratch, const sym *, count);
    bool is_even = sym_ask_eq(sym_times(each, count), whole);

    for (int i = 0; i < count; i++) {
        sizes[i] = is_even ? each : sym_min(each, whole);
        whole = sym_sub(whole, sizes[i]);
    }
    return ops_size_vector(g, IR_I64, count, sizes);
}

const ir_node *ops_lower_cut(ir_graph *g, const ir_node *n)
{
    const ir_node *in[3] = {n->in[0], ops_operand(n, 1)};
    int axis = ops_axis_of(g, n, 0, in[0]->shape.rank);
    int64_t count = ops_positive(g, n, "results", 1), result = ir_int(n, "result", 0);
    const sym *whole = in[0]->shape.dim[axis];

    if (ir_int(n, "num_outputs", count) != count)
        ir_reject(g, n, "num_outputs is not the number of its outputs, %lld", (long long)count);
    if (in[1] && !ops_ask_is(g, ir_count(g, in[1]), 0))
        ops_need_sizes(g, in[1]);
    else
        in[1] = even_parts(g, whole, sym_ceil_div(whole, ir_size(g, count)), (int)count);
    in[2] = ops_integer(g, IR_I64, axis);
    return ops_emit(g, OP_SPLIT_SIZES, 3, in, 2,
                    (ir_attr[]){IR_INT("result", result), IR_INT("results", count)});
}

const ir_node *ops_lower_part_sizes(ir_graph *g, const ir_node *n)
{
    if (n->in[0]->shape.rank > 0)
        return n->in[0];
    ops_need_least_rank(g, n, n->in[1], 1, "the input");

    const sym *whole = n->in[1]->shape.dim[0], *each = ops_read_scalar(g, n, n->in[0], "split");
    if (ops_ask_negative(g, sym_plus(each, -1)))
        ir_reject(g, n, "a part cannot have the size %lld", ops_hint(each));

    const ir_node *part = ops_positions(g, IR_I64, sym_ceil_div(whole, each), 0);
    return OPS_MIXED(g, "part each whole: min(each, whole - part * each)", {part}, {.size = each},
                     {.size = whole});
}

/* A bound that may count from the end, brought into [low, high]. One that only a run knows is
 * guarded instead of clamped, so that x[:n] has the size n. */
static const sym *clamped(ir_graph *g, const sym *bound, const sym *size, const sym *low,
                          const sym *high)
{
    if (sym_is_const(bound)) {
        if (bound->low > far || bound->low < -far)
            return bound->low > 0 ? high : low;
        return sym_min(sym_max(bound->low < 0 ? sym_add(bound, size) : bound, low), high);
    }
    if (sym_ask_le(ir_size(g, far), bound) || sym_ask_le(bound, ir_size(g, -far)))
        return bound->hint > 0 ? high : low;
    bound = ops_ask_negative(g, bound) ? sym_add(bound, size) : bound;
    return !sym_ask_le(bound, high) ? high : sym_ask_le(low, bound) ? bound : low;
}

static const ir_node *slice_axis(ir_graph *g, const ir_node *x, int axis, const sym *begin,
                                 const sym *end, int64_t step)
{
    const sym *size = x->shape.dim[axis], *zero = ir_size(g, 0);
    const sym *high = step > 0 ? size : sym_plus(size, -1);

    if (step < 0 && ops_ask_is(g, size, 0))
        return x;
    step = step > far ? far : step < -far ? -far : step;
    begin = clamped(g, begin, size, zero, high);
    end = clamped(g, end, size, ir_size(g, step > 0 ? 0 : -1), high);

    const sym *length = step > 0 ? sym_sub(end, begin) : sym_sub(begin, end);
    length = ops_ask_negative(g, length) ? zero : length;
    return ops_slice(g, x, axis, begin, sym_ceil_div(length, ir_size(g, llabs(step))), step);
}

const ir_node *ops_lower_slice_axes(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *stepping = ops_operand(n, 4);
    ops_values starts = ops_need_sizes(g, ops_need_operand(g, n, 1));
    ops_values ends = ops_need_sizes(g, ops_need_operand(g, n, 2));
    ops_values steps = stepping ? ops_need_sizes(g, stepping) : starts;
    ops_axes axes = ops_read_axis_list(g, n, ops_operand(n, 3), x->shape.rank, starts.count);

    if (ends.count != starts.count || axes.count != starts.count || steps.count != starts.count)
        ir_reject(g, n, "its starts, ends, axes and steps differ in length");
    for (int i = 0; i < axes.count; i++) {
        int64_t step = stepping ? sym_ask_value(steps.at[i]) : 1;
        if (!step)
            ir_reject(g, n, "a step cannot be 0");
        x = slice_axis(g, x, axes.at[i], starts.at[i], ends.at[i], step);
    }
    return x;
}

typedef enum { CONSTANT, REFLECT, EDGE, WRAP } pad_mode;

/* Pads with x's own elements, by any width. Only the borders are gathered. */
static const ir_node *pad_from_inside(ir_graph *g, const ir_node *n, const ir_node *x, int axis,
                                      const sym *const *widths, pad_mode mode)
{
    static const char *const sources[] = {
        [REFLECT] =
            "i from size: p = max(2 * size - 2, 1); i = floor_mod(i + from, p); min(i, p - i)",
        [EDGE] = "i from size: i + from",
        [WRAP] = "i from size: floor_mod(i + from, size)",
    };
    const sym *size = x->shape.dim[axis];
    const ir_node *parts[3];
    int count = 0;

    for (int side = 0; side < 2; side++) {
        if (side)
            parts[count++] = x;
        if (sym_is(widths[side], 0))
            continue;
        if (ops_ask_is(g, size, 0))
            ir_reject(g, n, "axis %d of shape %s has nothing to pad with", axis,
                      ops_shape_text(g, x));

        const ir_node *at = ops_positions(g, IR_I64, widths[side], 0);
        at = OPS_MIXED(g, sources[mode], {at}, {.size = side ? size : sym_times(widths[0], -1)},
                       {.size = size});
        parts[count++] = ops_gather(g, x, at, axis, 0);
    }
    return ops_concat(g, count, parts, axis);
}

const ir_node *ops_lower_pad_axes(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *value = ops_operand(n, 2);
    pad_mode mode = (pad_mode)ops_choice(g, n, "mode", "constant reflect edge wrap");
    ops_axes axes = ops_read_axis_list(g, n, ops_operand(n, 3), x->shape.rank, x->shape.rank);
    ops_values pads = ops_read_per_axis(g, n, ops_need_operand(g, n, 1), 2 * axes.count, "pads");

    value = value && !ops_ask_is(g, ir_count(g, value), 0) ? ops_as_scalar(g, n, value, "the value")
                                                           : ops_scalar(g, n->dtype, 0);
    for (int i = 0; i < axes.count; i++) {
        const sym *widths[] = {pads.at[i], pads.at[axes.count + i]}, *crops[2];
        for (int side = 0; side < 2; side++) {
            crops[side] = mode == CONSTANT || ops_ask_negative(g, widths[side]) ? widths[side]
                                                                                : ir_size(g, 0);
            widths[side] = sym_sub(widths[side], crops[side]);
        }
        x = ops_resize_axis(g, x, axes.at[i], crops[0], crops[1], value);
        x = pad_from_inside(g, n, x, axes.at[i], widths, mode);
    }
    return x;
}

const ir_node *ops_lower_center_crop(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *zero = ops_scalar(g, n->dtype, 0);
    ops_axes axes = ops_read_axis_list(g, n, ops_operand(n, 2), x->shape.rank, x->shape.rank);
    ops_values sizes = ops_read_per_axis(g, n, ops_need_operand(g, n, 1), axes.count, "the shape");

    for (int i = 0; i < axes.count; i++) {
        const sym *growth = sym_sub(sizes.at[i], x->shape.dim[axes.at[i]]);
        int64_t sign = ops_ask_negative(g, growth) ? -1 : 1;
        const sym *half = sym_times(growth, sign);
        half = sym_times(sym_div(half, ir_size(g, 2)), sign);
        x = ops_resize_axis(g, x, axes.at[i], half, sym_sub(growth, half), zero);
    }
    return x;
}

/* Between [N, C, H, block, W, block] and channels that hold the block first, or last. */
const ir_node *ops_lower_shuffle(ir_graph *g, const ir_node *n)
{
    static const int64_t to_space[2][6] = {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}};
    static const int64_t to_depth[2][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
    const ir_node *x = n->in[0];
    const sym *block = ir_size(g, ops_positive(g, n, "blocksize", 0));
    int is_last = ops_choice(g, n, "mode", "DCR CRD");

    ops_need_rank(g, n, x, 4, "the input");
    if (!ir_int(n, "to_space", 0)) {
        for (int axis = 3; axis >= 2; axis--) {
            ops_split_axis(g, n, x, axis, block);
            x = ops_split_axis(g, n, x, axis, sym_div(x->shape.dim[axis], block));
        }
        return ops_merge_axes(g, ops_transpose(g, x, to_depth[is_last]), 1, 4);
    }

    ir_shape shape = ops_split_axis(g, n, ops_split_axis(g, n, x, 1, block), 2, block)->shape;
    if (is_last) {
        shape.dim[1] = shape.dim[3];
        shape.dim[3] = block;
    }
    x = ops_transpose(g, ops_reshape(g, x, &shape), to_space[is_last]);
    return ops_merge_axes(g, ops_merge_axes(g, x, 4, 6), 2, 4);
}

/* Column minus row, for the last two axes. */
static const ir_node *diagonal_numbers(ir_graph *g, const ir_shape *shape)
{
    const ir_node *row = ops_positions(g, IR_I64, shape->dim[shape->rank - 2], 1);

    return ops_binary(g, OP_SUB, ops_positions(g, IR_I64, shape->dim[shape->rank - 1], 0), row);
}

const ir_node *ops_lower_triangle(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *k = ops_as_scalar(g, n, ops_operand(n, 1), "k");

    ops_need_least_rank(g, n, x, 2, "the input");
    k = k ? ops_cast(g, k, IR_I64) : ops_integer(g, IR_I64, 0);
    return OPS_FORMULA(g, ir_int(n, "upper", 1) ? "x d k: d >= k ? x : 0" : "x d k: d <= k ? x : 0",
                       x, diagonal_numbers(g, &x->shape), k);
}

const ir_node *ops_lower_eye_like(ir_graph *g, const ir_node *n)
{
    const ir_node *k = ops_integer(g, IR_I64, ir_int(n, "k", 0));

    ops_need_rank(g, n, n->in[0], 2, "the input");
    return ops_cast(g, ops_binary(g, OP_EQ, diagonal_numbers(g, &n->in[0]->shape), k), n->dtype);
}

static const sym *count_steps(ir_graph *g, const ir_node *n)
{
    const sym *start = ops_read_scalar(g, n, n->in[0], "start");
    const sym *span = sym_sub(ops_read_scalar(g, n, n->in[1], "limit"), start);
    const sym *delta = ops_read_scalar(g, n, n->in[2], "delta");
    int64_t sign = ops_ask_negative(g, delta) ? -1 : 1;

    if (ops_ask_is(g, delta, 0))
        ir_reject(g, n, "delta cannot be 0");
    span = sym_times(span, sign);
    return ops_ask_negative(g, span) ? ir_size(g, 0) : sym_ceil_div(span, sym_times(delta, sign));
}

const ir_node *ops_lower_steps(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 3);

    const sym *count =
        n->input_count > 3 ? ops_read_count(g, n, n->in[3], "the length") : count_steps(g, n);
    const ir_node *start = ops_widen(g, n->in[0]), *delta = ops_widen(g, n->in[2]);
    const ir_node *i = ops_positions(g, start->dtype, count, 0);
    return ops_cast(g, OPS_FORMULA(g, "i start delta: start + i * delta", i, start, delta),
                    n->dtype);
}
