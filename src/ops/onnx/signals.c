/* ONNX's signal ops. They compute in f64. A complex tensor has a last axis of size 2. */
#include "ops/onnx/common.h"

#include <math.h>

/* A transform of N points takes N^2 products, unless it is split in two. */
enum { LONGEST_UNSPLIT = 64, LONGEST_PRIME = 4096 };

/* e^(sign 2 pi i k / length) for each k, by way of a table of the roots. */
static const ir_node *root_part(ir_graph *g, const ir_node *k, const sym *length, int sign,
                                int part)
{
    const ir_node *roots = OPS_MIXED(
        g, part ? "k turn length: sin(k * turn / length)" : "k turn length: cos(k * turn / length)",
        {ops_positions(g, IR_F64, length, 0)}, {.number = sign * 2 * M_PI}, {.size = length});

    return ops_gather(g, roots, OPS_MIXED(g, "k length: mod(k, length)", {k}, {.size = length}), 0,
                      0);
}

static const ir_node *times_table(ir_graph *g, const sym *rows, const sym *columns)
{
    const ir_node *row = ops_positions(g, IR_I64, rows, 1);

    return ops_binary(g, OP_MUL, row, ops_positions(g, IR_I64, columns, 0));
}

typedef struct {
    const ir_node *part[2];
} complex_pair;

/* x times the roots that `powers` names: as matrices, or element by element. */
static complex_pair turned(ir_graph *g, complex_pair x, const ir_node *powers, const sym *length,
                           int sign, bool as_matrices)
{
    const ir_node *products[4];

    for (int i = 0; i < 4; i++) {
        const ir_node *roots = root_part(g, powers, length, sign, i % 2);
        products[i] = as_matrices ? ops_multiply(g, x.part[i / 2], roots, false)
                                  : ops_binary(g, OP_MUL, x.part[i / 2], roots);
    }
    x.part[0] = ops_binary(g, OP_SUB, products[0], products[3]);
    x.part[1] = ops_binary(g, OP_ADD, products[1], products[2]);
    return x;
}

static complex_pair swapped(ir_graph *g, complex_pair x, const ir_shape *before,
                            const ir_shape *after)
{
    for (int i = 0; i < 2; i++)
        x.part[i] =
            ops_reshape(g, ops_move_axis(g, ops_reshape(g, x.part[i], before), 1, 2), after);
    return x;
}

/* Of each row of a matrix. A length of a * b is b transforms of a points, a twist, and a of b. */
static complex_pair transform_rows(ir_graph *g, complex_pair x, int64_t length, int sign)
{
    const sym *rows = x.part[0]->shape.dim[0], *whole = ir_size(g, length);
    int64_t factor = length > LONGEST_UNSPLIT ? (int64_t)sqrt((double)length) : 1;

    while (length % factor)
        factor--;
    if (factor == 1 && length > LONGEST_PRIME)
        ir_unsupported(g, NULL, "the engine lacks transforms with a prime factor over %d",
                       LONGEST_PRIME);
    if (factor == 1)
        return turned(g, x, times_table(g, whole, whole), whole, sign, true);

    const sym *a = ir_size(g, factor), *b = ir_size(g, length / factor);
    ir_shape by_a = {3, {rows, a, b}}, by_b = {3, {rows, b, a}};
    x = transform_rows(g, swapped(g, x, &by_a, &(ir_shape){2, {sym_mul(rows, b), a}}), factor,
                       sign);
    x = turned(g, swapped(g, x, &by_b, &by_a), times_table(g, a, b), whole, sign, false);
    for (int i = 0; i < 2; i++)
        x.part[i] = ops_merge_axes(g, x.part[i], 0, 2);
    return swapped(g, transform_rows(g, x, length / factor, sign), &by_a,
                   &(ir_shape){2, {rows, whole}});
}

static const ir_node *with_length(ir_graph *g, const ir_node *x, int axis, const sym *length)
{
    const ir_node *zero = ops_scalar(g, x->dtype, 0);
    const sym *growth = sym_sub(length, x->shape.dim[axis]);

    return ops_resize_axis(g, x, axis, ir_size(g, 0), growth, zero);
}

/* Along the last axis but one of x, which is real or complex. The first `kept` results. */
static const ir_node *transform(ir_graph *g, const ir_node *n, const ir_node *x, const sym *length,
                                const sym *kept, int sign)
{
    int last = x->shape.rank - 1;
    int64_t points = sym_ask_value(length);
    complex_pair y;

    if (points < 1 || points > INT32_MAX || !sym_ask_le(x->shape.dim[last], ir_size(g, 2)))
        ir_reject(g, n, "it cannot transform %lld points of shape %s", (long long)points,
                  ops_shape_text(g, x));
    x = with_length(g, ops_cast(g, x, IR_F64), last - 1, length);
    x = with_length(g, x, last, ir_size(g, 2));

    ir_shape shape = x->shape, rows = {2, {ir_product(g, &shape, 0, last - 1), ir_size(g, points)}};
    for (int i = 0; i < 2; i++)
        y.part[i] = ops_reshape(g, ops_at(g, x, last, i), &rows);
    y = transform_rows(g, y, points, sign);
    shape.dim[last] = ir_size(g, 1);
    for (int i = 0; i < 2; i++)
        y.part[i] = with_length(g, ops_reshape(g, y.part[i], &shape), last - 1, kept);
    return ops_concat(g, 2, y.part, last);
}

static const sym *one_side(ir_graph *g, const sym *length)
{
    return sym_plus(sym_div(length, ir_size(g, 2)), 1);
}

