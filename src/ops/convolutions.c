/* Convolutions and their gradients, as products of windows. The core works channels-last, with
 * filters of shape [taps..., channels of a group, outputs]. */
#include "ops/formats.h"
#include "ops/windows.h"

#include <string.h>

/* Phases make narrow products below this many channels, and too many kernels above that count. */
enum { FEWEST_PHASE_CHANNELS = 16, MOST_PHASES = 8 };
enum { FEWEST_VECTOR_CHANNELS = 8 };
enum { MOST_DOT_OUTPUTS = 3, FEWEST_DOT_CHANNELS = 16 };

typedef struct {
    const ir_node *n;
    int rank, batch_rank; /* Of the spatial axes, and of the batch as the user has it. */
    bool is_channels_first;
    ir_shape x, w, y; /* In the core's form. */
    const sym *groups;
    ops_sliding sliding;
} convolution;

static const sym *channels_of(const ir_shape *shape)
{
    return shape->dim[shape->rank - 1];
}

/* Of the filter: the input channels that one output reads. */
static const sym *group_channels(const convolution *c)
{
    return c->w.dim[c->rank];
}

static const sym *group_outputs(const convolution *c)
{
    return sym_div(channels_of(&c->w), c->groups);
}

/* Shapes and formats. */

static convolution start(ir_graph *g, const ir_node *n, const ir_shape *filter)
{
    const char *format = ir_string(n, "data_format", "");
    int64_t rank = ir_int(n, "spatial", filter->rank - 2), batch_rank = ir_int(n, "batch_dims", 1);

    if (rank < 1 || rank > OPS_MAX_SPATIAL)
        ir_reject(g, n, "a filter cannot have the shape %s", ir_shape_text(g, filter));
    if (filter->rank != rank + 2)
        ir_reject(g, n, "the filter must have rank %d, but has shape %s", (int)rank + 2,
                  ir_shape_text(g, filter));
    if (batch_rank < 0 || batch_rank > IR_MAX_RANK)
        ir_reject(g, n, "it cannot have %lld batch dimensions", (long long)batch_rank);
    return (convolution){n, (int)rank, (int)batch_rank,
                         strncmp(format, "NC", 2) == 0 || strcmp(format, "CHANNELS_FIRST") == 0,
                         .w = *filter};
}

static ir_shape core_shape(ir_graph *g, const convolution *c, const ir_shape *given,
                           const char *what)
{
    ir_shape shape = {0};

    if (given->rank != c->batch_rank + c->rank + 1)
        ir_reject(g, c->n, "%s must have rank %d, but has shape %s", what,
                  c->batch_rank + c->rank + 1, ir_shape_text(g, given));
    ir_shape_push(&shape, ir_product(g, given, 0, c->batch_rank));
    for (int i = 0; i < c->rank; i++)
        ir_shape_push(&shape, given->dim[c->batch_rank + c->is_channels_first + i]);
    ir_shape_push(&shape, given->dim[c->is_channels_first ? c->batch_rank : given->rank - 1]);
    return shape;
}

static const ir_node *to_core(ir_graph *g, const convolution *c, const ir_node *x,
                              const ir_shape *shape)
{
    if (c->is_channels_first)
        x = ops_move_axis(g, x, c->batch_rank, x->shape.rank - 1);
    return ops_reshape(g, x, shape);
}

/* `like` starts with the user's batch axes. */
static const ir_node *from_core(ir_graph *g, const convolution *c, const ir_node *x, ir_shape like)
{
    like.rank = c->batch_rank;
    for (int i = 1; i < x->shape.rank; i++)
        ir_shape_push(&like, x->shape.dim[i]);
    x = ops_reshape(g, ops_cast(g, x, c->n->dtype), &like);
    return c->is_channels_first ? ops_move_axis(g, x, like.rank - 1, c->batch_rank) : x;
}

/* The entries for a spatial axis in a list that has `each` for every axis; NULL if it is empty. */
static const int64_t *per_axis(ir_graph *g, const convolution *c, const char *name, int each,
                               int axis)
{
    const ir_attr *list = ir_find_attr(c->n, name);

    if (!list || !ir_need_attr(c->n, name, IR_ATTR_INTS)->count)
        return NULL;
    if (list->count != each * (c->rank + 2))
        ir_reject(g, c->n, "%s must have %d elements, but has %d", name, each * (c->rank + 2),
                  list->count);
    return &list->ints[(ptrdiff_t)each * (1 + c->is_channels_first + axis)];
}

