/* The elementwise primitives on floats and bools, and the way to all the others. */
#include "kernel/elementwise_parts.h"
#include "kernel/math.h"
#include "kernel/shorthand.h"

#include <math.h>

static vir_ref on_bools(vir_builder *b, ops_id op, vir_ref x, vir_ref y)
{
    switch (op) {
    case OP_NOT: return invert(b, x);
    case OP_MIN:
    case OP_AND: return vir_binary(b, VIR_AND, x, y);
    case OP_MAX:
    case OP_OR: return vir_binary(b, VIR_OR, x, y);
    case OP_NE:
    case OP_XOR: return vir_binary(b, VIR_XOR, x, y);
    case OP_EQ: return invert(b, vir_binary(b, VIR_XOR, x, y));
    case OP_LT: return vir_binary(b, VIR_AND, invert(b, x), y);
    case OP_LE: return vir_binary(b, VIR_OR, invert(b, x), y);
    default: error_raise(SW_INTERNAL, "%s does not take bools", ops_table[op].name);
    }
}

static vir_ref sign(vir_builder *b, vir_ref x)
{
    vir_ref y = except(b, x, op_real(b, VIR_EQ, x, 0), 0);

    y = except(b, y, op_real(b, VIR_LT, x, 0), -1);
    return except(b, y, real_op(b, VIR_LT, 0, x), 1);
}

/* Beside a constant number, the plain choice already passes a NaN on. */
static vir_ref extreme(vir_builder *b, vir_op op, vir_op plain, vir_ref x, vir_ref y)
{
    double constant;

    if (known_float(b, y, &constant) && !isnan(constant))
        return vir_binary(b, plain, y, x);
    if (known_float(b, x, &constant) && !isnan(constant))
        return vir_binary(b, plain, x, y);
    return vir_binary(b, op, x, y);
}

static vir_ref quotient(vir_builder *b, ir_dtype dtype, vir_ref x, vir_ref y)
{
    double constant;
    int exponent = 0, bias = kernel_tables_for(b, y)->bias;

    /* The reciprocal of a power of two is exact, unless one of the two is flushed. */
    if (known_float(b, y, &constant) && fabs(frexp(constant, &exponent)) == 0.5 &&
        exponent > 1 - bias && exponent <= bias)
        return kernel_narrow_result(b, dtype, op_real(b, VIR_MUL, x, 1 / constant));
    return kernel_narrow_result(b, dtype, divide(b, x, y));
}

static vir_ref floor_mod(vir_builder *b, vir_ref x, vir_ref y)
{
    vir_ref rest = kernel_fmod(b, x, y), negative = op_real(b, VIR_LT, rest, 0);
    vir_ref opposite = vir_binary(b, VIR_XOR, negative, op_real(b, VIR_LT, y, 0));
    vir_ref moves = vir_binary(b, VIR_AND, opposite, op_real(b, VIR_NE, rest, 0));

    return vir_select(b, moves, add(b, rest, y), rest);
}

/* In the register's precision. */
static vir_ref math_function(vir_builder *b, ops_id op, vir_ref x, vir_ref y)
{
    static kernel_function *const functions[OP_COUNT] = {
        [OP_RSQRT] = kernel_rsqrt,   [OP_EXP] = kernel_exp,         [OP_EXPM1] = kernel_expm1,
        [OP_LOG] = kernel_log,       [OP_LOG1P] = kernel_log1p,     [OP_SIN] = kernel_sin,
        [OP_COS] = kernel_cos,       [OP_TAN] = kernel_tan,         [OP_ASIN] = kernel_asin,
        [OP_ACOS] = kernel_acos,     [OP_ATAN] = kernel_atan,       [OP_SINH] = kernel_sinh,
        [OP_COSH] = kernel_cosh,     [OP_TANH] = kernel_tanh,       [OP_ASINH] = kernel_asinh,
        [OP_ACOSH] = kernel_acosh,   [OP_ATANH] = kernel_atanh,     [OP_SIGMOID] = kernel_sigmoid,
        [OP_ERF] = kernel_erf,       [OP_ERFC] = kernel_erfc,       [OP_NDTRI] = kernel_ndtri,
        [OP_LGAMMA] = kernel_lgamma, [OP_DIGAMMA] = kernel_digamma,
    };

    switch (op) {
    case OP_MOD: return kernel_fmod(b, x, y);
    case OP_FLOOR_MOD: return floor_mod(b, x, y);
    case OP_POW: return kernel_pow(b, x, y);
    case OP_ATAN2: return kernel_atan2(b, x, y);
    default:
        if (!functions[op])
            error_raise(SW_INTERNAL, "%s does not take floats", ops_table[op].name);
        return functions[op](b, x);
    }
}

static vir_ref on_floats(vir_builder *b, ops_id op, ir_dtype dtype, vir_ref x, vir_ref y)
{
    switch (op) {
    case OP_NEG: return negate(b, x);
    case OP_ABS: return absolute(b, x);
    case OP_SIGN: return sign(b, x);
    case OP_FLOOR: return round_to(b, VIR_DOWN, x);
    case OP_CEIL: return round_to(b, VIR_UP, x);
    case OP_ROUND: return round_to(b, VIR_NEAREST, x);
    case OP_SQRT: return kernel_narrow_result(b, dtype, square_root(b, x));
    case OP_ADD: return kernel_narrow_result(b, dtype, add(b, x, y));
    case OP_SUB: return kernel_narrow_result(b, dtype, sub(b, x, y));
    case OP_MUL: return kernel_narrow_result(b, dtype, mul(b, x, y));
    case OP_DIV: return quotient(b, dtype, x, y);
    case OP_FLOOR_DIV: return round_to(b, VIR_DOWN, quotient(b, dtype, x, y));
    case OP_MIN: return extreme(b, VIR_MIN, VIR_LESSER, x, y);
    case OP_MAX: return extreme(b, VIR_MAX, VIR_GREATER, x, y);
    case OP_EQ: return vir_binary(b, VIR_EQ, x, y);
    case OP_NE: return vir_binary(b, VIR_NE, x, y);
    case OP_LT: return vir_binary(b, VIR_LT, x, y);
    case OP_LE: return vir_binary(b, VIR_LE, x, y);
    default: return kernel_narrow(b, dtype, math_function(b, op, x, y));
    }
}

vir_ref kernel_elementwise(vir_builder *b, ops_id op, ir_dtype from, ir_dtype to, const vir_ref *in)
{
    vir_ref x = in[0], y = in[ops_table[op].inputs - 1];

    switch (op) {
    case OP_COPY: return x;
    case OP_CAST: return kernel_cast(b, from, to, x);
    case OP_BITCAST: return kernel_bitcast(b, from, to, x);
    case OP_SELECT: return vir_select(b, x, in[1], y);
    default: break;
    }
    if (from == IR_BOOL)
        return on_bools(b, op, x, y);
    return ir_is_float(from) ? on_floats(b, op, from, x, y) : kernel_on_integers(b, op, from, x, y);
}