const ir_node *ops_lower_fourier(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_cast(g, n->in[0], IR_F64), *given = ops_operand(n, 1),
                  *named = ops_operand(n, 2);
    bool inverts = ir_int(n, "inverse", 0), is_half = ir_int(n, "onesided", 0);
    int last = x->shape.rank - 1;
    int axis = named ? ops_read_axis(g, n, named, last + 1)
                     : ops_need_axis(g, n, ir_int(n, "opset", 0) < 20 ? 1 : -2, last + 1);

    if (axis == last)
        ir_reject(g, n, "the last axis holds real and imaginary parts, and cannot be transformed");

    const sym *length = x->shape.dim[axis];
    length = inverts && is_half ? sym_times(sym_plus(length, -1), 2) : length;
    length = given ? ops_read_one(g, n, given, "dft_length") : length;
    x = ops_move_axis(g, x, axis, last - 1);

    /* The half of a spectrum that is left out would add as much to the real part again. */
    if (inverts && is_half) {
        x = with_length(g, x, last - 1, one_side(g, length));
        x = OPS_MIXED(g, "x k length: k == 0 | 2 * k == length ? x : 2 * x", {x},
                      {ops_positions(g, IR_F64, x->shape.dim[last - 1], 1)}, {.size = length});
    }
    x = transform(g, n, x, length, is_half && !inverts ? one_side(g, length) : length,
                  inverts ? 1 : -1);
    if (inverts)
        x = OPS_MIXED(g, "x length: x / length",
                      {with_length(g, x, last, ir_size(g, is_half ? 1 : 2))}, {.size = length});
    return ops_move_axis(g, ops_cast(g, x, n->dtype), last - 1, axis);
}

const ir_node *ops_lower_short_fourier(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_cast(g, n->in[0], IR_F64), *window = ops_operand(n, 2),
                  *given = ops_operand(n, 3);

    x = x->shape.rank == 2 ? ops_extend(g, x, 3) : x;
    ops_need_rank(g, n, x, 3, "the signal");
    if (window)
        ops_need_rank(g, n, window, 1, "the window");

    const sym *length = given    ? ops_read_one(g, n, given, "frame_length")
                        : window ? window->shape.dim[0]
                                 : x->shape.dim[1];
    int64_t step = sym_ask_value(ops_read_one(g, n, ops_need_operand(g, n, 1), "frame_step"));
    ops_sliding_axis frames = {x->shape.dim[1], sym_ask_value(length), step, 1};
    ops_slide(g, n, &frames, "VALID", NULL);
    x = ops_window(g, x, 1, ir_size(g, 0), frames.positions, step, frames.taps, 1);
    if (window) {
        ops_need_shape(g, n, window, &(ir_shape){1, {length}}, "the window");
        x = OPS_FORMULA(g, "x w: x * cast(w)", x, ops_extend(g, window, 2));
    }
    return ops_cast(
        g, transform(g, n, x, length, ir_int(n, "onesided", 1) ? one_side(g, length) : length, -1),
        n->dtype);
}

static const sym *read_size(ir_graph *g, const ir_node *n, int input, const char *what)
{
    const sym *size = ops_read_one(g, n, n->in[input], what);

    if (ops_ask_negative(g, size))
        ir_reject(g, n, "%s cannot be %lld", what, ops_hint(size));
    return size;
}

const ir_node *ops_lower_cosine_window(ir_graph *g, const ir_node *n)
{
    bool is_old = ir_int(n, "opset", 0) < 29;
    const double terms[][3] = {{0.5, 0.5},
                               {ir_float(n, "alpha", is_old ? 25.0 / 46 : 0.54),
                                ir_float(n, "beta", is_old ? 21.0 / 46 : 0.46)},
                               {0.42, 0.5, 0.08}};
    const double *k = terms[ops_choice(g, n, "kind", "hann hamming blackman")];
    const sym *size = read_size(g, n, 0, "size");
    const ir_node *x =
        OPS_MIXED(g, "i turn period a b c: t = i * turn / period; a - b * cos(t) + c * cos(2 * t)",
                  {ops_positions(g, IR_F64, size, 0)}, {.number = 2 * M_PI},
                  {.size = sym_plus(size, ir_int(n, "periodic", 1) ? 0 : -1)}, {.number = k[0]},
                  {.number = k[1]}, {.number = k[2]});

    return ops_cast(g, x, n->dtype);
}

/* Triangles between edges that lie evenly on the mel scale, rounded down to whole bins. */
const ir_node *ops_lower_mel_weights(ir_graph *g, const ir_node *n)
{
    const sym *count = read_size(g, n, 0, "num_mel_bins"),
              *length = read_size(g, n, 1, "dft_length");
    const ir_node *given[5], *in[4];

    for (int i = 2; i < 5; i++)
        given[i] = ops_cast(g, ops_as_scalar(g, n, n->in[i], "a frequency"), IR_F64);

    const ir_node *edges =
        OPS_MIXED(g,
                  "i count length rate low high: low = log1p(low / 700); step = (log1p(high / 700) "
                  "- low) / (count + 2);"
                  "floor((length + 1) * 700 * expm1(low + i * step) / rate)",
                  {ops_positions(g, IR_F64, sym_plus(count, 2), 0)}, {.size = count},
                  {.size = length}, {given[2]}, {given[3]}, {given[4]});
    for (int i = 0; i < 3; i++)
        in[1 + i] = ops_slice(g, edges, 0, ir_size(g, i), count, 1);
    in[0] = ops_positions(g, IR_F64, one_side(g, length), 1);
    return ops_cast(g,
                    ops_formula(g,
                                "k a b c: k == b ? 1 : k > a & k < b ? (k - a) / (b - a) : k > b & "
                                "k < c ? (c - k) / (c - b) : 0",
                                in),
                    n->dtype);
}