static void find_groups(ir_graph *g, convolution *c)
{
    const sym *channels = channels_of(&c->x), *each = group_channels(c);

    if (ir_int(c->n, "depthwise", 0)) {
        if (!sym_ask_eq(channels, each))
            ir_reject(g, c->n, "the input has %lld channels, but the filter has %lld",
                      ops_hint(channels), ops_hint(each));
        c->groups = channels;
        c->w.dim[c->rank] = ir_size(g, 1);
        c->w.dim[c->rank + 1] = sym_mul(channels, channels_of(&c->w));
        return;
    }
    if (sym_ask_eq(channels, each)) {
        c->groups = ir_size(g, 1);
        c->w.dim[c->rank] = c->x.dim[c->rank + 1] = sym_is_const(each) ? each : channels;
        return;
    }

    int64_t whole = sym_ask_value(channels), part = sym_ask_value(each);
    int64_t outputs = sym_ask_value(channels_of(&c->w));
    if (!whole || !part || whole % part)
        ir_reject(g, c->n, "the input's %lld channels are no multiple of the filter's %lld",
                  (long long)whole, (long long)part);
    if (outputs % (whole / part))
        ir_reject(g, c->n, "the filter's %lld outputs do not divide into %lld groups",
                  (long long)outputs, (long long)(whole / part));
    c->groups = ir_size(g, whole / part);
    c->x.dim[c->rank + 1] = ir_size(g, whole);
    c->w.dim[c->rank] = ir_size(g, part);
    c->w.dim[c->rank + 1] = ir_size(g, outputs);
}

static convolution describe(ir_graph *g, const ir_node *n, const ir_shape *input,
                            const ir_shape *filter)
{
    convolution c = start(g, n, filter);

    c.x = core_shape(g, &c, input, "the input");
    find_groups(g, &c);
    c.y = c.x;
    c.y.dim[c.rank + 1] = channels_of(&c.w);
    c.sliding.rank = c.rank;
    for (int i = 0; i < c.rank; i++) {
        const int64_t *stride = per_axis(g, &c, "strides", 1, i);
        const int64_t *dilation = per_axis(g, &c, "dilations", 1, i);
        const int64_t *widths = per_axis(g, &c, "explicit_paddings", 2, i);
        ops_sliding_axis *axis = &c.sliding.axis[i];

        *axis = (ops_sliding_axis){c.x.dim[1 + i], sym_ask_value(filter->dim[i]),
                                   stride ? *stride : 1, dilation ? *dilation : 1};
        axis->may_lack_taps = !ops_is(n, OP_CONVOLVE);
        ops_slide(g, n, axis, ir_string(n, "padding", ""), widths ? widths : (int64_t[2]){0});
        c.w.dim[i] = ir_size(g, axis->taps);
        c.y.dim[1 + i] = axis->positions;
    }
    return c;
}

static bool has_work(ir_graph *g, const convolution *c)
{
    return !ops_ask_empty(g, &c->x) && !ops_ask_empty(g, &c->y) && !ops_ask_empty(g, &c->w);
}

static const ir_node *incoming_gradient(ir_graph *g, const convolution *c)
{
    const ir_node *dy = c->n->in[2];
    ir_shape shape = core_shape(g, c, &dy->shape, "the output's gradient");

    if (!ops_ask_same_shape(&shape, &c->y))
        ir_reject(g, c->n, "the output is %s, channels last, but its gradient is %s",
                  ir_shape_text(g, &c->y), ir_shape_text(g, &shape));
    return to_core(g, c, dy, &c->y);
}

/* A gradient has sizes in place of the operand that it is for. */
static ir_shape named_shape(ir_graph *g, const ir_node *n, const ir_node *sizes)
{
    ops_need_rank(g, n, sizes, 1, "the list of sizes");
    return ops_read_shape(g, n, sizes);
}

/* Products. Their results have the accumulator's type. */

static const ir_node *widened(ir_graph *g, const ir_node *x)
{
    return ops_cast(g, x, ir_accumulator(x->dtype));
}

/* A GEMM reads windows in place, and so needs them in its own type. */
static const ir_node *for_windows(ir_graph *g, const ir_node *x, const ops_sliding *sliding)
{
    for (const ops_sliding_axis *a = sliding->axis; a < sliding->axis + sliding->rank; a++)
        if (a->taps > 1 || a->stride > 1 || a->positions != a->size)
            return widened(g, x);
    return x;
}

