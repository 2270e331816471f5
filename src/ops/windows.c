#include "ops/windows.h"

#include <string.h>

/* Each takes nodes of its own. */
enum { MOST_PHASES = 1 << 12 };

static void need_positive(ir_graph *g, const ir_node *n, int64_t value, const char *what)
{
    if (value < 1 || value > INT32_MAX)
        ir_reject(g, n, "%s must be positive and below 2^31, but is %lld", what, (long long)value);
}

/* A count that is known to be positive, in a form from which algebra can tell. Kernels divide by
 * it, and those quotients cancel only then. */
static const sym *positive(ir_graph *g, const sym *count)
{
    return sym_max(count, ir_size(g, 1));
}

static void pad_to_keep_size(ir_graph *g, ops_sliding_axis *axis, int64_t span)
{
    axis->positions = sym_ceil_div(axis->size, ir_size(g, axis->stride));

    const sym *reach = sym_plus(sym_times(axis->positions, axis->stride), span - axis->stride);
    const sym *total = sym_max(sym_sub(reach, axis->size), ir_size(g, 0));
    axis->before = sym_div(total, ir_size(g, 2));
    axis->after = sym_sub(total, axis->before);
}

void ops_slide(ir_graph *g, const ir_node *n, ops_sliding_axis *axis, const char *padding,
               const int64_t *widths)
{
    bool is_explicit = strcmp(padding, "EXPLICIT") == 0;

    if (axis->taps || !axis->may_lack_taps)
        need_positive(g, n, axis->taps, "a window's size");
    need_positive(g, n, axis->stride, "a stride");
    need_positive(g, n, axis->dilation, "a dilation");
    for (int i = 0; is_explicit && i < 2; i++)
        if (widths[i] < 0 || widths[i] > INT32_MAX)
            ir_reject(g, n, "the padding %lld is not in [0, 2^31)", (long long)widths[i]);

    int64_t span = (axis->taps - 1) * axis->dilation + 1;
    axis->start = 0;
    if (strcmp(padding, "SAME") == 0) {
        pad_to_keep_size(g, axis, span);
    } else if (is_explicit || strcmp(padding, "VALID") == 0) {
        axis->before = ir_size(g, is_explicit ? widths[0] : 0);
        axis->after = ir_size(g, is_explicit ? widths[1] : 0);

        const sym *padded = sym_add(axis->size, sym_add(axis->before, axis->after));
        const sym *room = sym_plus(padded, axis->stride - span);
        /* TensorFlow rounds the count towards zero before it rejects a negative one. */
        if (ops_ask_negative(g, sym_plus(room, axis->stride - 1)))
            ir_reject(g, n, "a window of %lld elements does not fit in %lld", (long long)span,
                      ops_hint(padded));
        axis->positions = sym_div(room, ir_size(g, axis->stride));
    } else {
        ir_reject(g, n, "the padding \"%s\" is unknown", padding);
    }

    bool has_any = sym_ask_le(ir_size(g, 1), axis->positions);
    axis->positions = has_any ? positive(g, axis->positions) : ir_size(g, 0);
}

void ops_isolate_lone_window(ir_graph *g, ops_sliding_axis *axis)
{
    enum { LONG_WINDOW = 7 }; /* In strides. */

    if (axis->dilation > 1 || axis->taps <= axis->stride)
        return;
    if (axis->taps / axis->stride >= LONG_WINDOW ? ops_ask_is(g, axis->positions, 1)
                                                 : sym_is(axis->positions, 1))
        axis->stride = axis->taps;
}

const ir_node *ops_windows(ir_graph *g, const ir_node *x, const ops_sliding *sliding,
                           const ir_node *value)
{
    int rank = sliding->rank;
    int64_t perm[IR_MAX_RANK] = {0};

    value = value ? value : ops_scalar(g, x->dtype, 0);
    for (int i = 0; i < rank; i++)
        x = ops_pad_axis(g, x, 1 + i, sliding->axis[i].before, sliding->axis[i].after, value);
    for (int i = 0; i < rank; i++) {
        const ops_sliding_axis *axis = &sliding->axis[i];
        x = ops_window(g, x, 1 + 2 * i, ir_size(g, axis->start), axis->positions, axis->stride,
                       axis->taps, axis->dilation);
        perm[1 + i] = 1 + 2 * i;
        perm[1 + rank + i] = 2 + 2 * i;
    }
    perm[1 + 2 * rank] = 1 + 2 * rank;
    return ops_transpose(g, x, perm);
}

