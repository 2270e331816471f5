/* The elementwise primitives on integers. */
#include "kernel/elementwise_parts.h"
#include "kernel/shorthand.h"

#include <math.h>

/* Operands below 2^SMALL_BITS divide exactly in float64, even by a rounded reciprocal. */
enum { SMALL_BITS = 48 };

/* Powers below 2^POWER_BITS are taken in vector code. */
enum { POWER_BITS = 6 };

static int width_of(ir_dtype dtype)
{
    return 8 * ir_dtype_size(dtype);
}

/* Whether the register's top bit is part of the magnitude. */
static bool is_full_unsigned(ir_dtype dtype)
{
    return dtype == IR_U32 || dtype == IR_U64;
}

/* Whether x is a constant that an int64 can hold, and if so its value. */
static bool known_integer(const vir_builder *b, ir_dtype dtype, vir_ref x, int64_t *value)
{
    const vir_inst *inst = vir_at(b, x);

    *value = is_wide(b, x) || dtype == IR_U32 ? inst->imm : (int32_t)inst->imm;
    return inst->op == VIR_CONST && !(dtype == IR_U64 && *value < 0);
}

static vir_ref zero_where(vir_builder *b, vir_ref condition, vir_ref x)
{
    return vir_select(b, condition, whole(b, x, 0), x);
}

static uint64_t unsigned_quotient(uint64_t x, uint64_t y)
{
    return y ? x / y : 0;
}

static uint64_t truncated_quotient(uint64_t x, uint64_t y)
{
    if (y == 0 || y == UINT64_MAX)
        return x * y;
    return (uint64_t)((int64_t)x / (int64_t)y);
}

static uint64_t floored_quotient(uint64_t x, uint64_t y)
{
    uint64_t q = truncated_quotient(x, y);

    return q - (y && q * y != x && (int64_t)(x ^ y) < 0);
}

/* x / y for whole floats, with few enough bits that the result rounds to the right integer. A
 * constant divisor that is not 0 becomes a product, nudged so that no exact quotient falls short.
 */
static vir_ref float_quotient(vir_builder *b, bool floors, vir_ref x, vir_ref y, int64_t constant)
{
    double inverse = constant ? 1 / (double)constant : 0;

    if (!floors) {
        double nudge = is_wide(b, x) ? 1 + 0x1p-50 : 1 + 0x1p-21;
        return constant ? op_real(b, VIR_MUL, x, inverse * nudge) : divide(b, x, y);
    }
    return round_to(b, VIR_DOWN,
                    constant ? affine(b, x, inverse, fabs(inverse) / 2) : divide(b, x, y));
}

static vir_ref narrow_quotient(vir_builder *b, ir_dtype dtype, bool floors, vir_ref x, vir_ref y,
                               int64_t constant)
{
    ir_dtype exact = width_of(dtype) < 32 ? IR_F32 : IR_F64;
    vir_ref above = kernel_cast(b, dtype, exact, x), below = kernel_cast(b, dtype, exact, y);
    vir_ref q = float_quotient(b, floors, above, below, constant);

    return kernel_cast(b, exact, dtype == IR_U32 ? IR_U32 : IR_I32, q);
}

/* Small I64 values cross to float64 and back in the low bits of this number, since AVX2 has no
 * such conversion. */
static const double CARRIER = 0x1.8p52;
static const int64_t CARRIER_BITS = 0x4338000000000000;

static vir_ref small_to_float(vir_builder *b, vir_ref x)
{
    return op_real(b, VIR_SUB, from_bits(b, op_whole(b, VIR_ADD, x, CARRIER_BITS)), CARRIER);
}

