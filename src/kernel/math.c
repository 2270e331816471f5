/* What the math functions share, and those that call C for some or all of their lanes. */
#include "kernel/math.h"

#include "kernel/shorthand.h"
#include "ops/special.h"

#include <float.h>
#include <math.h>

const kernel_math_tables *kernel_tables_for(const vir_builder *b, vir_ref x)
{
    return is_wide(b, x) ? &kernel_tables_f64 : &kernel_tables_f32;
}

double kernel_rounder(const kernel_math_tables *t)
{
    return ldexp(1.5, t->fraction_bits);
}

vir_ref kernel_horner(vir_builder *b, const kernel_polynomial *p, int first, double scale,
                      vir_ref x)
{
    int last = p->count - 1;
    vir_ref sum = real(b, x, p->at[last] * pow(scale, last));

    for (int k = last - 1; k >= first; k--)
        sum = vir_fma(b, sum, x, real(b, x, p->at[k] * pow(scale, k)));
    return sum;
}

typedef union {
    uint64_t bits;
    double value;
} double_lane;

typedef union {
    uint32_t bits;
    float value;
} single_lane;

/* libm reads bits, so the thread's mode alone would not hide a subnormal from it. */
static double from_double(uint64_t bits)
{
    double x = (double_lane){bits}.value;

    return fabs(x) < DBL_MIN ? copysign(0, x) : x;
}

static double from_single(uint64_t bits)
{
    return (single_lane){(uint32_t)bits}.value;
}

/* Defines a vir_helper for each float type, from expressions in the doubles x and y. */
#define TYPED_HELPERS(name, for_single, for_double)                                                \
    static uint64_t name##_single(uint64_t x_bits, uint64_t y_bits)                                \
    {                                                                                              \
        double x = from_single(x_bits), y = from_single(y_bits);                                   \
        return (void)y, (single_lane){.value = (float)(for_single)}.bits;                          \
    }                                                                                              \
    static uint64_t name##_double(uint64_t x_bits, uint64_t y_bits)                                \
    {                                                                                              \
        double x = from_double(x_bits), y = from_double(y_bits);                                   \
        return (void)y, (double_lane){.value = (for_double)}.bits;                                 \
    }
#define HELPERS(name, expression) TYPED_HELPERS(name, expression, expression)

/* The float32 functions reduce a huge angle several times faster. */
TYPED_HELPERS(sin, sinf((float)x), sin(x))
TYPED_HELPERS(cos, cosf((float)x), cos(x))
TYPED_HELPERS(tan, tanf((float)x), tan(x))
HELPERS(fmod, fmod(x, y))
HELPERS(pow, pow(x, y))
HELPERS(lgamma, ops_lgamma(x))
HELPERS(digamma, ops_digamma(x))
HELPERS(ndtri, ops_ndtri(x))

vir_ref kernel_libm_where(vir_builder *b, ops_id op, vir_ref rare, vir_ref x, vir_ref y,
                          vir_ref usual)
{
    static vir_helper *const helpers[OP_COUNT][2] = {
        [OP_SIN] = {sin_single, sin_double},
        [OP_COS] = {cos_single, cos_double},
        [OP_TAN] = {tan_single, tan_double},
        [OP_MOD] = {fmod_single, fmod_double},
        [OP_POW] = {pow_single, pow_double},
        [OP_LGAMMA] = {lgamma_single, lgamma_double},
        [OP_DIGAMMA] = {digamma_single, digamma_double},
        [OP_NDTRI] = {ndtri_single, ndtri_double},
    };

    ERROR_ASSERT(helpers[op][0]);
    return call_where(b, rare, helpers[op][is_wide(b, x)], x, y, usual);
}

static vir_ref each_lane(vir_builder *b, ops_id op, vir_ref x)
{
    return kernel_libm_where(b, op, vir_int(b, VIR_BOOL, 1), x, x, x);
}

vir_ref kernel_lgamma(vir_builder *b, vir_ref x)
{
    return each_lane(b, OP_LGAMMA, x);
}

vir_ref kernel_digamma(vir_builder *b, vir_ref x)
{
    return each_lane(b, OP_DIGAMMA, x);
}

vir_ref kernel_ndtri(vir_builder *b, vir_ref x)
{
    return each_lane(b, OP_NDTRI, x);
}

vir_ref kernel_rsqrt(vir_builder *b, vir_ref x)
{
    return real_op(b, VIR_DIV, 1, square_root(b, x));
}

/* While the quotient fits the fraction, its rounded value is right or one too large, and one FMA
 * gives the exact rest. A divisor so small that the rest could be flushed is left to libm. */
vir_ref kernel_fmod(vir_builder *b, vir_ref x, vir_ref y)
{
    const kernel_math_tables *t = kernel_tables_for(b, x);
    vir_ref size = absolute(b, x), unit = absolute(b, y);
    vir_ref times = round_to(b, VIR_TOWARD_ZERO, divide(b, size, unit));
    vir_ref rest = vir_fma(b, times, negate(b, unit), size);
    vir_ref too_far = op_real(b, VIR_LT, rest, 0);
    vir_ref usual = with_sign_of(b, vir_select(b, too_far, add(b, rest, unit), rest), x);

    vir_ref rare = real_op(b, VIR_LE, ldexp(1, t->fraction_bits), times);
    vir_ref tiny = op_real(b, VIR_LT, unit, ldexp(1, t->fraction_bits + 3 - t->bias));
    rare = vir_binary(b, VIR_OR, rare, tiny);
    rare = vir_binary(b, VIR_OR, rare, op_real(b, VIR_EQ, unit, INFINITY));
    return kernel_libm_where(b, OP_MOD, rare, x, y, usual);
}
