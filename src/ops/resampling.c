/* Resizing by filters: on each axis, a new pixel is a weighted sum of a run of old ones. So is each
 * pixel of a gradient, by the transposed weights. Positions are computed in float32, step for step
 * as TensorFlow does. */
#include "ops/indexing.h"
#include "ops/resizing.h"

#include <float.h>
#include <string.h>
#include <strings.h>

/* Up to this size a position is off by under 1/64 of a pixel. */
enum { LONGEST_SIDE = 1 << 16 };

/* Each has a row for every new pixel. */
typedef struct {
    const ir_node *pixels;  /* The old ones, which a gather clamps. */
    const ir_node *weights; /* In float32. */
    const ir_node *reads;   /* Which entries count; NULL for all. */
} taps;

static const ir_node *positions(ir_graph *g, const sym *rows, const sym *columns, int axis)
{
    return ops_iota(g, IR_I32, &(ir_shape){2, {rows, columns}}, axis);
}

/* The numbers of the new pixels, as a column of float32. */
static const ir_node *new_pixels(ir_graph *g, const ops_resizing *r)
{
    return ops_cast(g, positions(g, r->to, ir_size(g, 1), 0), IR_F32);
}

/* For each entry of a column, that many pixels from it on. */
static const ir_node *run_from(ir_graph *g, const ir_node *first, const sym *count)
{
    first = ops_cast(g, first, IR_I32);
    return ops_binary(g, OP_ADD, first, positions(g, first->shape.dim[0], count, 1));
}

static const ir_node *normalized(ir_graph *g, const ir_node *weights)
{
    const ir_node *total = ops_reduce(g, OP_ADD, weights, 1U << 1);

    return OPS_FORMULA(g, "w total least: abs(total) >= least ? w * (1 / total) : 0", weights,
                       total, ops_scalar(g, IR_F32, 1000 * FLT_MIN));
}

/* A table of taps, so that it broadcasts against what they gather from `rank` later axes. */
static const ir_node *before_axes(ir_graph *g, const ir_node *table, int rank)
{
    for (int i = 0; i < rank; i++)
        table = ops_insert_axis(g, table, table->shape.rank);
    return table;
}

static const ir_node *apply(ir_graph *g, const ir_node *x, int axis, taps t)
{
    int later = x->shape.rank - axis - 1;
    const ir_node *weights = before_axes(g, t.weights, later);

    x = OPS_FORMULA(g, "w x: cast(x) * w", weights, ops_gather(g, x, t.pixels, axis, 0));
    if (t.reads)
        x = OPS_FORMULA(g, "x reads: reads ? x : 0", x, before_axes(g, t.reads, later));
    return ops_drop_axes(g, ops_reduce_whole(g, OP_ADD, x, 2U << axis), 2U << axis);
}

/* The taps of the gradient. But for rounding, at most `readers` new pixels read an old one. */
static taps transposed(ir_graph *g, const ops_resizing *r, taps t, const sym *readers)
{
    if (!sym_ask_le(sym_max(r->from, r->to), ir_size(g, LONGEST_SIDE)))
        ir_unsupported(g, NULL, "its images are too large");
    readers = sym_plus(sym_add(readers, sym_div(readers, ir_size(g, 32))), 2);
    readers = sym_min(readers, r->to);
    if (ops_position_type(g, sym_mul(r->from, readers)) != IR_I32)
        ir_unsupported(g, NULL, "its filter is too wide");

    const ir_node *old = OPS_FORMULA(g, "i last: min(max(i, 0), last)", t.pixels,
                                     ops_size(g, IR_I32, sym_plus(r->from, -1)));
    if (t.reads)
        old = OPS_FORMULA(g, "i reads: reads ? i : -1", old, t.reads);

    const ir_node *reader = ops_iota(g, IR_I32, &old->shape, 0), *ends[2];
    for (int i = 0; i < 2; i++) {
        const ir_node *none = ops_integer(g, IR_I32, i ? -1 : LONGEST_SIDE);
        ends[i] = ops_scatter_rows(g, i ? OP_MAX : OP_MIN, none, r->from, old, reader);
    }

    const ir_node *first = ops_gather(g, ends[0], old, 0, 0);
    const ir_node *place = OPS_FORMULA(g, "i reader first n: i < 0 ? -1 : i * n + reader - first",
                                       old, reader, first, ops_size(g, IR_I32, readers));
    const ir_node *weights = ops_scatter_rows(g, OP_ADD, ops_scalar(g, IR_F32, 0),
                                              sym_mul(r->from, readers), place, t.weights);
    taps back = {run_from(g, ops_insert_axis(g, ends[0], 1), readers)};
    back.weights = ops_reshape(g, weights, &back.pixels->shape);
    back.reads = ops_binary(g, OP_LE, back.pixels, ops_insert_axis(g, ends[1], 1));
    return back;
}

