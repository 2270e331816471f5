#include "ops/onnx/common.h"

#include <string.h>

const ir_node *ops_operand(const ir_node *n, int i)
{
    uint64_t absent = (uint64_t)ir_int(n, "absent", 0);
    int place = i - __builtin_popcountll(absent & ((UINT64_C(1) << i) - 1));

    return absent >> i & 1 || place >= n->input_count ? NULL : n->in[place];
}

const ir_node *ops_need_operand(ir_graph *g, const ir_node *n, int i)
{
    const ir_node *x = ops_operand(n, i);

    if (!x)
        ir_reject(g, n, "it lacks input %d", i);
    return x;
}

int ops_choice(ir_graph *g, const ir_node *n, const char *name, const char *choices)
{
    const char *given = ir_string(n, name, NULL), *at = choices;

    for (int place = 0; *at; place++) {
        size_t length = strcspn(at, " ");
        if (!given || (strncmp(given, at, length) == 0 && !given[length]))
            return place;
        at += length + (at[length] == ' ');
    }
    ir_reject(g, n, "%s is '%s', but must be one of: %s", name, given, choices);
}

int64_t ops_positive(ir_graph *g, const ir_node *n, const char *name, int64_t fallback)
{
    int64_t value = ir_int(n, name, fallback);

    if (value < 1 || value > INT32_MAX)
        ir_reject(g, n, "%s must be positive and below 2^31, but is %lld", name, (long long)value);
    return value;
}

int64_t ops_listed(ir_graph *g, const ir_node *n, const char *name, int count, int i,
                   int64_t fallback)
{
    const ir_attr *list = ir_find_attr(n, name);

    if (!list || !ir_need_attr(n, name, IR_ATTR_INTS)->count)
        return fallback;
    if (list->count != count)
        ir_reject(g, n, "%s must have %d elements, but has %d", name, count, list->count);
    if (list->ints[i] < INT32_MIN || list->ints[i] > INT32_MAX)
        ir_reject(g, n, "%s cannot hold %lld", name, (long long)list->ints[i]);
    return list->ints[i];
}

int ops_axis_of(ir_graph *g, const ir_node *n, int64_t fallback, int rank)
{
    return ops_need_axis(g, n, ir_int(n, "axis", fallback), rank);
}

const sym *ops_read_one(ir_graph *g, const ir_node *n, const ir_node *x, const char *what)
{
    ops_as_scalar(g, n, x, what);
    return ops_need_sizes(g, x).at[0];
}

ops_axes ops_read_axis_list(ir_graph *g, const ir_node *n, const ir_node *x, int rank, int fallback)
{
    ops_values values = x ? ops_need_sizes(g, x) : (ops_values){fallback};
    ops_axes axes = {values.count};

    if (x)
        ops_read_axes(g, n, x, rank); /* Which rejects a repeated one. */
    for (int i = 0; i < values.count; i++) {
        int axis = ops_need_axis(g, n, x ? sym_ask_value(values.at[i]) : i, rank);
        axes.at[i] = axis;
    }
    return axes;
}

const ir_node *ops_mixed(ir_graph *g, const char *text, int count, const ops_term *terms)
{
    const ir_node **operands = MEM_NEW(g->context->scratch, const ir_node *, count);
    ir_dtype dtype = terms[0].node->dtype;

    for (int i = 0; i < count; i++)
        operands[i] = terms[i].node   ? terms[i].node
                      : terms[i].size ? ops_size(g, dtype, terms[i].size)
                                      : ops_scalar(g, dtype, terms[i].number);
    return ops_formula(g, text, operands);
}

const ir_node *ops_widen(ir_graph *g, const ir_node *x)
{
    return x ? ops_cast(g, x, ir_accumulator(x->dtype)) : NULL;
}

const ir_node *ops_as_scalar(ir_graph *g, const ir_node *n, const ir_node *x, const char *what)
{
    if (x && !ops_ask_is(g, ir_count(g, x), 1))
        ir_reject(g, n, "%s must be one number, but has shape %s", what, ops_shape_text(g, x));
    return x ? ops_reshape(g, x, &(ir_shape){0}) : NULL;
}

