/* Resizing of [batch, height, width, channels], and its gradients, an axis at a time. Positions are
 * computed in float32, step for step as TensorFlow does, since their rounding picks the pixels. */
#include "ops/resizing.h"
#include "ops/windows.h"

enum { LARGEST_FACTOR = 64 };

/* Up to this size a position in float32 is off by well under a pixel, and one of a few guesses is
 * the first new pixel that reads an old one. */
enum { LONGEST_SIDE = 1 << 20, GUESSES = 4 };

/* The old pixels that new ones read. Nearest neighbours read one, which is both. */
typedef struct {
    const ir_node *lower, *upper;
    const ir_node *weight; /* Of the upper one. */
} neighbours;

ops_resizing ops_describe_resizing(ir_graph *g, const ir_node *n, int axis, const sym *from,
                                   const sym *to)
{
    ops_resizing r = {axis,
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

const sym *const *ops_read_image_size(ir_graph *g, const ir_node *n, const ir_node *size)
{
    const sym *const *sizes = ops_read_per_axis(g, n, size, 2, "the size").at;

    need_pixels(g, n, sizes, "the size");
    return sizes;
}

const sym *const *ops_read_new_size(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];

    ops_need_rank(g, n, x, 4, "the images");
    if (ops_ask_is(g, x->shape.dim[OPS_CHANNELS], 0))
        ir_reject(g, n, "images of shape %s have no channel", ops_shape_text(g, x));
    need_pixels(g, n, &x->shape.dim[OPS_HEIGHT], "the images' size");
    return ops_read_image_size(g, n, n->in[1]);
}

const sym *const *ops_original_size(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[0], 4, "the gradient");
    ops_need_rank(g, n, n->in[1], 4, "the original images");
    need_pixels(g, n, &n->in[0]->shape.dim[OPS_HEIGHT], "the gradient's size");
    need_pixels(g, n, &n->in[1]->shape.dim[OPS_HEIGHT], "the original size");
    return &n->in[1]->shape.dim[OPS_HEIGHT];
}

/* How often nearest neighbours repeat each pixel, if float32 is sure to do that evenly; or 0. */
static int64_t even_factor(const ops_resizing *r)
{
    for (int64_t factor = 1; factor <= LARGEST_FACTOR; factor *= 2)
        if (sym_times(r->from, factor) == r->to)
            return r->is_bilinear || (r->aligns_corners && factor > 1) ? 0 : factor;
    return 0;
}

const sym *ops_resizing_steps(ir_graph *g, const ops_resizing *r, const sym *size)
{
    const sym *shorter = sym_min(r->from, r->to);

    return r->aligns_corners ? sym_sub(size, sym_min(sym_plus(shorter, -1), ir_size(g, 1))) : size;
}

const ir_node *ops_resizing_scale(ir_graph *g, const ops_resizing *r)
{
    const ir_node *from = ops_size(g, IR_F32, ops_resizing_steps(g, r, r->from));

    return ops_binary(g, OP_DIV, from, ops_size(g, IR_F32, ops_resizing_steps(g, r, r->to)));
}

static const ir_node *pixel(ir_graph *g, const ops_resizing *r, const char *rounding,
                            const ir_node *at)
{
    const ir_node *index = ops_cast(g, OPS_FORMULA(g, rounding, at), IR_I32);

    return OPS_FORMULA(g, "index last: min(max(index, 0), last)", index,
                       ops_size(g, IR_I32, sym_plus(r->from, -1)));
}

static neighbours find_neighbours(ir_graph *g, const ops_resizing *r, const ir_node *pixels)
{
    const char *position = !r->has_half_pixels ? "i scale: i * scale"
                           : r->is_bilinear    ? "i scale: (i + 0.5) * scale - 0.5"
                                               : "i scale: (i + 0.5) * scale";
    const char *rounding = r->aligns_corners && !r->is_bilinear
                               ? "at: low = floor(at); at - low < 0.5 ? low : low + 1"
                               : "at: floor(at)";
    const ir_node *at = ops_cast(g, pixels, IR_F32);

    at = OPS_FORMULA(g, position, at, ops_resizing_scale(g, r));

    neighbours found = {pixel(g, r, rounding, at)};
    found.upper = r->is_bilinear ? pixel(g, r, "at: ceil(at)", at) : found.lower;
    found.weight = OPS_FORMULA(g, "at: at - floor(at)", at);
    return found;
}

