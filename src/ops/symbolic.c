#include "ops/symbolic.h"

/* Sizes saturate where integers wrap, so 64-bit values are followed only well inside their type. */
static const int64_t widest = (int64_t)1 << 60;

/* Every binding evaluates an expression as a tree, so one may not grow beyond this many atoms. */
enum { LONGEST = 300 };

int64_t ops_highest(ir_dtype dtype)
{
    int bits = 8 * ir_dtype_size(dtype) - !ir_is_unsigned(dtype);

    if (dtype == IR_BOOL)
        return 1;
    return bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
}

int64_t ops_lowest(ir_dtype dtype)
{
    return dtype == IR_BOOL || ir_is_unsigned(dtype) ? 0 : -ops_highest(dtype) - 1;
}

static bool is_short(const sym *s, int *budget)
{
    if (--*budget < 0)
        return false;
    if (s->kind == SYM_DIV || s->kind == SYM_MIN || s->kind == SYM_MAX)
        return is_short(s->a, budget) && is_short(s->b, budget);
    for (int t = 0; s->kind == SYM_POLYNOMIAL && t < s->term_count; t++)
        for (int i = 0; i < s->terms[t].degree; i++)
            if (!is_short(s->terms[t].atom[i], budget))
                return false;
    return true;
}

static bool fits(const sym *s, ir_dtype dtype, bool may_guard)
{
    int64_t low = ops_lowest(dtype) > -widest ? ops_lowest(dtype) : -widest;
    int64_t high = ops_highest(dtype) < widest ? ops_highest(dtype) : widest;

    if (s->low >= low && s->high <= high)
        return true;
    if (s->hint < low || s->hint > high || !(may_guard || dtype == IR_I32 || dtype == IR_I64))
        return false;
    return sym_ask_le(sym_const(s->table, low), s) && sym_ask_le(s, sym_const(s->table, high));
}

static const sym *clamp(const sym *s, int64_t low, int64_t high)
{
    const sym *raised = sym_max(s, sym_const(s->table, low));

    return sym_min(raised, sym_const(s->table, high));
}

static const sym *negation(const sym *truth)
{
    return sym_plus(sym_times(truth, -1), 1);
}

static const sym *less(const sym *a, const sym *b)
{
    return clamp(sym_sub(b, a), 0, 1);
}

static const sym *unequal(const sym *a, const sym *b)
{
    const sym *below = less(a, b);

    return sym_max(below, less(b, a));
}

static const sym *nonzero(const sym *a)
{
    return unequal(a, sym_const(a->table, 0));
}

static const sym *magnitude(const sym *a)
{
    return sym_max(a, sym_times(a, -1));
}

static const sym *truncated_quotient(const sym *a, const sym *b)
{
    if (a->low >= 0 && b->low >= 0)
        return sym_div(a, b);

    const sym *sign = clamp(a, -1, 1), *top = magnitude(a);
    sign = sym_mul(sign, clamp(b, -1, 1));
    return sym_mul(sign, sym_div(top, magnitude(b)));
}

static const sym *remainder_of(const sym *a, const sym *b, const sym *quotient)
{
    const sym *left = sym_sub(a, sym_mul(b, quotient));

    return sym_mul(left, nonzero(b));
}

static const sym *choice(const sym *condition, const sym *a, const sym *b)
{
    return sym_add(b, sym_mul(condition, sym_sub(a, b)));
}

static const sym *unwrapped(ops_id op, ir_dtype from, ir_dtype to, const sym *const *in)
{
    switch (op) {
    case OP_COPY: return in[0];
    case OP_CAST: return to == IR_BOOL ? nonzero(in[0]) : in[0];
    case OP_BITCAST: return to == IR_BOOL ? NULL : in[0];
    case OP_SELECT: return choice(in[0], in[1], in[2]);
    case OP_NEG: return sym_times(in[0], -1);
    case OP_ABS: return magnitude(in[0]);
    case OP_SIGN: return clamp(in[0], -1, 1);
    case OP_ADD: return sym_add(in[0], in[1]);
    case OP_SUB: return sym_sub(in[0], in[1]);
    case OP_MUL: return sym_mul(in[0], in[1]);
    case OP_DIV: return truncated_quotient(in[0], in[1]);
    case OP_MOD: return remainder_of(in[0], in[1], truncated_quotient(in[0], in[1]));
    case OP_FLOOR_DIV: return sym_div(in[0], in[1]);
    case OP_FLOOR_MOD: return remainder_of(in[0], in[1], sym_div(in[0], in[1]));
    case OP_MIN: return sym_min(in[0], in[1]);
    case OP_MAX: return sym_max(in[0], in[1]);
    case OP_EQ: return negation(unequal(in[0], in[1]));
    case OP_NE: return unequal(in[0], in[1]);
    case OP_LT: return less(in[0], in[1]);
    case OP_LE: return negation(less(in[1], in[0]));
    case OP_NOT: return from == IR_BOOL ? negation(in[0]) : NULL;
    case OP_AND: return from == IR_BOOL ? sym_min(in[0], in[1]) : NULL;
    case OP_OR: return from == IR_BOOL ? sym_max(in[0], in[1]) : NULL;
    case OP_XOR: return from == IR_BOOL ? unequal(in[0], in[1]) : NULL;
    default: return NULL;
    }
}

/* Whether the result is one of the operands, and so needs no room. */
static bool only_picks(ops_id op, ir_dtype from, ir_dtype to)
{
    if (from == IR_U64)
        return false; /* Its upper half travels as negative numbers. */
    if (op == OP_CAST)
        return ops_lowest(to) <= ops_lowest(from) && ops_highest(from) <= ops_highest(to);
    return op == OP_COPY || op == OP_MIN || op == OP_MAX;
}

const sym *ops_symbolic(ops_id op, ir_dtype from, ir_dtype to, const sym *const *in, bool may_guard)
{
    bool picks = only_picks(op, from, to);
    int budget = LONGEST;

    for (int i = op == OP_SELECT; i < ops_table[op].inputs; i++)
        if (!picks && ir_dtype_size(from) == 8 && !fits(in[i], from, may_guard))
            return NULL;

    const sym *result = unwrapped(op, from, to, in);
    if (!result || !is_short(result, &budget))
        return NULL;
    return picks || to == IR_BOOL || fits(result, to, may_guard) ? result : NULL;
}
