/* Projective transforms of [batch, height, width, channels]. Coordinates are computed in float32,
 * step for step as TensorFlow does, since their rounding picks the pixels. */
#include "ops/resizing.h"

#include <string.h>

enum { COEFFICIENTS = 8 };

/* How often a period fits into x. The count is 0 where an int64 would overflow. */
#define PERIODS "q = abs(x) / period; k = q < 9223372036854775808 ? floor(q) : 0; "
#define CLAMPED "min(max(x, 0), size - 1)"

/* Where each fill mode takes a coordinate from. */
static const struct {
    const char *name, *formula;
} fill_modes[] = {
    {"CONSTANT", "x size: x"},
    {"NEAREST", "x size: " CLAMPED},
    {"WRAP", "x size: period = size - 1; " PERIODS
             "x = x < 0 ? x + size * (k + 1) : x > period ? x - size * k : x; " CLAMPED},
    {"REFLECT",
     "x size: period = size * 2; " PERIODS "r = abs(x) - period * k; "
     "x = x < 0 ? (r > size ? period - r : r - 1) : r >= size ? period - r - 1 : r; " CLAMPED},
};

typedef struct {
    const ir_node *images, *fill;
    const ir_node *size[2]; /* The height and width, in float32. */
} source;

static const ir_node *fold_coordinate(ir_graph *g, const ir_node *n, const ir_node *x,
                                      const ir_node *size)
{
    const char *mode = ir_string(n, "fill_mode", "CONSTANT");

    for (int i = 0; i < BASE_COUNT(fill_modes); i++)
        if (strcmp(mode, fill_modes[i].name) == 0)
            return OPS_FORMULA(g, fill_modes[i].formula, x, size);
    ir_reject(g, n, "there is no fill mode %s", mode);
}

/* The pixels at whole coordinates of shape [batch, height, width, 1]. */
static const ir_node *pixels_at(ir_graph *g, const source *s, const ir_node *y, const ir_node *x)
{
    const ir_node *table = ops_merge_axes(g, s->images, OPS_HEIGHT, OPS_CHANNELS);
    if (ops_ask_is(g, table->shape.dim[1], 0))
        return s->fill;

    ir_dtype dtype = ops_position_type(g, table->shape.dim[1]);
    const ir_node *inside =
        OPS_FORMULA(g, "y x h w: y >= 0 & y < h & x >= 0 & x < w", y, x, s->size[0], s->size[1]);
    const ir_node *index =
        OPS_FORMULA(g, "width y x inside: inside ? cast(y) * width + cast(x) : -1",
                    ops_size(g, dtype, s->images->shape.dim[OPS_WIDTH]), y, x, inside);
    const ir_node *found = ops_gather(g, table, ops_drop_axes(g, index, 1U << OPS_CHANNELS), 1, 1);
    return OPS_FORMULA(g, "index found fill: index < 0 ? fill : found", index, found, s->fill);
}

/* Halves round away from zero. Below -0.5 any negative pixel will do. */
static const ir_node *nearest(ir_graph *g, const source *s, const ir_node *y, const ir_node *x)
{
    const char *rounding = "x: low = floor(x); x > -0.5 & x - low >= 0.5 ? low + 1 : low";

    y = OPS_FORMULA(g, rounding, y);
    return pixels_at(g, s, y, OPS_FORMULA(g, rounding, x));
}

static const ir_node *bilinear(ir_graph *g, const source *s, const ir_node *y, const ir_node *x)
{
    const char *const sides[] = {"x: floor(x)", "x: floor(x) + 1"};
    const char *blend = "x a b: low = floor(x); (low + 1 - x) * cast(a) + (x - low) * cast(b)";
    const ir_node *rows[2], *ends[2];

    for (int i = 0; i < 2; i++) {
        const ir_node *row = OPS_FORMULA(g, sides[i], y);
        for (int j = 0; j < 2; j++)
            ends[j] = pixels_at(g, s, row, OPS_FORMULA(g, sides[j], x));
        rows[i] = OPS_FORMULA(g, blend, x, ends[0], ends[1]);
    }
    return OPS_FORMULA(g, blend, y, rows[0], rows[1]);
}