/* Bicubic. */

/* TensorFlow rounds the position to 1/1024 of a pixel, and evaluates the cubic in float64. With
 * half pixels it has a gentler cubic, and shares out the weights of what lies beyond an edge. */
static taps cubic_taps(ir_graph *g, const ops_resizing *r)
{
    const ir_node *at = new_pixels(g, r);
    at = OPS_FORMULA(g,
                     r->has_half_pixels ? "i scale: (i + 0.5) * scale - 0.5" : "i scale: i * scale",
                     at, ops_resizing_scale(g, r));

    taps t = {run_from(g, OPS_FORMULA(g, "at: floor(at) - 1", at), ir_size(g, 4))};
    const ir_node *distance = OPS_FORMULA(
        g, "at i: low = floor(at); abs(round((at - low) * 1024) / 1024 + (low - cast(i)))", at,
        t.pixels);
    const ir_node *slope = ops_scalar(g, IR_F64, r->has_half_pixels ? -0.5 : -0.75);
    t.weights = OPS_FORMULA(g,
                            "a x: x = cast(x); x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1"
                            " : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a",
                            slope, distance);
    t.weights = ops_cast(g, t.weights, IR_F32);
    if (r->has_half_pixels) {
        const ir_node *inside =
            OPS_FORMULA(g, "i size: i >= 0 & i < size", t.pixels, ops_size(g, IR_I32, r->from));
        t.weights = normalized(g, OPS_FORMULA(g, "w inside: inside ? w : 0", t.weights, inside));
    }
    return t;
}

/* Area. */

/* The share of each old pixel that the new one covers. */
static taps area_taps(ir_graph *g, const ops_resizing *r)
{
    const sym *from = ops_resizing_steps(g, r, r->from), *to = ops_resizing_steps(g, r, r->to);
    const ir_node *in[3] = {new_pixels(g, r)};

    if (!sym_ask_le(r->from, ir_size(g, LONGEST_SIDE)))
        ir_unsupported(g, NULL, "its images are too large");
    in[1] = ops_resizing_scale(g, r);

    taps t = {run_from(g, ops_formula(g, "i scale: floor(i * scale)", in),
                       sym_plus(sym_ceil_div(from, to), 2))};
    in[2] = ops_cast(g, t.pixels, IR_F32);
    t.reads = ops_formula(g, "i scale old: old < (i + 1) * scale", in);
    t.weights = ops_formula(g,
                            "i scale old: low = i * scale; high = (i + 1) * scale; (old < low"
                            " ? (old + 1 > high ? scale : old + 1 - low)"
                            " : old + 1 > high ? high - old : 1) / scale",
                            in);
    return t;
}

/* Scaling and translating. */

#define LANCZOS                                                                                    \
    "x r: pi = 3.14159265359; x > r ? 0 : x <= 0.001 ? 1"                                          \
    " : r * sin(pi * x) * sin(pi * x / r) / (pi * pi * x * x)"

typedef struct {
    const char *name;
    double radius;
    const char *formula; /* Of a distance and the radius. */
} filter;

