/* The logarithm, and the functions that are made from it. */
#include "kernel/math.h"
#include "kernel/shorthand.h"

#include <float.h>
#include <math.h>

/* x = 2^exponent * (1 + fraction), with 1 + fraction from sqrt(1/2) to sqrt(2). */
typedef struct {
    vir_ref exponent, fraction;
} split;

/* For a positive, finite x; any other gives finite parts. */
static split split_float(vir_builder *b, vir_ref x)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    int64_t unit = (int64_t)1 << t->fraction_bits;
    int64_t root_half = (t->bias - 1) * unit + (int64_t)((M_SQRT2 - 1) * (double)unit);
    vir_ref above = op_whole(b, VIR_SUB, to_bits(b, x), root_half);
    vir_ref mantissa = op_whole(b, VIR_ADD, op_whole(b, VIR_AND, above, unit - 1), root_half);
    split s = {.fraction = op_real(b, VIR_SUB, from_bits(b, mantissa), 1)};

    if (is_wide(b, x)) {
        /* AVX2 can neither shift a signed I64 nor convert it. This puts the exponent plus 2048
         * into the low bits of 2^52. */
        vir_ref field = op_whole(b, VIR_SHR, above, t->fraction_bits);
        field = op_whole(b, VIR_XOR, field, (t->bias + 52) * unit + 2048);
        s.exponent = op_real(b, VIR_SUB, from_bits(b, field), 0x1p52 + 2048);
    } else {
        s.exponent = convert(b, VIR_F32, op_whole(b, VIR_SAR, above, t->fraction_bits));
    }
    return s;
}

/* y, which stands for a logarithm of x, made right where x is not positive and finite. */
static vir_ref log_limits(vir_builder *b, vir_ref y, vir_ref x)
{
    /* Far below any logarithm, unless x is the largest float, infinite or NaN. */
    vir_ref floor = op_real(b, VIR_SUB, x, is_wide(b, x) ? DBL_MAX : FLT_MAX);

    y = vir_binary(b, VIR_GREATER, y, floor);
    y = except(b, y, op_real(b, VIR_LT, x, 0), NAN);
    return except(b, y, op_real(b, VIR_EQ, x, 0), -INFINITY);
}

/* The logarithm of a split number, plus a correction that is tiny beside it, or VIR_NO_REF. */
static vir_ref log_of_split(vir_builder *b, split s, vir_ref correction)
{
    const kernel_math_tables *t = kernel_tables_for(b, s.fraction);
    vir_ref square = mul(b, s.fraction, s.fraction);
    vir_ref curve = kernel_horner(b, &t->log, 1, 1, s.fraction);
    vir_ref y = correction == VIR_NO_REF
                    ? vir_fma(b, curve, square, s.fraction)
                    : add(b, vir_fma(b, curve, square, correction), s.fraction);

    return add_scaled(b, s.exponent, t->ln2[0], y);
}

vir_ref kernel_log(vir_builder *b, vir_ref x)
{
    return log_limits(b, log_of_split(b, split_float(b, x), VIR_NO_REF), x);
}

/* log(1 + x), plus ln2 where the condition holds, if there is one. What 1 + x loses to rounding
 * comes back through the derivative. */
static vir_ref log_one_plus(vir_builder *b, vir_ref x, vir_ref doubled)
{
    vir_ref sum = op_real(b, VIR_ADD, x, 1);
    vir_ref lost = sub(b, x, op_real(b, VIR_SUB, sum, 1));
    split s = split_float(b, sum);

    if (doubled != VIR_NO_REF)
        s.exponent = vir_select(b, doubled, op_real(b, VIR_ADD, s.exponent, 1), s.exponent);
    return log_limits(b, log_of_split(b, s, divide(b, lost, sum)), sum);
}

vir_ref kernel_log1p(vir_builder *b, vir_ref x)
{
    return with_sign_of(b, log_one_plus(b, x, VIR_NO_REF), x); /* For -0. */
}

/* log(1 + usual), or log(2x) for an x so large that its square might overflow. */
static vir_ref log_or_far(vir_builder *b, vir_ref usual, vir_ref x)
{
    vir_ref far = real_op(b, VIR_LT, 0x1p60, x);

    return log_one_plus(b, vir_select(b, far, x, usual), far);
}

vir_ref kernel_asinh(vir_builder *b, vir_ref x)
{
    vir_ref size = absolute(b, x);
    vir_ref root = square_root(b, vir_fma(b, size, size, real(b, x, 1)));
    vir_ref share = divide(b, size, op_real(b, VIR_ADD, root, 1));

    return with_sign_of(b, log_or_far(b, vir_fma(b, size, share, size), size), x);
}