/* As a scalar cast in C, which wraps to 8 bits. */
static const ir_node *narrowed(ir_graph *g, const ir_node *x, ir_dtype dtype)
{
    return ops_cast(g, dtype == IR_U8 ? ops_cast(g, x, IR_I32) : x, dtype);
}

/* a * column + b * row + c, for three coefficients from `first` on. The ninth is 1. */
static const ir_node *plane(ir_graph *g, const ir_node *transforms, int first, const ir_shape *grid)
{
    const ir_node *in[5];

    for (int i = 0; i < 3; i++) {
        const sym *place = ir_size(g, first + i);
        in[i] = first + i < COEFFICIENTS
                    ? ops_slice(g, transforms, OPS_CHANNELS, place, ir_size(g, 1), 1)
                    : ops_scalar(g, IR_F32, 1);
    }
    in[3] = ops_iota(g, IR_I32, grid, OPS_WIDTH);
    in[4] = ops_iota(g, IR_I32, grid, OPS_HEIGHT);
    return ops_formula(g, "a b c column row: a * cast(column) + b * cast(row) + c", in);
}

static ir_shape warped_shape(ir_graph *g, const ir_node *n)
{
    const ir_node *images = n->in[0], *transforms = n->in[1];

    ops_need_rank(g, n, images, 4, "the images");
    ops_need_rank(g, n, transforms, 2, "the transforms");

    const sym *batch = images->shape.dim[0], *count = transforms->shape.dim[0];
    if (!ops_ask_is(g, transforms->shape.dim[1], COEFFICIENTS) ||
        !(sym_is(count, 1) || sym_ask_eq(count, batch) || ops_ask_is(g, count, 1)))
        ir_reject(g, n, "the transforms must have shape [%lld,8] or [1,8], not %s", ops_hint(batch),
                  ops_shape_text(g, transforms));

    const sym *const *size = ops_read_image_size(g, n, n->in[2]);
    return (ir_shape){4, {batch, size[0], size[1], images->shape.dim[OPS_CHANNELS]}};
}

const ir_node *ops_lower_warp(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 3);

    ir_shape shape = warped_shape(g, n), grid = shape;
    source s = {n->in[0], n->input_count > 3 ? n->in[3] : ops_scalar(g, IR_F32, 0)};
    ops_need_rank(g, n, s.fill, 0, "fill_value");
    s.fill = narrowed(g, s.fill, n->dtype);
    grid.dim[OPS_CHANNELS] = ir_size(g, 1);

    const ir_node *transforms = ops_insert_axis(g, ops_insert_axis(g, n->in[1], 1), 1);
    const ir_node *depth = plane(g, transforms, 6, &grid), *at[2];
    for (int i = 0; i < 2; i++) {
        s.size[i] = ops_size(g, IR_F32, s.images->shape.dim[OPS_HEIGHT + i]);
        at[i] = ops_binary(g, OP_DIV, plane(g, transforms, i ? 0 : 3, &grid), depth);
        at[i] = fold_coordinate(g, n, at[i], s.size[i]);
    }

    const char *method = ir_string(n, "interpolation", "");
    bool is_nearest = strcmp(method, "NEAREST") == 0;
    if (!is_nearest && strcmp(method, "BILINEAR") != 0)
        ir_reject(g, n, "there is no interpolation %s", method);

    const ir_node *y = is_nearest ? nearest(g, &s, at[0], at[1])
                                  : narrowed(g, bilinear(g, &s, at[0], at[1]), n->dtype);
    y = ops_select(g, OPS_FORMULA(g, "depth: depth == 0", depth), s.fill, y);
    return ops_broadcast(g, y, &shape);
}