static const filter filters[] = {
    {"lanczos1", 1, LANCZOS},
    {"lanczos3", 3, LANCZOS},
    {"lanczos5", 5, LANCZOS},
    {"gaussian", 1.5, "x r: x >= r ? 0 : exp(-2 * x * x)"},
    {"box", 1, "x: x < 0.5 ? 1 : x == 0.5 ? 0.5 : 0"},
    {"triangle", 1, "x: x < 1 ? 1 - x : 0"},
    {"keyscubic", 2,
     "x: x >= 2 ? 0 : x >= 1 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : (1.5 * x - 2.5) * x * x + 1"},
    {"mitchellcubic", 2,
     "x: x >= 2 ? 0 : x >= 1 ? ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9"
     " : (7 / 6 * x - 2) * x * x + 8 / 9"},
};

static const filter *filter_of(ir_graph *g, const ir_node *n)
{
    const char *name = ir_string(n, "kernel_type", "lanczos3");

    for (int i = 0; i < BASE_COUNT(filters); i++)
        if (strcasecmp(name, filters[i].name) == 0)
            return &filters[i];
    ir_reject(g, n, "there is no kernel_type %s", name);
}

/* A vector with an element for the height and one for the width. */
static const ir_node *need_pair(ir_graph *g, const ir_node *n, const ir_node *x, const char *what)
{
    if (x->shape.rank != 1 || !ops_ask_is(g, x->shape.dim[0], 2))
        ir_reject(g, n, "the %s must have shape [2], not %s", what, ops_shape_text(g, x));
    return ops_reshape(g, x, &(ir_shape){1, {ir_size(g, 2)}});
}

/* By how much the filter is widened. */
static const ir_node *stretch_of(ir_graph *g, const ir_node *n, const ir_node *scale)
{
    return OPS_FORMULA(g, ir_int(n, "antialias", 1) ? "scale: max(1 / scale, 1)" : "scale: 1",
                       scale);
}

/* For each axis the taps of a new pixel, and then for each the readers of an old one. */
const ir_node *ops_lower_filter_spans(ir_graph *g, const ir_node *n)
{
    const ir_node *scale = need_pair(g, n, n->in[0], "scale");
    const ir_node *ok = ops_reduce_all(g, OP_MIN, OPS_FORMULA(g, "scale: scale > 0", scale));
    ops_check(g, ok, "the scale must be positive, but is [{}]", 1, &scale, 2);

    const ir_node *reach = stretch_of(g, n, scale), *spans[2];
    reach = ops_binary(g, OP_MUL, reach, ops_scalar(g, IR_F32, filter_of(g, n)->radius));
    spans[0] = ops_broadcast(g, OPS_FORMULA(g, "reach: 2 * ceil(reach) + 1", reach), &scale->shape);
    spans[1] = OPS_FORMULA(g, "reach scale: ceil(2 * reach * scale)", reach, scale);
    return ops_cast(g,
                    OPS_FORMULA(g, "n: n > 1 ? min(n, 1073741824) : 1", ops_concat(g, 2, spans, 0)),
                    n->dtype);
}

static const sym *span_of(ir_graph *g, const ir_node *n, int which)
{
    return sym_max(ops_read_per_axis(g, n, n->in[4], 4, "the spans").at[which], ir_size(g, 1));
}

