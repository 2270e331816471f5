/* Elementwise composites other than activations. */
#include "ops/lower.h"

#include <math.h>

/* Up to here comparing with every boundary is cheaper than a search, which gathers. */
enum { FEW_BOUNDARIES = 8 };

static ops_id named_primitive(ir_graph *g, const ir_node *n)
{
    const char *name = ir_need_attr(n, "op", IR_ATTR_STRING)->string;
    const ir_op *op = ops_find(name);
    if (!op || !(op->traits & OP_MAP) || op->inputs != 2)
        ir_reject(g, n, "'%s' is not an elementwise primitive of two operands", name);
    return (ops_id)op->id;
}

static const ir_node *checked_binary(ir_graph *g, const ir_node *n, ops_id op)
{
    const ir_node *a = n->in[0], *b = n->in[1];
    const ir_node *result = ops_binary(g, op, a, b);
    bool divides = op == OP_DIV || op == OP_MOD || op == OP_FLOOR_DIV || op == OP_FLOOR_MOD;
    if (!ir_is_integer(b->dtype) || (!divides && op != OP_POW))
        return result;
    const ir_node *fine = OPS_FORMULA(g, divides ? "b: b != 0" : "b: b >= 0", b);
    const ir_node *ok = ops_reduce_all(g, OP_MIN, fine);
    sw_status status = ir_int(n, "unclassified", 0) ? ERROR_UNCLASSIFIED : SW_INVALID_ARGUMENT;
    ops_check_as(g, status, ops_unless_empty(g, ok, ir_count(g, result)),
                 divides ? "Integer division by zero"
                         : "Integers to negative integer powers are not allowed",
                 0, NULL, 0);
    return result;
}

const ir_node *ops_lower_binary(ir_graph *g, const ir_node *n)
{
    return checked_binary(g, n, named_primitive(g, n));
}

/* Adds guards only if the answer is yes; otherwise broadcasting adds its own. */
static bool shapes_clash(ir_graph *g, const ir_shape *a, const ir_shape *b)
{
    for (int i = 1; i <= a->rank && i <= b->rank; i++) {
        const sym *x = a->dim[a->rank - i], *y = b->dim[b->rank - i];
        if (x->hint != y->hint && x->hint != 1 && y->hint != 1)
            return !sym_ask_eq(x, y) && !ops_ask_is(g, x, 1) && !ops_ask_is(g, y, 1);
    }
    return false;
}

const ir_node *ops_lower_compare(ir_graph *g, const ir_node *n)
{
    ops_id op = named_primitive(g, n);
    if (!ir_int(n, "incompatible_shape_error", 1) &&
        shapes_clash(g, &n->in[0]->shape, &n->in[1]->shape))
        return ops_integer(g, IR_BOOL, op == OP_NE);
    bool swap = ir_int(n, "swap", 0);
    return ops_binary(g, op, n->in[swap], n->in[!swap]);
}

const ir_node *ops_lower_choose(ir_graph *g, const ir_node *n)
{
    return ops_select(g, n->in[0], n->in[1], n->in[2]);
}

const ir_node *ops_lower_choose_rows(ir_graph *g, const ir_node *n)
{
    const ir_node *condition = n->in[0], *then = n->in[1];
    ops_need_same_shape(g, n, then, n->in[2]);
    if (condition->shape.rank == 1 && then->shape.rank > 1) {
        if (!sym_ask_eq(condition->shape.dim[0], then->shape.dim[0]))
            ir_reject(g, n, "a condition of shape %s does not name the rows of shape %s",
                      ops_shape_text(g, condition), ops_shape_text(g, then));
        while (condition->shape.rank < then->shape.rank)
            condition = ops_insert_axis(g, condition, 1);
    } else if (condition->shape.rank > 0) {
        ops_need_same_shape(g, n, condition, then);
    }
    return ops_select(g, condition, then, n->in[2]);
}

static ir_dtype unsigned_like(ir_dtype dtype)
{
    int size = ir_dtype_size(dtype);
    return size == 1 ? IR_U8 : size == 2 ? IR_U16 : size == 4 ? IR_U32 : IR_U64;
}

