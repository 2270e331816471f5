/* ONNX's pooling, and the ops that put windows back. */
#include "ops/onnx/common.h"

#include <math.h>

typedef enum { MAX, AVERAGE, LP } pool_kind;

static pool_kind kind_of(ir_graph *g, const ir_node *n)
{
    return (pool_kind)ops_choice(g, n, "kind", "max average lp");
}

/* Where each tap of each window lies on the axis, as [positions, taps]; negative before it. */
static const ir_node *tap_places(ir_graph *g, const ops_sliding_axis *a)
{
    const ir_node *position = ops_positions(g, IR_I64, a->positions, 1);
    const ir_node *tap = ops_positions(g, IR_I64, ir_size(g, a->taps), 0);

    return OPS_MIXED(g, "p t stride dilation before: p * stride + t * dilation - before",
                     {position}, {tap}, {.number = (double)a->stride},
                     {.number = (double)a->dilation}, {.size = a->before});
}

/* How many elements each window averages. What ceil_mode adds to the padding never counts, as in
 * PyTorch and ONNX Runtime. ONNX's reference counts it, and for dilations has only the latter
 * against it; neither answer is safe there. */
static const ir_node *window_sizes(ir_graph *g, const ir_node *n, const ops_sliding *sliding,
                                   ir_dtype dtype)
{
    const ir_node *product = ops_scalar(g, dtype, 1);
    bool counts_padding = ir_int(n, "count_include_pad", 0);
    int64_t overhangs = ops_onnx_overhangs(g, n);

    for (int i = 0; i < sliding->rank; i++) {
        const ops_sliding_axis *a = &sliding->axis[i];
        const sym *low = counts_padding ? sym_times(a->before, -1) : ir_size(g, 0);
        const sym *high = counts_padding
                              ? sym_plus(sym_add(a->size, a->after), overhangs * (1 - a->stride))
                              : a->size;
        const ir_node *count = ops_integer(g, dtype, a->taps);
        if (counts_padding ? overhangs && a->stride > 1
                           : !sym_is(a->before, 0) || !sym_is(a->after, 0)) {
            const sym *reach = sym_plus(sym_times(sym_plus(a->positions, -1), a->stride),
                                        (a->taps - 1) * a->dilation + 1);
            if (counts_padding && a->dilation > 1 && !sym_ask_le(reach, sym_sub(high, low)))
                ir_unsupported(g, n,
                               "the engine lacks AveragePool with count_include_pad, where "
                               "ceil_mode makes a dilated window overhang");
            count = OPS_MIXED(g, "at low high: at >= low & at < high", {tap_places(g, a)},
                              {.size = low}, {.size = high});
            count = ops_extend(g, ops_reduce(g, OP_ADD, ops_cast(g, count, dtype), 2),
                               sliding->rank + 1 - i);
        }
        product = ops_binary(g, OP_MUL, product, count);
    }
    return product;
}

/* Of each window's first maximum, counted through the whole input. */
static const ir_node *best_places(ir_graph *g, const ir_node *n, const ops_sliding *sliding,
                                  const ir_node *windows, unsigned taps)
{
    const ir_shape *input = &n->in[0]->shape;
    ir_shape image = {0};
    int64_t perm[IR_MAX_RANK] = {0};

    for (int i = 0; i < sliding->rank; i++) {
        perm[i] = sliding->rank - 1 - i;
        ir_shape_push(&image, input->dim[2 + i]);
    }

    const sym *area = ir_product(g, &image, 0, image.rank);
    const ir_node *at = ops_reshape(g, ops_positions(g, IR_I64, area, 0), &image);
    const ir_node *padded = ops_insert_axis(g, ops_extend(g, at, image.rank + 1), 0);
    const ir_node *best = ops_reduce(g, OP_MAX, windows, taps);
    padded = ops_windows(g, padded, sliding, ops_scalar(g, IR_I64, INFINITY));
    best = OPS_FORMULA(g, "at x best: x == best | x != x ? at : inf", padded, windows, best);
    best = ops_drop_axes(g, ops_reduce(g, OP_MIN, best, taps), taps);
    if (ir_int(n, "storage_order", 0)) {
        at = ops_transpose(g, ops_reshape(g, at, &ops_transpose(g, at, perm)->shape), perm);
        best = ops_gather(g, ops_merge_axes(g, at, 0, image.rank), best, 0, 0);
    }

    const ir_node *batch = ops_positions(g, IR_I64, input->dim[0], image.rank + 1);
    return OPS_MIXED(g, "at b c channels area: at + (b * channels + c) * area", {best}, {batch},
                     {ops_positions(g, IR_I64, input->dim[1], 0)}, {.size = input->dim[1]},
                     {.size = area});
}

static ops_sliding kernel_windows(ir_graph *g, const ir_node *n, const ir_shape *input)
{
    const sym *taps[IR_MAX_RANK] = {0};

    for (int i = 0; i < input->rank - 2; i++)
        taps[i] = ir_size(g, ops_listed(g, n, "kernel_shape", input->rank - 2, i, 0));
    return ops_onnx_windows(g, n, input->rank - 2, input->dim + 2, taps);
}

