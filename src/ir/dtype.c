#include "ir/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int size;
} dtypes[] = {
    [IR_BOOL] = {"bool", 1}, [IR_I8] = {"i8", 1},     [IR_I16] = {"i16", 2},
    [IR_I32] = {"i32", 4},   [IR_I64] = {"i64", 8},   [IR_U8] = {"u8", 1},
    [IR_U16] = {"u16", 2},   [IR_U32] = {"u32", 4},   [IR_U64] = {"u64", 8},
    [IR_F16] = {"f16", 2},   [IR_BF16] = {"bf16", 2}, [IR_F32] = {"f32", 4},
    [IR_F64] = {"f64", 8},   [IR_NONE] = {"none", 0}, [IR_LIST] = {"list", 0},
};

const char *ir_dtype_name(ir_dtype dtype)
{
    return dtypes[dtype].name;
}

int ir_dtype_size(ir_dtype dtype)
{
    return dtypes[dtype].size;
}

typedef union {
    float value;
    uint32_t bits;
} word;

float ir_from_f16(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = bits & 0x7fff;
    word w;

    if (rest >= 0x7c00)
        w.bits = 0x7f800000 | rest << 13;
    else if (rest >= 0x0400)
        w.bits = (rest << 13) + ((127 - 15) << 23);
    else
        w.value = (float)rest * 0x1p-24F;
    w.bits |= sign;
    return w.value;
}

uint16_t ir_to_f16(float value)
{
    word w = {.value = value};
    uint32_t sign = w.bits >> 16 & 0x8000, rest = w.bits & 0x7fffffff;

    if (rest > 0x7f800000)
        return (uint16_t)(sign | 0x7e00);
    if (fabsf(value) >= 65520.0F)
        return (uint16_t)(sign | 0x7c00);
    if (fabsf(value) < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)nearbyintf(fabsf(value) * 0x1p24F));
    rest -= (127 - 15) << 23;
    return (uint16_t)(sign | (rest + 0xfff + (rest >> 13 & 1)) >> 13);
}

float ir_from_bf16(uint16_t bits)
{
    return (word){.bits = (uint32_t)bits << 16}.value;
}

uint16_t ir_to_bf16(float value)
{
    uint32_t bits = (word){.value = value}.bits;

    if (isnan(value))
        return (uint16_t)((bits >> 16 & 0x8000) | 0x7fc0);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* A weight in a file may lie at any address. */
#define LOAD(type)                                                                                 \
    (*(type *)memcpy(&(type){0}, (const char *)data + i * sizeof(type), sizeof(type)))
#define STORE(type, value) memcpy((char *)data + i * sizeof(type), &(type){value}, sizeof(type))

int64_t ir_load_integer(ir_dtype dtype, const void *data, int64_t i)
{
    switch (dtype) {
    case IR_BOOL: return LOAD(uint8_t) != 0;
    case IR_I8: return LOAD(int8_t);
    case IR_I16: return LOAD(int16_t);
    case IR_I32: return LOAD(int32_t);
    case IR_U8: return LOAD(uint8_t);
    case IR_U16: return LOAD(uint16_t);
    case IR_U32: return LOAD(uint32_t);
    default: return LOAD(int64_t);
    }
}

double ir_load_float(ir_dtype dtype, const void *data, int64_t i)
{
    switch (dtype) {
    case IR_F16: return ir_from_f16(LOAD(uint16_t));
    case IR_BF16: return ir_from_bf16(LOAD(uint16_t));
    case IR_F32: return LOAD(float);
    case IR_F64: return LOAD(double);
    case IR_U64: return (double)LOAD(uint64_t);
    default: return (double)ir_load_integer(dtype, data, i);
    }
}

void ir_store_integer(ir_dtype dtype, void *data, int64_t i, int64_t value)
{
    if (ir_is_float(dtype)) {
        /* Straight to float32, since rounding to a double first could round twice. */
        ir_store_float(dtype, data, i, dtype == IR_F64 ? (double)value : (float)value);
        return;
    }
    switch (ir_dtype_size(dtype)) {
    case 1: ((uint8_t *)data)[i] = dtype == IR_BOOL ? value != 0 : (uint8_t)value; break;
    case 2: STORE(uint16_t, (uint16_t)value); break;
    case 4: STORE(uint32_t, (uint32_t)value); break;
    default: STORE(int64_t, value);
    }
}

static int64_t saturate(ir_dtype dtype, double value)
{
    bool is_signed = !ir_is_unsigned(dtype);
    int bits = 8 * ir_dtype_size(dtype) - is_signed;
    uint64_t largest = UINT64_MAX >> (64 - bits);
    double limit = ldexp(1, bits);

    if (value >= limit)
        return (int64_t)largest;
    if (value >= 0)
        return (int64_t)(uint64_t)value;
    if (!is_signed || isnan(value))
        return 0;
    return value <= -limit ? (int64_t)~largest : (int64_t)value;
}

void ir_store_float(ir_dtype dtype, void *data, int64_t i, double value)
{
    switch (dtype) {
    case IR_F16: STORE(uint16_t, ir_to_f16((float)value)); break;
    case IR_BF16: STORE(uint16_t, ir_to_bf16((float)value)); break;
    case IR_F32: STORE(float, (float)value); break;
    case IR_F64: STORE(double, value); break;
    case IR_BOOL: ((uint8_t *)data)[i] = value != 0; break;
    default: ir_store_integer(dtype, data, i, saturate(dtype, value));
    }
}