/* [groups, batch * positions, taps * a group's channels] */
static const ir_node *window_matrices(ir_graph *g, const ir_node *x, const ops_sliding *sliding,
                                      const sym *groups)
{
    const ir_node *windows = ops_windows(g, for_windows(g, x, sliding), sliding, NULL);
    const ir_shape *all = &windows->shape;
    ir_shape shape = {4,
                      {ir_product(g, all, 0, 1 + sliding->rank),
                       ir_product(g, all, 1 + sliding->rank, all->rank - 1), groups,
                       sym_div(channels_of(all), groups)}};

    return ops_merge_axes(g, ops_move_axis(g, ops_reshape(g, windows, &shape), 2, 0), 2, 4);
}

/* [rows..., groups * columns] as [groups, rows, columns] */
static const ir_node *split_columns(ir_graph *g, const ir_node *x, const sym *groups)
{
    ir_shape shape = {3,
                      {ir_product(g, &x->shape, 0, x->shape.rank - 1), groups,
                       sym_div(channels_of(&x->shape), groups)}};

    return ops_move_axis(g, ops_reshape(g, x, &shape), 1, 0);
}

/* The shape of x, with the sliding's positions and that many channels. */
static ir_shape slid_shape(const ir_node *x, const ops_sliding *sliding, const sym *channels)
{
    ir_shape shape = x->shape;

    for (int i = 0; i < sliding->rank; i++)
        shape.dim[1 + i] = sliding->axis[i].positions;
    shape.dim[1 + sliding->rank] = channels;
    return shape;
}

/* A GEMM's vectors run along the outputs, and a few leave most lanes idle. A row kernel's run along
 * the channels. */
static bool suits_dots(const ir_node *x, const ir_node *matrices)
{
    const sym *outputs = matrices->shape.dim[2];

    return sym_is(matrices->shape.dim[0], 1) && sym_is_const(outputs) &&
           outputs->low <= MOST_DOT_OUTPUTS && channels_of(&x->shape)->low >= FEWEST_DOT_CHANNELS;
}

/* Like the product of [1, rows, depth] and [1, depth, columns]. The concat stores each column in
 * one run, where a transpose would stay a strided view. */
static const ir_node *dots(ir_graph *g, const ir_node *a, const ir_node *b)
{
    const ir_node *columns[MOST_DOT_OUTPUTS];
    int count = (int)b->shape.dim[2]->low;

    for (int i = 0; i < count; i++)
        columns[i] =
            ops_move_axis(g, ops_slice(g, widened(g, b), 2, ir_size(g, i), ir_size(g, 1), 1), 1, 2);
    b = ops_concat(g, count, columns, 1);
    a = ops_insert_axis(g, widened(g, a), 2);
    return ops_drop_axes(g, ops_reduce(g, OP_ADD, ops_binary(g, OP_MUL, a, b), 1U << 3), 1U << 3);
}

/* The matrices are [groups, taps * a group's channels, a group's outputs]. */
static const ir_node *multiply_windows(ir_graph *g, const ir_node *x, const ops_sliding *sliding,
                                       const ir_node *matrices)
{
    const sym *groups = matrices->shape.dim[0];
    ir_shape shape = slid_shape(x, sliding, sym_mul(groups, matrices->shape.dim[2]));
    const ir_node *a = window_matrices(g, x, sliding, groups);
    const ir_node *product =
        (suits_dots(x, matrices) ? dots : ops_contract)(g, a, ops_cast(g, matrices, a->dtype));

    return ops_reshape(g, ops_move_axis(g, product, 0, 1), &shape);
}

/* Windows in which the last spatial axis and the channels are one axis, after the taps. */
static const ir_node *row_windows(ir_graph *g, const ir_node *x, ops_sliding sliding)
{
    int rank = sliding.rank;
    int64_t channels = channels_of(&x->shape)->low;
    ops_sliding_axis *last = &sliding.axis[rank - 1];

    last->size = sym_times(last->size, channels);
    last->before = sym_times(last->before, channels);
    last->after = sym_times(last->after, channels);
    last->positions = sym_times(last->positions, channels);
    last->start *= channels;
    last->dilation *= channels;
    x = ops_insert_axis(g, ops_merge_axes(g, x, rank, rank + 2), rank + 1);
    x = ops_drop_axes(g, ops_windows(g, x, &sliding, NULL), 1U << (2 * rank + 1));
    return ops_move_axis(g, x, rank, 2 * rank);
}

