/* ONNX's quantization, and its products of integers. */
#include "ops/onnx/common.h"
#include "ops/symbolic.h"

/* A scale or a zero point: one for all of x, one for each place on the axis, or one for each block
 * along it. The result broadcasts against x. */
static const ir_node *spread(ir_graph *g, const ir_node *n, const ir_node *own, const ir_node *x)
{
    if (own->shape.rank <= 1 && ops_ask_is(g, ir_count(g, own), 1))
        return ops_reshape(g, own, &(ir_shape){0});

    int axis = ops_axis_of(g, n, 1, x->shape.rank);
    const sym *size = x->shape.dim[axis];
    if (!ir_int(n, "block_size", 0)) {
        ops_need_shape(g, n, own, &(ir_shape){1, {size}}, "a scale or zero point");
        return ops_extend(g, own, x->shape.rank - axis);
    }

    int64_t block = ops_positive(g, n, "block_size", 0);
    ir_shape blocks = x->shape;
    blocks.dim[axis] = sym_ceil_div(size, ir_size(g, block));
    ops_need_shape(g, n, own, &blocks, "a scale or zero point");
    return ops_slice(g, ops_repeat_each(g, own, axis, block), axis, ir_size(g, 0), size, 1);
}

/* Rounds to even, adds the zero point if there is one, and saturates. */
static const ir_node *to_integers(ir_graph *g, const ir_node *n, const ir_node *x,
                                  const ir_node *zero)
{
    int64_t bits = ir_int(n, "bits", 0), high = ops_highest(n->dtype) >> (bits ? 8 - bits : 0);

    x = ops_cast(g, x, ir_dtype_size(n->dtype) > 2 ? IR_F64 : ir_accumulator(x->dtype));
    x = OPS_MIXED(g, "x zero low high: min(max(round(x) + zero, low), high)", {x},
                  {zero ? ops_cast(g, zero, x->dtype) : NULL},
                  {.number = ir_is_unsigned(n->dtype) ? 0 : -(double)high - 1},
                  {.number = (double)high});
    return ops_cast(g, x, n->dtype);
}

const ir_node *ops_lower_quantize(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_need_operand(g, n, 0), *zero = ops_operand(n, 2);
    const ir_node *scale = spread(g, n, ops_need_operand(g, n, 1), x);
    const ir_attr *asked = ir_find_attr(n, "divide_in");
    ir_dtype dtype = asked ? asked->dtype : scale->dtype;

    zero = zero ? spread(g, n, zero, x) : NULL;
    x = ops_cast(g, x, ir_is_float(dtype) ? dtype : IR_F64);
    return to_integers(g, n, OPS_FORMULA(g, "x scale: x / cast(scale)", x, scale), zero);
}

const ir_node *ops_lower_dequantize(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_cast(g, ops_need_operand(g, n, 0), IR_I32), *zero = ops_operand(n, 2);
    const ir_node *scale = spread(g, n, ops_need_operand(g, n, 1), x);

    if (zero)
        x = OPS_FORMULA(g, "x zero: x - cast(zero)", x, spread(g, n, zero, x));
    x = ops_cast(g, x, ir_accumulator(n->dtype));
    return ops_cast(g, OPS_FORMULA(g, "x scale: x * cast(scale)", x, scale), n->dtype);
}

const ir_node *ops_lower_quantize_range(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]);
    const ir_node *low = OPS_FORMULA(g, "x: min(x, 0)", ops_reduce_all(g, OP_MIN, x));
    const ir_node *scale =
        OPS_FORMULA(g, "high low: span = max(high, 0) - low; span == 0 ? 1 : span / 255",
                    ops_reduce_all(g, OP_MAX, x), low);
    const ir_node *zero =
        OPS_FORMULA(g, "low scale: round(min(max(0 - low / scale, 0), 255))", low, scale);

    switch (ir_int(n, "result", 0)) {
    case 0: return to_integers(g, n, ops_binary(g, OP_DIV, x, scale), zero);
    case 1: return ops_cast(g, scale, n->dtype);
    default: return ops_cast(g, zero, n->dtype);
    }
}

/* Where the integer ops have their inputs: without scales, and with them. */
enum { A_SCALE = 1, B_SCALE = 4, Y_SCALE = 6, Y_ZERO, BIAS };
static const struct {
    int value, zero;
} places[2][2] = {{{0, 2}, {1, 3}}, {{0, 2}, {3, 5}}};

/* A vector with an element for each place on an axis, which has `trailing` more after it. */
static const ir_node *along(ir_graph *g, const ir_node *own, int trailing)
{
    return own->shape.rank == 1 ? ops_extend(g, own, 1 + trailing) : own;
}