static taps filter_taps(ir_graph *g, const ir_node *n, const ops_resizing *r)
{
    enum { SCALE, SHIFT, STRETCH, RADIUS, SIZE, PIXEL, OPERANDS };
    const filter *f = filter_of(g, n);
    const ir_node *in[OPERANDS];

    for (int i = SCALE; i <= SHIFT; i++) {
        in[i] = need_pair(g, n, n->in[2 + i], i == SCALE ? "scale" : "translation");
        in[i] = ops_slice(g, in[i], 0, ir_size(g, r->axis - OPS_HEIGHT), ir_size(g, 1), 1);
    }
    in[STRETCH] = stretch_of(g, n, in[SCALE]);
    in[RADIUS] = ops_scalar(g, IR_F32, f->radius);
    in[SIZE] = ops_size(g, IR_F32, r->from);
    in[PIXEL] = new_pixels(g, r);

    const ir_node *at = ops_formula(
        g, "scale shift stretch r size i: step = 1 / scale; (i + 0.5) * step - step * shift", in);
    const ir_node *is_outside = OPS_FORMULA(g, "at size: at < 0 | at > size", at, in[SIZE]);
    const ir_node *reach = ops_binary(g, OP_MUL, in[RADIUS], in[STRETCH]);
    const ir_node *first =
        OPS_FORMULA(g, "at reach size out: out ? 0 : min(max(ceil(at - reach - 0.5), 0), size - 1)",
                    at, reach, in[SIZE], is_outside);

    taps t = {run_from(g, first, sym_min(span_of(g, n, r->axis - OPS_HEIGHT), r->from))};
    const ir_node *old = ops_cast(g, t.pixels, IR_F32);
    const ir_node *distance = OPS_FORMULA(
        g, "old at stretch: abs((old + 0.5 - at) * (1 / stretch))", old, at, in[STRETCH]);
    t.reads = ops_binary(g, OP_LT, old, in[SIZE]);
    t.weights = OPS_FORMULA(g,
                            "w old at reach reads out: out | old > max(at + reach - 0.5, 0) ? 0"
                            " : reads ? w : 0",
                            OPS_FORMULA(g, f->formula, distance, in[RADIUS]), old, at, reach,
                            t.reads, is_outside);
    t.weights = normalized(g, t.weights);
    return t;
}

/* The ops. */

static bool uses(const ir_node *n, const char *method)
{
    return strcmp(ir_string(n, "method", ""), method) == 0;
}

static taps taps_of(ir_graph *g, const ir_node *n, const ops_resizing *r)
{
    if (uses(n, "cubic"))
        return cubic_taps(g, r);
    if (uses(n, "area"))
        return area_taps(g, r);
    ops_need_inputs(g, n, 5);
    return filter_taps(g, n, r);
}

const ir_node *ops_lower_resample(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 2);

    const ir_node *x = n->in[0];
    const sym *const *to = ops_read_new_size(g, n);
    for (int axis = OPS_HEIGHT; axis <= OPS_WIDTH; axis++) {
        ops_resizing r =
            ops_describe_resizing(g, n, axis, x->shape.dim[axis], to[axis - OPS_HEIGHT]);
        x = apply(g, x, axis, taps_of(g, n, &r));
    }
    return x;
}

const ir_node *ops_lower_resample_grad(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 2);

    const ir_node *dy = n->in[0];
    ops_need_rank(g, n, dy, 4, "the gradient");
    ops_need_rank(g, n, n->in[1], 4, "the original images");

    /* Only the bicubic gradient rejects images without pixels. */
    const sym *const *from =
        uses(n, "cubic") ? ops_original_size(g, n) : &n->in[1]->shape.dim[OPS_HEIGHT];
    ir_shape shape = {4, {dy->shape.dim[0], from[0], from[1], dy->shape.dim[OPS_CHANNELS]}};
    if (ops_ask_empty(g, &shape) || ops_ask_empty(g, &dy->shape))
        return ops_filled(g, n->dtype, 0, &shape);
    for (int axis = OPS_HEIGHT; axis <= OPS_WIDTH; axis++) {
        int which = axis - OPS_HEIGHT;
        ops_resizing r = ops_describe_resizing(g, n, axis, from[which], dy->shape.dim[axis]);
        taps t = taps_of(g, n, &r);
        const sym *readers;

        if (uses(n, "cubic")) {
            readers = sym_ceil_div(sym_times(ops_resizing_steps(g, &r, r.to), 4),
                                   ops_resizing_steps(g, &r, r.from));
        } else {
            readers = span_of(g, n, 2 + which);
            t.reads = OPS_FORMULA(g, "w: w != 0", t.weights);
        }
        dy = apply(g, dy, axis, transposed(g, &r, t, readers));
    }
    return ops_cast(g, dy, n->dtype);
}
