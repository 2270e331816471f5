/* TensorFlow's distributions, as elementwise work on the words of a Philox stream. */
#include "ops/lower.h"

#include <string.h>

enum { PHILOX = 1, THREE_FRY, ANY_ALGORITHM };

static const double TWO_PI = 0x1.921fb54442d18p2;

typedef struct {
    const ir_node *key, *counter;
} stream;

ir_dtype ops_dtype_philox(ir_graph *g, const ir_node *n)
{
    ir_dtype dtype = ops_dtype_attr(g, n);

    if (ops_dtype_same(g, n) != IR_U64 || (dtype != IR_U32 && dtype != IR_U64))
        ir_reject(g, n, "it takes u64, and gives u32 or u64");
    return dtype;
}

ir_shape ops_shape_philox(ir_graph *g, const ir_node *n)
{
    ir_shape shape = ops_shape_attr(g, n);

    for (int i = 0; i < 2; i++)
        if (n->in[i]->shape.rank != 1 || !ops_ask_is(g, n->in[i]->shape.dim[0], i + 1))
            ir_reject(g, n, "it needs a key of shape [1] and a counter of shape [2]");
    if (shape.rank != 1)
        ir_reject(g, n, "it gives a vector");
    return shape;
}

static const ir_node *draw(ir_graph *g, stream s, ir_dtype dtype, const sym *count)
{
    ir_attr attrs[] = {IR_DTYPE("dtype", dtype), IR_SIZES("shape", 1, &count)};

    return ops_emit(g, OP_PHILOX, 2, (const ir_node *[]){s.key, s.counter}, 2, attrs);
}

static const ir_node *with(ir_graph *g, ops_id op, const ir_node *x, int64_t constant)
{
    return ops_binary(g, op, x, ops_integer(g, x->dtype, constant));
}

static const ir_node *first_of(ir_graph *g, const ir_node *x, const sym *count)
{
    return ops_slice(g, x, 0, ir_size(g, 0), count, 1);
}

static const ir_node *need_vector(ir_graph *g, const ir_node *n, const ir_node *x, int length,
                                  const char *what)
{
    if (x->shape.rank != 1 || !ops_ask_is(g, x->shape.dim[0], length))
        ir_reject(g, n, "%s must have shape [%d], not %s", what, length, ops_shape_text(g, x));
    return ops_reshape(g, x, &(ir_shape){1, {ir_size(g, length)}});
}

/* The seed is the counter of one block under a fixed key. Its halves are the key and the upper
 * half of the counter. */
static stream stream_of_seed(ir_graph *g, const ir_node *n, const ir_node *seed)
{
    static const uint64_t scrambler = 0x02461e293ec8f720;
    static const uint64_t upper_half[] = {0, UINT64_MAX};

    seed = need_vector(g, n, seed, 2, "the seed");
    if (seed->dtype != IR_I32 && seed->dtype != IR_I64)
        ir_reject(g, n, "the seed cannot be %s", ir_dtype_name(seed->dtype));

    stream s = {ops_constant_vector(g, IR_U64, 1, &scrambler)};
    s.counter = ops_bitcast(g, ops_cast(g, seed, IR_I64), IR_U64);

    const ir_node *block = draw(g, s, IR_U64, ir_size(g, 2));
    s.key = first_of(g, block, ir_size(g, 1));
    s.counter = ops_binary(g, OP_AND, block, ops_constant_vector(g, IR_U64, 2, upper_half));
    return s;
}

static stream stream_given(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 4);

    const ir_node *counter = n->in[2];
    const sym *algorithm = ops_read_scalar(g, n, n->in[3], "the algorithm");
    if (ops_ask_is(g, algorithm, THREE_FRY))
        error_raise(SW_UNSUPPORTED, "%s: the engine lacks the ThreeFry algorithm", n->origin.name);
    if (!ops_ask_is(g, algorithm, PHILOX) && !ops_ask_is(g, algorithm, ANY_ALGORITHM))
        ir_reject(g, n, "there is no algorithm %lld", ops_hint(algorithm));
    if (counter->shape.rank != 1 || !sym_ask_le(ir_size(g, 2), counter->shape.dim[0]))
        ir_reject(g, n, "the counter must be a vector of 2 or more, not %s",
                  ops_shape_text(g, counter));

    stream s = {need_vector(g, n, n->in[1], 1, "the key")};
    s.counter = first_of(g, counter, ir_size(g, 2));
    return s;
}

/* In [0, 1), with the low bits of each word as its fraction. A double's word has its upper half
 * first. */
static const ir_node *fraction(ir_graph *g, const ir_node *words, ir_dtype dtype)
{
    if (dtype == IR_F64) {
        const ir_node *upper = with(g, OP_SHL, with(g, OP_AND, words, 0xfffff), 32);
        words = ops_binary(g, OP_OR, upper, with(g, OP_SHR, words, 32));
        words = with(g, OP_OR, words, 0x3ff0000000000000);
        return OPS_FORMULA(g, "x: x - 1", ops_bitcast(g, words, IR_F64));
    }

    int bits = dtype == IR_F32 ? 23 : dtype == IR_F16 ? 10 : 7;
    words = with(g, OP_SHL, with(g, OP_AND, words, (1 << bits) - 1), 23 - bits);
    words = with(g, OP_OR, words, 0x3f800000);
    return ops_cast(g, OPS_FORMULA(g, "x: x - 1", ops_bitcast(g, words, IR_F32)), dtype);
}