/* Each channel by its own taps; w is [taps..., channels]. With few channels, vectors run along a
 * whole row of the image, and of a filter repeated to match. */
static const ir_node *weigh_windows(ir_graph *g, const ir_node *x, const ops_sliding *sliding,
                                    const ir_node *w)
{
    const sym *channels = channels_of(&x->shape);
    int rank = sliding->rank;
    bool by_rows = sym_is_const(channels) && channels->low < FEWEST_VECTOR_CHANNELS &&
                   sliding->axis[rank - 1].stride == 1;
    unsigned taps = ((1U << rank) - 1) << (rank + !by_rows);
    ir_shape shape = slid_shape(x, sliding, channels);

    x = widened(g, by_rows ? row_windows(g, x, *sliding) : ops_windows(g, x, sliding, NULL));
    w = widened(g, w);
    if (by_rows && !sym_is(channels, 1)) {
        const ir_node *row = ops_iota(g, IR_I64, &(ir_shape){1, {channels_of(&x->shape)}}, 0);
        row = ops_binary(g, OP_FLOOR_MOD, row, ops_size(g, IR_I64, channels));
        w = ops_gather(g, w, row, rank, 0);
    }
    return ops_reshape(g, ops_reduce_whole(g, OP_ADD, ops_binary(g, OP_MUL, x, w), taps), &shape);
}

/* A filter from one channel to one, such as a blur, counts too. */
static bool is_depthwise(const convolution *c)
{
    return sym_is(group_channels(c), 1) && (!sym_is(c->groups, 1) || sym_is(channels_of(&c->w), 1));
}

/* Of a depthwise convolution: one channel for each output. */
static const ir_node *repeat_channels(ir_graph *g, const convolution *c, const ir_node *x)
{
    ir_shape shape = x->shape;

    ir_shape_push(&shape, group_outputs(c));
    x = ops_broadcast(g, ops_insert_axis(g, x, c->rank + 2), &shape);
    return ops_merge_axes(g, x, c->rank + 1, c->rank + 3);
}

static const ir_node *convolve(ir_graph *g, const convolution *c, const ir_node *x,
                               const ir_node *w)
{
    if (!is_depthwise(c))
        return multiply_windows(g, x, &c->sliding, split_columns(g, w, c->groups));
    x = repeat_channels(g, c, x);
    return weigh_windows(g, x, &c->sliding, ops_drop_axes(g, w, 1U << c->rank));
}

const ir_node *ops_lower_convolve(ir_graph *g, const ir_node *n)
{
    convolution c = describe(g, n, &n->in[0]->shape, &n->in[1]->shape);
    const ir_node *x = to_core(g, &c, n->in[0], &c.x), *w = ops_reshape(g, n->in[1], &c.w);

    if (ops_ask_is(g, group_channels(&c), 0))
        ir_reject(g, n, "the filter must have channels, but has shape %s", ops_shape_text(g, w));

    const ir_node *y = has_work(g, &c) ? convolve(g, &c, x, w) : ops_filled(g, n->dtype, 0, &c.y);
    return from_core(g, &c, y, n->in[0]->shape);
}

/* The input's gradient. */

typedef struct {
    const convolution *c;
    const ir_node *w, *dy;
} backward;

static const ir_node *gradient_of_phase(ir_graph *g, const ops_phase *phase, const void *state)
{
    const backward *b = state;
    const convolution *c = b->c;
    const ops_sliding *covering = &phase->covering;
    const ir_node *w = b->w, *dx;

    for (int i = 0; i < c->rank; i++)
        w = ops_slice(g, w, i, ir_size(g, phase->first_tap[i]), ir_size(g, covering->axis[i].taps),
                      phase->tap_step[i]);
    if (is_depthwise(c)) {
        ir_shape shape = slid_shape(b->dy, covering, c->groups);
        ir_shape_push(&shape, group_outputs(c));
        dx = weigh_windows(g, b->dy, covering, ops_drop_axes(g, w, 1U << c->rank));
        dx = ops_reduce(g, OP_ADD, ops_reshape(g, dx, &shape), 1U << (c->rank + 2));
        dx = ops_drop_axes(g, dx, 1U << (c->rank + 2));
    } else {
        ir_shape shape = {
            4,
            {ir_product(g, &w->shape, 0, c->rank), group_channels(c), c->groups, group_outputs(c)}};
        w = ops_transpose(g, ops_reshape(g, w, &shape), (int64_t[]){2, 0, 3, 1});
        dx = multiply_windows(g, b->dy, covering, ops_merge_axes(g, w, 1, 3));
    }
    return ops_cast(g, dx, c->n->dtype);
}

