/* Indices and addresses, in general registers. Uniform integers get such a form beside their
 * vector, so that a row's number goes from memory to an address without leaving those registers.
 * Whichever form is not used is pruned. */
#include "cpu/emit/lower.h"

/* Small enough that an offset, plus 8 times another and a vector's size, fits 32 bits. */
enum { LARGEST_OFFSET = 1 << 27 };

static bool is_small(int64_t offset)
{
    return offset >= -LARGEST_OFFSET && offset <= LARGEST_OFFSET;
}

lower_index lower_constant(int64_t value)
{
    return (lower_index){.offset = value};
}

lower_index lower_index_of(mir_ref value)
{
    return (lower_index){.whole = value, .base = value};
}

mir_ref lower_register(mir *m, lower_index x)
{
    return x.whole ? x.whole : mir_constant(m, MIR_GENERAL, (uint64_t)x.offset);
}

static mir_ref apply(mir *m, mir_op op, lower_index a, lower_index b)
{
    mir_ref first = lower_register(m, a);

    return b.whole ? mir_scalar(m, op, first, b.whole) : mir_scalar_with(m, op, first, b.offset);
}

void lower_compare(mir *m, mir_ref a, lower_index b)
{
    apply(m, MIR_COMPARE, lower_index_of(a), b);
}

mir_address lower_address(mir *m, lower_index base, lower_index index, int scale)
{
    if (!base.whole)
        base = lower_index_of(lower_register(m, base));
    if (!is_small(index.offset))
        index = lower_index_of(lower_register(m, index));
    return (mir_address){base.base, index.base, scale,
                         (int32_t)(base.offset + index.offset * scale)};
}

static lower_index add_scaled(mir *m, lower_index a, mir_ref scaled, int scale)
{
    mir_inst inst = {.op = MIR_ADDRESS};

    mir_set_address(&inst, lower_address(m, a, lower_index_of(scaled), scale), 1);
    return lower_index_of(mir_define(m, MIR_GENERAL, &inst));
}

static lower_index add(mir *m, lower_index a, lower_index b)
{
    if (!a.whole)
        return lower_constant((int64_t)((uint64_t)a.offset + (uint64_t)b.offset));
    if (!b.whole && b.offset == 0)
        return a;
    if (!b.whole && is_small(b.offset) && is_small(a.offset + b.offset)) {
        int64_t offset = a.offset + b.offset;
        return (lower_index){mir_scalar_with(m, MIR_ADD, a.base, offset), a.base, offset};
    }
    if (b.scaled)
        return add_scaled(m, a, b.scaled, b.scale);
    if (a.scaled && b.whole)
        return add_scaled(m, b, a.scaled, a.scale);
    return lower_index_of(apply(m, MIR_ADD, a, b));
}

static lower_index multiply(mir *m, lower_index a, lower_index b)
{
    if (!a.whole)
        return lower_constant((int64_t)((uint64_t)a.offset * (uint64_t)b.offset));
    if (b.whole || b.offset <= 0 || (b.offset & (b.offset - 1)))
        return lower_index_of(apply(m, MIR_MUL, a, b));
    if (b.offset == 1)
        return a;

    int shift = __builtin_ctzll((uint64_t)b.offset);
    lower_index product = lower_index_of(mir_scalar_with(m, MIR_SHL, a.whole, shift));
    if (b.offset <= 8) {
        product.scaled = a.whole;
        product.scale = (int)b.offset;
    }
    return product;
}

/* For a divisor above 0. Flipping the bits of a negative dividend, and then of the quotient, rounds
 * down. That leaves 63 bits, for which a reciprocal of 64 bits, rounded up, is exact. */
static mir_ref divide_by_constant(mir *m, mir_ref a, uint64_t divisor)
{
    if (!(divisor & (divisor - 1)))
        return mir_scalar_with(m, MIR_SAR, a, __builtin_ctzll(divisor));

    int shift = 63 - __builtin_clzll(divisor);
    uint64_t reciprocal = (uint64_t)(((__uint128_t)1 << (64 + shift)) / divisor) + 1;
    mir_ref sign = mir_scalar_with(m, MIR_SAR, a, 63);
    mir_ref x = mir_scalar(m, MIR_XOR, a, sign);
    x = mir_scalar_with(m, MIR_MUL_HIGH, x, (int64_t)reciprocal);
    x = mir_scalar_with(m, MIR_SHR, x, shift);
    return mir_scalar(m, MIR_XOR, x, sign);
}

