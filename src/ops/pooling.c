/* Pooling and its gradients, as reductions of windows. The core works channels-last. */
#include "ops/formats.h"
#include "ops/windows.h"

/* In three dimensions, TensorFlow gives a window's gradient to all that lie this near its best. */
static const double TIE_DISTANCE = 1e-5;

/* Where so many windows hold each element, a pass for each axis costs less than one for all. */
enum { FEWEST_OVERLAPS = 16 };

typedef struct {
    const ir_node *n;
    int rank;      /* Of the spatial axes. */
    ir_shape x, y; /* Channels last. */
    ops_sliding sliding;
    unsigned taps; /* The axes of [batch, positions..., taps..., channels] that a window spans. */
} pooling;

static bool is_channels_first(const ir_node *n)
{
    return ops_is_channels_first(ir_string(n, "data_format", ""));
}

/* `each` numbers for every axis of the input. */
static const int64_t *listed(ir_graph *g, const pooling *p, const char *name, int each)
{
    const ir_attr *list = ir_need_attr(p->n, name, IR_ATTR_INTS);

    if (list->count != each * (p->rank + 2))
        ir_reject(g, p->n, "%s must have %d elements, but has %d", name, each * (p->rank + 2),
                  list->count);
    return list->ints;
}

/* For the spatial axes. It is an attribute, or else the input that far from the last. */
static const int64_t *window_parameter(ir_graph *g, const pooling *p, const char *name, int back)
{
    const ir_node *n = p->n;
    int64_t *fed = MEM_NEW(g->context->scratch, int64_t, p->rank + 2);
    const int64_t *list = ir_find_attr(n, name) ? listed(g, p, name, 1) : fed;

    if (list == fed) {
        ops_need_inputs(g, n, 3);
        ops_values values =
            ops_read_per_axis(g, n, n->in[n->input_count - 1 - back], p->rank + 2, name);
        for (int i = 0; i < values.count; i++)
            fed[i] = sym_ask_value(values.at[i]);
    }
    if (list[0] != 1 || list[is_channels_first(n) ? 1 : p->rank + 1] != 1)
        ir_unsupported(g, n, "it pools across the batch or the channels");
    return list + 1 + is_channels_first(n);
}

static void slide(ir_graph *g, pooling *p)
{
    const int64_t *taps = window_parameter(g, p, "ksize", 1);
    const int64_t *strides = window_parameter(g, p, "strides", 0);
    const int64_t *widths = (const int64_t[2 * OPS_MAX_SPATIAL]){0};
    const ir_attr *explicit = ir_find_attr(p->n, "explicit_paddings");

    if (explicit && explicit->count)
        widths = listed(g, p, "explicit_paddings", 2) + (is_channels_first(p->n) ? 4 : 2);
    p->y = p->x;
    p->sliding.rank = p->rank;
    for (int i = 0; i < p->rank; i++, widths += 2) {
        ops_sliding_axis *axis = &p->sliding.axis[i];

        *axis = (ops_sliding_axis){p->x.dim[1 + i], taps[i], strides[i], 1};
        ops_slide(g, p->n, axis, ir_string(p->n, "padding", ""), widths);
        if (widths[0] >= taps[i] || widths[1] >= taps[i])
            ir_reject(g, p->n, "the paddings %lld and %lld must be below the window's size, %lld",
                      (long long)widths[0], (long long)widths[1], (long long)taps[i]);
        ops_isolate_lone_window(g, axis);
        p->y.dim[1 + i] = axis->positions;
        p->taps |= 1U << (1 + p->rank + i);
    }
}

static pooling describe(ir_graph *g, const ir_node *n, const ir_shape *input)
{
    int64_t rank = ir_int(n, "spatial", 2);

    if (rank < 1 || rank > OPS_MAX_SPATIAL || input->rank != rank + 2)
        ir_reject(g, n, "the input must have rank %lld, but has shape %s", (long long)rank + 2,
                  ir_shape_text(g, input));

    pooling p = {n, (int)rank, *input};
    for (int i = 1; is_channels_first(n) && i < input->rank; i++)
        p.x.dim[i] = input->dim[i + 1 < input->rank ? i + 1 : 1];
    slide(g, &p);
    return p;
}

