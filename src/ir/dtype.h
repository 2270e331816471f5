/* Element types. A bool takes one byte, 0 or 1. */
#ifndef IR_DTYPE_H
#define IR_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    IR_BOOL,
    IR_I8,
    IR_I16,
    IR_I32,
    IR_I64,
    IR_U8,
    IR_U16,
    IR_U32,
    IR_U64,
    IR_F16,
    IR_BF16,
    IR_F32,
    IR_F64,
    IR_NONE, /* Of a node that is not one tensor: a check, or several results. */
    IR_LIST, /* Of a node whose value is a list of tensors or lists; no kernel sees one. */
} ir_dtype;

const char *ir_dtype_name(ir_dtype dtype); /* "f32" */
int ir_dtype_size(ir_dtype dtype);

static inline bool ir_is_float(ir_dtype t)
{
    return t >= IR_F16 && t <= IR_F64;
}
static inline bool ir_is_integer(ir_dtype t)
{
    return t >= IR_I8 && t <= IR_U64;
}
static inline bool ir_is_unsigned(ir_dtype t)
{
    return t >= IR_U8 && t <= IR_U64;
}

/* The type in which sums of t are kept. */
static inline ir_dtype ir_accumulator(ir_dtype t)
{
    return t == IR_F16 || t == IR_BF16 ? IR_F32 : t;
}

/* Element i of an array of any type. Integers wrap, and a uint64 travels as its bits. A float
 * rounds to nearest even, through float32 for the 16-bit types. Storing a double in an integer
 * type saturates, so that infinities give the type's limits. */
double ir_load_float(ir_dtype dtype, const void *data, int64_t i);
int64_t ir_load_integer(ir_dtype dtype, const void *data, int64_t i); /* Not for float types. */
void ir_store_float(ir_dtype dtype, void *data, int64_t i, double value);
void ir_store_integer(ir_dtype dtype, void *data, int64_t i, int64_t value);

float ir_from_f16(uint16_t bits);
uint16_t ir_to_f16(float value);
float ir_from_bf16(uint16_t bits);
uint16_t ir_to_bf16(float value);

#endif
