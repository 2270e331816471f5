/* The trigonometric functions and their inverses. */
#include "kernel/math.h"
#include "kernel/shorthand.h"

#include <math.h>

/* x p(square), in the form that rounds least for a p that starts with 1. */
static vir_ref odd_polynomial(vir_builder *b, const kernel_polynomial *p, vir_ref x, vir_ref square)
{
    vir_ref cube = mul(b, x, square);

    return vir_fma(b, kernel_horner(b, p, 1, 1, square), cube, x);
}

/* |x| as a number of quarter turns and a rest. */
typedef struct {
    vir_ref turns;    /* In the low bits of an integer. */
    vir_ref is_odd;   /* Of the turns. */
    vir_ref sin, cos; /* Of the rest. */
    vir_ref is_huge;  /* Then three parts of pi are too few, and the above mean nothing. */
} angle;

static angle reduce(vir_builder *b, vir_ref x)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    vir_ref size = absolute(b, x), sum = affine(b, size, M_2_PI, kernel_rounder(t));
    vir_ref n = op_real(b, VIR_SUB, sum, kernel_rounder(t)), rest = size;
    angle a = {.turns = to_bits(b, sum)};

    for (int i = 0; i < BASE_COUNT(t->half_pi); i++)
        rest = add_scaled(b, n, -t->half_pi[i], rest);

    vir_ref square = mul(b, rest, rest);
    a.sin = odd_polynomial(b, &t->sin, rest, square);
    a.cos = kernel_horner(b, &t->cos, 0, 1, square);
    a.is_odd = op_whole(b, VIR_EQ, op_whole(b, VIR_AND, a.turns, 1), 1);
    a.is_huge = real_op(b, VIR_LT, is_wide(b, x) ? 0x1p40 : 0x1p18, size);
    return a;
}

/* y, negated where that bit of `turns` is set. */
static vir_ref negate_by_bit(vir_builder *b, vir_ref y, vir_ref turns, int bit)
{
    vir_ref moved = op_whole(b, VIR_SHL, turns, (is_wide(b, y) ? 63 : 31) - bit);
    vir_ref sign = op_whole(b, VIR_AND, moved, top_bit(b, y));

    return from_bits(b, vir_binary(b, VIR_XOR, to_bits(b, y), sign));
}

/* An odd function of x, from its value at |x|. */
static vir_ref mirrored(vir_builder *b, vir_ref y, vir_ref x)
{
    vir_ref sign = sign_bit(b, x);

    return from_bits(b, vir_binary(b, VIR_XOR, to_bits(b, y), sign));
}

vir_ref kernel_sin(vir_builder *b, vir_ref x)
{
    angle a = reduce(b, x);
    vir_ref y = negate_by_bit(b, vir_select(b, a.is_odd, a.cos, a.sin), a.turns, 1);

    return kernel_libm_where(b, OP_SIN, a.is_huge, x, x, mirrored(b, y, x));
}

vir_ref kernel_cos(vir_builder *b, vir_ref x)
{
    angle a = reduce(b, x);
    vir_ref ahead = op_whole(b, VIR_ADD, a.turns, 1);
    vir_ref y = negate_by_bit(b, vir_select(b, a.is_odd, a.sin, a.cos), ahead, 1);

    return kernel_libm_where(b, OP_COS, a.is_huge, x, x, y);
}

vir_ref kernel_tan(vir_builder *b, vir_ref x)
{
    angle a = reduce(b, x);
    vir_ref above = vir_select(b, a.is_odd, a.cos, a.sin);
    vir_ref below = vir_select(b, a.is_odd, a.sin, a.cos);
    vir_ref y = negate_by_bit(b, divide(b, above, below), a.turns, 0);

    return kernel_libm_where(b, OP_TAN, a.is_huge, x, x, mirrored(b, y, x));
}

/* quarters * pi / 2 + factor * y */
static vir_ref turned(vir_builder *b, int quarters, double factor, vir_ref y)
{
    const double *half_pi = kernel_tables_for(b, y)->half_pi;

    return op_real(b, VIR_ADD, affine(b, y, factor, quarters * half_pi[1]), quarters * half_pi[0]);
}

/* asin(|x|), or where `steep` holds, acos(|x|) / 2. */
static vir_ref small_arc(vir_builder *b, vir_ref x, vir_ref *steep)
{
    vir_ref size = absolute(b, x), half_gap = affine(b, size, -0.5, 0.5);

    *steep = real_op(b, VIR_LT, 0.5, size);

    vir_ref square = vir_select(b, *steep, half_gap, mul(b, size, size));
    vir_ref sine = vir_select(b, *steep, square_root(b, half_gap), size);
    return odd_polynomial(b, &kernel_tables_for(b, x)->asin, sine, square);
}

vir_ref kernel_asin(vir_builder *b, vir_ref x)
{
    vir_ref steep, arc = small_arc(b, x, &steep);

    return with_sign_of(b, vir_select(b, steep, turned(b, 1, -2, arc), arc), x);
}

vir_ref kernel_acos(vir_builder *b, vir_ref x)
{
    vir_ref steep, arc = small_arc(b, x, &steep);
    vir_ref right = add(b, arc, arc), left = turned(b, 2, -2, arc);
    vir_ref outer = vir_select(b, op_real(b, VIR_LT, x, 0), left, right);

    return vir_select(b, steep, outer, turned(b, 1, -1, with_sign_of(b, arc, x)));
}

/* For a slope from 0 to 1. */
static vir_ref arc_of_slope(vir_builder *b, vir_ref slope)
{
    return odd_polynomial(b, &kernel_tables_for(b, slope)->atan, slope, mul(b, slope, slope));
}

vir_ref kernel_atan(vir_builder *b, vir_ref x)
{
    vir_ref size = absolute(b, x), steep = real_op(b, VIR_LT, 1, size);
    vir_ref arc = arc_of_slope(b, vir_select(b, steep, real_op(b, VIR_DIV, 1, size), size));

    return with_sign_of(b, vir_select(b, steep, turned(b, 1, -1, arc), arc), x);
}

vir_ref kernel_atan2(vir_builder *b, vir_ref y, vir_ref x)
{
    vir_ref rise = absolute(b, y), run = absolute(b, x), steep = vir_binary(b, VIR_LT, run, rise);
    vir_ref lesser = vir_select(b, steep, run, rise), greater = vir_select(b, steep, rise, run);
    vir_ref slope = divide(b, lesser, greater);

    /* Two infinities lie on the diagonal, and two zeros on the axis. */
    vir_ref even = except(b, real(b, x, 1), op_real(b, VIR_EQ, run, 0), 0);
    slope = vir_select(b, vir_binary(b, VIR_EQ, rise, run), even, slope);

    vir_ref arc = with_sign_of(b, arc_of_slope(b, slope), x);
    vir_ref leftward = op_whole(b, VIR_LT, to_bits(b, x), 0);
    vir_ref flat = vir_select(b, leftward, turned(b, 2, 1, arc), arc);
    return with_sign_of(b, vir_select(b, steep, turned(b, 1, -1, arc), flat), y);
}