static bool has_work(ir_graph *g, const pooling *p)
{
    return !ops_ask_empty(g, &p->x) && !ops_ask_empty(g, &p->y);
}

/* An input that has the shape of the pooling's output. */
static const ir_node *pooled_input(ir_graph *g, const pooling *p, int input, const char *what)
{
    ops_need_rank(g, p->n, p->n->in[input], p->y.rank, what);

    const ir_node *y = ops_to_channels_last(g, p->n, p->n->in[input]);
    if (!ops_ask_same_shape(&y->shape, &p->y))
        ir_reject(g, p->n, "%s must be %s, channels last, but is %s", what, ir_shape_text(g, &p->y),
                  ops_shape_text(g, y));
    return ops_reshape(g, y, &p->y);
}

static const ir_node *finish(ir_graph *g, const pooling *p, const ir_node *core)
{
    return ops_from_channels_last(g, p->n, ops_cast(g, core, p->n->dtype));
}

static const ir_node *combine_taps(ir_graph *g, const pooling *p, ops_id op, const ir_node *windows)
{
    return ops_drop_axes(g, ops_reduce(g, op, windows, p->taps), p->taps);
}

/* For windows whose axes cannot be taken one at a time. */
static const ir_node *combine_whole(ir_graph *g, const pooling *p, ops_id op,
                                    const ir_node *windows)
{
    return ops_drop_axes(g, ops_reduce_whole(g, op, windows, p->taps), p->taps);
}

/* The other way: it broadcasts against windows. */
static const ir_node *with_taps(ir_graph *g, const pooling *p, const ir_node *x)
{
    for (int i = 0; i < p->rank; i++)
        x = ops_insert_axis(g, x, 1 + p->rank);
    return x;
}

/* The most windows that hold one element. */
static int64_t depth_of(const ops_sliding_axis *axis)
{
    return (axis->taps + axis->stride - 1) / axis->stride;
}

/* Splits a sliding over x into steps whose reductions, one after another, make up its own. Returns
 * their number. */
static int separate(ir_graph *g, const ops_sliding *whole, ops_sliding *steps)
{
    const sym *zero = ir_size(g, 0);
    double overlaps = 1;
    int rank = whole->rank, long_axes = 0;

    for (int i = 0; i < rank; i++) {
        overlaps *= (double)depth_of(&whole->axis[i]);
        long_axes += whole->axis[i].taps > 1;
    }
    steps[0] = *whole;
    if (overlaps < FEWEST_OVERLAPS || long_axes < 2)
        return 1;
    for (int step = 0; step < rank; step++) {
        steps[step] = *whole;
        for (int i = 0; i < rank; i++) {
            const sym *size = i < step ? whole->axis[i].positions : whole->axis[i].size;
            if (i != step)
                steps[step].axis[i] = (ops_sliding_axis){size, 1, 1, 1, zero, zero, size};
        }
    }
    return rank;
}

static const ir_node *counting(ir_graph *g, int rank, int axis, const sym *size)
{
    ir_shape shape = {0};

    for (int i = 0; i < rank; i++)
        ir_shape_push(&shape, i == axis ? size : ir_size(g, 1));
    return ops_iota(g, IR_I32, &shape, axis);
}

/* Where each window starts on spatial axis i; negative in the padding. It broadcasts against y. */
static const ir_node *window_starts(ir_graph *g, const pooling *p, int i)
{
    const ops_sliding_axis *axis = &p->sliding.axis[i];
    const ir_node *in[3] = {counting(g, p->y.rank, 1 + i, axis->positions)};

    in[1] = ops_integer(g, IR_I32, axis->stride);
    in[2] = ops_size(g, IR_I32, axis->before);
    return ops_formula(g, "position stride before: position * stride - before", in);
}

