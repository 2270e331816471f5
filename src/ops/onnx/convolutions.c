/* ONNX's convolutions, by way of the channels-last ones. */
#include "ops/onnx/common.h"

typedef enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } auto_pad;

static auto_pad padding_of(ir_graph *g, const ir_node *n)
{
    return ir_string(n, "auto_pad", "")[0]
               ? (auto_pad)ops_choice(g, n, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")
               : EXPLICIT;
}

static void need_spatial(ir_graph *g, const ir_node *n, int rank)
{
    if (rank < 1)
        ir_reject(g, n, "its input needs a batch, channels and a spatial axis");
    if (rank > OPS_MAX_SPATIAL)
        ir_unsupported(g, n, "the engine lacks windows over more than %d axes", OPS_MAX_SPATIAL);
}

bool ops_onnx_overhangs(ir_graph *g, const ir_node *n)
{
    return padding_of(g, n) == EXPLICIT && ir_int(n, "ceil_mode", 0);
}

ops_sliding ops_onnx_windows(ir_graph *g, const ir_node *n, int rank, const sym *const *sizes,
                             const sym *const *taps)
{
    auto_pad padding = padding_of(g, n);
    bool overhangs = ops_onnx_overhangs(g, n);
    ops_sliding sliding = {rank};

    need_spatial(g, n, rank);
    for (int i = 0; i < rank; i++) {
        ops_sliding_axis *a = &sliding.axis[i];
        int64_t widths[2] = {0};

        *a = (ops_sliding_axis){sizes[i], sym_ask_value(taps[i]),
                                ops_listed(g, n, "strides", rank, i, 1),
                                ops_listed(g, n, "dilations", rank, i, 1)};
        for (int side = 0; padding == EXPLICIT && side < 2; side++)
            widths[side] = ops_listed(g, n, "pads", 2 * rank, side * rank + i, 0);

        widths[1] += overhangs ? a->stride - 1 : 0;
        ops_slide(g, n, a, padding >= SAME_UPPER ? "SAME" : "EXPLICIT", widths);
        if (overhangs)
            a->positions = sym_min(
                a->positions, sym_ceil_div(sym_plus(a->size, widths[0]), ir_size(g, a->stride)));
        if (padding == SAME_LOWER) {
            const sym *more = a->after;
            a->after = a->before;
            a->before = more;
        }
    }
    return sliding;
}

/* From [outputs, channels, taps...]. The tag lets a product's packing do the transposing. */
static const ir_node *taps_first(ir_graph *g, const ir_node *w)
{
    static const char *const formats[] = {"WIO", "HWIO", "DHWIO"};
    int last = w->shape.rank - 1;
    int64_t perm[IR_MAX_RANK] = {0};

    ERROR_ASSERT(last >= 2 && last - 2 < BASE_COUNT(formats));
    for (int i = 0; i < last; i++)
        perm[i] = i + 2 <= last ? i + 2 : 1;
    return ops_tag(g, ops_transpose(g, w, perm), formats[last - 2], NULL);
}

/* Emits a convolution, or its input's gradient, with the sliding's strides and dilations. */
static const ir_node *emit(ir_graph *g, ops_id op, const ir_node *const *in,
                           const ops_sliding *sliding, const int64_t *paddings)
{
    int64_t strides[IR_MAX_RANK], dilations[IR_MAX_RANK];
    int count = sliding->rank + 2;

    for (int i = 0; i < count; i++) {
        bool slides = i > 0 && i <= sliding->rank;
        strides[i] = slides ? sliding->axis[i - 1].stride : 1;
        dilations[i] = slides ? sliding->axis[i - 1].dilation : 1;
    }

    ir_attr attrs[] = {IR_STRING("padding", "EXPLICIT"), IR_INTS("strides", count, strides),
                       IR_INTS("dilations", count, dilations),
                       IR_INTS("explicit_paddings", 2 * count, paddings)};
    return ops_emit(g, op, ops_table[op].inputs, in, BASE_COUNT(attrs), attrs);
}

static const ir_node *convolve(ir_graph *g, const ir_node *x, const ir_node *w,
                               const ops_sliding *sliding)
{
    int64_t paddings[2 * IR_MAX_RANK] = {0};

    x = ops_image_in(g, x);
    for (int i = 0; i < sliding->rank; i++) {
        const ops_sliding_axis *a = &sliding->axis[i];
        if (sym_is_const(a->before) && sym_is_const(a->after)) {
            paddings[2 * i + 2] = a->before->low;
            paddings[2 * i + 3] = a->after->low;
        } else {
            x = ops_pad_axis(g, x, 1 + i, a->before, a->after, ops_scalar(g, x->dtype, 0));
        }
    }
    return emit(g, OP_CONVOLVE, (const ir_node *[]){x, taps_first(g, w)}, sliding, paddings);
}

const ir_node *ops_onnx_convolve(ir_graph *g, const ir_node *n, const ir_node *x, const ir_node *w)
{
    int64_t groups = ops_positive(g, n, "group", 1);

    ops_need_rank(g, n, w, x->shape.rank, "the weights");

    ops_sliding sliding =
        ops_onnx_windows(g, n, x->shape.rank - 2, x->shape.dim + 2, w->shape.dim + 2);
    if (!sym_ask_eq(x->shape.dim[1], sym_times(w->shape.dim[1], groups)))
        ir_reject(g, n, "weights of shape %s in %lld groups do not fit the channels of shape %s",
                  ops_shape_text(g, w), (long long)groups, ops_shape_text(g, x));
    return convolve(g, x, w, &sliding);
}

const ir_node *ops_add_bias(ir_graph *g, const ir_node *n, const ir_node *y, const ir_node *bias)
{
    if (!bias)
        return y;
    ops_need_shape(g, n, bias, &(ir_shape){1, {y->shape.dim[y->shape.rank - 1]}}, "the bias");
    return ops_binary(g, OP_ADD, y, ops_cast(g, bias, y->dtype));
}

const ir_node *ops_lower_conv(ir_graph *g, const ir_node *n)
{
    const ir_node *y = ops_onnx_convolve(g, n, n->in[0], ops_need_operand(g, n, 1));

    return ops_image_out(g, ops_add_bias(g, n, y, ops_operand(n, 2)));
}

/* What a transposed convolution crops from each end of an axis that all taps together reach. */
static void find_crops(ir_graph *g, const ir_node *n, int rank, int i, const sym *reached,
                       ops_sliding_axis *a)
{
    const ir_attr *shape = ir_find_attr(n, "output_shape");
    auto_pad padding = padding_of(g, n);
    int64_t extra = ops_listed(g, n, "output_padding", rank, i, 0);
    bool has_shape = shape && shape->count;

    if (has_shape || padding >= SAME_UPPER) {
        int skipped = has_shape && shape->count == rank + 2 ? 2 : 0;
        const sym *wanted =
            has_shape ? ir_size(g, ops_listed(g, n, "output_shape", rank + skipped, i + skipped, 0))
                      : sym_times(a->size, a->stride);
        const sym *total = sym_max(sym_sub(sym_plus(reached, extra), wanted), ir_size(g, 0));
        a->before = sym_div(sym_plus(total, padding != SAME_UPPER), ir_size(g, 2));
        a->after = sym_sub(sym_sub(reached, a->before), wanted);
    } else {
        a->before = ir_size(g, ops_listed(g, n, "pads", 2 * rank, i, 0));
        a->after = ir_size(g, ops_listed(g, n, "pads", 2 * rank, rank + i, 0) - extra);
    }
}

const ir_node *ops_lower_conv_transpose(ir_graph *g, const ir_node *n)
{
    enum { MOST_PHASES = 4096 };
    const ir_node *x = n->in[0], *w = ops_need_operand(g, n, 1), *in[3];
    ops_sliding sliding = {x->shape.rank - 2};
    ir_shape whole = {1, {x->shape.dim[0]}};
    int64_t phases = 1;

    need_spatial(g, n, sliding.rank);
    ops_need_rank(g, n, w, x->shape.rank, "the weights");
    for (int i = 0; i < sliding.rank; i++) {
        ops_sliding_axis *a = &sliding.axis[i];
        *a = (ops_sliding_axis){x->shape.dim[2 + i],
                                .stride = ops_listed(g, n, "strides", sliding.rank, i, 1),
                                .dilation = ops_listed(g, n, "dilations", sliding.rank, i, 1)};
        if (a->stride < 1 || a->dilation < 1)
            ir_reject(g, n, "its strides and dilations must be positive");
        phases *= a->stride;
        if (phases > MOST_PHASES)
            ir_unsupported(g, n, "the product of its strides is over %d", MOST_PHASES);

        const sym *span = sym_plus(sym_times(sym_plus(w->shape.dim[2 + i], -1), a->dilation), 1);
        ir_shape_push(&whole, sym_add(sym_times(sym_plus(a->size, -1), a->stride), span));
        find_crops(g, n, sliding.rank, i, whole.dim[1 + i], a);
    }
    ir_shape_push(&whole, sym_times(w->shape.dim[1], ops_positive(g, n, "group", 1)));
    in[0] = ops_size_vector(g, IR_I64, whole.rank, whole.dim);
    in[1] = taps_first(g, w);
    in[2] = ops_image_in(g, x);

    const ir_node *y = emit(g, OP_CONVOLVE_INPUT_GRAD, in, &sliding, (int64_t[2 * IR_MAX_RANK]){0});
    const ir_node *zero = ops_scalar(g, n->dtype, 0);
    for (int i = 0; i < sliding.rank; i++) {
        const sym *before = sym_times(sliding.axis[i].before, -1);
        y = ops_resize_axis(g, y, 1 + i, before, sym_times(sliding.axis[i].after, -1), zero);
    }
    return ops_image_out(g, ops_add_bias(g, n, y, ops_operand(n, 2)));
}

const ir_node *ops_lower_causal_conv(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *w = ops_need_operand(g, n, 1), *past = ops_operand(n, 3);
    int64_t dilation = ops_positive(g, n, "dilation", 1);

    ops_need_rank(g, n, x, 3, "the input");
    ops_need_rank(g, n, w, 3, "the weight");
    ops_need_shape(g, n, w, &(ir_shape){3, {x->shape.dim[1], ir_size(g, 1), w->shape.dim[2]}},
                   "the weight");
    if (ops_ask_is(g, w->shape.dim[2], 0))
        ir_reject(g, n, "its weight has no taps");

    const sym *length = x->shape.dim[2], *zero = ir_size(g, 0);
    ir_shape history = {
        3, {x->shape.dim[0], x->shape.dim[1], sym_times(sym_plus(w->shape.dim[2], -1), dilation)}};
    past = past ? past : ops_filled(g, n->dtype, 0, &history);
    ops_need_shape(g, n, past, &history, "past_state");
    x = ops_concat(g, 2, (const ir_node *[]){past, x}, 2);
    if (ir_int(n, "result", 0))
        return ops_slice(g, x, 2, length, history.dim[2], 1);

    ops_sliding sliding = {1, {{.stride = 1, .dilation = dilation, .before = zero, .after = zero}}};
    x = ops_widen(g, x);
    x = ops_add_bias(g, n, convolve(g, x, ops_widen(g, w), &sliding), ops_operand(n, 2));
    if (ops_choice(g, n, "activation", "none silu swish"))
        x = ops_unary(g, OP_SWISH, ops_widen(g, ops_cast(g, x, n->dtype)));
    return ops_image_out(g, ops_cast(g, x, n->dtype));
}
