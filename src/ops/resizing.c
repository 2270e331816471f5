/* Resizing of [batch, height, width, channels], and its gradients, an axis at a time. Positions are
 * computed in float32, step for step as TensorFlow does, since their rounding picks the pixels. */
#include "ops/formats.h"

enum { HEIGHT = 1, WIDTH = 2, LARGEST_FACTOR = 64 };

typedef struct {
    int axis;
    const sym *from, *to; /* The sizes before and after the resizing. */
    bool aligns_corners, has_half_pixels, is_bilinear;
} resizing;

/* For each new pixel of an axis. Only the first is set for nearest neighbours. */
typedef struct {
    const ir_node *lower, *upper;
    const ir_node *weight; /* Of the upper one. It broadcasts against the images. */
} neighbours;

static resizing describe(ir_graph *g, const ir_node *n, int axis, const sym *from, const sym *to)
{
    resizing r = {axis,
                  from,
                  to,
                  ir_int(n, "align_corners", 0),
                  ir_int(n, "half_pixel_centers", 0),
                  ir_int(n, "bilinear", 0)};

    if (r.aligns_corners && r.has_half_pixels)
        ir_reject(g, n, "align_corners and half_pixel_centers exclude each other");
    return r;
}

static void need_pixels(ir_graph *g, const ir_node *n, const sym *const *sizes, const char *what)
{
    if (!sym_ask_le(ir_size(g, 1), sizes[0]) || !sym_ask_le(ir_size(g, 1), sizes[1]))
        ir_reject(g, n, "%s must be positive, but is %lld by %lld", what, ops_hint(sizes[0]),
                  ops_hint(sizes[1]));
}

/* How often nearest neighbours repeat each pixel, if float32 is sure to do that evenly; or 0. */
static int64_t even_factor(const resizing *r)
{
    for (int64_t factor = 1; factor <= LARGEST_FACTOR; factor *= 2)
        if (sym_times(r->from, factor) == r->to)
            return r->is_bilinear || (r->aligns_corners && factor > 1) ? 0 : factor;
    return 0;
}

static const ir_node *scale_of(ir_graph *g, const resizing *r)
{
    const sym *one = ir_size(g, 1), *fewer = ir_size(g, 0);

    if (r->aligns_corners)
        fewer = sym_min(sym_plus(sym_min(r->from, r->to), -1), one);

    const ir_node *from = ops_size(g, IR_F32, sym_sub(r->from, fewer));
    return ops_binary(g, OP_DIV, from, ops_size(g, IR_F32, sym_sub(r->to, fewer)));
}

static const ir_node *pixel(ir_graph *g, const resizing *r, const char *rounding, const ir_node *at)
{
    const ir_node *index = ops_cast(g, OPS_FORMULA(g, rounding, at), IR_I32);

    return OPS_FORMULA(g, "index last: min(max(index, 0), last)", index,
                       ops_size(g, IR_I32, sym_plus(r->from, -1)));
}

static neighbours find_neighbours(ir_graph *g, const resizing *r)
{
    const char *position = !r->has_half_pixels ? "i scale: i * scale"
                           : r->is_bilinear    ? "i scale: (i + 0.5) * scale - 0.5"
                                               : "i scale: (i + 0.5) * scale";
    const ir_node *at = ops_iota(g, IR_I32, &(ir_shape){1, {r->to}}, 0);

    at = ops_cast(g, at, IR_F32);
    at = OPS_FORMULA(g, position, at, scale_of(g, r));
    if (!r->is_bilinear && r->aligns_corners)
        return (neighbours){pixel(g, r, "at: low = floor(at); at - low < 0.5 ? low : low + 1", at)};

    neighbours found = {pixel(g, r, "at: floor(at)", at)};
    if (r->is_bilinear) {
        found.upper = pixel(g, r, "at: ceil(at)", at);
        found.weight = OPS_FORMULA(g, "at: at - floor(at)", at);
        for (int i = r->axis; i <= WIDTH; i++)
            found.weight = ops_insert_axis(g, found.weight, 1);
    }
    return found;
}

/* TensorFlow copies an image that `keeps_size`, so that an infinity spoils no pixel. */
static const ir_node *resize_axis(ir_graph *g, const resizing *r, const ir_node *x,
                                  const ir_node *keeps_size)
{
    if (even_factor(r))
        return ops_repeat_each(g, x, r->axis, even_factor(r));

    neighbours near = find_neighbours(g, r);
    const ir_node *lower = ops_gather(g, x, near.lower, r->axis, 0);
    if (!r->is_bilinear)
        return lower;
    return OPS_FORMULA(g, "weight a b keeps: a = cast(a); keeps ? a : a + (cast(b) - a) * weight",
                       near.weight, lower, ops_gather(g, x, near.upper, r->axis, 0), keeps_size);
}