typedef struct {
    ir_graph *g;
    const ops_sliding *sliding;
    ops_phase_maker *make;
    const void *state;
    ir_dtype dtype;
    ir_shape shape; /* Of one phase. */
    ops_phase phase;
} joiner;

/* The padding before an axis, as far as the phases allow for it. If only a run knows it, they cover
 * the padding too, so that their taps do not depend on it. */
static int64_t known_padding(const ops_sliding_axis *axis)
{
    return sym_is_const(axis->before) ? axis->before->low : 0;
}

static const sym *covered_padding(const ops_sliding_axis *axis)
{
    return sym_plus(axis->before, -known_padding(axis));
}

/* The position that holds element `first` as that tap, if the stride divides the result. */
static int64_t scaled_position(const ops_sliding_axis *axis, int64_t first, int64_t tap)
{
    return first + known_padding(axis) - tap * axis->dilation;
}

/* What all phases of an axis share, so that they read one padded tensor. */
static ops_sliding_axis covering_axis(ir_graph *g, const ops_sliding_axis *axis)
{
    const sym *stride = ir_size(g, axis->stride), *zero = ir_size(g, 0);
    const sym *count = sym_ceil_div(sym_add(axis->size, covered_padding(axis)), stride);
    const sym *least = sym_ceil_div(ir_size(g, scaled_position(axis, 0, axis->taps - 1)), stride);
    const sym *most = sym_div(ir_size(g, scaled_position(axis, axis->stride - 1, 0)), stride);

    return (ops_sliding_axis){.size = axis->positions,
                              .stride = 1,
                              .before = sym_max(sym_times(least, -1), zero),
                              .after =
                                  sym_max(sym_sub(sym_add(count, most), axis->positions), zero),
                              .positions = positive(g, count)};
}

/* Sets axis i of the phase to the elements from `first` on. False if no tap reaches them. */
static bool find_taps(joiner *j, int i, int64_t first)
{
    const ops_sliding_axis *axis = &j->sliding->axis[i];
    ops_sliding_axis *covering = &j->phase.covering.axis[i];
    int64_t tap = axis->taps - 1, step = 1;

    /* The remainders repeat after a stride. */
    while (scaled_position(axis, first, tap) % axis->stride)
        if (--tap < 0 || axis->taps - tap > axis->stride)
            return false;
    while (step * axis->dilation % axis->stride)
        step++;
    j->phase.first_tap[i] = tap;
    j->phase.tap_step[i] = -step;
    ERROR_ASSERT(covering->before);
    covering->taps = tap / step + 1;
    covering->dilation = step * axis->dilation / axis->stride;
    covering->start = covering->before->low + scaled_position(axis, first, tap) / axis->stride;
    return true;
}

/* The phases of the axes from i on, interleaved; the earlier axes have the current phase. */
static const ir_node *join_from(joiner *j, int i)
{
    ir_graph *g = j->g;

    if (i == j->sliding->rank)
        return j->make(g, &j->phase, j->state);

    int64_t stride = j->sliding->axis[i].stride;
    ir_shape blank = j->shape;
    ir_nodes parts = {0};

    for (int later = i + 1; later < j->sliding->rank; later++)
        blank.dim[1 + later] = sym_times(blank.dim[1 + later], j->sliding->axis[later].stride);
    for (int64_t first = 0; first < stride; first++) {
        const ir_node *part =
            find_taps(j, i, first) ? join_from(j, i + 1) : ops_filled(g, j->dtype, 0, &blank);
        part = ops_insert_axis(g, part, 2 + i);
        VEC_PUSH(g->context->scratch, &parts, part);
    }
    return ops_merge_axes(g, ops_concat(g, parts.count, parts.at, 2 + i), 1 + i, 3 + i);
}

const ir_node *ops_join_phases(ir_graph *g, const ops_sliding *sliding, const ir_shape *shape,
                               ir_dtype dtype, ops_phase_maker *make, const void *state)
{
    joiner j = {g, sliding, make, state, dtype, *shape, .phase.covering.rank = sliding->rank};
    int64_t phases = 1;

    for (int i = 0; i < sliding->rank; i++) {
        phases *= sliding->axis[i].stride;
        if (phases > MOST_PHASES)
            ir_unsupported(g, NULL, "the product of its strides is over %d", MOST_PHASES);
        j.phase.covering.axis[i] = covering_axis(g, &sliding->axis[i]);
        j.shape.dim[1 + i] = j.phase.covering.axis[i].positions;
    }

    const ir_node *x = join_from(&j, 0);
    for (int i = 0; i < sliding->rank; i++)
        x = ops_slice(g, x, 1 + i, covered_padding(&sliding->axis[i]), shape->dim[1 + i], 1);
    return x;
}
