/* ONNX's ops that read images between their pixels, at places that are data. */
#include "ops/onnx/common.h"

typedef enum { LINEAR, NEAREST, CUBIC } interpolation;
typedef enum { ZEROS, BORDER, REFLECTION } beyond; /* What lies outside the image. */

typedef struct {
    interpolation mode;
    beyond outside;
    bool aligns_corners;
} sampler;

static const ir_node *bring_inside(ir_graph *g, sampler s, const ir_node *x, const sym *size)
{
    if (s.outside == REFLECTION)
        x = OPS_MIXED(g,
                      "x size edge: span = size - 1 + 2 * edge; d = mod(abs(x + edge), 2 * span);"
                      "span > 0 ? min(d, 2 * span - d) - edge : 0",
                      {x}, {.size = size}, {.number = s.aligns_corners ? 0 : 0.5});
    return s.outside == ZEROS
               ? x
               : OPS_MIXED(g, "x size: min(max(x, 0), size - 1)", {x}, {.size = size});
}

/* The image is [batch, spatial..., channels], and places[i], which broadcast to [batch, points],
 * are in pixels along spatial axis i. Returns [batch, points, taps, channels], weighted but not
 * summed. */
static const ir_node *weighted_taps(ir_graph *g, sampler s, const ir_node *image,
                                    const ir_node *const *places)
{
    int rank = image->shape.rank - 2, taps = s.mode == NEAREST ? 1 : s.mode == LINEAR ? 2 : 4;
    const ir_node *pixel = NULL, *weight = NULL;

    if (ops_ask_is(g, ir_product(g, &image->shape, 1, 1 + rank), 0))
        ir_reject(g, NULL, "its image has no pixels");
    for (int i = 0; i < rank; i++) {
        const sym *size = image->shape.dim[1 + i];
        ERROR_ASSERT(places[i]);
        const ir_node *x =
            ops_extend(g, s.mode == CUBIC ? places[i] : bring_inside(g, s, places[i], size), 4);
        const ir_node *at = OPS_MIXED(
            g, taps == 1 ? "x tap first: round(x)" : "x tap first: floor(x) + tap + first", {x},
            {ops_positions(g, x->dtype, ir_size(g, taps), 0)}, {.number = taps == 4 ? -1 : 0});
        const ir_node *w =
            taps == 1 ? ops_filled(g, x->dtype, 1, &at->shape)
                      : ops_tap_weight(g, ops_binary(g, OP_SUB, at, x), s.mode == CUBIC, -0.75);
        if (s.outside == ZEROS)
            w = OPS_MIXED(g, "w at size: at >= 0 & at < size ? w : 0", {w}, {at}, {.size = size});
        at = ops_cast(g, bring_inside(g, s, at, size),
                      ops_position_type(g, ir_product(g, &image->shape, 1, 1 + rank)));
        at = pixel ? OPS_MIXED(g, "pixel at size: pixel * size + at", {pixel}, {at}, {.size = size})
                   : at;
        pixel = ops_extend(g, ops_merge_axes(g, at, 2, 4), 4);
        weight = ops_extend(
            g, ops_merge_axes(g, weight ? ops_binary(g, OP_MUL, weight, w) : w, 2, 4), 4);
    }
    image = ops_merge_axes(g, image, 1, 1 + rank);
    image = ops_gather(g, image, ops_drop_axes(g, pixel, 1U << 3), 1, 1);
    return OPS_FORMULA(g, "x w: w == 0 ? 0 : x * w", image, weight);
}

/* [batch, points, channels] */
static const ir_node *sample(ir_graph *g, sampler s, const ir_node *image,
                             const ir_node *const *places)
{
    return ops_drop_axes(g, ops_reduce(g, OP_ADD, weighted_taps(g, s, image, places), 1U << 2),
                         1U << 2);
}

