/* The meaning of the elementwise primitives. Floats compute in double and integers in 64 bits, and
 * the store rounds or wraps. */
#include "ops/reference.h"
#include "ops/special.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* libm reads bits, so the thread's mode alone would not hide a subnormal from it. */
static double load(ir_dtype dtype, const void *data, int64_t i)
{
    double x = ir_load_float(dtype, data, i);

    return fabs(x) < DBL_MIN ? copysign(0, x) : x;
}

static double rounded(ir_dtype dtype, double x)
{
    double element;

    ir_store_float(dtype, &element, 0, x);
    return load(dtype, &element, 0);
}

static double sigmoid(double x)
{
    return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

static double floor_mod(ir_dtype dtype, double x, double y)
{
    double rest = rounded(dtype, fmod(x, y));

    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static double on_floats(ops_id op, ir_dtype dtype, double x, double y)
{
    switch (op) {
    case OP_NEG: return -x;
    case OP_ABS: return fabs(x);
    case OP_SIGN: return isnan(x) ? x : (x > 0) - (x < 0);
    case OP_FLOOR: return floor(x);
    case OP_CEIL: return ceil(x);
    case OP_ROUND: return nearbyint(x);
    case OP_SQRT: return sqrt(x);
    case OP_RSQRT: return 1 / sqrt(x);
    case OP_EXP: return exp(x);
    case OP_EXPM1: return expm1(x);
    case OP_LOG: return log(x);
    case OP_LOG1P: return log1p(x);
    case OP_SIN: return sin(x);
    case OP_COS: return cos(x);
    case OP_TAN: return tan(x);
    case OP_ASIN: return asin(x);
    case OP_ACOS: return acos(x);
    case OP_ATAN: return atan(x);
    case OP_SINH: return sinh(x);
    case OP_COSH: return cosh(x);
    case OP_TANH: return tanh(x);
    case OP_ASINH: return asinh(x);
    case OP_ACOSH: return acosh(x);
    case OP_ATANH: return atanh(x);
    case OP_SIGMOID: return sigmoid(x);
    case OP_ERF: return erf(x);
    case OP_ERFC: return erfc(x);
    case OP_NDTRI: return ops_ndtri(x);
    case OP_LGAMMA: return ops_lgamma(x);
    case OP_DIGAMMA: return ops_digamma(x);
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_DIV: return x / y;
    case OP_MOD: return fmod(x, y);
    case OP_FLOOR_DIV: return floor(rounded(dtype, x / y));
    case OP_FLOOR_MOD: return floor_mod(dtype, x, y);
    case OP_POW: return pow(x, y);
    case OP_ATAN2: return atan2(x, y);
    case OP_MIN: return isnan(y) || y < x ? y : x;
    case OP_MAX: return isnan(y) || y > x ? y : x;
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return x < y;
    case OP_LE: return x <= y;
    default: error_raise(SW_INTERNAL, "%s does not take floats", ops_table[op].name);
    }
}

static bool is_negative(ir_dtype dtype, uint64_t x)
{
    return !ir_is_unsigned(dtype) && (int64_t)x < 0;
}

static uint64_t magnitude(ir_dtype dtype, uint64_t x)
{
    return is_negative(dtype, x) ? -x : x;
}

static bool less(ir_dtype dtype, uint64_t x, uint64_t y)
{
    return ir_is_unsigned(dtype) ? x < y : (int64_t)x < (int64_t)y;
}

static uint64_t divide(ops_id op, ir_dtype dtype, uint64_t x, uint64_t y)
{
    if (y == 0)
        return 0;

    bool opposite = is_negative(dtype, x) != is_negative(dtype, y);
    uint64_t size = magnitude(dtype, x) / magnitude(dtype, y);
    uint64_t quotient = opposite ? -size : size;

    if ((op == OP_FLOOR_DIV || op == OP_FLOOR_MOD) && opposite && quotient * y != x)
        quotient--;
    return op == OP_DIV || op == OP_FLOOR_DIV ? quotient : x - quotient * y;
}

static uint64_t power(uint64_t x, uint64_t y)
{
    uint64_t result = 1;

    for (; y; y >>= 1, x *= x)
        if (y & 1)
            result *= x;
    return result;
}

static uint64_t on_integers(ops_id op, ir_dtype dtype, uint64_t x, uint64_t y)
{
    uint64_t top = 8 * (uint64_t)ir_dtype_size(dtype) - 1;
    uint64_t count = is_negative(dtype, y) ? 0 : y > top ? top : y;

    switch (op) {
    case OP_NEG: return -x;
    case OP_ABS: return magnitude(dtype, x);
    case OP_SIGN: return is_negative(dtype, x) ? UINT64_MAX : x != 0;
    case OP_NOT: return dtype == IR_BOOL ? !x : ~x;
    case OP_POPCOUNT: return (uint64_t)__builtin_popcountll(x << (63 - top));
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_DIV:
    case OP_MOD:
    case OP_FLOOR_DIV:
    case OP_FLOOR_MOD: return divide(op, dtype, x, y);
    case OP_POW: return is_negative(dtype, y) ? 0 : power(x, y);
    case OP_MIN: return less(dtype, y, x) ? y : x;
    case OP_MAX: return less(dtype, x, y) ? y : x;
    case OP_AND: return x & y;
    case OP_OR: return x | y;
    case OP_XOR: return x ^ y;
    case OP_SHL: return x << count;
    case OP_SHR: return is_negative(dtype, x) ? ~(~x >> count) : x >> count;
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return less(dtype, x, y);
    case OP_LE: return !less(dtype, y, x);
    default: error_raise(SW_INTERNAL, "%s does not take integers", ops_table[op].name);
    }
}

static int64_t float_to_integer(ir_dtype to, double x)
{
    int bits = 8 * ir_dtype_size(to);
    double half = bits == 64 ? 0x1p63 : 0x1p31;

    x = trunc(x);
    if (ir_is_unsigned(to) && bits >= 32 && x >= half && x < 2 * half)
        return (int64_t)(uint64_t)x;
    if (!(x >= -half && x < half))
        x = -half;
    if (bits >= 32)
        return (int64_t)x;

    double low = ir_is_unsigned(to) ? 0 : -(1 << (bits - 1));
    return (int64_t)fmin(fmax(x, low), low + (1 << bits) - 1);
}

/* Going through double would round a 64-bit integer twice on its way to float32. */
static double integer_to_float(ir_dtype from, ir_dtype to, int64_t x)
{
    if (to == IR_F64)
        return from == IR_U64 ? (double)(uint64_t)x : (double)x;
    return from == IR_U64 ? (float)(uint64_t)x : (float)x;
}

static void cast(ir_dtype from, ir_dtype to, const void *in, void *out, int64_t i)
{
    if (ir_is_float(from)) {
        double x = load(from, in, i);
        if (ir_is_float(to))
            ir_store_float(to, out, i, x);
        else
            ir_store_integer(to, out, i, to == IR_BOOL ? x != 0 : float_to_integer(to, x));
    } else {
        int64_t x = ir_load_integer(from, in, i);
        if (ir_is_float(to))
            ir_store_float(to, out, i, integer_to_float(from, to, x));
        else
            ir_store_integer(to, out, i, to == IR_BOOL ? x != 0 : x);
    }
}

static void compute(ops_id op, ir_dtype from, ir_dtype to, const void *const *in, void *out,
                    int64_t i)
{
    const void *last = in[ops_table[op].inputs - 1];

    if (ir_is_float(from)) {
        ir_store_float(to, out, i, on_floats(op, from, load(from, in[0], i), load(from, last, i)));
    } else {
        uint64_t x = (uint64_t)ir_load_integer(from, in[0], i);
        uint64_t y = (uint64_t)ir_load_integer(from, last, i);
        ir_store_integer(to, out, i, (int64_t)on_integers(op, from, x, y));
    }
}

static void move(ir_dtype dtype, const void *in, void *out, int64_t i)
{
    int64_t size = ir_dtype_size(dtype);

    memmove((char *)out + i * size, (const char *)in + i * size, (size_t)size);
}

void ops_reference_map(ops_id op, ir_dtype from, ir_dtype to, const void *const *in, void *out,
                       int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (op == OP_SELECT)
            move(to, ir_load_integer(IR_BOOL, in[0], i) ? in[1] : in[2], out, i);
        else if (op == OP_COPY || op == OP_BITCAST)
            move(to, in[0], out, i);
        else if (op == OP_CAST)
            cast(from, to, in[0], out, i);
        else
            compute(op, from, to, in, out, i);
    }
}