/* How many elements of each window are not padding. */
static const ir_node *window_sizes(ir_graph *g, const pooling *p, ir_dtype dtype)
{
    const ir_node *product = ops_scalar(g, dtype, 1);

    for (int i = 0; i < p->rank; i++) {
        const ops_sliding_axis *axis = &p->sliding.axis[i];
        const ir_node *count = ops_integer(g, IR_I32, axis->taps);

        if (!sym_is(axis->before, 0) || !sym_is(axis->after, 0)) {
            const ir_node *start = window_starts(g, p, i);
            count = OPS_FORMULA(g, "start taps size: min(start + taps, size) - max(start, 0)",
                                start, count, ops_size(g, IR_I32, axis->size));
        }
        product = OPS_FORMULA(g, "product count: product * cast(count)", product, count);
    }
    return product;
}

/* Gradients. Element e of a padded axis lies in the windows e / stride - j, as their tap
 * e % stride + j * stride, for each j below the depth for which that tap exists. */

static const sym *strides_in(ir_graph *g, const ops_sliding_axis *axis)
{
    return sym_ceil_div(sym_add(axis->size, axis->before), ir_size(g, axis->stride));
}

/* [x's batch and spatial axes, depths..., channels]: what y has for the windows that may hold each
 * element, in their order. It is zero for one that does not exist. */
static const ir_node *covering(ir_graph *g, const pooling *p, const ir_node *y)
{
    ops_sliding sliding = {p->rank};

    for (int i = 0; i < p->rank; i++) {
        const ops_sliding_axis *axis = &p->sliding.axis[i];
        const sym *count = strides_in(g, axis), *before = ir_size(g, depth_of(axis) - 1);
        const sym *after = sym_max(sym_sub(count, axis->positions), ir_size(g, 0));

        sliding.axis[i] =
            (ops_sliding_axis){axis->positions, depth_of(axis), 1, 1, before, after, count};
    }
    y = ops_windows(g, y, &sliding, NULL);
    for (int i = 0; i < p->rank; i++) {
        const ops_sliding_axis *axis = &p->sliding.axis[i];

        y = ops_repeat_each(g, y, 1 + i, axis->stride);
        y = ops_slice(g, y, 1 + i, axis->before, axis->size, 1);
    }
    return y;
}

/* For each entry of a covering, the element's tap on spatial axis i. It may lie past the window. */
static const ir_node *covering_tap(ir_graph *g, const pooling *p, int i)
{
    const ops_sliding_axis *axis = &p->sliding.axis[i];
    const sym *count = strides_in(g, axis), *depth = ir_size(g, depth_of(axis));
    const sym *stride = ir_size(g, axis->stride);
    ir_shape shape = {0};

    for (int d = 0; d < 2 * p->rank + 2; d++)
        ir_shape_push(&shape, d == 1 + i ? axis->size : ir_size(g, 1));
    shape.dim[1 + p->rank + i] = depth;

    const ir_node *tap = counting(g, 1, 0, sym_mul(depth, stride));
    tap = ops_reverse_axis(g, ops_reshape(g, tap, &(ir_shape){2, {depth, stride}}), 0);
    tap = ops_broadcast(g, ops_move_axis(g, tap, 0, 1), &(ir_shape){3, {count, stride, depth}});
    tap = ops_slice(g, ops_merge_axes(g, tap, 0, 2), 0, axis->before, axis->size, 1);
    return ops_reshape(g, tap, &shape);
}

/* Adds up the shares of a covering that come from windows that do hold the element. */
static const ir_node *sum_shares(ir_graph *g, const pooling *p, const ir_node *shares)
{
    for (int i = 0; i < p->rank; i++) {
        const ops_sliding_axis *axis = &p->sliding.axis[i];
        if (axis->taps % axis->stride == 0)
            continue;

        const ir_node *tap = covering_tap(g, p, i);
        shares = OPS_FORMULA(g, "share tap taps: tap < taps ? share : 0", shares, tap,
                             ops_integer(g, IR_I32, axis->taps));
    }
    return combine_taps(g, p, OP_ADD, shares);
}

