/* Slices, and their opposite, padding. */
#include "ops/lower.h"

#include <stdlib.h>
#include <string.h>

enum { SHORT_STEP = 16 };

/* The elements start + step * i of an axis, for i below size. */
typedef struct {
    const sym *start, *size;
    int64_t step;
} span;

/* What a Python index expression selects: a span of each axis, seen in a shape. */
typedef struct {
    span spans[IR_MAX_RANK];
    ir_shape shape;
} selection;

const ir_node *ops_lower_crop(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ops_values starts = ops_read_per_axis(g, n, n->in[1], x->shape.rank, "begin");
    ops_values sizes = ops_read_per_axis(g, n, n->in[2], x->shape.rank, "size");
    for (int i = 0; i < starts.count; i++) {
        const sym *start = starts.at[i], *size = sizes.at[i];
        const sym *rest = sym_sub(x->shape.dim[i], start);
        if (ops_ask_negative(g, size) && ops_ask_is(g, size, -1))
            size = rest;
        if (ops_ask_negative(g, start) || ops_ask_negative(g, size) || !sym_ask_le(size, rest))
            ir_reject(g, n, "axis %d of shape %s has no %lld elements from %lld on", i,
                      ops_shape_text(g, n->in[0]), ops_hint(sizes.at[i]), ops_hint(start));
        x = ops_slice(g, x, i, start, size, 1);
    }
    return x;
}

static bool masked(const ir_node *n, const char *mask, int i)
{
    return (uint64_t)ir_int(n, mask, 0) >> i & 1;
}

/* A bound that may count from the end, brought into [low, low + size]. */
static const sym *clamp_bound(ir_graph *g, const sym *bound, const sym *size, int64_t low)
{
    if (ops_ask_negative(g, bound))
        return sym_add(sym_max(bound, sym_sub(ir_size(g, low), size)), size);
    return sym_min(bound, sym_plus(size, low));
}

/* begin:end:step, where a bound may be NULL. */
static span range_span(ir_graph *g, const sym *size, const sym *begin, const sym *end, int64_t step)
{
    /* No axis is this long, and products with it still fit. */
    const int64_t longest = INT64_C(1) << 40;
    step = step > longest ? longest : step < -longest ? -longest : step;

    int64_t low = step > 0 ? 0 : -1;
    const sym *edges[2] = {ir_size(g, low)};
    edges[1] = sym_plus(size, low);
    begin = begin ? clamp_bound(g, begin, size, low) : edges[step < 0];
    end = end ? clamp_bound(g, end, size, low) : edges[step > 0];
    const sym *length = step > 0 ? sym_sub(end, begin) : sym_sub(begin, end);
    length = sym_max(length, ir_size(g, 0));
    const sym *count = sym_ceil_div(length, ir_size(g, llabs(step)));
    return (span){begin, count, sym_is(count, 1) ? 1 : step};
}

static span index_span(ir_graph *g, const ir_node *n, const ir_shape *shape, int axis,
                       const sym *index)
{
    const sym *size = shape->dim[axis];
    const sym *start = ops_ask_negative(g, index) ? sym_add(index, size) : index;
    if (ops_ask_negative(g, start) || sym_ask_le(size, start))
        ir_reject(g, n, "slice index %lld is out of bounds for axis %d of shape %s",
                  ops_hint(index), axis, ir_shape_text(g, shape));
    return (span){start, ir_size(g, 1), 1};
}

/* How many axes the ellipsis stands for. If there is none, one is implied at the end. */
static int elided_axes(ir_graph *g, const ir_node *n, const ir_shape *shape, int entries)
{
    int64_t ellipses = ir_int(n, "ellipsis_mask", 0);
    if ((uint64_t)ellipses & ((uint64_t)ellipses - 1))
        ir_reject(g, n, "a slice may have only one ellipsis");
    int indexed = 0;
    for (int i = 0; i < entries; i++)
        indexed += !masked(n, "ellipsis_mask", i) && !masked(n, "new_axis_mask", i);
    if (indexed > shape->rank)
        ir_reject(g, n, "%d indices are too many for shape %s", indexed, ir_shape_text(g, shape));
    return shape->rank - indexed;
}