vir_ref kernel_acosh(vir_builder *b, vir_ref x)
{
    vir_ref excess = op_real(b, VIR_SUB, x, 1);
    vir_ref root = square_root(b, vir_fma(b, excess, excess, add(b, excess, excess)));
    vir_ref y = log_or_far(b, add(b, excess, root), x);

    return except(b, y, op_real(b, VIR_LT, x, 1), NAN);
}

vir_ref kernel_atanh(vir_builder *b, vir_ref x)
{
    vir_ref size = absolute(b, x);
    vir_ref odds = divide(b, size, affine(b, size, -0.5, 0.5));

    return with_sign_of(b, op_real(b, VIR_MUL, log_one_plus(b, odds, VIR_NO_REF), 0.5), x);
}

/* size^y for VIR_F32, worked out in float64 so that a result that float32 can hold is exact. */
static vir_ref pow_of_size(vir_builder *b, vir_ref size, vir_ref y)
{
    const kernel_math_tables *t = &kernel_tables_f64;
    double zero = kernel_rounder(t) + t->bias;
    split s = split_float(b, size);

    /* Infinities for 0 and infinity; then an infinite y must not meet the logarithm of 1. */
    vir_ref exponent = vir_binary(b, VIR_GREATER, s.exponent, op_real(b, VIR_SUB, size, FLT_MAX));
    exponent = except(b, exponent, op_real(b, VIR_EQ, size, 0), -INFINITY);
    exponent = convert(b, VIR_F64, exponent);
    y = convert(b, VIR_F64, at_least(b, at_most(b, y, FLT_MAX), -FLT_MAX));

    vir_ref fraction = convert(b, VIR_F64, s.fraction);
    vir_ref log =
        vir_fma(b, kernel_horner(b, &kernel_pow_log2, 0, 1, fraction), fraction, exponent);
    vir_ref product = at_least(b, at_most(b, mul(b, log, y), 200), -200);
    vir_ref sum = op_real(b, VIR_ADD, product, zero);
    vir_ref rest = sub(b, product, op_real(b, VIR_SUB, sum, zero));
    vir_ref power = from_bits(b, op_whole(b, VIR_SHL, to_bits(b, sum), t->fraction_bits));
    return convert(b, VIR_F32, mul(b, kernel_horner(b, &kernel_pow_exp2, 0, 1, rest), power));
}

static vir_ref has_fraction(vir_builder *b, vir_ref x)
{
    return vir_binary(b, VIR_NE, round_to(b, VIR_NEAREST, x), x);
}

static vir_ref pow_of_singles(vir_builder *b, vir_ref x, vir_ref y)
{
    vir_ref result = pow_of_size(b, absolute(b, x), y);
    vir_ref broken = has_fraction(b, y);
    vir_ref not_even = has_fraction(b, op_real(b, VIR_MUL, y, 0.5));
    vir_ref odd = vir_binary(b, VIR_AND, not_even, invert(b, broken));
    vir_ref negative = op_real(b, VIR_LT, x, 0);

    negative = vir_binary(b, VIR_AND, negative, op_real(b, VIR_NE, x, -INFINITY));
    result = vir_select(b, odd, with_sign_of(b, result, x), result);
    result = except(b, result, vir_binary(b, VIR_AND, negative, broken), NAN);

    vir_ref one = op_real(b, VIR_EQ, x, 1);
    return except(b, result, vir_binary(b, VIR_OR, one, op_real(b, VIR_EQ, y, 0)), 1);
}

/* Unlike sqrt, pow is positive at -0 and at minus infinity. */
static vir_ref half_power(vir_builder *b, vir_ref x)
{
    vir_ref root = absolute(b, square_root(b, x));

    return except(b, root, op_real(b, VIR_EQ, x, -INFINITY), INFINITY);
}

/* VIR_NO_REF if there is no shorter way. No step overflows or underflows unless the result does. */
static vir_ref pow_by_constant(vir_builder *b, vir_ref x, double y)
{
    if (y == 0)
        return real(b, x, 1);
    if (y == 1)
        return x;
    if (y == 2)
        return mul(b, x, x);
    if (y == 3)
        return mul(b, mul(b, x, x), x);
    if (y == -1)
        return real_op(b, VIR_DIV, 1, x);
    if (y == -2)
        return divide(b, real_op(b, VIR_DIV, 1, x), x);
    if (y == 0.5)
        return half_power(b, x);
    if (y == -0.5)
        return real_op(b, VIR_DIV, 1, half_power(b, x));
    return VIR_NO_REF;
}

vir_ref kernel_pow(vir_builder *b, vir_ref x, vir_ref y)
{
    double constant;
    vir_ref result = known_float(b, y, &constant) ? pow_by_constant(b, x, constant) : VIR_NO_REF;

    if (result != VIR_NO_REF)
        return result;
    if (is_wide(b, x))
        return kernel_libm_where(b, OP_POW, vir_int(b, VIR_BOOL, 1), x, y, x);
    return pow_of_singles(b, x, y);
}