/* Where each narrow part lies in a wide element, in bits: the lowest comes first in memory. */
static const ir_node *part_shifts(ir_graph *g, ir_dtype narrow, ir_dtype wide)
{
    ir_shape parts = {1, {ir_size(g, ir_dtype_size(wide) / ir_dtype_size(narrow))}};
    const ir_node *place = ops_cast(g, ops_iota(g, IR_I32, &parts, 0), wide);
    return ops_binary(g, OP_MUL, place, ops_integer(g, wide, 8 * (int64_t)ir_dtype_size(narrow)));
}

const ir_node *ops_lower_reinterpret(ir_graph *g, const ir_node *n)
{
    ir_dtype from = unsigned_like(n->in[0]->dtype), to = unsigned_like(n->dtype);
    if (from == to)
        return ops_bitcast(g, n->in[0], n->dtype);

    const ir_node *x = ops_bitcast(g, n->in[0], from);
    int rank = x->shape.rank, parts = ir_dtype_size(to) / ir_dtype_size(from);
    if (parts == 0) {
        x = ops_insert_axis(g, x, rank);
        x = ops_cast(g, ops_binary(g, OP_SHR, x, part_shifts(g, to, from)), to);
    } else {
        if (rank == 0 || !ops_ask_is(g, x->shape.dim[rank - 1], parts))
            ir_reject(g, n, "the last dimension of shape %s must be %d to make %s of %s",
                      ops_shape_text(g, x), parts, ir_dtype_name(n->dtype),
                      ir_dtype_name(n->in[0]->dtype));
        x = ops_cast(g, x, to);
        x = ops_binary(g, OP_SHL, x, part_shifts(g, from, to));
        x = ops_drop_axes(g, ops_reduce(g, OP_ADD, x, 1U << (rank - 1)), 1U << (rank - 1));
    }
    return ops_bitcast(g, x, n->dtype);
}

const ir_node *ops_lower_add_n(ir_graph *g, const ir_node *n)
{
    const ir_node *sum = n->in[0];
    for (int i = 1; i < n->input_count; i++) {
        ops_need_same_shape(g, n, n->in[0], n->in[i]);
        sum = ops_binary(g, OP_ADD, sum, n->in[i]);
    }
    return sum;
}

/* Unlike min and max, it ignores a bound that is NaN. */
const ir_node *ops_lower_clip(ir_graph *g, const ir_node *n)
{
    for (int i = 1; i < 3; i++)
        if (n->in[i]->shape.rank > 0)
            ops_need_same_shape(g, n, n->in[0], n->in[i]);
    return ops_formula(g, "x low high: x = high < x ? high : x; x < low ? low : x", n->in);
}

const ir_node *ops_lower_nearest(ir_graph *g, const ir_node *n)
{
    return ir_is_float(n->dtype) ? ops_unary(g, OP_ROUND, n->in[0]) : n->in[0];
}

const ir_node *ops_lower_count_bits(ir_graph *g, const ir_node *n)
{
    return ops_cast(g, ops_unary(g, OP_POPCOUNT, n->in[0]), n->dtype);
}

const ir_node *ops_lower_square(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: x * x", n->in);
}

const ir_node *ops_lower_reciprocal(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: 1 / x", n->in);
}

const ir_node *ops_lower_erfinv(ir_graph *g, const ir_node *n)
{
    if (n->dtype == IR_F64)
        return OPS_FORMULA(g, "x scale: ndtri(0.5 * x + 0.5) * scale", n->in[0],
                           ops_scalar(g, IR_F64, M_SQRT1_2));

    /* 1 - |x| is exact in the tails. Near zero it would lose x, so a Taylor series serves there. */
    return ops_formula(
        g,
        "x: far = ndtri(0.5 - 0.5 * abs(x)) * -0.707106781; s = x * x;"
        "near = 0.886226925 + s * (0.232013667 + s * (0.127556175 + s * 0.08655213));"
        "s < 0.015625 ? x * near : x < 0 ? -far : far",
        n->in);
}

const ir_node *ops_lower_is_nan(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: x != x", n->in);
}

const ir_node *ops_lower_is_inf(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: abs(x) == inf", n->in);
}

const ir_node *ops_lower_is_finite(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: abs(x) < inf", n->in);
}

