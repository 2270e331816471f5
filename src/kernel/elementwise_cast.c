/* The form of each dtype in memory and in a register, and the casts between them. */
#include "kernel/elementwise_parts.h"
#include "kernel/shorthand.h"

#include <math.h>

vir_type kernel_register_type(ir_dtype dtype)
{
    if (dtype == IR_BOOL)
        return VIR_BOOL;
    if (ir_is_float(dtype))
        return dtype == IR_F64 ? VIR_F64 : VIR_F32;
    return ir_dtype_size(dtype) == 8 ? VIR_I64 : VIR_I32;
}

vir_type kernel_stored_type(ir_dtype dtype)
{
    return ir_dtype_size(dtype) < 4 ? VIR_I32 : kernel_register_type(dtype);
}

vir_memory kernel_memory_kind(ir_dtype dtype)
{
    switch (ir_dtype_size(dtype)) {
    case 1: return dtype == IR_I8 ? VIR_MEM_I8 : VIR_MEM_U8;
    case 2: return dtype == IR_I16 ? VIR_MEM_I16 : VIR_MEM_U16;
    default: return VIR_MEM_WHOLE;
    }
}

static vir_ref zero_or_one(vir_builder *b, vir_type type, vir_ref condition)
{
    bool is_float = type == VIR_F32 || type == VIR_F64;
    vir_ref one = is_float ? vir_float(b, type, 1) : vir_int(b, type, 1);

    return vir_select(b, condition, one, vir_emit(b, VIR_CONST, type, 0, 0, NULL));
}

vir_ref kernel_decode(vir_builder *b, ir_dtype dtype, vir_ref loaded)
{
    switch (dtype) {
    case IR_BOOL: return op_whole(b, VIR_NE, loaded, 0);
    case IR_F16: return vir_unary(b, VIR_FROM_HALF, VIR_F32, loaded);
    case IR_BF16: return from_bits(b, op_whole(b, VIR_SHL, loaded, 16));
    default: return loaded;
    }
}

vir_ref kernel_encode(vir_builder *b, ir_dtype dtype, vir_ref value)
{
    switch (dtype) {
    case IR_BOOL: return zero_or_one(b, VIR_I32, value);
    case IR_F16:
        if (vir_at(b, value)->op == VIR_FROM_HALF)
            return vir_at(b, value)->in[0];
        return vir_unary(b, VIR_TO_HALF, VIR_I32, value);
    case IR_BF16: return op_whole(b, VIR_SHR, to_bits(b, value), 16);
    default: return value;
    }
}

vir_ref kernel_constant(vir_builder *b, ir_dtype dtype, const void *element)
{
    vir_type type = kernel_register_type(dtype);

    if (dtype == IR_F16 || dtype == IR_BF16)
        return vir_float(b, type, ir_load_float(dtype, element, 0));
    if (!ir_is_float(dtype))
        return vir_int(b, type, ir_load_integer(dtype, element, 0));

    /* By its bits, which a conversion would flush or quiet. */
    uint32_t single;
    int64_t bits;
    if (dtype == IR_F32) {
        memcpy(&single, element, sizeof single);
        bits = single;
    } else {
        memcpy(&bits, element, sizeof bits);
    }
    return vir_emit(b, VIR_CONST, type, bits, 0, NULL);
}

/* To nearest even. The carry would spoil a NaN that has bits in its low half. */
static vir_ref round_to_bf16(vir_builder *b, vir_ref x)
{
    vir_ref bits = to_bits(b, x);
    vir_ref odd = op_whole(b, VIR_AND, op_whole(b, VIR_SHR, bits, 16), 1);
    vir_ref raised = add(b, op_whole(b, VIR_ADD, bits, 0x7fff), odd);

    return from_bits(b, op_whole(b, VIR_AND, raised, -0x10000));
}

vir_ref kernel_narrow_result(vir_builder *b, ir_dtype dtype, vir_ref x)
{
    int spare = 32 - 8 * ir_dtype_size(dtype);

    switch (dtype) {
    case IR_I8:
    case IR_I16: return op_whole(b, VIR_SAR, op_whole(b, VIR_SHL, x, spare), spare);
    case IR_U8:
    case IR_U16: return op_whole(b, VIR_AND, x, UINT32_MAX >> spare);
    case IR_F16: return kernel_decode(b, dtype, kernel_encode(b, dtype, x));
    case IR_BF16: return round_to_bf16(b, x);
    default: return x;
    }
}