/* Inputs 1 to 3 are begin, end and strides. */
static selection select_strided(ir_graph *g, const ir_node *n, const ir_shape *shape)
{
    ops_need_rank(g, n, n->in[3], 1, "strides");
    ops_values steps = ops_need_sizes(g, n->in[3]);
    if (steps.count >= 32)
        ir_reject(g, n, "a slice may have 31 entries, but has %d", steps.count);
    ops_values begins = ops_read_per_axis(g, n, n->in[1], steps.count, "begin");
    ops_values ends = ops_read_per_axis(g, n, n->in[2], steps.count, "end");
    int elided = elided_axes(g, n, shape, steps.count), axis = 0;

    selection s = {0};
    for (int i = 0; i <= steps.count; i++) {
        if (i == steps.count || masked(n, "ellipsis_mask", i)) {
            for (; elided > 0; elided--, axis++) {
                s.spans[axis] = (span){ir_size(g, 0), shape->dim[axis], 1};
                ir_shape_push(&s.shape, shape->dim[axis]);
            }
            continue;
        }
        if (masked(n, "new_axis_mask", i)) {
            ir_shape_push(&s.shape, ir_size(g, 1));
            continue;
        }
        int64_t step = sym_ask_value(steps.at[i]);
        bool shrinks = masked(n, "shrink_axis_mask", i);
        if (step == 0 || (shrinks && step < 0))
            ir_reject(g, n, "axis %d cannot have a stride of %lld", axis, (long long)step);
        if (shrinks) {
            s.spans[axis] = index_span(g, n, shape, axis, begins.at[i]);
        } else {
            const sym *begin = masked(n, "begin_mask", i) ? NULL : begins.at[i];
            const sym *end = masked(n, "end_mask", i) ? NULL : ends.at[i];
            s.spans[axis] = range_span(g, shape->dim[axis], begin, end, step);
            ir_shape_push(&s.shape, s.spans[axis].size);
        }
        axis++;
    }
    ERROR_ASSERT(axis == shape->rank);
    return s;
}

const ir_node *ops_lower_strided_slice(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    selection s = select_strided(g, n, &x->shape);
    for (int i = 0; i < x->shape.rank; i++)
        x = ops_slice(g, x, i, s.spans[i].start, s.spans[i].size, s.spans[i].step);
    return ops_reshape(g, x, &s.shape);
}

/* A value that broadcasts to the selection, with one axis for each of x. */
static const ir_node *fit_selection(ir_graph *g, const ir_node *value, const selection *s, int rank)
{
    while (value->shape.rank > s->shape.rank && ops_ask_is(g, value->shape.dim[0], 1))
        value = ops_drop_axes(g, value, 1);
    ir_shape taken = {0};
    for (int i = 0; i < rank; i++)
        ir_shape_push(&taken, s->spans[i].size);
    return ops_reshape(g, ops_broadcast(g, value, &s->shape), &taken);
}

/* x with `value` in place of the spans, which have steps of 1, from that axis on. */
static const ir_node *replace_block(ir_graph *g, const ir_node *x, const ir_node *value,
                                    const span *spans, int axis)
{
    if (axis == x->shape.rank)
        return value;

    const sym *start = spans[axis].start, *end = sym_add(start, spans[axis].size);
    const ir_node *parts[3], *block = ops_slice(g, x, axis, start, spans[axis].size, 1);
    int count = 0;
    if (!sym_is(start, 0))
        parts[count++] = ops_slice(g, x, axis, ir_size(g, 0), start, 1);
    parts[count++] = replace_block(g, block, value, spans, axis + 1);
    if (end != x->shape.dim[axis])
        parts[count++] = ops_slice(g, x, axis, end, sym_sub(x->shape.dim[axis], end), 1);
    return ops_concat(g, count, parts, axis);
}

/* With other steps than 1, each element finds out whether the slice has it, and where. */
const ir_node *ops_lower_strided_update(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    selection s = select_strided(g, n, &x->shape);
    if (ops_ask_is(g, ir_product(g, &s.shape, 0, s.shape.rank), 0))
        return x;
    const ir_node *value = fit_selection(g, n->in[4], &s, x->shape.rank);
    bool is_block = true;
    for (int i = 0; i < x->shape.rank; i++)
        is_block &= s.spans[i].step == 1;
    if (is_block)
        return replace_block(g, x, value, s.spans, 0);

    const ir_node *is_inside = ops_integer(g, IR_BOOL, 1);
    for (int i = 0; i < x->shape.rank; i++) {
        span own = s.spans[i];
        if (own.step == 1 && own.size == x->shape.dim[i])
            continue;
        const ir_node *at[4] = {ops_iota(g, IR_I64, &(ir_shape){1, {x->shape.dim[i]}}, 0)};
        at[0] = ops_binary(g, OP_SUB, at[0], ops_size(g, IR_I64, own.start));
        at[1] = ops_integer(g, IR_I64, own.step);
        at[2] = own.step == 1 ? at[0] : ops_binary(g, OP_DIV, at[0], at[1]);
        at[3] = ops_size(g, IR_I64, own.size);
        const ir_node *is_hit =
            ops_formula(g, "at step k size: k * step == at & k >= 0 & k < size", at);
        while (is_hit->shape.rank < x->shape.rank - i)
            is_hit = ops_insert_axis(g, is_hit, 1);
        is_inside = ops_binary(g, OP_AND, is_inside, is_hit);
        if (!sym_is(own.size, 1))
            value = ops_gather(g, value, at[2], i, 0);
    }
    return ops_select(g, is_inside, value, x);
}