lower_index lower_arithmetic(mir *m, vir_op op, lower_index a, lower_index b)
{
    if (!a.whole && b.whole && op != VIR_SUB && op != VIR_DIV)
        return lower_arithmetic(m, op, b, a);

    switch (op) {
    case VIR_ADD: return add(m, a, b);
    case VIR_MUL: return multiply(m, a, b);
    case VIR_SUB:
        if (a.base == b.base)
            return lower_constant((int64_t)((uint64_t)a.offset - (uint64_t)b.offset));
        if (!b.whole)
            return add(m, a, lower_constant((int64_t)(0 - (uint64_t)b.offset)));
        return lower_index_of(apply(m, MIR_SUB, a, b));
    case VIR_DIV:
        if (b.whole || b.offset <= 0)
            return lower_index_of(apply(m, MIR_DIV, a, b));
        return lower_index_of(divide_by_constant(m, lower_register(m, a), (uint64_t)b.offset));
    case VIR_MIN: return lower_index_of(apply(m, MIR_MIN, a, b));
    case VIR_MAX: return lower_index_of(apply(m, MIR_MAX, a, b));
    case VIR_UMIN: return lower_index_of(apply(m, MIR_UMIN, a, b));
    case VIR_UMAX: return lower_index_of(apply(m, MIR_UMAX, a, b));
    case VIR_AND: return lower_index_of(apply(m, MIR_AND, a, b));
    default: ERROR_ASSERT(op == VIR_XOR); return lower_index_of(apply(m, MIR_XOR, a, b));
    }
}

static lower_index wrap(mir *m, vir_type type, lower_index x)
{
    if (type != VIR_I32)
        return x;
    if (!x.whole)
        return lower_constant((int32_t)(uint32_t)x.offset);
    return lower_index_of(mir_scalar(m, MIR_EXTEND, x.whole, 0));
}

static lower_index extract(lowering *l, vir_ref ref)
{
    vir_type type = l->at[ref].type;

    if (l->values[ref].has_index)
        return l->values[ref].index;

    mir_ref vector = l->values[ref].vectors[0].part[0];
    return wrap(l->m, type, lower_index_of(l->m->isa->first(l->m, mir_lane_bytes(type), vector)));
}

static lower_index load_word(lowering *l, mir_ref array, int64_t at)
{
    mir_address address = lower_address(l->m, lower_index_of(array), lower_constant(at), 8);

    return lower_index_of(mir_load(l->m, address, 8, true));
}

static lower_index load_element(lowering *l, const vir_inst *inst)
{
    mir_address address = lower_address(l->m, l->values[inst->in[0]].index, lower_constant(0), 1);
    int bytes = mir_element_bytes(inst->type, (vir_memory)inst->imm);
    bool is_signed = inst->imm != VIR_MEM_U8 && inst->imm != VIR_MEM_U16;

    return lower_index_of(mir_load(l->m, address, bytes, is_signed));
}

static bool has_index(const lowering *l, const vir_inst *inst)
{
    if (inst->type == VIR_INDEX)
        return true;
    if (inst->varying || (inst->type != VIR_I32 && inst->type != VIR_I64))
        return false;

    switch (inst->op) {
    case VIR_CONST:
    case VIR_SPLAT:
    case VIR_LOAD_UNIFORM: return true;
    case VIR_CONVERT: return l->values[inst->in[0]].has_index;
    case VIR_ADD:
    case VIR_SUB:
    case VIR_MUL:
    case VIR_MIN:
    case VIR_MAX:
    case VIR_UMIN: /* Sign extension keeps the unsigned order too. */
    case VIR_UMAX:
    case VIR_AND:
    case VIR_XOR: return l->values[inst->in[0]].has_index && l->values[inst->in[1]].has_index;
    default: return false;
    }
}

static lower_index index_of(lowering *l, const vir_inst *inst)
{
    switch (inst->op) {
    case VIR_ARG: return load_word(l, l->parameters[0], inst->imm);
    case VIR_TILE: return load_word(l, l->parameters[1], inst->imm);
    case VIR_CONST: return wrap(l->m, inst->type, lower_constant(inst->imm));
    case VIR_EXTRACT: return extract(l, inst->in[0]);
    case VIR_LOAD_UNIFORM: return load_element(l, inst);
    case VIR_SPLAT:
    case VIR_CONVERT: return wrap(l->m, inst->type, l->values[inst->in[0]].index);
    default: break;
    }

    lower_index a = l->values[inst->in[0]].index, b = l->values[inst->in[1]].index;
    lower_index result = lower_arithmetic(l->m, inst->op, a, b);
    return inst->op <= VIR_MUL ? wrap(l->m, inst->type, result) : result;
}

void lower_scalar(lowering *l, vir_ref ref)
{
    l->values[ref].has_index = has_index(l, &l->at[ref]);
    if (l->values[ref].has_index)
        l->values[ref].index = index_of(l, &l->at[ref]);
}