/* The width goes first, so that the second step moves whole rows. */
const ir_node *ops_lower_resize(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];

    ops_need_rank(g, n, x, 4, "the images");
    if (ops_ask_is(g, x->shape.dim[3], 0))
        ir_reject(g, n, "images of shape %s have no channel", ops_shape_text(g, x));

    const sym *const *from = &x->shape.dim[HEIGHT];
    const sym *const *to = ops_read_per_axis(g, n, n->in[1], 2, "the size").at;
    need_pixels(g, n, from, "the images' size");
    need_pixels(g, n, to, "the size");

    const ir_node *changes[2];
    for (int i = 0; i < 2; i++)
        changes[i] = ops_size(g, IR_I64, sym_sub(to[i], from[i]));

    const ir_node *keeps_size = ops_formula(g, "rows columns: rows == 0 & columns == 0", changes);
    for (int axis = WIDTH; axis >= HEIGHT; axis--) {
        resizing r = describe(g, n, axis, from[axis - HEIGHT], to[axis - HEIGHT]);
        x = resize_axis(g, &r, x, keeps_size);
    }
    return x;
}

/* Adds each slice of `updates` along the axis to the slice of `sums` that `pixels` names. */
static const ir_node *add_to_pixels(ir_graph *g, const resizing *r, const ir_node *sums,
                                    const ir_node *pixels, const ir_node *updates)
{
    const sym *outer = ir_product(g, &sums->shape, 0, r->axis);
    const sym *inner = ir_product(g, &sums->shape, r->axis + 1, sums->shape.rank);
    const ir_node *line = ops_iota(g, IR_I64, &(ir_shape){2, {outer, r->to}}, 0);
    const ir_node *rows = OPS_FORMULA(g, "line size pixel: line * size + cast(pixel)", line,
                                      ops_size(g, IR_I64, r->from), pixels);
    const ir_node *flat = ops_reshape(g, sums, &(ir_shape){2, {sym_mul(outer, r->from), inner}});

    rows = ops_merge_axes(g, rows, 0, 2);
    updates = ops_reshape(g, updates, &(ir_shape){2, {rows->shape.dim[0], inner}});
    return ops_reshape(g, ops_scatter(g, OP_ADD, flat, rows, updates), &sums->shape);
}

static const ir_node *restore_axis(ir_graph *g, const resizing *r, const ir_node *dy)
{
    int64_t factor = even_factor(r);
    ir_shape shape = dy->shape;

    shape.dim[r->axis] = r->from;
    if (factor) {
        dy = ops_window(g, dy, r->axis, ir_size(g, 0), r->from, factor, factor, 1);
        return ops_reshape(g, ops_reduce(g, OP_ADD, dy, 2U << r->axis), &shape);
    }

    neighbours near = find_neighbours(g, r);
    const ir_node *sums = ops_filled(g, dy->dtype, 0, &shape);
    if (!r->is_bilinear)
        return add_to_pixels(g, r, sums, near.lower, dy);
    sums = add_to_pixels(g, r, sums, near.lower,
                         OPS_FORMULA(g, "dy weight: dy * (1 - cast(weight))", dy, near.weight));
    return add_to_pixels(g, r, sums, near.upper,
                         OPS_FORMULA(g, "dy weight: dy * cast(weight)", dy, near.weight));
}

/* The height and width before the resizing. */
static const sym *const *original_size(ir_graph *g, const ir_node *n)
{
    if (!ir_int(n, "bilinear", 0))
        return ops_read_per_axis(g, n, n->in[1], 2, "the size").at;
    ops_need_rank(g, n, n->in[1], 4, "the original images");
    need_pixels(g, n, &n->in[0]->shape.dim[HEIGHT], "the gradient's size");
    return &n->in[1]->shape.dim[HEIGHT];
}

const ir_node *ops_lower_resize_grad(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[0], 4, "the gradient");

    const sym *const *from = original_size(g, n);
    const ir_node *dy = ops_cast(g, n->in[0], ir_accumulator(n->dtype));
    ir_shape shape = {4, {dy->shape.dim[0], from[0], from[1], dy->shape.dim[3]}};

    need_pixels(g, n, from, "the original size");
    if (ops_ask_empty(g, &dy->shape))
        return ops_filled(g, n->dtype, 0, &shape);
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        resizing r = describe(g, n, axis, shape.dim[axis], dy->shape.dim[axis]);
        dy = restore_axis(g, &r, dy);
    }
    return ops_cast(g, dy, n->dtype);
}