vir_ref kernel_narrow(vir_builder *b, ir_dtype dtype, vir_ref x)
{
    vir_ref y = kernel_narrow_result(b, dtype, x);

    return dtype == IR_BF16 ? except(b, y, vir_binary(b, VIR_NE, x, x), NAN) : y;
}

static vir_ref float_to_integer(vir_builder *b, ir_dtype to, vir_ref x)
{
    vir_type type = kernel_register_type(to);
    int bits = 8 * ir_dtype_size(to);
    vir_ref y = convert(b, type, x);

    if (bits < 32) {
        int64_t low = ir_is_unsigned(to) ? 0 : -(1 << (bits - 1));
        return op_whole(b, VIR_MIN, op_whole(b, VIR_MAX, y, low), low + (1 << bits) - 1);
    }
    if (!ir_is_unsigned(to))
        return y;

    double half = ldexp(1, bits - 1);
    vir_ref upper = convert(b, type, op_real(b, VIR_SUB, x, half));
    upper = op_whole(b, VIR_OR, upper, top_bit(b, upper));
    return vir_select(b, real_op(b, VIR_LE, half, x), upper, y);
}

static vir_ref integer_to_float(vir_builder *b, ir_dtype from, vir_type type, vir_ref x)
{
    if (from != IR_U32 && from != IR_U64)
        return convert(b, type, x);
    if (from == IR_U32 && type == VIR_F64)
        return op_real(b, VIR_ADD, convert(b, type, flip_top_bit(b, x)), 0x1p31);

    /* Half of a large value rounds as the whole does, if its last bit remembers the one lost. */
    vir_ref large = op_whole(b, VIR_LT, x, 0), lost = op_whole(b, VIR_AND, x, 1);
    vir_ref half = vir_binary(b, VIR_OR, op_whole(b, VIR_SHR, x, 1), lost);
    vir_ref y = convert(b, type, vir_select(b, large, half, x));
    return vir_select(b, large, add(b, y, y), y);
}

static bool holds_all_of(ir_dtype to, ir_dtype from)
{
    return ir_dtype_size(to) > ir_dtype_size(from) && (ir_is_unsigned(from) || !ir_is_unsigned(to));
}

static vir_ref integer_to_integer(vir_builder *b, ir_dtype from, ir_dtype to, vir_ref x)
{
    vir_ref y = convert(b, kernel_register_type(to), x);

    if (from == IR_U32 && is_wide(b, y))
        return op_whole(b, VIR_AND, y, UINT32_MAX);
    return holds_all_of(to, from) ? y : kernel_narrow(b, to, y);
}

vir_ref kernel_cast(vir_builder *b, ir_dtype from, ir_dtype to, vir_ref x)
{
    vir_type type = kernel_register_type(to);

    if (from == to)
        return x;
    if (from == IR_BOOL)
        return zero_or_one(b, type, x);
    if (to == IR_BOOL)
        return ir_is_float(from) ? op_real(b, VIR_NE, x, 0) : op_whole(b, VIR_NE, x, 0);
    if (ir_is_float(from))
        return ir_is_float(to) ? kernel_narrow(b, to, convert(b, type, x))
                               : float_to_integer(b, to, x);
    if (ir_is_float(to))
        return kernel_narrow_result(b, to, integer_to_float(b, from, type, x));
    return integer_to_integer(b, from, to, x);
}

vir_ref kernel_bitcast(vir_builder *b, ir_dtype from, ir_dtype to, vir_ref x)
{
    vir_ref stored = kernel_encode(b, from, x);

    if (vir_type_of(b, stored) != kernel_stored_type(to))
        stored = vir_unary(b, VIR_BITCAST, kernel_stored_type(to), stored);
    return ir_is_integer(to) ? kernel_narrow(b, to, stored) : kernel_decode(b, to, stored);
}