static const ir_node *value_of(ir_graph *g, const ir_node *n, int side)
{
    return ops_need_operand(g, n, places[ir_int(n, "scaled", 0) != 0][side].value);
}

static const ir_node *zero_of(const ir_node *n, int side)
{
    return ops_operand(n, places[ir_int(n, "scaled", 0) != 0][side].zero);
}

/* The left or the right operand as i32, less its zero point. */
static const ir_node *centered(ir_graph *g, const ir_node *n, int side, int trailing)
{
    const ir_node *x = ops_cast(g, value_of(g, n, side), IR_I32);
    const ir_node *zero = zero_of(n, side);

    if (!zero)
        return x;
    zero = along(g, ops_cast(g, zero, IR_I32), x->shape.rank > 1 ? trailing : 0);
    return ops_binary(g, OP_SUB, x, ops_fit(g, n, zero, &x->shape, "a zero point"));
}

/* The left operand's scale may be one for each row of the sums, and the right's for each column. */
static const ir_node *requantized(ir_graph *g, const ir_node *n, const ir_node *sums)
{
    if (!ir_int(n, "scaled", 0))
        return sums;

    const ir_node *scales[3] = {along(g, ops_need_operand(g, n, A_SCALE), sums->shape.rank > 1)};
    scales[1] = ops_need_operand(g, n, B_SCALE);
    scales[2] = ops_need_operand(g, n, Y_SCALE);

    const ir_node *factor = ops_formula(g, "a b y: a * cast(b) / cast(y)", scales);
    factor = ops_fit(g, n, ops_cast(g, factor, IR_F64), &sums->shape, "a scale");
    return to_integers(g, n, OPS_FORMULA(g, "k sums: k * cast(sums)", factor, sums),
                       ops_as_scalar(g, n, ops_need_operand(g, n, Y_ZERO), "y_zero_point"));
}

static bool is_of_bytes(ir_graph *g, const ir_node *n, int side)
{
    const ir_node *x = value_of(g, n, side), *zero = zero_of(n, side);

    return ir_dtype_size(x->dtype) == 1 && (!zero || zero->dtype == x->dtype);
}

/* Centered bytes are at most 255, so f32 sums 256 of their products exactly, and its GEMM is the
 * fast one. Returns the length of such runs, if it divides the inner size well; or else 0. */
static int64_t exact_run(ir_graph *g, const ir_node *n, const ir_node *a, const ir_node *b)
{
    enum { SHORTEST = 32, LONGEST = 256 };

    if (a->shape.rank < 1 || b->shape.rank != 2 || !sym_is_const(b->shape.dim[0]) ||
        a->shape.dim[a->shape.rank - 1] != b->shape.dim[0] || !is_of_bytes(g, n, 0) ||
        !is_of_bytes(g, n, 1))
        return 0;

    int64_t inner = b->shape.dim[0]->low, run = inner < LONGEST ? inner : LONGEST;
    while (run && inner % run)
        run--;
    return run >= SHORTEST ? run : 0;
}

const ir_node *ops_lower_integer_product(ir_graph *g, const ir_node *n)
{
    const ir_node *a = centered(g, n, 0, 1), *b = centered(g, n, 1, 0);
    int64_t run = exact_run(g, n, a, b);

    if (!run)
        return requantized(g, n, ops_multiply(g, a, b, false));

    const sym *runs = ir_size(g, b->shape.dim[0]->low / run);
    ir_shape shape = a->shape;
    shape.dim[shape.rank - 1] = b->shape.dim[1];
    a = ops_merge_axes(g, ops_cast(g, a, IR_F32), 0, shape.rank - 1);
    a = ops_move_axis(g, ops_split_axis(g, n, a, 1, runs), 1, 0);
    b = ops_split_axis(g, n, ops_cast(g, b, IR_F32), 0, runs);

    const ir_node *sums = ops_reduce(g, OP_ADD, ops_cast(g, ops_contract(g, a, b), IR_I32), 1);
    return requantized(g, n, ops_reshape(g, sums, &shape));
}

const ir_node *ops_lower_integer_conv(ir_graph *g, const ir_node *n)
{
    const ir_node *x = centered(g, n, 0, 0);
    const ir_node *sums =
        ops_onnx_convolve(g, n, x, centered(g, n, 1, value_of(g, n, 1)->shape.rank - 1));

    return ops_image_out(g, requantized(g, n, ops_add_bias(g, n, sums, ops_operand(n, BIAS))));
}
