/* Short names for arithmetic in the vector IR, for the files that write formulas in it. A number
 * takes the type of the value beside it. */
#ifndef KERNEL_SHORTHAND_H
#define KERNEL_SHORTHAND_H

#include "kernel/vir.h"

#include <string.h>

static inline bool is_wide(const vir_builder *b, vir_ref x)
{
    return vir_type_of(b, x) == VIR_I64 || vir_type_of(b, x) == VIR_F64;
}

/* Whether x is a float constant, and if so its value. */
static inline bool known_float(const vir_builder *b, vir_ref x, double *value)
{
    const vir_inst *inst = vir_at(b, x);
    uint32_t low = (uint32_t)inst->imm;
    float single;

    memcpy(&single, &low, sizeof single);
    memcpy(value, &inst->imm, sizeof *value);
    if (inst->type == VIR_F32)
        *value = single;
    return inst->op == VIR_CONST;
}

static inline vir_ref real(vir_builder *b, vir_ref like, double value)
{
    return vir_float(b, vir_type_of(b, like), value);
}

static inline vir_ref whole(vir_builder *b, vir_ref like, int64_t value)
{
    return vir_int(b, vir_type_of(b, like), value);
}

/* x op number, and number op x. */
static inline vir_ref op_real(vir_builder *b, vir_op op, vir_ref x, double number)
{
    return vir_binary(b, op, x, real(b, x, number));
}

static inline vir_ref real_op(vir_builder *b, vir_op op, double number, vir_ref x)
{
    return vir_binary(b, op, real(b, x, number), x);
}

static inline vir_ref op_whole(vir_builder *b, vir_op op, vir_ref x, int64_t number)
{
    return vir_binary(b, op, x, whole(b, x, number));
}

static inline vir_ref whole_op(vir_builder *b, vir_op op, int64_t number, vir_ref x)
{
    return vir_binary(b, op, whole(b, x, number), x);
}

static inline vir_ref add(vir_builder *b, vir_ref x, vir_ref y)
{
    return vir_binary(b, VIR_ADD, x, y);
}

static inline vir_ref sub(vir_builder *b, vir_ref x, vir_ref y)
{
    return vir_binary(b, VIR_SUB, x, y);
}

static inline vir_ref mul(vir_builder *b, vir_ref x, vir_ref y)
{
    return vir_binary(b, VIR_MUL, x, y);
}

static inline vir_ref divide(vir_builder *b, vir_ref x, vir_ref y)
{
    return vir_binary(b, VIR_DIV, x, y);
}

static inline vir_ref square_root(vir_builder *b, vir_ref x)
{
    return vir_unary(b, VIR_SQRT, vir_type_of(b, x), x);
}

static inline vir_ref round_to(vir_builder *b, vir_rounding rounding, vir_ref x)
{
    return vir_emit(b, VIR_ROUND, vir_type_of(b, x), rounding, 1, &x);
}

/* x * factor + y, and x * factor + offset, each rounded once. */
static inline vir_ref add_scaled(vir_builder *b, vir_ref x, double factor, vir_ref y)
{
    return vir_fma(b, x, real(b, x, factor), y);
}

static inline vir_ref affine(vir_builder *b, vir_ref x, double factor, double offset)
{
    return add_scaled(b, x, factor, real(b, x, offset));
}

/* These two keep a NaN. */
static inline vir_ref at_most(vir_builder *b, vir_ref x, double limit)
{
    return real_op(b, VIR_LESSER, limit, x);
}

static inline vir_ref at_least(vir_builder *b, vir_ref x, double limit)
{
    return real_op(b, VIR_GREATER, limit, x);
}

/* The float x, but the number where the condition holds. */
static inline vir_ref except(vir_builder *b, vir_ref x, vir_ref condition, double number)
{
    return vir_select(b, condition, real(b, x, number), x);
}

static inline vir_ref invert(vir_builder *b, vir_ref condition)
{
    return op_whole(b, VIR_XOR, condition, 1);
}

static inline vir_ref convert(vir_builder *b, vir_type type, vir_ref x)
{
    return vir_type_of(b, x) == type ? x : vir_unary(b, VIR_CONVERT, type, x);
}

static inline vir_ref to_bits(vir_builder *b, vir_ref x)
{
    return vir_unary(b, VIR_BITCAST, is_wide(b, x) ? VIR_I64 : VIR_I32, x);
}

static inline vir_ref from_bits(vir_builder *b, vir_ref bits)
{
    return vir_unary(b, VIR_BITCAST, is_wide(b, bits) ? VIR_F64 : VIR_F32, bits);
}

/* The top bit of x's type, as a signed number. */
static inline int64_t top_bit(const vir_builder *b, vir_ref x)
{
    return is_wide(b, x) ? INT64_MIN : INT32_MIN;
}

static inline vir_ref flip_top_bit(vir_builder *b, vir_ref bits)
{
    return op_whole(b, VIR_XOR, bits, top_bit(b, bits));
}

static inline vir_ref sign_bit(vir_builder *b, vir_ref x)
{
    return op_whole(b, VIR_AND, to_bits(b, x), top_bit(b, x));
}

static inline vir_ref negate(vir_builder *b, vir_ref x)
{
    return from_bits(b, flip_top_bit(b, to_bits(b, x)));
}

static inline vir_ref absolute(vir_builder *b, vir_ref x)
{
    return from_bits(b, op_whole(b, VIR_AND, to_bits(b, x), ~top_bit(b, x)));
}

/* y, made negative where x has its sign bit set. */
static inline vir_ref with_sign_of(vir_builder *b, vir_ref y, vir_ref x)
{
    vir_ref sign = sign_bit(b, x);

    return from_bits(b, vir_binary(b, VIR_OR, to_bits(b, y), sign));
}

/* `usual`, but helper(x, y) in the lanes where `rare` holds. */
static inline vir_ref call_where(vir_builder *b, vir_ref rare, vir_helper *helper, vir_ref x,
                                 vir_ref y, vir_ref usual)
{
    const vir_ref in[] = {x, y, rare, usual};

    return vir_emit(b, VIR_CALL, vir_type_of(b, x), (int64_t)(intptr_t)helper, 4, in);
}

#endif