const ir_node *ops_lower_grid_sample(ir_graph *g, const ir_node *n)
{
    static const interpolation modes[] = {LINEAR, NEAREST, CUBIC, LINEAR, CUBIC};
    const ir_node *x = n->in[0], *grid = n->in[1], *places[IR_MAX_RANK] = {0};
    int rank = x->shape.rank - 2;
    sampler s = {modes[ops_choice(g, n, "mode", "linear nearest cubic bilinear bicubic")],
                 (beyond)ops_choice(g, n, "padding_mode", "zeros border reflection"),
                 ir_int(n, "align_corners", 0)};
    ir_dtype dtype = ir_is_float(x->dtype) ? ir_accumulator(x->dtype) : IR_F64;
    ir_shape shape = grid->shape;

    if (rank < 1 || shape.rank != rank + 2 || !sym_ask_eq(shape.dim[0], x->shape.dim[0]) ||
        !ops_ask_is(g, shape.dim[rank + 1], rank))
        ir_reject(g, n, "a grid of shape %s does not fit shape %s", ops_shape_text(g, grid),
                  ops_shape_text(g, x));
    grid = ops_merge_axes(g, ops_cast(g, grid, dtype), 1, rank + 1);
    for (int i = 0; i < rank; i++)
        places[i] = OPS_MIXED(g,
                              s.aligns_corners ? "x size: (x + 1) / 2 * (size - 1)"
                                               : "x size: ((x + 1) * size - 1) / 2",
                              {ops_at(g, grid, 2, rank - 1 - i)}, {.size = x->shape.dim[2 + i]});
    shape.dim[rank + 1] = x->shape.dim[1];
    x = sample(g, s, ops_image_in(g, ops_cast(g, x, dtype)), places);
    return ops_image_out(g, ops_reshape(g, ops_cast(g, x, n->dtype), &shape));
}

const ir_node *ops_lower_affine_grid(ir_graph *g, const ir_node *n)
{
    ir_shape size = ops_read_shape(g, n, n->in[1]);
    int rank = size.rank - 2;
    const ir_node *theta = ops_widen(g, n->in[0]);

    if (rank < 1)
        ir_reject(g, n, "its size needs a batch, channels and a spatial axis");
    ops_need_shape(g, n, theta,
                   &(ir_shape){3, {size.dim[0], ir_size(g, rank), ir_size(g, rank + 1)}}, "theta");
    for (int i = 0; i < rank; i++)
        theta = ops_insert_axis(g, theta, 1);

    const ir_node *sum = NULL;
    for (int k = 0; k <= rank; k++) {
        const ir_node *term = ops_at(g, theta, rank + 2, k);
        if (k < rank) {
            const sym *length = size.dim[rank + 1 - k];
            term = OPS_MIXED(
                g,
                ir_int(n, "align_corners", 0) ? "t i size: t * (2 * i / max(size - 1, 1) - 1)"
                                              : "t i size: t * ((2 * i + 1) / size - 1)",
                {term}, {ops_positions(g, term->dtype, length, k + 1)}, {.size = length});
        }
        sum = sum ? ops_binary(g, OP_ADD, sum, term) : term;
    }
    return ops_cast(g, sum, n->dtype);
}

/* A tensor of shape [batch, offset groups * taps * each, positions...], as
 * [batch * offset groups, taps * positions, each]. */
static const ir_node *by_tap(ir_graph *g, const ir_node *n, const ir_node *x, ir_shape shape,
                             const sym *groups, const sym *taps, int each, const char *what)
{
    shape.dim[1] = sym_times(sym_mul(groups, taps), each);
    ops_need_shape(g, n, x, &shape, what);
    shape = (ir_shape){4,
                       {sym_mul(shape.dim[0], groups), taps, ir_size(g, each),
                        ir_product(g, &shape, 2, shape.rank)}};
    return ops_merge_axes(g, ops_move_axis(g, ops_reshape(g, ops_widen(g, x), &shape), 2, 3), 1, 3);
}

