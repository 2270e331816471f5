/* ONNX's Attention and RotaryEmbedding. */
#include "ops/onnx/common.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
enum { OUTPUT, PRESENT_KEY, PRESENT_VALUE, SCORES };
enum { AFTER_PRODUCT, AFTER_CAP, AFTER_BIAS, AFTER_SOFTMAX };

/* [batch, heads, sequence, size], which x is or has as [batch, sequence, heads * size]. */
static const ir_node *with_heads(ir_graph *g, const ir_node *n, const ir_node *x, const char *count)
{
    if (x->shape.rank == 3)
        return ops_move_axis(
            g, ops_split_axis(g, n, x, 2, ir_size(g, ops_positive(g, n, count, 0))), 2, 1);
    ops_need_rank(g, n, x, 4, "an input without a number of heads");
    return x;
}

static const ir_node *like_input(ir_graph *g, const ir_node *n, const ir_node *y)
{
    y = ops_cast(g, y, n->dtype);
    return n->in[0]->shape.rank == 3 ? ops_merge_axes(g, ops_move_axis(g, y, 1, 2), 2, 4) : y;
}

static const ir_node *with_past(ir_graph *g, const ir_node *n, int input)
{
    const ir_node *parts[] = {ops_operand(n, input + PAST_KEY - KEY),
                              with_heads(g, n, ops_need_operand(g, n, input), "kv_num_heads"),
                              NULL};

    if (!parts[0])
        return parts[1];
    parts[2] = ops_integer(g, IR_I32, 2);
    return ops_emit(g, OP_JOIN, 3, parts, 0, NULL);
}

static const ir_node *both(ir_graph *g, const ir_node *a, const ir_node *b)
{
    return a ? ops_binary(g, OP_AND, a, b) : b;
}

/* Which keys each query may see by their positions; NULL for all. */
static const ir_node *visible_keys(ir_graph *g, const ir_node *n, const ir_shape *scores)
{
    const ir_node *lengths = ops_operand(n, LENGTHS), *past = ops_operand(n, PAST_KEY),
                  *seen = NULL;
    const ir_node *key = ops_positions(g, IR_I32, scores->dim[3], 0),
                  *query = ops_positions(g, IR_I32, scores->dim[2], 1);
    int64_t left = ir_int(n, "left_window_size", -1);
    int64_t right = ir_int(n, "is_causal", 0) ? 0 : ir_int(n, "right_window_size", -1);

    if (lengths) {
        ops_need_shape(g, n, lengths, &(ir_shape){1, {scores->dim[0]}}, "nonpad_kv_seqlen");
        lengths = ops_extend(g, ops_cast(g, lengths, IR_I32), 4);
        seen = ops_binary(g, OP_LT, key, lengths);
    }
    if (past)
        query = OPS_MIXED(g, "i past: i + past", {query}, {.size = past->shape.dim[2]});
    else if (lengths)
        query = OPS_MIXED(g, "i length count: i + length - count", {query}, {lengths},
                          {.size = scores->dim[2]});
    if (left >= 0)
        seen =
            both(g, seen,
                 OPS_MIXED(g, "i j left: i - j <= left", {query}, {key}, {.number = (double)left}));
    if (right >= 0)
        seen = both(
            g, seen,
            OPS_MIXED(g, "i j right: j - i <= right", {query}, {key}, {.number = (double)right}));
    return seen;
}

/* What the mask and the positions add to the scores; NULL for nothing. */
static const ir_node *bias_of(ir_graph *g, const ir_node *n, const ir_node *scores)
{
    const ir_node *bias = ops_operand(n, MASK), *seen = visible_keys(g, n, &scores->shape);
    const ir_node *never = ops_scalar(g, scores->dtype, -INFINITY),
                  *zero = ops_scalar(g, scores->dtype, 0);

    if (bias) {
        ops_need_least_rank(g, n, bias, 1, "attn_mask");
        bias = bias->dtype == IR_BOOL ? ops_select(g, bias, zero, never)
                                      : ops_cast(g, bias, scores->dtype);

        int last = bias->shape.rank - 1;
        const sym *lacking = sym_sub(scores->shape.dim[3], bias->shape.dim[last]);
        if (!sym_ask_eq(scores->shape.dim[3], bias->shape.dim[last]) &&
            !ops_ask_negative(g, lacking))
            bias = ops_pad_axis(g, bias, last, ir_size(g, 0), lacking, never);
        ops_fit(g, n, bias, &scores->shape, "attn_mask");
    }
    return seen ? ops_select(g, seen, bias ? bias : zero, never) : bias;
}

/* Heads that share a key or a value are rows of one product, so that it is read once. */
static const ir_node *multiply_groups(ir_graph *g, const ir_node *n, const ir_node *a,
                                      const ir_node *b, bool turns_b)
{
    ir_shape shape = a->shape;

    if (!sym_ask_eq(a->shape.dim[0], b->shape.dim[0]))
        ir_reject(g, n, "shapes %s and %s differ in their batch", ops_shape_text(g, a),
                  ops_shape_text(g, b));
    if (!sym_ask_eq(a->shape.dim[1], b->shape.dim[1]))
        a = ops_merge_axes(g, ops_split_axis(g, n, a, 1, b->shape.dim[1]), 2, 4);
    a = ops_multiply(g, a, ops_cast(g, b, a->dtype), turns_b);
    shape.dim[3] = a->shape.dim[3];
    return ops_reshape(g, a, &shape);
}