const ir_node *ops_lower_is_close(ir_graph *g, const ir_node *n)
{
    ops_need_same_shape(g, n, n->in[0], n->in[1]);
    return OPS_FORMULA(g, "a b tolerance: abs(a - b) <= tolerance", n->in[0], n->in[1],
                       ops_scalar(g, n->in[0]->dtype, ir_float(n, "tolerance", 1e-5F)));
}

const ir_node *ops_lower_truncate_div(ir_graph *g, const ir_node *n)
{
    if (ir_is_integer(n->dtype))
        return checked_binary(g, n, OP_DIV);
    return ops_formula(g, "a b: q = a / b; q < 0 ? ceil(q) : floor(q)", n->in);
}

const ir_node *ops_lower_squared_difference(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "a b: d = a - b; d * d", n->in);
}

const ir_node *ops_lower_div_no_nan(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "a b: b == 0 ? 0 : a / b", n->in);
}

const ir_node *ops_lower_mul_no_nan(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "a b: b == 0 ? 0 : a * b", n->in);
}

const ir_node *ops_lower_xdivy(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x y: x == 0 ? x : x / y", n->in);
}

const ir_node *ops_lower_xlogy(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x y: x == 0 ? x : x * log(y)", n->in);
}

const ir_node *ops_lower_xlog1py(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x y: x == 0 ? x : x * log1p(y)", n->in);
}

static const ir_node *bucket_by_comparing(ir_graph *g, const ir_node *x, const ir_attr *boundaries)
{
    const ir_node *bucket = ops_filled(g, IR_I32, boundaries->count, &x->shape);
    for (int i = boundaries->count - 1; i >= 0; i--) {
        const ir_node *boundary = ops_scalar(g, x->dtype, boundaries->floats[i]);
        const ir_node *below = ops_binary(g, OP_LT, x, boundary);
        bucket = ops_select(g, below, ops_integer(g, IR_I32, i), bucket);
    }
    return bucket;
}

/* A binary search without branches. A gather clamps, which pads the table to a power of two. */
static const ir_node *bucket_by_searching(ir_graph *g, const ir_node *x, const ir_attr *boundaries)
{
    int count = boundaries->count;
    void *data = mem_alloc(g->context->scratch, (size_t)count, (size_t)ir_dtype_size(x->dtype));
    for (int i = 0; i < count; i++)
        ir_store_float(x->dtype, data, i, boundaries->floats[i]);
    const ir_node *table = ops_constant_vector(g, x->dtype, count, data);

    int step = 1;
    while (step <= count / 2)
        step *= 2;
    const ir_node *at = ops_integer(g, IR_I32, step - 1);
    const ir_node *probe = ops_scalar(g, x->dtype, boundaries->floats[step - 1]);
    for (step /= 2; step > 0; step /= 2) {
        const ir_node *down = ops_integer(g, IR_I32, -step);
        const ir_node *up = ops_integer(g, IR_I32, step);
        at = OPS_FORMULA(g, "at x probe down up: at + (x < probe ? down : up)", at, x, probe, down,
                         up);
        probe = ops_gather(g, table, at, 0, 0);
    }
    return OPS_FORMULA(g, "at x probe count: min(x < probe ? at : at + 1, count)", at, x, probe,
                       ops_integer(g, IR_I32, count));
}

/* The number of boundaries that x is not below, so NaN falls into the last bucket. */
const ir_node *ops_lower_bucketize(ir_graph *g, const ir_node *n)
{
    const ir_attr *boundaries = ir_need_attr(n, "boundaries", IR_ATTR_FLOATS);
    for (int i = 1; i < boundaries->count; i++) {
        if (boundaries->floats[i] < boundaries->floats[i - 1])
            ir_reject(g, n, "expected sorted boundaries, but %g follows %g", boundaries->floats[i],
                      boundaries->floats[i - 1]);
        if (isnan(boundaries->floats[i]) || isnan(boundaries->floats[i - 1]))
            ir_unsupported(g, n, "a boundary is NaN");
    }
    const ir_node *x = ops_cast(g, n->in[0], n->in[0]->dtype == IR_F64 ? IR_F64 : IR_F32);
    return boundaries->count <= FEW_BOUNDARIES ? bucket_by_comparing(g, x, boundaries)
                                               : bucket_by_searching(g, x, boundaries);
}