/* Samples what each tap reads, and multiplies that by the weights. */
const ir_node *ops_lower_deform_conv(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]), *w = ops_widen(g, ops_need_operand(g, n, 1));
    const ir_node *mask = ops_operand(n, 4), *places[OPS_MAX_SPATIAL] = {0};
    const sym *groups = ir_size(g, ops_positive(g, n, "group", 1));
    const sym *offset_groups = ir_size(g, ops_positive(g, n, "offset_group", 1));

    ops_need_rank(g, n, w, x->shape.rank, "the weights");

    int rank = x->shape.rank - 2;
    ops_sliding sliding = ops_onnx_windows(g, n, rank, x->shape.dim + 2, w->shape.dim + 2);
    ir_shape y = {2, {x->shape.dim[0], w->shape.dim[0]}}, grid = {0};
    for (int i = 0; i < 2 * rank; i++)
        ir_shape_push(&grid, i < rank ? w->shape.dim[2 + i] : sliding.axis[i - rank].positions);
    for (int i = 0; i < rank; i++)
        ir_shape_push(&y, sliding.axis[i].positions);

    const sym *taps = ir_product(g, &grid, 0, rank), *points = ir_product(g, &y, 2, y.rank);
    const ir_node *offsets =
        by_tap(g, n, ops_need_operand(g, n, 2), y, offset_groups, taps, rank, "the offset");
    for (int i = 0; i < rank; i++) {
        const ops_sliding_axis *a = &sliding.axis[i];
        const ir_node *tap = ops_iota(g, x->dtype, &grid, i);
        tap = OPS_MIXED(g, "t p dilation stride before: t * dilation + p * stride - before", {tap},
                        {ops_iota(g, x->dtype, &grid, rank + i)}, {.number = (double)a->dilation},
                        {.number = (double)a->stride}, {.size = a->before});
        tap = ops_merge_axes(g, tap, 0, grid.rank);
        places[i] = ops_binary(g, OP_ADD, ops_at(g, offsets, 2, i), tap);
    }

    const sym *channels = x->shape.dim[1];
    x = ops_merge_axes(g, ops_split_axis(g, n, x, 1, offset_groups), 0, 2);
    x = sample(g, (sampler){LINEAR, ZEROS}, ops_move_axis(g, x, 1, rank + 1), places);
    if (mask)
        x = ops_binary(g, OP_MUL, x, by_tap(g, n, mask, y, offset_groups, taps, 1, "the mask"));
    x = ops_reshape(g, ops_move_axis(g, x, 2, 1),
                    &(ir_shape){3, {y.dim[0], sym_mul(channels, taps), points}});
    x = ops_split_axis(g, n, x, 1, groups);
    w = ops_split_axis(g, n, ops_merge_axes(g, w, 1, rank + 2), 0, groups);
    x = ops_move_axis(g, ops_reshape(g, ops_multiply(g, w, x, false), &y), 1, rank + 1);
    return ops_image_out(g, ops_cast(g, ops_add_bias(g, n, x, ops_operand(n, 3)), n->dtype));
}

/* The bins of each region along the height or the width: all three are [regions]. */
typedef struct {
    const ir_node *start, *size, *samples;
    const sym *count;
} bins;

static bins bins_of(ir_graph *g, const ir_node *n, const ir_node *rois, int axis)
{
    bool is_old =
        ops_choice(g, n, "coordinate_transformation_mode", "half_pixel output_half_pixel");
    int64_t ratio = ir_int(n, "sampling_ratio", 0);
    const ir_node *ends[2];
    bins b = {.count = ir_size(g, ops_positive(g, n, axis ? "output_width" : "output_height", 1))};

    if (rois->shape.rank != 2 || !ops_ask_is(g, rois->shape.dim[1], 4))
        ir_reject(g, n, "rois must have 4 columns, but has shape %s", ops_shape_text(g, rois));
    rois = OPS_MIXED(g, "x scale shift: x * scale - shift", {ops_widen(g, rois)},
                     {.number = ir_float(n, "spatial_scale", 1)}, {.number = is_old ? 0 : 0.5});
    for (int i = 0; i < 2; i++)
        ends[i] = ops_at(g, rois, 1, 2 * i + !axis);
    b.start = ends[0];
    b.size =
        OPS_MIXED(g, is_old ? "a b count: max(b - a, 1) / count" : "a b count: (b - a) / count",
                  {ends[0]}, {ends[1]}, {.size = b.count});
    b.samples = ratio > 0 ? ops_filled(g, rois->dtype, (double)ratio, &b.size->shape)
                          : ops_unary(g, OP_CEIL, b.size);
    return b;
}

