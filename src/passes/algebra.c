/* Identities of elementwise ops. Without fast_math each holds for every value, including NaN,
 * infinities, signed zeros and integers that wrap. A NaN may change its sign or payload, and a
 * subnormal that an op would have flushed may come through. */
#include "passes/simplify.h"
#include "passes/steps.h"

#include <math.h>

/* Whether each value of one type is a value of the other. */
static bool holds_all(ir_dtype to, ir_dtype from)
{
    static const int digits[] = {
        [IR_BOOL] = 1, [IR_I8] = 7,   [IR_I16] = 15, [IR_I32] = 31, [IR_I64] = 63,
        [IR_U8] = 8,   [IR_U16] = 16, [IR_U32] = 32, [IR_U64] = 64, [IR_F16] = 11,
        [IR_BF16] = 8, [IR_F32] = 24, [IR_F64] = 53,
    };

    if (ir_is_float(from))
        return ir_is_float(to) && ir_dtype_size(to) > ir_dtype_size(from);
    if (ir_is_unsigned(to) && from != IR_BOOL && !ir_is_unsigned(from))
        return false;
    return digits[to] >= digits[from];
}

static const ir_node *cast_of_cast(pass_simplifier *s, const ir_node *n)
{
    const ir_node *x = n->in[0]->in[0];
    ir_dtype middle = n->in[0]->dtype;

    /* A float that is too large for an integer does not wrap as an integer does, nor as a float
     * of another width does. */
    if (ir_is_float(middle) && ir_is_integer(n->dtype) && n->dtype != x->dtype &&
        !holds_all(n->dtype, x->dtype))
        return NULL;
    return holds_all(middle, x->dtype) ? ops_cast(s->g, x, n->dtype) : NULL;
}

static const ir_node *same_dtype(pass_simplifier *s, const ir_node *n)
{
    return n->dtype == n->in[0]->dtype ? n->in[0] : NULL;
}

static const ir_node *bitcast_of_bitcast(pass_simplifier *s, const ir_node *n)
{
    return n->in[0]->dtype == IR_BOOL ? NULL : ops_bitcast(s->g, n->in[0]->in[0], n->dtype);
}

/* -x * c is x * -c, whose negation folds. */
static const ir_node *negate_constant(pass_simplifier *s, const ir_node *n)
{
    for (int i = 0; i < 2; i++)
        if (ops_is(n->in[i], OP_NEG) && pass_uniform(n->in[!i])) {
            const ir_tensor *factor = pass_uniform(n->in[!i]);
            const ir_node *negated = ops_unary(s->g, OP_NEG, ops_tensor(s->g, factor));
            return ops_binary(s->g, OP_MUL, n->in[i]->in[0], pass_spread(s->g, negated, n));
        }
    return NULL;
}

static const ir_node *times_reciprocal(pass_simplifier *s, const ir_node *n, bool must_be_exact)
{
    const ir_tensor *divisor = pass_uniform(n->in[1]);
    double value = divisor ? ir_load_float(n->dtype, divisor->data, 0) : 0;
    int exponent;

    /* In this range the reciprocal is a normal number even in f16. */
    if (!(fabs(value) >= 0x1p-14 && fabs(value) <= 0x1p14) ||
        (must_be_exact && fabs(frexp(value, &exponent)) != 0.5))
        return NULL;
    return ops_binary(s->g, OP_MUL, n->in[0], ops_scalar(s->g, n->dtype, 1 / value));
}

static const ir_node *divide_by_power_of_two(pass_simplifier *s, const ir_node *n)
{
    return times_reciprocal(s, n, true);
}

static const ir_node *divide_by_constant(pass_simplifier *s, const ir_node *n)
{
    return times_reciprocal(s, n, false);
}

#define FAST_MATH .needs_fast_math = true