/* A 16-bit product could overflow, so there each operand takes the root of the scale. */
static const ir_node *scaled_scores(ir_graph *g, const ir_node *n, const ir_node *q,
                                    const ir_node *k)
{
    const ir_node *scale =
        ir_find_attr(n, "scale")
            ? ops_scalar(g, IR_F64, ir_float(n, "scale", 0))
            : OPS_FORMULA(g, "d: 1 / sqrt(d)", ops_size(g, IR_F64, q->shape.dim[3]));

    if (ir_accumulator(q->dtype) == q->dtype)
        return OPS_FORMULA(g, "x k: x * cast(k)", multiply_groups(g, n, q, k, true), scale);
    q = OPS_FORMULA(g, "x k: x * cast(sqrt(k))", q, scale);
    return multiply_groups(g, n, q, OPS_FORMULA(g, "x k: x * cast(sqrt(k))", k, scale), true);
}

/* A query that may see no key gets zeros. */
static const ir_node *weights_of(ir_graph *g, const ir_node *n, const ir_node *scores,
                                 const ir_node *bias)
{
    enum { FLOAT = 1, DOUBLE = 11 };
    int64_t precision = ir_int(n, "softmax_precision", 0);
    const ir_node *x = precision == DOUBLE  ? ops_cast(g, scores, IR_F64)
                       : precision == FLOAT ? ops_widen(g, scores)
                                            : scores;

    x = ops_cast(g, ops_onnx_softmax(g, x, 3), scores->dtype);
    if (!bias)
        return x;
    return OPS_FORMULA(g, "x best: best == -inf ? 0 : x", x,
                       ops_reduce(g, OP_MAX, bias, 1U << (bias->shape.rank - 1)));
}

const ir_node *ops_lower_attention(ir_graph *g, const ir_node *n)
{
    int64_t result = ir_int(n, "result", 0), stage = ir_int(n, "qk_matmul_output_mode", 0);
    const ir_node *k = with_past(g, n, KEY), *v = with_past(g, n, VALUE), *stages[4];
    double cap = ir_float(n, "softcap", 0);

    if (!ops_operand(n, PAST_KEY) != !ops_operand(n, PAST_VALUE) || stage < 0 ||
        stage > AFTER_SOFTMAX)
        ir_reject(g, n, "it needs both pasts or neither, and a qk_matmul_output_mode from 0 to 3");
    if (result == PRESENT_KEY || result == PRESENT_VALUE)
        return result == PRESENT_KEY ? k : v;

    const ir_node *x = scaled_scores(g, n, with_heads(g, n, n->in[QUERY], "q_num_heads"), k);
    const ir_node *bias = bias_of(g, n, x);
    stages[AFTER_PRODUCT] = x;
    stages[AFTER_CAP] = x =
        cap > 0 ? OPS_MIXED(g, "x cap: tanh(x / cap) * cap", {x}, {.number = cap}) : x;
    stages[AFTER_BIAS] = x = bias ? ops_binary(g, OP_ADD, x, bias) : x;
    stages[AFTER_SOFTMAX] = x = weights_of(g, n, x, bias);
    return result == SCORES ? stages[stage] : like_input(g, n, multiply_groups(g, n, x, v, false));
}

/* [batch, 1, sequence, half] */
static const ir_node *angles_of(ir_graph *g, const ir_node *n, int input, const ir_shape *half)
{
    const ir_node *cache = ops_need_operand(g, n, input), *positions = ops_operand(n, 3);

    if (positions) {
        ops_need_rank(g, n, cache, 2, "a cache");
        cache = ops_checked_gather(g, n, cache, ops_as_indices(g, positions), 0, 0);
    }
    if (cache->shape.rank != 3 || !sym_ask_eq(cache->shape.dim[2], half->dim[3]))
        ir_reject(g, n, "a cache of shape %s does not have %lld angles for each position",
                  ops_shape_text(g, cache), ops_hint(half->dim[3]));
    return ops_fit(g, n, ops_insert_axis(g, cache, 1), half, "a cache");
}

const ir_node *ops_lower_rotary(ir_graph *g, const ir_node *n)
{
    const ir_node *x = with_heads(g, n, n->in[0], "num_heads"), *in[4], *parts[2];
    const sym *size = x->shape.dim[3];
    const sym *turned = ir_int(n, "rotary_embedding_dim", 0)
                            ? ir_size(g, ops_positive(g, n, "rotary_embedding_dim", 0))
                            : size;
    const sym *half = sym_div(turned, ir_size(g, 2));
    bool interleaves = ir_int(n, "interleaved", 0);

    if (!sym_ask_le(turned, size) || !sym_ask_eq(sym_times(half, 2), turned))
        ir_reject(g, n, "it cannot turn %lld of a head's %lld elements", ops_hint(turned),
                  ops_hint(size));
    for (int i = 0; i < 2; i++) {
        in[i] = ops_slice(g, x, 3, interleaves ? ir_size(g, i) : sym_times(half, i), half,
                          1 + interleaves);
        in[2 + i] = angles_of(g, n, 1 + i, &in[0]->shape);
    }
    for (int i = 0; i < 2; i++)
        parts[i] = ops_insert_axis(
            g, ops_formula(g, i ? "a b c s: s * a + c * b" : "a b c s: c * a - s * b", in),
            3 + interleaves);
    parts[0] = ops_merge_axes(g, ops_concat(g, 2, parts, 3 + interleaves), 3, 5);
    parts[1] = ops_slice(g, x, 3, turned, sym_sub(size, turned), 1);
    return like_input(g, n, ops_concat(g, turned == size ? 1 : 2, parts, 3));
}