/* A table for the axis, so that it broadcasts against the images. */
static const ir_node *along_axis(ir_graph *g, const ops_resizing *r, const ir_node *table)
{
    for (int i = r->axis; i <= OPS_WIDTH; i++)
        table = ops_insert_axis(g, table, table->shape.rank);
    return table;
}

/* TensorFlow copies an image that `keeps_size`, so that an infinity spoils no pixel. */
static const ir_node *resize_axis(ir_graph *g, const ops_resizing *r, const ir_node *x,
                                  const ir_node *keeps_size)
{
    if (even_factor(r))
        return ops_repeat_each(g, x, r->axis, even_factor(r));

    neighbours near = find_neighbours(g, r, ops_iota(g, IR_I32, &(ir_shape){1, {r->to}}, 0));
    const ir_node *lower = ops_gather(g, x, near.lower, r->axis, 0);
    if (!r->is_bilinear)
        return lower;
    near.weight = along_axis(g, r, near.weight);
    return OPS_FORMULA(g, "weight a b keeps: a = cast(a); keeps ? a : a + (cast(b) - a) * weight",
                       near.weight, lower, ops_gather(g, x, near.upper, r->axis, 0), keeps_size);
}

/* The width goes first, so that the second step moves whole rows. */
const ir_node *ops_lower_resize(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    const sym *const *from = &x->shape.dim[OPS_HEIGHT], *const *to = ops_read_new_size(g, n);

    const ir_node *changes[2];
    for (int i = 0; i < 2; i++)
        changes[i] = ops_size(g, IR_I64, sym_sub(to[i], from[i]));

    const ir_node *keeps_size = ops_formula(g, "rows columns: rows == 0 & columns == 0", changes);
    for (int axis = OPS_WIDTH; axis >= OPS_HEIGHT; axis--) {
        ops_resizing r =
            ops_describe_resizing(g, n, axis, from[axis - OPS_HEIGHT], to[axis - OPS_HEIGHT]);
        x = resize_axis(g, &r, x, keeps_size);
    }
    return x;
}

/* [old pixels, count]: the new pixels from `first` on. */
static const ir_node *following(ir_graph *g, const ops_resizing *r, const ir_node *first,
                                const sym *count)
{
    return ops_binary(g, OP_ADD, first, ops_iota(g, IR_I32, &(ir_shape){2, {r->from, count}}, 1));
}

/* For each old pixel, a run of new ones that has all that read it. The inverse of the mapping gives
 * a guess that is a little low, and the mapping itself corrects that. */
static const ir_node *readers_of(ir_graph *g, const ops_resizing *r, const ir_node *old)
{
    double half = r->has_half_pixels ? 0.5 : 0;
    double reach = r->is_bilinear ? 1 - half : r->aligns_corners ? 0.5 : 0;
    const ir_node *in[4] = {ops_resizing_scale(g, r), old};

    if (!sym_ask_le(sym_max(r->from, r->to), ir_size(g, LONGEST_SIDE)))
        ir_unsupported(g, NULL, "its images are too large");
    in[2] = ops_scalar(g, IR_F32, reach);
    in[3] = ops_scalar(g, IR_F32, half);

    const ir_node *first = ops_cast(
        g, ops_formula(g, "scale i reach half: floor((cast(i) - reach) / scale - half) - 1", in),
        IR_I32);
    neighbours near = find_neighbours(g, r, following(g, r, first, ir_size(g, GUESSES)));
    const ir_node *misses = OPS_FORMULA(g, "upper i: cast(upper < i)", near.upper, old);
    first = OPS_FORMULA(g, "guess misses: max(guess + misses, 0)", first,
                        ops_reduce(g, OP_ADD, misses, 2));

    const sym *rounding = sym_div(sym_mul(r->from, r->to), ir_size(g, LONGEST_SIDE));
    const sym *span =
        sym_add(sym_times(ops_resizing_steps(g, r, r->to), 1 + r->is_bilinear), rounding);
    return following(g, r, first, sym_plus(sym_div(span, ops_resizing_steps(g, r, r->from)), 1));
}