/* Where all phases have equally many taps, they can be the columns of one product. */
static bool suits_blocks(const convolution *c)
{
    double phases = 1;

    for (const ops_sliding_axis *a = c->sliding.axis; a < c->sliding.axis + c->rank; a++) {
        if (a->taps % a->stride || a->dilation > 1)
            return false;
        phases *= (double)a->stride;
    }
    return sym_is(c->groups, 1) && phases > 1 &&
           (phases > MOST_PHASES || channels_of(&c->x)->high < FEWEST_PHASE_CHANNELS);
}

/* As above, but a filter that spans an axis of the input is one block there. Changes c if so. */
static bool fit_blocks(ir_graph *g, convolution *c)
{
    convolution changed = *c;

    for (int i = 0; i < c->rank && sym_is(c->groups, 1); i++)
        ops_isolate_lone_window(g, &changed.sliding.axis[i]);
    if (!suits_blocks(&changed))
        return false;
    *c = changed;
    return true;
}

/* Block q of the padded input, a stride long, gets dy[q - j] times block j of the filter. */
static const ir_node *gradient_by_blocks(ir_graph *g, const backward *b)
{
    const convolution *c = b->c;
    int rank = c->rank;
    ops_sliding covering = {rank};
    ir_shape taps = {0}, blocks = {2 * rank + 2, {c->x.dim[0]}};
    int64_t gather[IR_MAX_RANK] = {0}, spread[IR_MAX_RANK] = {0};

    for (int i = 0; i < rank; i++) {
        const ops_sliding_axis *a = &c->sliding.axis[i];
        const sym *stride = ir_size(g, a->stride), *count = ir_size(g, a->taps / a->stride);
        const sym *needed = sym_ceil_div(sym_add(a->before, a->size), stride);
        const sym *after = sym_max(sym_sub(needed, a->positions), ir_size(g, 0));

        covering.axis[i] =
            (ops_sliding_axis){a->positions, count->low, 1, 1, sym_plus(count, -1), after, needed};
        ir_shape_push(&taps, count);
        ir_shape_push(&taps, stride);
        gather[i] = 2L * i;
        gather[rank + 1 + i] = 2L * i + 1;
        blocks.dim[1 + i] = needed;
        blocks.dim[1 + rank + i] = stride;
        spread[1 + 2 * i] = 1 + i;
        spread[2 + 2 * i] = 1 + rank + i;
    }
    ir_shape_push(&taps, channels_of(&c->x));
    ir_shape_push(&taps, channels_of(&c->y));
    gather[rank] = spread[2 * rank + 1] = 2 * rank + 1;
    gather[2 * rank + 1] = 2L * rank;
    blocks.dim[2 * rank + 1] = channels_of(&c->x);

    const ir_node *w = ops_transpose(g, ops_reshape(g, b->w, &taps), gather);
    for (int i = 0; i < rank; i++)
        w = ops_reverse_axis(g, w, i);
    w = ops_merge_axes(g, ops_merge_axes(g, w, rank + 1, 2 * rank + 2), 0, rank + 1);

    const ir_node *dx = multiply_windows(g, b->dy, &covering, ops_insert_axis(g, w, 0));
    dx = ops_transpose(g, ops_reshape(g, dx, &blocks), spread);
    for (int i = 0; i < rank; i++) {
        dx = ops_merge_axes(g, dx, 1 + i, 3 + i);
        dx = ops_slice(g, dx, 1 + i, c->sliding.axis[i].before, c->x.dim[1 + i], 1);
    }
    return dx;
}

/* TensorFlow's 2-D op also takes just the height and the width. */
static ir_shape input_shape(ir_graph *g, const ir_node *n)
{
    ir_shape given = named_shape(g, n, n->in[0]);
    convolution c = start(g, n, &n->in[1]->shape);

    if (given.rank != 2 || c.rank != 2 || ir_int(n, "depthwise", 0))
        return given;

    const sym *batch = core_shape(g, &c, &n->in[2]->shape, "the output's gradient").dim[0];
    if (c.is_channels_first)
        return (ir_shape){4, {batch, group_channels(&c), given.dim[0], given.dim[1]}};
    return (ir_shape){4, {batch, given.dim[0], given.dim[1], group_channels(&c)}};
}