/* Averages. */

const ir_node *ops_lower_average_pool(ir_graph *g, const ir_node *n)
{
    pooling p = describe(g, n, &n->in[0]->shape);
    ir_dtype wide = ir_accumulator(n->dtype);

    if (!has_work(g, &p))
        return finish(g, &p, ops_filled(g, n->dtype, 0, &p.y));

    ops_sliding steps[OPS_MAX_SPATIAL];
    const ir_node *sums = ops_to_channels_last(g, n, n->in[0]);
    for (int i = 0, count = separate(g, &p.sliding, steps); i < count; i++)
        sums =
            combine_taps(g, &p, OP_ADD, ops_cast(g, ops_windows(g, sums, &steps[i], NULL), wide));
    return finish(g, &p, ops_binary(g, OP_DIV, sums, window_sizes(g, &p, wide)));
}

const ir_node *ops_lower_average_pool_grad(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[0], 1, "the input's shape");

    ir_shape shape = ops_read_shape(g, n, n->in[0]);
    pooling p = describe(g, n, &shape);
    const ir_node *dy = pooled_input(g, &p, 1, "the gradient");

    if (!has_work(g, &p))
        return finish(g, &p, ops_filled(g, n->dtype, 0, &p.x));

    const ir_node *sizes = window_sizes(g, &p, ir_accumulator(n->dtype));
    const ir_node *shares = OPS_FORMULA(g, "size dy: cast(dy) * (1 / size)", sizes, dy);
    ops_sliding steps[OPS_MAX_SPATIAL];
    for (int i = separate(g, &p.sliding, steps); i-- > 0;) {
        p.sliding = steps[i];
        shares = sum_shares(g, &p, covering(g, &p, shares));
    }
    return finish(g, &p, shares);
}

/* Maxima. */

/* What no element is below. */
static const ir_node *bottom(ir_graph *g, ir_dtype dtype)
{
    ir_tensor scalar = {.dtype = dtype, .data = MEM_NEW(g->context->lasting, int64_t, 1)};

    ops_identity(OP_MAX, dtype, scalar.data);
    return ops_tensor(g, &scalar);
}

static const ir_node *lowest(ir_graph *g, ir_dtype dtype)
{
    return ir_is_float(dtype) ? ops_scalar(g, dtype, -ops_largest(dtype)) : bottom(g, dtype);
}

/* As TensorFlow's, they start from the lowest finite number and pass over NaN. A pooling and its
 * gradient share them. */
static const ir_node *maxima(ir_graph *g, const pooling *p)
{
    const ir_node *x = ops_to_channels_last(g, p->n, p->n->in[0]);
    ops_sliding steps[OPS_MAX_SPATIAL];

    for (int i = 0, count = separate(g, &p->sliding, steps); i < count; i++) {
        x = ops_windows(g, x, &steps[i], bottom(g, x->dtype));
        if (i == 0 && ir_is_float(x->dtype))
            x = OPS_FORMULA(g, "x lowest: x > lowest ? x : lowest", x, lowest(g, x->dtype));
        x = combine_taps(g, p, OP_MAX, x);
    }
    return x;
}

const ir_node *ops_lower_max_pool(ir_graph *g, const ir_node *n)
{
    pooling p = describe(g, n, &n->in[0]->shape);

    return finish(g, &p,
                  has_work(g, &p) ? maxima(g, &p) : ops_broadcast(g, lowest(g, n->dtype), &p.y));
}

/* A tap's number has a digit for each axis, with room for all that covering_tap gives. */
static const ir_node *add_digit(ir_graph *g, const pooling *p, int i, const ir_node *number,
                                const ir_node *digit)
{
    const ops_sliding_axis *axis = &p->sliding.axis[i];

    if (i == 0)
        return digit;
    return OPS_FORMULA(g, "number base digit: number * base + digit", number,
                       ops_integer(g, IR_I32, depth_of(axis) * axis->stride), digit);
}