/* The axis becomes [old pixels, readers], with what each reader gives back. */
static const ir_node *shares_of(ir_graph *g, const ops_resizing *r, const ir_node *dy)
{
    const ir_node *old = ops_iota(g, IR_I32, &(ir_shape){2, {r->from, ir_size(g, 1)}}, 0);
    const ir_node *readers = readers_of(g, r, old);
    neighbours near = find_neighbours(g, r, readers);
    const ir_node *in[] = {near.weight, near.lower, near.upper,
                           old,         readers,    ops_size(g, IR_I32, r->to)};
    const ir_node *reads = along_axis(
        g, r,
        ops_formula(g, "w lower upper i reader size: (lower == i | upper == i) & reader < size",
                    in));

    dy = ops_gather(g, dy, readers, r->axis, 0);
    if (r->is_bilinear) {
        /* A reader whose neighbours are one pixel has two weights for it, and a weight of 0 turns
         * an infinity into NaN. The others give their one weight in two halves. */
        const ir_node *a = along_axis(
            g, r,
            ops_formula(g, "w lower upper i: lower == upper ? w : (upper == i ? w : 1 - w) * 0.5",
                        in));
        const ir_node *b = along_axis(
            g, r,
            ops_formula(
                g, "w lower upper i: lower == upper ? 1 - w : (upper == i ? w : 1 - w) * 0.5", in));
        dy = OPS_FORMULA(g, "dy a b: dy * cast(a) + dy * cast(b)", dy, a, b);
    }
    return OPS_FORMULA(g, "dy reads: reads ? dy : 0", dy, reads);
}

/* The gradient of images of that shape: in one pass if each pixel was repeated evenly. */
static const ir_node *restore(ir_graph *g, const ir_node *n, const ir_node *dy,
                              const ir_shape *shape)
{
    const sym *zero = ir_size(g, 0);
    ops_sliding blocks = {2};

    for (int axis = OPS_HEIGHT; axis <= OPS_WIDTH; axis++) {
        ops_resizing r = ops_describe_resizing(g, n, axis, shape->dim[axis], dy->shape.dim[axis]);
        int64_t factor = even_factor(&r);

        if (!factor) {
            dy = ops_drop_axes(g, ops_reduce(g, OP_ADD, shares_of(g, &r, dy), 2U << axis),
                               2U << axis);
            factor = 1;
        }
        blocks.axis[axis - OPS_HEIGHT] =
            (ops_sliding_axis){dy->shape.dim[axis], factor, factor, 1, zero, zero, r.from};
    }
    dy = ops_merge_axes(g, ops_windows(g, dy, &blocks, NULL), 3, 5);
    return ops_reshape(g, ops_reduce(g, OP_ADD, dy, 1U << 3), shape);
}

const ir_node *ops_lower_resize_grad(ir_graph *g, const ir_node *n)
{
    ops_need_rank(g, n, n->in[0], 4, "the gradient");

    const sym *const *from =
        ir_int(n, "bilinear", 0) ? ops_original_size(g, n) : ops_read_image_size(g, n, n->in[1]);
    const ir_node *dy = ops_cast(g, n->in[0], ir_accumulator(n->dtype));
    ir_shape shape = {4, {dy->shape.dim[0], from[0], from[1], dy->shape.dim[3]}};

    if (ops_ask_empty(g, &dy->shape))
        return ops_filled(g, n->dtype, 0, &shape);
    return ops_cast(g, restore(g, n, dy, &shape), n->dtype);
}