/* clang-format off */
const pass_identity pass_algebra_rules[] = {
    {"copy",             "copy(x)",              "x"},
    {"cast-same",        "cast",                 .build = same_dtype},
    {"cast-cast",        "cast(cast)",           .build = cast_of_cast},
    {"bitcast-bitcast",  "bitcast(bitcast)",     .build = bitcast_of_bitcast},

    /* -0.0 + 0.0 is +0.0, so only the negative zero leaves every float alone. */
    {"add-zero",         "add(x, -0)",           "x",               PASS_NUMBER},
    {"sub-zero",         "sub(x, 0)",            "x",               PASS_NUMBER},
    {"sub-from-zero",    "sub(-0, x)",           "neg(x)",          PASS_NUMBER},
    {"sub-self",         "sub(x, x)",            "0",               PASS_INTEGER},
    {"add-neg",          "add(x, neg(y))",       "sub(x, y)",       PASS_NUMBER},
    {"sub-neg",          "sub(x, neg(y))",       "add(x, y)",       PASS_NUMBER},
    {"sub-add",          "sub(add(x, y), y)",    "x",               PASS_INTEGER},
    {"add-sub",          "add(sub(x, y), y)",    "x",               PASS_INTEGER},
    {"neg-neg",          "neg(neg(x))",          "x",               PASS_NUMBER},
    {"abs-abs",          "abs(abs(x))",          "abs(x)",          PASS_NUMBER},
    {"abs-neg",          "abs(neg(x))",          "abs(x)",          PASS_SIGNED | PASS_FLOAT},
    {"mul-one",          "mul(x, 1)",            "x",               PASS_NUMBER},
    {"mul-minus-one",    "mul(x, -1)",           "neg(x)",          PASS_SIGNED | PASS_FLOAT},
    {"mul-zero",         "mul(x, 0)",            "0",               PASS_INTEGER},
    {"mul-negs",         "mul(neg(x), neg(y))",  "mul(x, y)",       PASS_NUMBER},
    {"mul-neg-const",    "mul",                  .build = negate_constant,
                                                 .dtypes = PASS_SIGNED | PASS_FLOAT},
    {"div-one",          "div(x, 1)",            "x",               PASS_NUMBER},
    {"div-power-of-two", "div",                  .build = divide_by_power_of_two,
                                                 .dtypes = PASS_FLOAT},
    {"floor-div-one",    "floor_div(x, 1)",      "x",               PASS_INTEGER},
    {"pow-zero",         "pow(x, 0)",            "1",               PASS_NUMBER},
    {"pow-one",          "pow(x, 1)",            "x",               PASS_NUMBER},
    {"pow-two",          "pow(x, 2)",            "mul(x, x)",       PASS_NUMBER},
    {"min-self",         "min(x, x)",            "x"},
    {"max-self",         "max(x, x)",            "x"},

    {"not-not",          "not(not(x))",          "x",               PASS_EXACT},
    {"not-eq",           "not(eq(x, y))",        "ne(x, y)"},
    {"not-ne",           "not(ne(x, y))",        "eq(x, y)"},
    {"not-lt",           "not(lt(x, y))",        "le(y, x)",        PASS_EXACT},
    {"not-le",           "not(le(x, y))",        "lt(y, x)",        PASS_EXACT},
    /* Not on bools: by such a test tf.recompute_grad makes its copies wait for their gradient. */
    {"eq-self",          "eq(x, x)",             "1",               PASS_INTEGER},
    {"ne-self",          "ne(x, x)",             "0",               PASS_EXACT},
    {"and-self",         "and(x, x)",            "x",               PASS_EXACT},
    {"and-true",         "and(x, 1)",            "x",               PASS_BOOL},
    {"and-zero",         "and(x, 0)",            "0",               PASS_EXACT},
    {"or-self",          "or(x, x)",             "x",               PASS_EXACT},
    {"or-true",          "or(x, 1)",             "1",               PASS_BOOL},
    {"or-zero",          "or(x, 0)",             "x",               PASS_EXACT},

    {"select-true",      "select(1, x, y)",      "x"},
    {"select-false",     "select(0, y, x)",      "x"},
    {"select-same",      "select(z, x, x)",      "x"},
    {"select-not",       "select(not(z), x, y)", "select(z, y, x)"},
    {"select-bool",      "select(x, 1, 0)",      "x",               PASS_BOOL},

    {"fast-add-zero",    "add(x, 0)",            "x",                PASS_FLOAT, FAST_MATH},
    {"fast-mul-zero",    "mul(x, 0)",            "0",                PASS_FLOAT, FAST_MATH},
    {"fast-sub-self",    "sub(x, x)",            "0",                PASS_FLOAT, FAST_MATH},
    {"fast-log-exp",     "log(exp(x))",          "x",                PASS_FLOAT, FAST_MATH},
    {"fast-div-sqrt",    "div(x, sqrt(y))",      "mul(x, rsqrt(y))", PASS_FLOAT, FAST_MATH},
    {"fast-div-const",   "div",                  .build = divide_by_constant,
                                                 .dtypes = PASS_FLOAT, FAST_MATH},
    {0},
};
/* clang-format on */

const ir_graph *pass_algebra(const ir_graph *g, const pass_options *options)
{
    return pass_simplify(g, pass_algebra_rules, options);
}