const ir_node *ops_extend(ir_graph *g, const ir_node *x, int rank)
{
    ir_shape shape = x->shape;

    while (shape.rank < rank)
        ir_shape_push(&shape, ir_size(g, 1));
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_positions(ir_graph *g, ir_dtype dtype, const sym *size, int trailing)
{
    return ops_extend(g, ops_iota(g, dtype, &(ir_shape){1, {size}}, 0), 1 + trailing);
}

const ir_node *ops_at(ir_graph *g, const ir_node *x, int axis, int64_t index)
{
    const sym *start = ir_size(g, index);

    return ops_drop_axes(g, ops_slice(g, x, axis, start, ir_size(g, 1), 1), 1U << axis);
}

const ir_node *ops_split_axis(ir_graph *g, const ir_node *n, const ir_node *x, int axis,
                              const sym *parts)
{
    const sym *size = x->shape.dim[axis], *each = sym_exact_div(size, parts);

    each = each ? each : sym_div(size, parts);
    if (!sym_ask_eq(sym_mul(each, parts), size))
        ir_reject(g, n, "axis %d of shape %s does not split into %lld parts", axis,
                  ops_shape_text(g, x), ops_hint(parts));

    ir_shape shape = x->shape;
    shape.rank = axis;
    ir_shape_push(&shape, parts);
    for (int i = axis; i < x->shape.rank; i++)
        ir_shape_push(&shape, i == axis ? each : x->shape.dim[i]);
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_resize_axis(ir_graph *g, const ir_node *x, int axis, const sym *before,
                               const sym *after, const ir_node *value)
{
    const sym *zero = ir_size(g, 0), *kept = sym_add(x->shape.dim[axis], sym_add(before, after));
    bool crops_head = ops_ask_negative(g, before), crops_tail = ops_ask_negative(g, after);

    if (ops_ask_negative(g, kept))
        ir_reject(g, NULL, "it crops more than axis %d of shape %s has", axis,
                  ops_shape_text(g, x));
    x = ops_pad_axis(g, x, axis, crops_head ? zero : before, crops_tail ? zero : after, value);
    return ops_slice(g, x, axis, crops_head ? sym_times(before, -1) : zero, kept, 1);
}

void ops_need_shape(ir_graph *g, const ir_node *n, const ir_node *x, const ir_shape *shape,
                    const char *what)
{
    if (!ops_ask_same_shape(&x->shape, shape))
        ir_reject(g, n, "%s must have shape %s, but has %s", what, ir_shape_text(g, shape),
                  ops_shape_text(g, x));
}

const ir_node *ops_fit(ir_graph *g, const ir_node *n, const ir_node *x, const ir_shape *shape,
                       const char *what)
{
    ir_shape common = ops_common_shape(g, shape, &x->shape);

    if (!ops_ask_same_shape(&common, shape))
        ir_reject(g, n, "%s has shape %s, which does not broadcast to %s", what,
                  ops_shape_text(g, x), ir_shape_text(g, shape));
    return ops_broadcast(g, x, shape);
}

const ir_node *ops_average(ir_graph *g, const ir_node *x, unsigned axes)
{
    const sym *count = ir_size(g, 1);

    for (int i = 0; i < x->shape.rank; i++)
        if (axes >> i & 1)
            count = sym_mul(count, x->shape.dim[i]);
    return OPS_MIXED(g, "sum count: sum / count", {ops_reduce(g, OP_ADD, x, axes)},
                     {.size = count});
}

const ir_node *ops_p_norm(ir_graph *g, const ir_node *x, unsigned axes, int64_t p)
{
    const char *term = p == 1 ? "x p: abs(x)" : p == 2 ? "x p: x * x" : "x p: pow(abs(x), p)";
    const char *root = p == 1 ? "x p: x" : p == 2 ? "x p: sqrt(x)" : "x p: pow(x, 1 / p)";

    x = ops_reduce(g, OP_ADD, OPS_MIXED(g, term, {x}, {.number = (double)p}), axes);
    return OPS_MIXED(g, root, {x}, {.number = (double)p});
}

const ir_node *ops_multiply(ir_graph *g, const ir_node *a, const ir_node *b, bool turns_b)
{
    ir_attr attrs[] = {IR_DTYPE("dtype", a->dtype), IR_STRING("batch", "broadcast"),
                       IR_INT("transpose_b", turns_b)};
    bool is_row = a->shape.rank == 1, is_column = b->shape.rank == 1;

    a = is_row ? ops_insert_axis(g, a, 0) : a;
    b = is_column ? ops_insert_axis(g, b, !turns_b) : b;

    const ir_node *y = ops_emit(g, OP_MATMUL, 2, (const ir_node *[]){a, b}, 3, attrs);
    return ops_drop_axes(g, y, (unsigned)(is_row + 2 * is_column) << (y->shape.rank - 2));
}

static const ir_node *tagged(ir_graph *g, const ir_node *x)
{
    static const char *const formats[] = {"NCW", "NCHW", "NCDHW"};
    int spatial = x->shape.rank - 2;

    return spatial >= 1 && spatial <= BASE_COUNT(formats)
               ? ops_tag(g, x, formats[spatial - 1], NULL)
               : x;
}

const ir_node *ops_image_in(ir_graph *g, const ir_node *x)
{
    return ops_move_axis(g, tagged(g, x), 1, x->shape.rank - 1);
}

const ir_node *ops_image_out(ir_graph *g, const ir_node *x)
{
    return tagged(g, ops_move_axis(g, x, x->shape.rank - 1, 1));
}