static vir_ref wide_quotient(vir_builder *b, ir_dtype dtype, bool floors, vir_ref x, vir_ref y,
                             int64_t constant)
{
    vir_ref above = small_to_float(b, x), below = small_to_float(b, y);
    vir_ref q = float_quotient(b, floors, above, below, constant);

    q = op_real(b, VIR_ADD, floors ? q : round_to(b, VIR_TOWARD_ZERO, q), CARRIER);
    q = op_whole(b, VIR_SUB, to_bits(b, q), CARRIER_BITS);

    int64_t offset = dtype == IR_U64 ? 0 : (int64_t)1 << (SMALL_BITS - 1);
    vir_ref both = op_whole(b, VIR_ADD, x, offset);
    both = vir_binary(b, VIR_OR, both, op_whole(b, VIR_ADD, y, offset));

    vir_ref large = whole_op(b, VIR_LT, 0, op_whole(b, VIR_SHR, both, SMALL_BITS));
    vir_helper *helper = floors ? floored_quotient : truncated_quotient;
    return call_where(b, large, dtype == IR_U64 ? unsigned_quotient : helper, x, y, q);
}

static vir_ref divide_by_shift(vir_builder *b, ir_dtype dtype, bool floors, bool wants_rest,
                               vir_ref x, int64_t divisor)
{
    bool is_signed = !ir_is_unsigned(dtype);
    vir_ref start = x;

    if (is_signed && !floors) {
        vir_ref negative = op_whole(b, VIR_LT, x, 0);
        start = vir_select(b, negative, op_whole(b, VIR_ADD, x, divisor - 1), x);
    }
    if (!wants_rest)
        return op_whole(b, is_signed ? VIR_SAR : VIR_SHR, start, __builtin_ctzll(divisor));
    return start == x ? op_whole(b, VIR_AND, x, divisor - 1)
                      : sub(b, x, op_whole(b, VIR_AND, start, -divisor));
}

static vir_ref division(vir_builder *b, ops_id op, ir_dtype dtype, vir_ref x, vir_ref y)
{
    bool floors = (op == OP_FLOOR_DIV || op == OP_FLOOR_MOD) && !ir_is_unsigned(dtype);
    bool wants_rest = op == OP_MOD || op == OP_FLOOR_MOD;
    int64_t constant;

    if (!known_integer(b, dtype, y, &constant))
        constant = 0;
    if (constant > 0 && (constant & (constant - 1)) == 0)
        return divide_by_shift(b, dtype, floors, wants_rest, x, constant);

    vir_ref q = is_wide(b, x) ? wide_quotient(b, dtype, floors, x, y, constant)
                              : narrow_quotient(b, dtype, floors, x, y, constant);
    vir_ref result = wants_rest ? sub(b, x, mul(b, q, y)) : kernel_narrow(b, dtype, q);
    return constant ? result : zero_where(b, op_whole(b, VIR_EQ, y, 0), result);
}

static uint64_t wide_power(uint64_t x, uint64_t y)
{
    uint64_t result = 1;

    for (; y; y >>= 1, x *= x)
        result *= y & 1 ? x : 1;
    return result;
}

static uint64_t narrow_power(uint64_t x, uint64_t y)
{
    return (uint32_t)wide_power(x, y);
}

static vir_ref constant_power(vir_builder *b, vir_ref x, int64_t y)
{
    if (y <= 1)
        return y == 1 ? x : whole(b, x, y == 0);

    vir_ref even = constant_power(b, mul(b, x, x), y / 2);
    return y % 2 ? mul(b, even, x) : even;
}

static vir_ref compare(vir_builder *b, vir_op op, ir_dtype dtype, vir_ref x, vir_ref y)
{
    if (is_full_unsigned(dtype)) {
        x = flip_top_bit(b, x);
        y = flip_top_bit(b, y);
    }
    return vir_binary(b, op, x, y);
}

static vir_ref power(vir_builder *b, ir_dtype dtype, vir_ref x, vir_ref y)
{
    int64_t constant;

    if (known_integer(b, dtype, y, &constant))
        return constant_power(b, x, constant);

    vir_ref result = whole(b, x, 1), square = x;
    for (int bit = 0; bit < POWER_BITS; bit++) {
        vir_ref clear = op_whole(b, VIR_EQ, op_whole(b, VIR_AND, y, 1 << bit), 0);
        result = vir_select(b, clear, result, mul(b, result, square));
        square = mul(b, square, square);
    }

    vir_ref large = compare(b, VIR_LE, dtype, whole(b, y, 1 << POWER_BITS), y);
    result = call_where(b, large, is_wide(b, x) ? wide_power : narrow_power, x, y, result);
    return ir_is_unsigned(dtype) ? result : zero_where(b, op_whole(b, VIR_LT, y, 0), result);
}