const ir_node *ops_pad_axis(ir_graph *g, const ir_node *x, int axis, const sym *before,
                            const sym *after, const ir_node *value)
{
    const ir_node *parts[3];
    int count = 0;
    ir_shape shape = x->shape;
    shape.dim[axis] = before;
    if (!sym_is(before, 0))
        parts[count++] = ops_broadcast(g, value, &shape);
    parts[count++] = x;
    shape.dim[axis] = after;
    if (!sym_is(after, 0))
        parts[count++] = ops_broadcast(g, value, &shape);
    return ops_concat(g, count, parts, axis);
}

/* Puts x's elements back where the span took them from. */
static const ir_node *spread_axis(ir_graph *g, const ir_node *x, int axis, span s, const sym *size,
                                  const ir_node *zero)
{
    const sym *none = ir_size(g, 0), *gaps = sym_plus(s.size, -1);
    const sym *length = sym_max(sym_plus(sym_times(gaps, llabs(s.step)), 1), none);
    if (s.step < 0) {
        x = ops_reverse_axis(g, x, axis);
        s = (span){sym_sub(sym_plus(s.start, 1), length), s.size, -s.step};
    }
    if (s.step > 1) {
        const sym *step = ir_size(g, s.step);
        if (s.step > SHORT_STEP) /* It may be far longer than the axis, and must not cost more. */
            step = sym_min(step, sym_plus(size, 1));
        x = ops_insert_axis(g, x, axis + 1);
        x = ops_pad_axis(g, x, axis + 1, none, sym_plus(step, -1), zero);
        x = ops_slice(g, ops_merge_axes(g, x, axis, axis + 2), axis, none, length, 1);
    }
    return ops_pad_axis(g, x, axis, s.start, sym_sub(sym_sub(size, s.start), length), zero);
}

const ir_node *ops_lower_strided_slice_grad(ir_graph *g, const ir_node *n)
{
    const ir_node *dy = n->in[4];
    ops_need_rank(g, n, n->in[0], 1, "the shape");
    ir_shape shape = ops_read_shape(g, n, n->in[0]);
    selection s = select_strided(g, n, &shape);
    if (!ops_ask_same_shape(&dy->shape, &s.shape))
        ir_reject(g, n, "the gradient has shape %s instead of %s", ops_shape_text(g, dy),
                  ir_shape_text(g, &s.shape));

    const ir_node *zero = ops_scalar(g, n->dtype, 0);
    ir_shape taken = {0};
    for (int i = 0; i < shape.rank; i++)
        ir_shape_push(&taken, s.spans[i].size);
    dy = ops_reshape(g, dy, &taken);
    for (int i = shape.rank - 1; i >= 0; i--)
        dy = spread_axis(g, dy, i, s.spans[i], shape.dim[i], zero);
    return dy;
}

const sym *const *ops_read_widths(ir_graph *g, const ir_node *n, const ir_node *x, int rank)
{
    ir_shape expected = {2, {ir_size(g, rank)}};
    expected.dim[1] = ir_size(g, 2);
    if (!ops_ask_same_shape(&x->shape, &expected))
        ir_reject(g, n, "paddings must have shape %s, but have %s", ir_shape_text(g, &expected),
                  ops_shape_text(g, x));
    ops_values widths = ops_need_sizes(g, x);
    for (int i = 0; i < widths.count; i++)
        if (ops_ask_negative(g, widths.at[i]))
            ir_reject(g, n, "paddings must not be negative, but one of axis %d is %lld", i / 2,
                      ops_hint(widths.at[i]));
    return widths.at;
}

const ir_node *ops_lower_pad(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 2);
    const ir_node *x = n->in[0];
    const ir_node *value = n->input_count > 2 ? n->in[2] : ops_scalar(g, n->dtype, 0);
    ops_need_rank(g, n, value, 0, "the padding value");
    const sym *const *widths = ops_read_widths(g, n, n->in[1], x->shape.rank);
    for (int i = 0; i < x->shape.rank; i++, widths += 2)
        x = ops_pad_axis(g, x, i, widths[0], widths[1], value);
    return x;
}

