/* ONNX's Resize: along one axis at a time, each output is a weighted sum of a run of inputs. The
 * places are computed in f64, which decides ties as the specification's formulas do. */
#include "ops/onnx/common.h"

#include <math.h>
#include <string.h>

enum { ROI = 1, SCALES, SIZES };

typedef enum { NEAREST, LINEAR, CUBIC } interpolation;
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP };

typedef struct {
    const sym *from, *to;
    const sym *over, *under;    /* The scale is their quotient. */
    const ir_node *start, *end; /* Of the region, as f64 scalars. */
} stretch;

const ir_node *ops_tap_weight(ir_graph *g, const ir_node *distance, bool is_cubic, double a)
{
    const char *formula = is_cubic ? "d a: d = abs(d); d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1"
                                     " : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0"
                                   : "d a: max(1 - abs(d), 0)";

    return OPS_MIXED(g, formula, {distance}, {.number = a});
}

static int transformation(ir_graph *g, const ir_node *n)
{
    return ops_choice(g, n, "coordinate_transformation_mode",
                      "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                      "tf_half_pixel_for_nn tf_crop_and_resize");
}

/* Where each output lies among the inputs. */
static const ir_node *source_places(ir_graph *g, const ir_node *n, const stretch *s)
{
#define NAMES "i from to over under start end: k = over / under; "
    static const char *const formulas[] = {
        [HALF_PIXEL] = NAMES "(i + 0.5) / k - 0.5",
        [SYMMETRIC] = NAMES "from / 2 * (1 - to / (k * from)) + (i + 0.5) / k - 0.5",
        [PYTORCH] = NAMES "to == 1 ? i : (i + 0.5) / k - 0.5",
        [CORNERS] = NAMES "to == 1 ? i : i * (from - 1) / (to - 1)",
        [ASYMMETRIC] = NAMES "i / k",
        [TF_HALF_PIXEL] = NAMES "(i + 0.5) / k",
        [CROP] = NAMES "(to == 1 ? i + 0.5 : i) * (end - start) * (from - 1) / max(to - 1, 1) + "
                       "start * (from - 1)",
    };
#undef NAMES

    return OPS_MIXED(g, formulas[transformation(g, n)], {ops_positions(g, IR_F64, s->to, 0)},
                     {.size = s->from}, {.size = s->to}, {.size = s->over}, {.size = s->under},
                     {s->start}, {s->end, .number = 1});
}

static const ir_node *nearest(ir_graph *g, const ir_node *n, const ir_node *x, int axis,
                              const stretch *s, const ir_node *places)
{
    static const char *const roundings[] = {"x k: ceil(x - 0.5)", "x k: floor(x + 0.5)",
                                            "x k: floor(x)", "x k: ceil(x)",
                                            "x k: k < 0 ? ceil(x) : floor(x)"};
    int mode = ops_choice(g, n, "nearest_mode",
                          "round_prefer_floor round_prefer_ceil floor ceil by_scale");

    places = OPS_MIXED(g, roundings[mode], {places}, {.size = sym_sub(s->over, s->under)});
    return ops_gather(g, x, ops_cast(g, places, IR_I32), axis, 0);
}

static const ir_node *interpolate(ir_graph *g, const ir_node *n, const ir_node *x, int axis,
                                  const stretch *s, const ir_node *places, bool is_cubic)
{
    enum { MOST_UNROLLED = 4 };
    bool widens = ir_int(n, "antialias", 0) && !sym_ask_le(s->under, s->over);
    const sym *one = ir_size(g, 1), *over = widens ? s->over : one,
              *under = widens ? s->under : one;
    const sym *reach = sym_ceil_div(sym_times(under, is_cubic ? 2 : 1), over),
              *count = sym_times(reach, 2);
    const ir_node *tap = ops_positions(g, IR_F64, count, 1);

    /* These are [taps, outputs]. */
    const ir_node *at =
        OPS_MIXED(g, "x tap reach: floor(x) + tap + 1 - reach", {places}, {tap}, {.size = reach});
    const ir_node *w = OPS_MIXED(g, "at x over under: (at - x) * (over / under)", {at}, {places},
                                 {.size = over}, {.size = under});
    w = ops_tap_weight(g, w, is_cubic, ir_float(n, "cubic_coeff_a", -0.75));
    if (ir_int(n, "exclude_outside", 0))
        w = OPS_MIXED(g, "w at size: at >= 0 & at < size ? w : 0", {w}, {at}, {.size = s->from});
    if (widens || ir_int(n, "exclude_outside", 0))
        w = OPS_FORMULA(g, "w sum: sum == 0 ? w : w / sum", w, ops_reduce(g, OP_ADD, w, 1));
    w = ops_extend(g, ops_cast(g, w, x->dtype), x->shape.rank - axis + 1);
    at = ops_cast(g, at, IR_I32);
    if (count->high > MOST_UNROLLED) {
        x = ops_binary(g, OP_MUL, ops_gather(g, x, at, axis, 0), w);
        return ops_drop_axes(g, ops_reduce(g, OP_ADD, x, 1U << axis), 1U << axis);
    }

    const ir_node *sum = NULL;
    for (int64_t t = 0, taps = sym_ask_value(count); t < taps; t++) {
        const ir_node *term = ops_gather(g, x, ops_at(g, at, 0, t), axis, 0);
        term = ops_binary(g, OP_MUL, term, ops_at(g, w, 0, t));
        sum = sum ? ops_binary(g, OP_ADD, sum, term) : term;
    }
    return sum;
}

static const ir_node *resize_axis(ir_graph *g, const ir_node *n, const ir_node *x, int axis,
                                  const stretch *s, interpolation mode)
{
    ir_shape shape = x->shape;

    shape.dim[axis] = s->to;
    if (ops_ask_is(g, s->to, 0))
        return ops_filled(g, x->dtype, 0, &shape);
    if (ops_ask_is(g, s->from, 0))
        ir_reject(g, n, "it cannot resize an empty axis to %lld", ops_hint(s->to));

    const ir_node *places = source_places(g, n, s);
    x = mode == NEAREST ? nearest(g, n, x, axis, s, places)
                        : interpolate(g, n, x, axis, s, places, mode == CUBIC);
    if (transformation(g, n) != CROP)
        return x;
    places = OPS_MIXED(g, "x size: x < 0 | x > size - 1", {places}, {.size = s->from});
    return OPS_MIXED(g, "x outside fill: outside ? fill : x", {x},
                     {ops_extend(g, places, shape.rank - axis)},
                     {.number = ir_float(n, "extrapolation_value", 0)});
}

/* The scale as a fraction. One that fills its float stands for a real number that was rounded, as
 * 0.7 was, so the size is taken from the upper end of what rounds to it: 10 becomes 7, not 6. */
static void scale_by(ir_graph *g, const ir_node *n, stretch *s, int64_t bits)
{
    enum { PLACES = 40, ROUND_NUMBER = 12 };
    int32_t word = (int32_t)bits;
    float scale;
    int exponent;

    memcpy(&scale, &word, sizeof scale);
    if (!(scale >= 0x1p-15F && scale <= 0x1p15F))
        ir_reject(g, n, "a scale must lie between 2^-15 and 2^15, but is %g", (double)scale);

    int64_t over = (int64_t)ldexp(scale, PLACES), under = INT64_C(1) << PLACES;
    frexpf(scale, &exponent);

    int64_t slack = word & ((1 << ROUND_NUMBER) - 1) ? INT64_C(1) << (PLACES + exponent - 25) : 0;
    int common = __builtin_ctzll((uint64_t)(over | under | slack));
    s->over = ir_size(g, over >> common);
    s->under = ir_size(g, under >> common);
    s->to = sym_div(sym_times(s->from, (over + slack) >> common), s->under);
}

/* All axes take the least or the largest of their scales, and sizes round half up. */
static void keep_aspect(ir_graph *g, stretch *const *all, int count, bool is_least)
{
    const sym *over = all[0]->over, *under = all[0]->under;

    for (int i = 1; i < count; i++) {
        const sym *own = sym_mul(all[i]->over, under);
        if (sym_ask_le(own, sym_mul(over, all[i]->under)) == is_least) {
            over = all[i]->over;
            under = all[i]->under;
        }
    }
    for (int i = 0; i < count; i++) {
        const sym *doubled = sym_add(sym_times(sym_mul(all[i]->from, over), 2), under);
        all[i]->to = sym_div(doubled, sym_times(under, 2));
        all[i]->over = over;
        all[i]->under = under;
    }
}

static bool is_given(ir_graph *g, const ir_node *x)
{
    return x && !ops_ask_is(g, ir_count(g, x), 0);
}

static void find_stretches(ir_graph *g, const ir_node *n, stretch *stretches)
{
    const ir_shape *shape = &n->in[0]->shape;
    const ir_attr *axes = ir_find_attr(n, "axes");
    int count = axes && axes->count ? axes->count : shape->rank;
    bool by_sizes = is_given(g, ops_operand(n, SIZES));
    const ir_node *roi = transformation(g, n) == CROP ? ops_need_operand(g, n, ROI) : NULL;
    stretch *named[IR_MAX_RANK];

    if (count < 1 || count > shape->rank || by_sizes == is_given(g, ops_operand(n, SCALES)))
        ir_reject(g, n, "it needs either scales or sizes, for axes of shape %s",
                  ir_shape_text(g, shape));
    if (roi)
        ops_need_shape(g, n, roi, &(ir_shape){1, {ir_size(g, 2L * count)}}, "roi");

    ops_values given = ops_read_per_axis(g, n, ops_operand(n, by_sizes ? SIZES : SCALES), count,
                                         by_sizes ? "sizes" : "scales");
    for (int i = 0; i < count; i++) {
        int axis = ops_need_axis(g, n, ops_listed(g, n, "axes", count, i, i), shape->rank);
        stretch *s = named[i] = &stretches[axis];
        *s = (stretch){shape->dim[axis], given.at[i], given.at[i], shape->dim[axis]};
        if (!by_sizes)
            scale_by(g, n, s, sym_ask_value(given.at[i]));
        else if (ops_ask_negative(g, s->to))
            ir_reject(g, n, "a size cannot be %lld", ops_hint(s->to));
        s->start = roi ? ops_cast(g, ops_at(g, roi, 0, i), IR_F64) : NULL;
        s->end = roi ? ops_cast(g, ops_at(g, roi, 0, count + i), IR_F64) : NULL;
    }

    int policy = ops_choice(g, n, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (by_sizes && policy)
        keep_aspect(g, named, count, policy == 1);
}

/* Only the batch and the channels are guarded to stay: other sizes may pass through equality. */
static bool stays(const stretch *s, int axis)
{
    if (!s->from || s->start)
        return !s->from;
    return s->over == s->under ||
           (axis < 2 && s->over->hint == s->under->hint && sym_ask_eq(s->over, s->under));
}

const ir_node *ops_lower_rescale(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    int choice = ops_choice(g, n, "mode", "nearest linear cubic bilinear"), rank = x->shape.rank;
    interpolation mode = choice > CUBIC ? LINEAR : (interpolation)choice;
    stretch stretches[IR_MAX_RANK] = {0};

    find_stretches(g, n, stretches);

    bool is_image = rank > 2 && stays(&stretches[0], 0) && stays(&stretches[1], 1);
    x = is_image ? ops_image_in(g, x) : x;
    if (mode != NEAREST)
        x = ops_cast(g, x, x->dtype == IR_F32 || ir_dtype_size(x->dtype) <= 2 ? IR_F32 : IR_F64);
    for (int axis = rank - 1; axis >= 0; axis--)
        if (!stays(&stretches[axis], axis))
            x = resize_axis(g, n, x, axis - is_image, &stretches[axis], mode);
    if (mode != NEAREST && !ir_is_float(n->dtype))
        x = ops_unary(g, OP_ROUND, x);
    x = ops_cast(g, x, n->dtype);
    return is_image ? ops_image_out(g, x) : x;
}
