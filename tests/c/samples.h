/* Elements of any dtype to try ops on: special ones, and random ones. */
#ifndef TESTS_SAMPLES_H
#define TESTS_SAMPLES_H

#include "base/error.h"
#include "ir/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const double float_specials[] = {
    0,        1,           2,           3,          0.5,    1.5,          2.5,      4,
    7,        0.1,         1e-5,        10,         127,    128,          255.5,    256,
    32768,    65504,       65520,       87.3,       87.4,   88.5,         88.72283, 88.72284,
    89.4,     89.5,        708.3,       709.7,      709.8,  710.4,        710.5,    M_PI,
    M_PI_2,   1 - 0x1p-24, 1 + 0x1p-23, 0x1p23 + 1, 0x1p24, 0x1p31 - 0.5, 0x1p31,   0x1p32 - 256,
    0x1p32,   0x1p52 + 1,  0x1p63,      1e19,       0x1p64, 0x1p127,      FLT_MAX,  FLT_MIN,
    0x1p1023, DBL_MAX,     DBL_MIN,     INFINITY,   NAN,
};

static const int64_t integer_specials[] = {
    0,
    1,
    2,
    3,
    7,
    8,
    10,
    15,
    16,
    31,
    32,
    49,
    63,
    64,
    127,
    128,
    255,
    32767,
    32768,
    65535,
    65520,
    (1 << 24) + 1,
    (1 << 30) + (1 << 22) + 1,
    INT32_MAX,
    0x80000000,
    UINT32_MAX,
    0x7fffffffffff,
    0x800000000000,
    0xffffffffffff,
    0x1000000000000,
    0x20000000000001,
    0x4000000000000000,
    0x4000004000000001,
    0x7fffff7fffffffff,
    INT64_MAX,
    INT64_MIN,
};

static inline uint64_t random_bits(void)
{
    static uint64_t state = 88172645463325252;

    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

static inline double random_between(double low, double high)
{
    return low + (high - low) * ldexp((double)(random_bits() >> 11), -53);
}

static inline uint64_t bits_at(ir_dtype dtype, const void *data, int64_t i)
{
    uint64_t bits = 0;

    memcpy(&bits, (const char *)data + i * ir_dtype_size(dtype), (size_t)ir_dtype_size(dtype));
    return bits;
}

static inline void set_bits(ir_dtype dtype, void *data, int64_t i, uint64_t bits)
{
    memcpy((char *)data + i * ir_dtype_size(dtype), &bits, (size_t)ir_dtype_size(dtype));
}

static inline int special_count(ir_dtype dtype)
{
    if (dtype == IR_BOOL)
        return 2;
    return 2 * (ir_is_float(dtype) ? BASE_COUNT(float_specials) : BASE_COUNT(integer_specials));
}

/* Each listed value, then its negative. */
static inline void set_special(ir_dtype dtype, void *data, int64_t i, int which)
{
    if (dtype == IR_BOOL) {
        set_bits(dtype, data, i, (uint64_t)which);
    } else if (ir_is_float(dtype)) {
        double x = float_specials[which / 2];
        ir_store_float(dtype, data, i, which % 2 ? -x : x);
    } else {
        uint64_t x = (uint64_t)integer_specials[which / 2];
        set_bits(dtype, data, i, which % 2 ? -x : x);
    }
}

/* Any bits, subnormals included; or a value where the functions have their detail. */
static inline void set_random(ir_dtype dtype, void *data, int64_t i)
{
    static const double reach[] = {1, 4, 10, 30, 100, 750, 3e5};
    uint64_t kind = random_bits() % 12, bits = random_bits();
    double sign = bits & 1 ? 1 : -1;

    if (dtype == IR_BOOL)
        set_bits(dtype, data, i, bits & 1);
    else if (kind >= 10)
        set_bits(dtype, data, i, bits);
    else if (!ir_is_float(dtype))
        ir_store_integer(dtype, data, i, (int64_t)bits >> random_bits() % 64);
    else if (kind == 9)
        ir_store_float(dtype, data, i, sign + exp2(random_between(-50, 0)) * (bits & 2 ? 1 : -1));
    else if (kind == 8)
        ir_store_float(dtype, data, i, sign * exp2(random_between(-40, 64)));
    else if (kind == 7)
        ir_store_float(dtype, data, i, sign * M_PI_2 * floor(exp2(random_between(0, 41))));
    else
        ir_store_float(dtype, data, i, sign * random_between(0, reach[kind]));
}

#endif
