/* The math functions in long double, and a result's error beside them. */
#ifndef TESTS_EXACT_H
#define TESTS_EXACT_H

#include "ops/ops.h"
#include "ops/special.h"

#include <math.h>

/* By the recurrence up to 40, and there the asymptotic series. */
static inline long double exact_digamma(long double x)
{
    long double sum = 0;

    if (x <= 0 && x == floorl(x))
        return x == 0 ? -INFINITY : NAN;
    if (x < 0)
        return exact_digamma(1 - x) - M_PIl / tanl(M_PIl * (x - nearbyintl(x)));
    while (x < 40)
        sum += 1 / x++;

    long double z = 1 / (x * x);
    long double tail = 1.L / 12 - z * (1.L / 120 - z * (1.L / 252 - z * (1.L / 240 - z / 132)));
    return logl(x) - 0.5L / x - z * tail - sum;
}

/* Newton's steps on the definition. They would move away from a wrong start. */
static inline long double exact_ndtri(long double p)
{
    long double x = ops_ndtri((double)p);

    if (p > 0.5 && p < 1)
        return -exact_ndtri(1 - p);
    if (!(p > 0 && p < 1))
        return p == 0 ? -INFINITY : p == 1 ? INFINITY : NAN;
    for (int step = 0; step < 2; step++) {
        long double excess =
            p > 0.25 ? erfl(x * M_SQRT1_2l) / 2 - (p - 0.5L) : erfcl(-x * M_SQRT1_2l) / 2 - p;
        x -= excess * sqrtl(2 * M_PIl) * expl(x * x / 2);
    }
    return x;
}

static inline long double exact_value(ops_id op, long double x, long double y)
{
    static long double (*const functions[OP_COUNT])(long double) = {
        [OP_ABS] = fabsl,         [OP_FLOOR] = floorl,
        [OP_CEIL] = ceill,        [OP_SQRT] = sqrtl,
        [OP_ROUND] = nearbyintl,  [OP_EXP] = expl,
        [OP_EXPM1] = expm1l,      [OP_LOG] = logl,
        [OP_LOG1P] = log1pl,      [OP_SIN] = sinl,
        [OP_COS] = cosl,          [OP_TAN] = tanl,
        [OP_ASIN] = asinl,        [OP_ACOS] = acosl,
        [OP_ATAN] = atanl,        [OP_SINH] = sinhl,
        [OP_COSH] = coshl,        [OP_TANH] = tanhl,
        [OP_ASINH] = asinhl,      [OP_ACOSH] = acoshl,
        [OP_ATANH] = atanhl,      [OP_ERF] = erfl,
        [OP_ERFC] = erfcl,        [OP_LGAMMA] = lgammal,
        [OP_NDTRI] = exact_ndtri, [OP_DIGAMMA] = exact_digamma,
    };

    switch (op) {
    case OP_NEG: return -x;
    case OP_SIGN: return isnan(x) ? x : (x > 0) - (x < 0);
    case OP_RSQRT: return 1 / sqrtl(x);
    case OP_SIGMOID: return 1 / (1 + expl(-x));
    case OP_DIV: return x / y;
    case OP_MOD: return fmodl(x, y);
    case OP_POW: return powl(fabsl(y) >= 0x1p53 ? fabsl(x) : x, y); /* It takes -2^63 for odd. */
    case OP_ATAN2: return atan2l(x, y);
    default: ERROR_ASSERT(functions[op]); return functions[op](x);
    }
}

typedef struct {
    int fraction_bits, least_exponent;
} exact_format;

static inline exact_format exact_format_of(ir_dtype dtype)
{
    static const exact_format formats[] = {
        [IR_F16] = {10, -14}, [IR_BF16] = {7, -126}, [IR_F32] = {23, -126}, [IR_F64] = {52, -1022}};

    return formats[dtype];
}

/* An element as arithmetic sees it. */
static inline double exact_load(ir_dtype dtype, const void *data, int64_t i)
{
    double x = ir_load_float(dtype, data, i);

    return fabs(x) < 0x1p-1022 ? copysign(0, x) : x;
}

/* In units of the last place of `scale`, which is `want` unless that is a small difference. Flushed
 * subnormals take no room: zero stands one unit below the least normal number. A wrong sign, NaN
 * or infinity is infinitely wrong. */
static inline double exact_error(ir_dtype dtype, double got, long double want, long double scale)
{
    exact_format f = exact_format_of(dtype);
    double element;

    if (isnan(got) || isnan(want))
        return isnan(got) && isnan(want) ? 0 : INFINITY;
    ir_store_float(dtype, &element, 0, (double)want);
    if (isinf(got) || isinf(ir_load_float(dtype, &element, 0)))
        return got == ir_load_float(dtype, &element, 0) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(want) && scale == want)
        return INFINITY;

    long double least = ldexpl(1, f.least_exponent);
    if (dtype != IR_F16 && got == 0 && fabsl(want) < least)
        return 0;

    long double zero = dtype == IR_F16 ? 0 : least - ldexpl(least, -f.fraction_bits);
    long double gap =
        copysignl(fmaxl(fabsl(got), zero), got) - copysignl(fmaxl(fabsl(want), zero), want);
    return (double)ldexpl(fabsl(gap), f.fraction_bits - ilogbl(fmaxl(fabsl(scale), least)));
}

#endif
