/* The exponential, and the functions that are made from it. */
#include "kernel/math.h"
#include "kernel/shorthand.h"

#include <math.h>

/* exp(x) = power * exp(rest), for a power of two. */
typedef struct {
    vir_ref power, rest;
} reduced;

/* 2^n from a float whose low bits are n + bias; 0 where those are 0. */
static vir_ref power_from_low_bits(vir_builder *b, vir_ref sum)
{
    int shift = kernel_tables_for(b, sum)->fraction_bits;

    return from_bits(b, op_whole(b, VIR_SHL, to_bits(b, sum), shift));
}

/* Reduces sign * x, which must be at least -bias * ln2, and divides the power by 2^halvings. The
 * rest keeps the sign of x. The power stops at the largest finite one, so the rest grows to ln2
 * just below overflow, and beyond that its polynomial carries the result to infinity. */
static reduced reduce(vir_builder *b, vir_ref x, double sign, int halvings)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    double zero = kernel_rounder(t) + t->bias - halvings;
    vir_ref sum = at_most(b, affine(b, x, sign * M_LOG2E, zero), kernel_rounder(t) + 2 * t->bias);
    vir_ref n = op_real(b, VIR_SUB, sum, zero);
    vir_ref rest = add_scaled(b, n, -sign * t->ln2[0], x);

    rest = add_scaled(b, n, -sign * t->ln2[1], rest);
    return (reduced){power_from_low_bits(b, sum), rest};
}

/* Where the power becomes 0. */
static double underflow(const kernel_math_tables *t)
{
    return -t->bias * M_LN2;
}

vir_ref kernel_exp(vir_builder *b, vir_ref x)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    reduced r = reduce(b, at_least(b, x, underflow(t)), 1, 0);

    return mul(b, kernel_horner(b, &t->exp, 0, 1, r.rest), r.power);
}

vir_ref kernel_sigmoid(vir_builder *b, vir_ref x)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    reduced r = reduce(b, at_most(b, x, -underflow(t)), -1, 0);
    vir_ref near_one = kernel_horner(b, &t->exp, 0, -1, r.rest);

    return real_op(b, VIR_DIV, 1, vir_fma(b, near_one, r.power, real(b, x, 1)));
}

/* x p(scale * x), in the form that rounds least for a p that starts with 1. */
static vir_ref times_polynomial(vir_builder *b, const kernel_polynomial *p, double scale, vir_ref x)
{
    vir_ref square = mul(b, x, x);

    return vir_fma(b, kernel_horner(b, p, 1, scale, x), square, x);
}

/* expm1(x) / 2^halvings, for an x that `reduce` takes. */
static vir_ref scaled_expm1(vir_builder *b, vir_ref x, int halvings)
{
    reduced r = reduce(b, x, 1, halvings);
    vir_ref small = times_polynomial(b, &kernel_tables_for(b, x)->expm1, 1, r.rest);

    return vir_fma(b, small, r.power, op_real(b, VIR_SUB, r.power, ldexp(1, -halvings)));
}

vir_ref kernel_expm1(vir_builder *b, vir_ref x)
{
    vir_ref y = scaled_expm1(b, at_least(b, x, underflow(kernel_tables_for(b, x))), 0);

    return with_sign_of(b, y, x); /* For -0. */
}

/* With h = expm1(|x|) / 2, which overflows only if the result does: h + h / (2h + 1). */
vir_ref kernel_sinh(vir_builder *b, vir_ref x)
{
    vir_ref size = absolute(b, x), h = scaled_expm1(b, size, 1);
    vir_ref share = divide(b, h, op_real(b, VIR_ADD, h, 0.5));
    vir_ref y = add_scaled(b, op_real(b, VIR_LESSER, share, 1), 0.5, h); /* Drops inf / inf. */
    vir_ref tiny = op_real(b, VIR_LT, size, 0x1p-30);                    /* h might be flushed. */

    return vir_select(b, tiny, x, with_sign_of(b, y, x));
}

vir_ref kernel_cosh(vir_builder *b, vir_ref x)
{
    reduced r = reduce(b, absolute(b, x), 1, 1);
    vir_ref h = mul(b, kernel_horner(b, &kernel_tables_for(b, x)->exp, 0, 1, r.rest), r.power);

    return at_least(b, add(b, h, real_op(b, VIR_DIV, 0.25, h)), 1);
}

/* h / (h + 1), with h = expm1(2|x|) / 2. That sum is exact until h has no fraction left, so the
 * result rises steadily. h stops at the first value that absorbs the 1. */
vir_ref kernel_tanh(vir_builder *b, vir_ref x)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    double zero = kernel_rounder(t) + t->bias;
    vir_ref size = at_most(b, absolute(b, x), (t->fraction_bits + 3) * M_LN2 / 2);
    vir_ref sum = affine(b, size, 2 * M_LOG2E, zero);
    vir_ref rest = add_scaled(b, op_real(b, VIR_SUB, sum, zero), -t->ln2[0] / 2, size);
    vir_ref power = power_from_low_bits(b, sum);
    vir_ref small = times_polynomial(b, &t->tanh, 2, rest);
    vir_ref h = vir_fma(b, small, power, affine(b, power, 0.5, -0.5));

    h = at_most(b, h, ldexp(1, t->fraction_bits + 1));
    return with_sign_of(b, divide(b, h, op_real(b, VIR_ADD, h, 1)), x);
}

/* h / (h + rest), in which the two stand as erf to erfc. Their rounding errors fade as the result
 * nears 1, and those of a plain ratio would not. */
vir_ref kernel_erf(vir_builder *b, vir_ref x)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    vir_ref size = at_most(b, absolute(b, x), t->erf_end);
    vir_ref h = mul(b, kernel_horner(b, &t->erf.above, 0, 1, size), size);
    vir_ref rest = kernel_horner(b, &t->erf.below, 0, 1, size);

    if (is_wide(b, x)) /* No float32 needs this to stay within 1. */
        rest = at_least(b, rest, 0);
    return with_sign_of(b, divide(b, h, add(b, h, rest)), x);
}

static vir_ref ratio(vir_builder *b, const kernel_ratio *r, vir_ref x)
{
    vir_ref above = kernel_horner(b, &r->above, 0, 1, x);

    return divide(b, above, kernel_horner(b, &r->below, 0, 1, x));
}

/* A Gaussian times a ratio. Rounding x^2 would cost the tail its relative accuracy, so the rest is
 * taken from the exact square, by an FMA. */
vir_ref kernel_erfc(vir_builder *b, vir_ref x)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    double zero = kernel_rounder(t) + t->bias;
    vir_ref size = at_most(b, absolute(b, x), sqrt(-underflow(t)));
    vir_ref sum = affine(b, mul(b, size, size), -M_LOG2E, zero);
    vir_ref steps = op_real(b, VIR_MUL, op_real(b, VIR_SUB, sum, zero), t->short_ln2);
    vir_ref gauss = kernel_horner(b, &t->gauss, 0, 1, vir_fma(b, size, size, steps));
    vir_ref y = mul(b, gauss, ratio(b, &t->erfc, size));

    y = mul(b, y, power_from_low_bits(b, sum));

    vir_ref negative = op_real(b, VIR_LT, x, 0);
    return vir_select(b, negative, real_op(b, VIR_SUB, 2, y), y);
}