const ir_node *ops_lower_pool(ir_graph *g, const ir_node *n)
{
    pool_kind kind = kind_of(g, n);
    ops_sliding sliding = kernel_windows(g, n, &n->in[0]->shape);
    unsigned taps = ((1U << sliding.rank) - 1) << (1 + sliding.rank);
    const ir_node *x = ops_image_in(g, n->in[0]);

    x = ops_windows(g, x, &sliding, kind == MAX ? ops_scalar(g, x->dtype, -INFINITY) : NULL);
    if (ir_int(n, "result", 0))
        return ops_image_out(g, best_places(g, n, &sliding, x, taps));
    if (kind == LP)
        x = ops_p_norm(g, ops_widen(g, x), taps, ops_positive(g, n, "p", 2));
    else
        x = kind == MAX ? ops_reduce(g, OP_MAX, x, taps)
                        : ops_reduce(g, OP_ADD, ops_widen(g, x), taps);
    x = ops_drop_axes(g, x, taps);
    if (kind == AVERAGE)
        x = ops_binary(g, OP_DIV, x, window_sizes(g, n, &sliding, x->dtype));
    return ops_image_out(g, ops_cast(g, x, n->dtype));
}

const ir_node *ops_lower_global_pool(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]);
    unsigned spatial = ops_every_axis(x) & ~3U;
    pool_kind kind = kind_of(g, n);

    ops_need_least_rank(g, n, x, 2, "the input");
    x = kind == MAX       ? ops_reduce(g, OP_MAX, x, spatial)
        : kind == AVERAGE ? ops_average(g, x, spatial)
                          : ops_p_norm(g, x, spatial, ops_positive(g, n, "p", 2));
    return ops_cast(g, x, n->dtype);
}

const ir_node *ops_lower_unpool(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *places = ops_as_indices(g, ops_need_operand(g, n, 1));
    ir_shape shape = ops_operand(n, 2) ? ops_read_shape(g, n, ops_operand(n, 2)) : x->shape;
    int rank = x->shape.rank - 2;

    ops_need_same_shape(g, n, x, places);
    for (int i = 0; i < rank && !ops_operand(n, 2); i++) {
        int64_t growth = ops_listed(g, n, "kernel_shape", rank, i, 0) -
                         ops_listed(g, n, "pads", 2 * rank, i, 0) -
                         ops_listed(g, n, "pads", 2 * rank, rank + i, 0);
        shape.dim[2 + i] = sym_plus(
            sym_times(sym_plus(shape.dim[2 + i], -1), ops_listed(g, n, "strides", rank, i, 1)),
            growth);
        if (ops_ask_negative(g, shape.dim[2 + i]))
            ir_reject(g, n, "its pads are wider than its output");
    }

    const sym *count = ir_product(g, &shape, 0, shape.rank);
    ops_check_indices(g, places, count, ir_count(g, x), "index");
    return ops_reshape(
        g, ops_scatter_rows(g, OP_COPY, ops_scalar(g, n->dtype, 0), count, places, x), &shape);
}

/* Each tap of each window adds a row of [batch, channels] to its pixel, if it has one. */
const ir_node *ops_lower_fold_blocks(ir_graph *g, const ir_node *n)
{
    ir_shape image = ops_read_shape(g, n, n->in[1]);
    int rank = image.rank;

    if (rank > OPS_MAX_SPATIAL)
        ir_unsupported(g, n, "the engine lacks Col2Im over more than %d axes", OPS_MAX_SPATIAL);

    ops_values block = ops_read_per_axis(g, n, n->in[2], rank, "block_shape");
    ops_sliding sliding = ops_onnx_windows(g, n, rank, image.dim, block.at);
    const ir_node *pixel = ops_filled(g, IR_I64, 0, &(ir_shape){2, {ir_size(g, 1), ir_size(g, 1)}});
    for (int i = 0; i < rank; i++) {
        pixel = ops_insert_axis(g, ops_insert_axis(g, pixel, 2), 1);
        pixel = OPS_MIXED(g, "p at size: p >= 0 & at >= 0 & at < size ? p * size + at : -1",
                          {pixel}, {ops_insert_axis(g, tap_places(g, &sliding.axis[i]), 1)},
                          {.size = image.dim[i]});
        pixel = ops_merge_axes(g, ops_merge_axes(g, pixel, 2, 4), 0, 2);
    }

    const ir_node *x = n->in[0];
    ops_need_rank(g, n, x, 3, "the input");

    const sym *channels = sym_div(x->shape.dim[1], pixel->shape.dim[1]);
    ir_shape shape = {
        3, {x->shape.dim[0], sym_mul(channels, pixel->shape.dim[1]), pixel->shape.dim[0]}};
    ops_need_shape(g, n, x, &shape, "the input");
    x = ops_transpose(g, ops_split_axis(g, n, x, 1, channels), (int64_t[]){3, 2, 0, 1});
    x = ops_scatter_rows(g, OP_ADD, ops_scalar(g, n->dtype, 0), ir_product(g, &image, 0, rank),
                         pixel, x);
    shape = (ir_shape){2, {shape.dim[0], channels}};
    for (int i = 0; i < rank; i++)
        ir_shape_push(&shape, image.dim[i]);
    return ops_reshape(g, ops_move_axis(g, x, 0, 2), &shape);
}