const ir_node *ops_lower_roi_samples(ir_graph *g, const ir_node *n)
{
    const ir_node *most[2];

    for (int axis = 0; axis < 2; axis++) {
        most[axis] = ops_reduce(g, OP_MAX, bins_of(g, n, n->in[0], axis).samples, 1);
        most[axis] = ops_cast(g, OPS_FORMULA(g, "x: x > 1 ? x : 1", most[axis]), n->dtype);
    }
    return ops_concat(g, 2, most, 0);
}

/* Every bin has as many samples as the largest, of which it uses its own number. */
const ir_node *ops_lower_roi_align(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]), *rois = ops_need_operand(g, n, 1);
    const ir_node *batch = ops_as_indices(g, ops_need_operand(g, n, 2));
    const ir_node *places[IR_MAX_RANK] = {0}, *used[2], *inside[2], *count = NULL;
    bool is_max = ops_choice(g, n, "mode", "avg max");
    ir_shape most = ops_operand(n, 3) ? ops_read_shape(g, n, ops_operand(n, 3)) : (ir_shape){0};

    ops_need_rank(g, n, x, 4, "the input");
    while (most.rank < 2)
        ir_shape_push(&most, ir_size(g, ops_positive(g, n, "sampling_ratio", 0)));

    /* These broadcast to [regions, rows, columns, samples down, samples across]. */
    for (int axis = 0; axis < 2; axis++) {
        bins b = bins_of(g, n, rois, axis);
        const ir_node *in[5] = {ops_positions(g, x->dtype, b.count, 3 - axis)};
        in[1] = ops_positions(g, x->dtype, most.dim[axis], 1 - axis);
        in[2] = ops_extend(g, b.start, 5);
        in[3] = ops_extend(g, b.size, 5);
        in[4] = ops_extend(g, b.samples, 5);
        places[axis] =
            ops_formula(g, "bin i start size k: start + bin * size + (i + 0.5) * size / k", in);
        used[axis] = ops_binary(g, OP_LT, in[1], in[4]);
        inside[axis] = OPS_MIXED(g, "x size: x >= -1 & x <= size", {places[axis]},
                                 {.size = x->shape.dim[2 + axis]});
        count = count ? ops_binary(g, OP_MUL, count, in[4]) : in[4];
    }
    ops_need_shape(g, n, batch, &(ir_shape){1, {rois->shape.dim[0]}}, "batch_indices");
    ops_check_indices(g, batch, x->shape.dim[0], batch->shape.dim[0], "batch index");

    const ir_node *counts = ops_binary(g, OP_AND, used[0], used[1]);
    const ir_node *reads =
        OPS_FORMULA(g, "a b counts: a & b & counts", inside[0], inside[1], counts);
    ir_shape shape = reads->shape;
    x = ops_gather(g, ops_image_in(g, x), batch, 0, 0);
    for (int axis = 0; axis < 2; axis++)
        places[axis] = ops_merge_axes(g, ops_broadcast(g, places[axis], &shape), 1, 5);
    x = ops_reduce(g, is_max ? OP_MAX : OP_ADD,
                   weighted_taps(g, (sampler){LINEAR, BORDER}, x, places), 1U << 2);
    ir_shape_push(&shape, x->shape.dim[3]);
    x = ops_reshape(g, x, &shape);
    reads = ops_extend(g, reads, 6);
    x = OPS_FORMULA(g,
                    is_max ? "x reads counts: reads ? x : counts ? 0 : -inf"
                           : "x reads counts: reads ? x : 0",
                    x, reads, ops_extend(g, counts, 6));
    x = ops_reduce(g, is_max ? OP_MAX : OP_ADD, x, 3U << 3);
    x = OPS_FORMULA(g, is_max ? "x k: x == -inf ? 0 : x" : "x k: x / max(k, 1)", x,
                    ops_extend(g, count, 6));
    return ops_image_out(g, ops_cast(g, ops_drop_axes(g, x, 3U << 3), n->dtype));
}