/* The number of each window's first tap that is not padding. It broadcasts against y. */
static const ir_node *first_taps(ir_graph *g, const pooling *p)
{
    const ir_node *number = NULL;

    for (int i = 0; i < p->rank; i++) {
        const ir_node *digit =
            sym_is(p->sliding.axis[i].before, 0)
                ? ops_integer(g, IR_I32, 0)
                : OPS_FORMULA(g, "start: max(-start, 0)", window_starts(g, p, i));
        number = add_digit(g, p, i, number, digit);
    }
    return number;
}

/* The number of each window's first maximum. TensorFlow starts with the first element and moves on
 * to larger ones, so a NaN wins there and nowhere else, as does -inf. */
static const ir_node *winning_taps(ir_graph *g, const pooling *p)
{
    const ir_node *x = ops_to_channels_last(g, p->n, p->n->in[0]), *tap = NULL;
    const ir_node *first = first_taps(g, p), *none = ops_integer(g, IR_I32, INT32_MAX);

    x = ops_windows(g, x, &p->sliding, bottom(g, x->dtype));
    for (int i = 0; i < p->rank; i++) {
        const sym *taps = ir_size(g, p->sliding.axis[i].taps);
        tap = add_digit(g, p, i, tap, counting(g, x->shape.rank, 1 + p->rank + i, taps));
    }

    const ir_node *in[5] = {x, tap, none, first->shape.rank ? with_taps(g, p, first) : first};
    in[4] = with_taps(g, p, maxima(g, p));

    const ir_node *winners = ops_formula(
        g, "x tap none first best: x == best ? tap : x == x ? none : tap == first ? tap : none",
        in);
    return OPS_FORMULA(g, "winner none first: winner == none ? first : winner",
                       combine_whole(g, p, OP_MIN, winners), none, first);
}

static const ir_node *gradient_of_winners(ir_graph *g, const pooling *p, const ir_node *dy)
{
    const ir_node *winner = covering(g, p, winning_taps(g, p)), *tap = NULL;
    const ir_node *shares = ops_cast(g, covering(g, p, dy), ir_accumulator(dy->dtype));

    for (int i = 0; i < p->rank; i++)
        tap = add_digit(g, p, i, tap, covering_tap(g, p, i));
    shares = OPS_FORMULA(g, "dy tap winner: tap == winner ? dy : 0", shares, tap, winner);
    return combine_whole(g, p, OP_ADD, shares);
}

static const ir_node *gradient_of_ties(ir_graph *g, const pooling *p, const ir_node *y,
                                       const ir_node *dy)
{
    const ir_node *in[4] = {ops_cast(g, covering(g, p, dy), ir_accumulator(dy->dtype))};

    in[1] = with_taps(g, p, ops_to_channels_last(g, p->n, p->n->in[0]));
    in[2] = covering(g, p, y);
    in[3] = ops_scalar(g, y->dtype, TIE_DISTANCE);
    return sum_shares(g, p, ops_formula(g, "dy x y near: abs(x - y) < near ? dy : 0", in));
}

const ir_node *ops_lower_max_pool_grad(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 3);

    pooling p = describe(g, n, &n->in[0]->shape);
    const ir_node *y = pooled_input(g, &p, 1, "the output");
    const ir_node *dy = pooled_input(g, &p, 2, "the gradient");
    double numbers = 1;

    if (!has_work(g, &p))
        return finish(g, &p, ops_filled(g, n->dtype, 0, &p.x));
    if (p.rank == 3)
        return finish(g, &p, gradient_of_ties(g, &p, y, dy));
    for (int i = 0; i < p.rank; i++)
        numbers *= (double)(depth_of(&p.sliding.axis[i]) * p.sliding.axis[i].stride);
    if (numbers > INT32_MAX)
        ir_unsupported(g, n, "its windows or strides are too large");
    return finish(g, &p, gradient_of_winners(g, &p, dy));
}