/* Box and Muller's method, which makes a pair of results from a pair of fractions. */
static const ir_node *normal(ir_graph *g, stream s, ir_dtype dtype, const sym *count)
{
    const sym *pairs = sym_ceil_div(count, ir_size(g, 2)), *even = sym_times(pairs, 2);
    const ir_node *words = draw(g, s, IR_U64, dtype == IR_F64 ? even : pairs), *u[2];

    for (int i = 0; i < 2; i++) {
        if (dtype == IR_F64)
            u[i] = fraction(g, ops_slice(g, words, 0, ir_size(g, i), pairs, 2), IR_F64);
        else
            u[i] = fraction(g, ops_cast(g, i ? with(g, OP_SHR, words, 32) : words, IR_U32), IR_F32);
    }

    const ir_node *radius = OPS_FORMULA(g, "u: sqrt(-2 * log(max(u, 0.0000001)))", u[0]);
    const ir_node *angle = ops_cast(g, u[1], IR_F64), *parts[2];
    angle = ops_cast(g, ops_binary(g, OP_MUL, angle, ops_scalar(g, IR_F64, TWO_PI)), u[1]->dtype);
    for (int i = 0; i < 2; i++) {
        const ir_node *x = ops_binary(g, OP_MUL, ops_unary(g, i ? OP_COS : OP_SIN, angle), radius);
        parts[i] = ops_insert_axis(g, ops_cast(g, x, dtype), 1);
    }
    return first_of(g, ops_reshape(g, ops_concat(g, 2, parts, 1), &(ir_shape){1, {even}}), count);
}

/* 64-bit words with the same remainders by the width, and no larger. Vectors divide only numbers
 * below 2^48, which these are for any width up to 2^38. */
static const ir_node *shortened(ir_graph *g, const ir_node *words, const ir_node *width)
{
    enum { KEPT_BITS = 47, FOLDS = 2 };
    const int64_t unit = (int64_t)1 << KEPT_BITS;
    const ir_node *rest = ops_binary(g, OP_MOD, ops_integer(g, IR_U64, unit), width);

    for (int i = 0; i < FOLDS; i++) {
        const ir_node *upper = ops_binary(g, OP_MUL, with(g, OP_SHR, words, KEPT_BITS), rest);
        words = ops_binary(g, OP_ADD, upper, with(g, OP_AND, words, unit - 1));
    }
    return words;
}

/* From the last input but one up to the last. */
static const ir_node *in_range(ir_graph *g, const ir_node *n, const ir_node *words)
{
    const ir_node *const *ends = n->in + n->input_count - 2;

    ops_need_rank(g, n, ends[0], 0, "minval");
    ops_need_rank(g, n, ends[1], 0, "maxval");

    const ir_node *ok = ops_binary(g, OP_LT, ends[0], ends[1]);
    ops_check(g, ops_unless_empty(g, ok, words->shape.dim[0]), "Need minval < maxval, got {} >= {}",
              2, ends, 1);

    const ir_node *width = ops_bitcast(g, ops_binary(g, OP_SUB, ends[1], ends[0]), words->dtype);
    if (words->dtype == IR_U64)
        words = shortened(g, words, width);

    const ir_node *offset = ops_bitcast(g, ops_binary(g, OP_MOD, words, width), n->dtype);
    return ops_binary(g, OP_ADD, offset, ends[0]);
}

const ir_node *ops_lower_random_key(ir_graph *g, const ir_node *n)
{
    if (n->input_count == 0 && n->dtype == IR_I32)
        return ops_integer(g, IR_I32, PHILOX);
    ops_need_inputs(g, n, 1);

    stream s = stream_of_seed(g, n, n->in[0]);
    int64_t result = ir_int(n, "result", 0);
    return result == 0 ? s.key : result == 1 ? s.counter : ops_integer(g, IR_I32, PHILOX);
}

const ir_node *ops_lower_random(ir_graph *g, const ir_node *n)
{
    const char *kind = ir_string(n, "kind", "");
    bool is_range = strcmp(kind, "range") == 0;

    ops_need_inputs(g, n, is_range ? 4 : 2);
    ops_need_rank(g, n, n->in[0], 1, "the shape");

    ir_shape shape = ops_read_shape(g, n, n->in[0]);
    const sym *count = ir_product(g, &shape, 0, shape.rank);
    stream s = ir_int(n, "seeded", 0) ? stream_of_seed(g, n, n->in[1]) : stream_given(g, n);
    if (strcmp(kind, "normal") == 0)
        return ops_reshape(g, normal(g, s, n->dtype, count), &shape);

    const ir_node *words = draw(g, s, ir_dtype_size(n->dtype) == 8 ? IR_U64 : IR_U32, count);
    if (is_range)
        return ops_reshape(g, in_range(g, n, words), &shape);
    words = ops_reshape(g, words, &shape);
    return ir_is_float(n->dtype) ? fraction(g, words, n->dtype) : ops_bitcast(g, words, n->dtype);
}