const ir_node *ops_lower_mirror_pad(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    int skipped = strcmp(ir_string(n, "mode", "REFLECT"), "REFLECT") == 0; /* The edge itself. */
    const sym *const *widths = ops_read_widths(g, n, n->in[1], x->shape.rank);
    for (int i = 0; i < x->shape.rank; i++, widths += 2) {
        const sym *most = sym_plus(x->shape.dim[i], -skipped);
        if (!sym_ask_le(widths[0], most) || !sym_ask_le(widths[1], most))
            ir_reject(g, n, "paddings %lld and %lld are too wide for axis %d of shape %s",
                      ops_hint(widths[0]), ops_hint(widths[1]), i, ops_shape_text(g, n->in[0]));
        const ir_node *parts[3];
        int count = 0;
        if (!sym_is(widths[0], 0))
            parts[count++] = ops_slice(g, x, i, sym_plus(widths[0], skipped - 1), widths[0], -1);
        parts[count++] = x;
        if (!sym_is(widths[1], 0))
            parts[count++] = ops_slice(g, x, i, sym_plus(most, -1), widths[1], -1);
        x = ops_concat(g, count, parts, i);
    }
    return x;
}

/* Adds to the elements of `sum`, from `first` on, `count` of dy's, from `source` backwards. */
static const ir_node *add_mirrored(ir_graph *g, const ir_node *sum, const ir_node *dy, int axis,
                                   const sym *first, const sym *count, const sym *source)
{
    if (sym_is(count, 0))
        return sum;
    const ir_node *in[3] = {ops_iota(g, IR_I64, &(ir_shape){1, {sum->shape.dim[axis]}}, 0)};
    in[0] = ops_binary(g, OP_SUB, in[0], ops_size(g, IR_I64, first));
    in[1] = ops_size(g, IR_I64, source);
    in[2] = ops_size(g, IR_I64, count);
    const ir_node *is_mirrored = ops_formula(g, "i source count: i >= 0 & i < count", in);
    while (is_mirrored->shape.rank < sum->shape.rank - axis)
        is_mirrored = ops_insert_axis(g, is_mirrored, 1);
    dy = ops_gather(g, dy, ops_binary(g, OP_SUB, in[1], in[0]), axis, 0);
    return OPS_FORMULA(g, "sum dy is_mirrored: is_mirrored ? sum + dy : sum", sum, dy, is_mirrored);
}

const ir_node *ops_lower_mirror_pad_grad(ir_graph *g, const ir_node *n)
{
    const ir_node *dy = n->in[0];
    int skipped = strcmp(ir_string(n, "mode", "REFLECT"), "REFLECT") == 0;
    const sym *const *widths = ops_read_widths(g, n, n->in[1], dy->shape.rank);
    for (int i = 0; i < dy->shape.rank; i++, widths += 2) {
        const sym *size = sym_sub(dy->shape.dim[i], sym_add(widths[0], widths[1]));
        const sym *most = sym_plus(size, -skipped);
        if (ops_ask_is(g, size, 0) || !sym_ask_le(widths[0], most) || !sym_ask_le(widths[1], most))
            ir_reject(g, n, "paddings %lld and %lld are too wide for axis %d of shape %s",
                      ops_hint(widths[0]), ops_hint(widths[1]), i, ops_shape_text(g, n->in[0]));
        const ir_node *sum = ops_slice(g, dy, i, widths[0], size, 1);
        sum = add_mirrored(g, sum, dy, i, ir_size(g, skipped), widths[0], sym_plus(widths[0], -1));
        dy = add_mirrored(g, sum, dy, i, sym_sub(most, widths[1]), widths[1],
                          sym_plus(dy->shape.dim[i], -1));
    }
    return dy;
}

const ir_node *ops_lower_band_part(ir_graph *g, const ir_node *n)
{
    static const char *const names[] = {"num_lower", "num_upper"};
    const ir_node *x = n->in[0];
    ops_need_least_rank(g, n, x, 2, "the input");
    ir_shape matrix = {2, {x->shape.dim[x->shape.rank - 2], x->shape.dim[x->shape.rank - 1]}};
    ir_dtype dtype = ops_position_type(g, sym_max(matrix.dim[0], matrix.dim[1]));

    const ir_node *reach[2], *position[2];
    for (int i = 0; i < 2; i++) {
        ops_need_rank(g, n, n->in[1 + i], 0, names[i]);
        const ir_node *shown[2] = {ops_cast(g, n->in[1 + i], IR_I64)};
        shown[1] = ops_size(g, IR_I64, matrix.dim[i]);
        ops_check(g, ops_binary(g, OP_LE, shown[0], shown[1]),
                  mem_format(g->context->scratch, "%s is {}, but must be at most {}", names[i]), 2,
                  shown, 1);
        reach[i] =
            ops_cast(g, ops_formula(g, "count size: count < 0 ? size : count", shown), dtype);
        position[i] = ops_iota(g, dtype, &matrix, i);
    }
    return OPS_FORMULA(g, "x i j lower upper: i - j <= lower & j - i <= upper ? x : 0", x,
                       position[0], position[1], reach[0], reach[1]);
}