/* Adds neighbouring fields of 1, 2, 4 and more bits. */
static vir_ref popcount(vir_builder *b, ir_dtype dtype, vir_ref x)
{
    uint64_t all = UINT64_MAX >> (64 - width_of(dtype));

    for (int field = 1; field < width_of(dtype); field *= 2) {
        int64_t lower = (int64_t)(all / (((uint64_t)1 << field) + 1));
        vir_ref upper = op_whole(b, VIR_AND, op_whole(b, VIR_SHR, x, field), lower);
        x = add(b, op_whole(b, VIR_AND, x, lower), upper);
    }
    return x;
}

static vir_ref shift_count(vir_builder *b, ir_dtype dtype, vir_ref y)
{
    int64_t top = width_of(dtype) - 1, constant;

    if (known_integer(b, dtype, y, &constant))
        return whole(b, y, constant < 0 ? 0 : constant > top ? top : constant);
    if (ir_is_unsigned(dtype))
        return op_whole(b, VIR_UMIN, y, top);
    return op_whole(b, VIR_MIN, op_whole(b, VIR_MAX, y, 0), top);
}

/* Ops whose result may not fit a narrow dtype. */
static vir_ref wrapping(vir_builder *b, ops_id op, ir_dtype dtype, vir_ref x, vir_ref y)
{
    switch (op) {
    case OP_NEG: return whole_op(b, VIR_SUB, 0, x);
    case OP_ABS:
        return ir_is_unsigned(dtype) ? x : vir_binary(b, VIR_MAX, x, whole_op(b, VIR_SUB, 0, x));
    case OP_NOT: return op_whole(b, VIR_XOR, x, -1);
    case OP_ADD: return add(b, x, y);
    case OP_SUB: return sub(b, x, y);
    case OP_MUL: return mul(b, x, y);
    case OP_POW: return power(b, dtype, x, y);
    case OP_SHL: return vir_binary(b, VIR_SHL, x, shift_count(b, dtype, y));
    default: error_raise(SW_INTERNAL, "%s does not take integers", ops_table[op].name);
    }
}

vir_ref kernel_on_integers(vir_builder *b, ops_id op, ir_dtype dtype, vir_ref x, vir_ref y)
{
    bool is_unsigned = ir_is_unsigned(dtype);

    switch (op) {
    case OP_SIGN:
        return is_unsigned ? op_whole(b, VIR_UMIN, x, 1)
                           : op_whole(b, VIR_MIN, op_whole(b, VIR_MAX, x, -1), 1);
    case OP_POPCOUNT: return popcount(b, dtype, x);
    case OP_DIV:
    case OP_MOD:
    case OP_FLOOR_DIV:
    case OP_FLOOR_MOD: return division(b, op, dtype, x, y);
    case OP_MIN: return vir_binary(b, is_unsigned ? VIR_UMIN : VIR_MIN, x, y);
    case OP_MAX: return vir_binary(b, is_unsigned ? VIR_UMAX : VIR_MAX, x, y);
    case OP_AND: return vir_binary(b, VIR_AND, x, y);
    case OP_OR: return vir_binary(b, VIR_OR, x, y);
    case OP_XOR: return vir_binary(b, VIR_XOR, x, y);
    case OP_SHR: return vir_binary(b, is_unsigned ? VIR_SHR : VIR_SAR, x, shift_count(b, dtype, y));
    case OP_EQ: return vir_binary(b, VIR_EQ, x, y);
    case OP_NE: return vir_binary(b, VIR_NE, x, y);
    case OP_LT: return compare(b, VIR_LT, dtype, x, y);
    case OP_LE: return compare(b, VIR_LE, dtype, x, y);
    default: return kernel_narrow_result(b, dtype, wrapping(b, op, dtype, x, y));
    }
}