const ir_node *ops_lower_convolve_input_grad(ir_graph *g, const ir_node *n)
{
    ir_shape input = input_shape(g, n);
    convolution c = describe(g, n, &input, &n->in[1]->shape);
    backward b = {&c, ops_reshape(g, n->in[1], &c.w)};
    const ir_node *dx;

    b.dy = incoming_gradient(g, &c);
    if (!has_work(g, &c))
        dx = ops_filled(g, n->dtype, 0, &c.x);
    else if (fit_blocks(g, &c))
        dx = gradient_by_blocks(g, &b);
    else
        dx = ops_join_phases(g, &c.sliding, &c.x, n->dtype, gradient_of_phase, &b);
    return from_core(g, &c, dx, input);
}

/* The filter's gradient. */

/* Sums one row of an image at a time, or one small image, which stays in the cache for all taps. */
static const ir_node *depthwise_filter_gradient(ir_graph *g, const convolution *c, const ir_node *x,
                                                const ir_node *dy)
{
    enum { SMALL_IMAGE = 128 };
    unsigned positions = (1U << (1 + c->rank)) - 1, first = 1U << c->rank;
    const ir_node *windows = ops_windows(g, repeat_channels(g, c, x), &c->sliding, NULL);

    for (int i = 0; i < c->rank; i++)
        dy = ops_insert_axis(g, dy, 1 + c->rank);
    if (ir_product(g, &c->y, 1, 1 + c->rank)->high <= SMALL_IMAGE)
        first = positions - 1;
    windows = widened(g, windows);

    const ir_node *terms = ops_binary(g, OP_MUL, windows, widened(g, dy));
    return ops_reduce(g, OP_ADD, ops_reduce_whole(g, OP_ADD, terms, first), positions);
}

/* A small filter cannot feed many threads. So each image gets a product of its own, as long as that
 * is smaller than the image. One of open size may be tiny, as in a network's last layers. */
static const sym *partial_sums(ir_graph *g, const convolution *c)
{
    enum { OPEN_IMAGE = 1 << 16 };
    const sym *image =
        sym_add(ir_product(g, &c->x, 1, c->x.rank), ir_product(g, &c->y, 1, c->y.rank));
    double most = sym_is_const(image) ? (double)image->low : OPEN_IMAGE;

    return sym_typical(ir_product(g, &c->w, 0, c->w.rank)) <= most ? c->x.dim[0] : ir_size(g, 1);
}

/* [groups, rows, columns] as [groups, parts, rows of a part, columns] */
static const ir_node *split_rows(ir_graph *g, const ir_node *x, const sym *parts)
{
    const sym *const *dim = x->shape.dim;

    return ops_reshape(g, x, &(ir_shape){4, {dim[0], parts, sym_div(dim[1], parts), dim[2]}});
}

static const ir_node *filter_gradient(ir_graph *g, const convolution *c, const ir_node *x,
                                      const ir_node *dy)
{
    const sym *parts = partial_sums(g, c);
    const ir_node *a = split_rows(g, window_matrices(g, x, &c->sliding, c->groups), parts);
    const ir_node *b = split_rows(g, split_columns(g, ops_cast(g, dy, a->dtype), c->groups), parts);
    const ir_node *sums = ops_reduce(g, OP_ADD, ops_contract(g, ops_move_axis(g, a, 3, 2), b), 2);

    return ops_move_axis(g, sums, 0, 2);
}

const ir_node *ops_lower_convolve_filter_grad(ir_graph *g, const ir_node *n)
{
    ir_shape filter = named_shape(g, n, n->in[1]);
    convolution c = describe(g, n, &n->in[0]->shape, &filter);
    const ir_node *x = to_core(g, &c, n->in[0], &c.x), *dy = incoming_gradient(g, &c);

    if (!has_work(g, &c))
        return ops_filled(g, n->dtype, 0, &filter);

    const ir_node *dw =
        (is_depthwise(&c) ? depthwise_filter_gradient : filter_gradient)(g, &c, x, dy);
    return ops_reshape(g, ops_cast(g, dw, n->dtype), &filter);
}
