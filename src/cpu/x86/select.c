/* Picks the instructions for arithmetic, comparisons and conversions. */
#include "cpu/x86/x86.h"

enum {
    /* With the prefix that `floating` adds. */
    SQRT = 0x51,
    ADD = 0x58 | X86_COMMUTES,
    MUL = 0x59 | X86_COMMUTES,
    SUB = 0x5c,
    MIN = 0x5d, /* This and MAX give their second operand for a tie or a NaN. */
    DIV = 0x5e,
    MAX = 0x5f,
    CMP = 0xc2 | X86_IMM,

    VPADDD = X86_66 | 0xfe | X86_COMMUTES,
    VPADDQ = X86_66 | 0xd4 | X86_COMMUTES | X86_EVEX_W,
    VPSUBD = X86_66 | 0xfa,
    VPSUBQ = X86_66 | 0xfb | X86_EVEX_W,
    VPMULL = X86_66_38 | 0x40 | X86_COMMUTES,
    VPMULUDQ = X86_66 | 0xf4 | X86_COMMUTES | X86_EVEX_W,
    VPMINS = X86_66_38 | 0x39 | X86_COMMUTES,
    VPMINU = X86_66_38 | 0x3b | X86_COMMUTES,
    VPMAXS = X86_66_38 | 0x3d | X86_COMMUTES,
    VPMAXU = X86_66_38 | 0x3f | X86_COMMUTES,
    VPAND = X86_66 | 0xdb | X86_COMMUTES,
    VPANDN = X86_66 | 0xdf,
    VPOR = X86_66 | 0xeb | X86_COMMUTES,
    VPXOR = X86_66 | 0xef | X86_COMMUTES,
    VPSRLV = X86_66_38 | 0x45,
    VPSRAV = X86_66_38 | 0x46,
    VPSLLV = X86_66_38 | 0x47,
    VPCMPEQD = X86_66 | 0x76 | X86_COMMUTES,
    VPCMPGTD = X86_66 | 0x66,
    VPCMPEQQ = X86_66_38 | 0x29 | X86_COMMUTES,
    VPCMPGTQ = X86_66_38 | 0x37,
    VPCMP = X86_66_3A | 0x1f | X86_IMM,
    VFMADD = X86_66_38 | 0x98 | X86_FUSED,
    VROUNDPS = X86_66_3A | 0x08,
    VROUNDPD = X86_66_3A | 0x09 | X86_EVEX_W,
    VBLENDVPS = X86_66_3A | 0x4a | X86_BLEND,
    VBLENDMPS = X86_66_38 | 0x65,
    VMOVDQA = X86_66 | 0x6f,

    VCVTDQ2PS = X86_0F | 0x5b,
    VCVTTPS2DQ = X86_F3 | 0x5b,
    VCVTPS2PD = X86_0F | 0x5a,
    VCVTPD2PS = X86_66 | 0x5a | X86_EVEX_W,
    VCVTDQ2PD = X86_F3 | 0xe6,
    VCVTTPD2DQ = X86_66 | 0xe6 | X86_EVEX_W,
    VCVTQQ2PS = X86_0F | 0x5b | X86_EVEX_W,
    VCVTQQ2PD = X86_F3 | 0xe6 | X86_EVEX_W,
    VCVTTPS2QQ = X86_66 | 0x7a,
    VCVTTPD2QQ = X86_66 | 0x7a | X86_EVEX_W,
    VCVTPH2PS = X86_66_38 | 0x13,
    VCVTPS2PH = X86_66_3A | 0x1d | X86_OUTWARD,
    VPMOVSXDQ = X86_66_38 | 0x25,
    VPMOVZXWD = X86_66_38 | 0x33,
    VPMOVDB = X86_F3_38 | 0x31 | X86_OUTWARD,
    VPMOVDW = X86_F3_38 | 0x33 | X86_OUTWARD,
    VPMOVQD = X86_F3_38 | 0x35 | X86_OUTWARD,
    VPACKUSDW = X86_66_38 | 0x2b,
    VPACKUSWB = X86_66 | 0x67,
    VSHUFPS = X86_0F | 0xc6,
    VPERMQ = X86_66_3A | 0x00 | X86_W,
    VINSERTI128 = X86_66_3A | 0x38,
    VEXTRACTI128 = X86_66_3A | 0x39 | X86_OUTWARD,
    VINSERTI32X8 = X86_66_3A | 0x3a,
    VEXTRACTI32X8 = X86_66_3A | 0x3b | X86_OUTWARD,

    KANDW = X86_0F | 0x41 | X86_VEX | X86_256,
    KANDNW = X86_0F | 0x42 | X86_VEX | X86_256,
    KORW = X86_0F | 0x45 | X86_VEX | X86_256,
    KXORW = X86_0F | 0x47 | X86_VEX | X86_256,
    KUNPCKBW = X86_66 | 0x4b | X86_VEX | X86_256,
    KSHIFTRW = X86_66_3A | 0x30 | X86_VEX | X86_128 | X86_W | X86_IMM,
};

enum { EQUAL, LESS, LESS_OR_EQUAL, UNORDERED, UNEQUAL, ORDERED = 7 };

static const uint64_t sign_bit = UINT64_C(1) << 63;

mir_ref x86_emit(mir *m, uint32_t op, mir_ref a, mir_ref b)
{
    return mir_define(m, MIR_VECTOR, &(mir_inst){.op = op, .in = {a, b}});
}

mir_ref x86_emit_imm(mir *m, uint32_t op, mir_ref a, mir_ref b, int imm)
{
    return mir_define(m, MIR_VECTOR, &(mir_inst){.op = op | X86_IMM, .in = {a, b}, .imm = imm});
}

/* For an instruction on whole vectors, lane by lane, which can read an operand from memory. */
static mir_ref lanewise(mir *m, uint32_t op, mir_ref a, mir_ref b)
{
    mir_inst inst = {.op = op, .in = {a, b}, .folds = op & X86_COMMUTES ? 3 : b ? 2 : 1};

    return mir_define(m, MIR_VECTOR, &inst);
}

static mir_ref on_masks(mir *m, uint32_t op, mir_ref a, mir_ref b, int imm)
{
    return mir_define(m, MIR_MASK, &(mir_inst){.op = op, .in = {a, b}, .imm = imm});
}

static mir_ref with_word(mir *m, uint32_t op, mir_ref a, uint64_t word)
{
    return lanewise(m, op, a, mir_repeated(m, 8, word));
}

static bool is_constant(const mir *m, mir_ref ref, vir_type type, uint64_t *bits)
{
    const mir_value *value = &m->values.at[ref];

    *bits = mir_is_wide(type) ? value->bits : (uint32_t)value->bits;
    return value->repeats;
}

static bool is_zero(const mir *m, mir_ref ref)
{
    return m->values.at[ref].repeats && m->values.at[ref].bits == 0;
}

static uint32_t floating(vir_type type, uint32_t op)
{
    return op | (type == VIR_F64 ? X86_66 | X86_EVEX_W : X86_0F);
}

static mir_ref predicate(mir *m, uint32_t op, mir_ref a, mir_ref b, int which)
{
    bool commutes = which != LESS && which != LESS_OR_EQUAL;
    mir_inst inst = {.op = op | (commutes ? X86_COMMUTES : 0), .in = {a, b}, .imm = which};

    inst.folds = commutes ? 3 : 2;
    return mir_define(m, m->isa->bool_class, &inst);
}

mir_ref x86_upper_half(mir *m, mir_ref x)
{
    return x86_emit_imm(m, x86_has_512(m) ? VEXTRACTI32X8 : VEXTRACTI128, x, 0, 1);
}

mir_ref x86_join_halves(mir *m, mir_ref low, mir_ref high)
{
    return x86_emit_imm(m, x86_has_512(m) ? VINSERTI32X8 : VINSERTI128, low, high, 1);
}

mir_ref x86_narrow(mir *m, mir_ref x, int bytes)
{
    if (x86_has_512(m))
        return x86_emit(m, bytes == 1 ? VPMOVDB : VPMOVDW, x, 0);

    x = lanewise(m, VPAND, x, mir_repeated(m, 4, bytes == 1 ? 0xff : 0xffff));
    x = x86_emit(m, VPACKUSDW | X86_128, x, x86_upper_half(m, x));
    return bytes == 1 ? x86_emit(m, VPACKUSWB | X86_128, x, x) : x;
}

/* The low halves of 64-bit lanes. */
static mir_ref low_halves(mir *m, mir_vector x)
{
    if (!x86_has_512(m)) {
        mir_ref mixed = x86_emit_imm(m, VSHUFPS, x.part[0], x.part[1], 0x88);
        return x86_emit_imm(m, VPERMQ, mixed, 0, 0xd8);
    }

    mir_ref low = x86_emit(m, VPMOVQD, x.part[0], 0);
    return x86_join_halves(m, low, x86_emit(m, VPMOVQD, x.part[1], 0));
}

mir_ref x86_wide_mask(mir *m, mir_ref mask, int part)
{
    if (x86_has_512(m))
        return part ? on_masks(m, KSHIFTRW, mask, 0, 8) : mask;
    return x86_emit(m, VPMOVSXDQ, part ? x86_upper_half(m, mask) : mask, 0);
}

/* The condition has lanes as wide as the operands'. */
static mir_ref blend(mir *m, bool wide, mir_ref condition, mir_ref yes, mir_ref no)
{
    mir_inst inst = {.op = VBLENDVPS, .in = {no, yes, condition}, .folds = 2};

    if (x86_has_512(m)) {
        inst = is_zero(m, no) ? (mir_inst){.op = VMOVDQA | X86_ZEROING, .in = {yes}}
                              : (mir_inst){.op = VBLENDMPS, .in = {no, yes}, .folds = 2};
        inst.op |= x86_wide(wide);
        inst.in[MIR_IN_MASK] = condition;
    } else if (is_zero(m, no)) {
        return lanewise(m, VPAND, condition, yes);
    } else if (is_zero(m, yes)) {
        return lanewise(m, VPANDN, condition, no);
    }
    return mir_define(m, MIR_VECTOR, &inst);
}

static mir_ref bool_op(mir *m, vir_op op, const mir_ref *in)
{
    bool masks = x86_has_512(m);

    if (op == VIR_SELECT) {
        mir_ref yes = bool_op(m, VIR_AND, in);
        if (is_zero(m, in[2]))
            return yes;
        mir_ref no =
            masks ? on_masks(m, KANDNW, in[0], in[2], 0) : lanewise(m, VPANDN, in[0], in[2]);
        return bool_op(m, VIR_OR, (mir_ref[3]){yes, no});
    }
    if (masks)
        return on_masks(m, op == VIR_AND ? KANDW : op == VIR_OR ? KORW : KXORW, in[0], in[1], 0);
    return lanewise(m, op == VIR_AND ? VPAND : op == VIR_OR ? VPOR : VPXOR, in[0], in[1]);
}

/* Gives NaN if either is, and a for a tie. The instruction alone misses only a NaN in b. */
static mir_ref extreme(mir *m, uint32_t op, vir_type type, mir_ref a, mir_ref b)
{
    uint64_t infinity = type == VIR_F32 ? 0x7f800000 : UINT64_C(0x7ff) << 52;
    uint64_t size = type == VIR_F32 ? INT32_MAX : INT64_MAX, bits;

    if (is_constant(m, b, type, &bits) && (bits & size) <= infinity)
        return lanewise(m, op, b, a);
    if (is_constant(m, a, type, &bits) && (bits & size) <= infinity && (bits & infinity))
        return lanewise(m, op, a, b); /* Only zeros tie with other bits. */
    if (!x86_has_512(m)) { /* The NaN keeps its bits: a bfloat16's low half must stay zero. */
        mir_ref nan = predicate(m, floating(type, CMP), b, b, UNORDERED);
        mir_ref plain = lanewise(m, op, b, a);
        return lanewise(m, VPOR, plain, lanewise(m, VPAND, nan, b));
    }

    mir_ref is_number = predicate(m, floating(type, CMP), b, b, ORDERED);
    mir_inst merge = {.op = op, .in = {b, a, b, is_number}, .ties = 4, .folds = 2};
    return mir_define(m, MIR_VECTOR, &merge);
}

static mir_ref float_op(mir *m, vir_op op, vir_type type, int64_t imm, const mir_ref *in)
{
    enum { QUIET = 8 }; /* vir_rounding has the processor's order. */

    switch (op) {
    case VIR_ADD: return lanewise(m, floating(type, ADD), in[0], in[1]);
    case VIR_SUB: return lanewise(m, floating(type, SUB), in[0], in[1]);
    case VIR_MUL: return lanewise(m, floating(type, MUL), in[0], in[1]);
    case VIR_DIV: return lanewise(m, floating(type, DIV), in[0], in[1]);
    case VIR_LESSER: return lanewise(m, floating(type, MIN), in[0], in[1]);
    case VIR_GREATER: return lanewise(m, floating(type, MAX), in[0], in[1]);
    case VIR_MIN: return extreme(m, floating(type, MIN), type, in[0], in[1]);
    case VIR_MAX: return extreme(m, floating(type, MAX), type, in[0], in[1]);
    case VIR_SQRT: return lanewise(m, floating(type, SQRT), in[0], 0);
    case VIR_ROUND:
        return x86_emit_imm(m, type == VIR_F64 ? VROUNDPD : VROUNDPS, in[0], 0, (int)imm | QUIET);
    default: ERROR_ASSERT(op == VIR_FMA);
    }

    mir_inst fused = {.op = VFMADD, .in = {in[0], in[1], in[2]}, .ties = 7, .folds = 7};
    fused.op |= type == VIR_F64 ? X86_W : 0;
    return mir_define(m, MIR_VECTOR, &fused);
}

static mir_ref shift_by(mir *m, vir_op op, bool wide, mir_ref a, int count)
{
    uint32_t digit = op == VIR_SHL ? 6 : op == VIR_SHR ? 2 : 4;
    uint32_t opcode = X86_66 | (wide && op != VIR_SAR ? 0x73 : 0x72) | x86_wide(wide);

    return x86_emit_imm(m, opcode | X86_SHIFT | digit << X86_DIGIT_SHIFT, a, 0, count);
}

/* With AVX2: all ones in each negative 64-bit lane. */
static mir_ref sign_of(mir *m, mir_ref x)
{
    return lanewise(m, VPCMPGTQ, mir_repeated(m, 8, 0), x);
}

static mir_ref shift(mir *m, vir_op op, vir_type type, mir_ref a, mir_ref b)
{
    bool wide = type == VIR_I64;
    uint64_t count;

    if (op == VIR_SAR && wide && !x86_has_512(m)) {
        mir_ref sign = sign_of(m, a);
        return lanewise(m, VPXOR, shift(m, VIR_SHR, type, lanewise(m, VPXOR, a, sign), b), sign);
    }
    if (is_constant(m, b, type, &count))
        return shift_by(m, op, wide, a, (int)(count & 63));

    uint32_t opcode = op == VIR_SHL ? VPSLLV : op == VIR_SHR ? VPSRLV : VPSRAV;
    return lanewise(m, opcode | (wide ? X86_W : 0), a, b);
}

static mir_ref upper_words(mir *m, mir_ref x)
{
    uint64_t bits;

    if (is_constant(m, x, VIR_I64, &bits))
        return mir_repeated(m, 8, bits >> 32);
    return shift_by(m, VIR_SHR, true, x, 32);
}

static mir_ref multiply_in_pieces(mir *m, mir_ref a, mir_ref b)
{
    mir_ref cross = lanewise(m, VPMULUDQ, upper_words(m, a), b), upper = upper_words(m, b);

    if (!is_zero(m, upper))
        cross = lanewise(m, VPADDQ, cross, lanewise(m, VPMULUDQ, a, upper));
    cross = shift_by(m, VIR_SHL, true, cross, 32);
    return lanewise(m, VPADDQ, cross, lanewise(m, VPMULUDQ, a, b));
}

static mir_ref extreme_by_comparing(mir *m, vir_op op, mir_ref a, mir_ref b)
{
    bool is_unsigned = op == VIR_UMIN || op == VIR_UMAX;
    mir_ref x = is_unsigned ? with_word(m, VPXOR, a, sign_bit) : a;
    mir_ref y = is_unsigned ? with_word(m, VPXOR, b, sign_bit) : b;
    mir_ref greater = lanewise(m, VPCMPGTQ, x, y);

    if (op == VIR_MAX || op == VIR_UMAX)
        return blend(m, true, greater, a, b);
    return blend(m, true, greater, b, a);
}

static mir_ref integer_op(mir *m, vir_op op, vir_type type, mir_ref a, mir_ref b)
{
    bool wide = type == VIR_I64;
    uint32_t opcode;

    switch (op) {
    case VIR_ADD: return lanewise(m, wide ? VPADDQ : VPADDD, a, b);
    case VIR_SUB: return lanewise(m, wide ? VPSUBQ : VPSUBD, a, b);
    case VIR_AND: return lanewise(m, VPAND | x86_wide(wide), a, b);
    case VIR_OR: return lanewise(m, VPOR | x86_wide(wide), a, b);
    case VIR_XOR: return lanewise(m, VPXOR | x86_wide(wide), a, b);
    case VIR_MUL: opcode = VPMULL; break;
    case VIR_MIN: opcode = VPMINS; break;
    case VIR_MAX: opcode = VPMAXS; break;
    case VIR_UMIN: opcode = VPMINU; break;
    case VIR_UMAX: opcode = VPMAXU; break;
    default: ERROR_ASSERT(op >= VIR_SHL && op <= VIR_SAR); return shift(m, op, type, a, b);
    }
    if (!wide || x86_has_512(m))
        return lanewise(m, opcode | x86_wide(wide), a, b);
    return op == VIR_MUL ? multiply_in_pieces(m, a, b) : extreme_by_comparing(m, op, a, b);
}

/* The result has lanes as wide as the operands'. */
static mir_ref compare_part(mir *m, vir_op op, vir_type type, mir_ref a, mir_ref b)
{
    int which = op == VIR_EQ ? EQUAL : op == VIR_NE ? UNEQUAL : op == VIR_LT ? LESS : LESS_OR_EQUAL;
    bool wide = mir_is_wide(type);
    uint32_t equal = wide ? VPCMPEQQ : VPCMPEQD, greater = wide ? VPCMPGTQ : VPCMPGTD;

    if (mir_is_float(type))
        return predicate(m, floating(type, CMP), a, b, which);
    if (x86_has_512(m))
        return predicate(m, VPCMP | x86_wide(wide), a, b, which);

    switch (op) {
    case VIR_EQ: return lanewise(m, equal, a, b);
    case VIR_LT: return lanewise(m, greater, b, a);
    case VIR_NE: return with_word(m, VPXOR, lanewise(m, equal, a, b), UINT64_MAX);
    default: return with_word(m, VPXOR, lanewise(m, greater, a, b), UINT64_MAX);
    }
}

static bool parts_differ(mir_vector x)
{
    return x.part[0] != x.part[1];
}

static mir_ref compare(mir *m, vir_op op, vir_type type, mir_vector a, mir_vector b)
{
    mir_ref low = compare_part(m, op, type, a.part[0], b.part[0]), high = low;

    if (!mir_is_wide(type))
        return low;
    if (parts_differ(a) || parts_differ(b))
        high = compare_part(m, op, type, a.part[1], b.part[1]);
    if (x86_has_512(m))
        return on_masks(m, KUNPCKBW, high, low, 0);
    return low_halves(m, (mir_vector){{low, high}});
}

/* Each half of x goes into the fraction of a double. Only the last sum rounds. */
static mir_ref i64_to_f64(mir *m, mir_ref x)
{
    if (x86_has_512(m))
        return x86_emit(m, VCVTQQ2PD, x, 0);

    mir_ref low = with_word(m, VPOR, with_word(m, VPAND, x, UINT32_MAX), 0x4330000000000000);
    mir_ref high = with_word(m, VPXOR, upper_words(m, x), 0x4530000080000000);
    high = with_word(m, floating(VIR_F64, SUB), high, 0x4530000080100000); /* 2^84 + 2^63 + 2^52 */
    return lanewise(m, floating(VIR_F64, ADD), high, low);
}

/* Going through a double must not round twice. So in a number too long for one, the low 11 bits
 * are first gathered into the next, which is still far below a float's last. */
static mir_ref i64_to_f32(mir *m, mir_ref x)
{
    if (x86_has_512(m))
        return x86_emit(m, VCVTQQ2PS, x, 0);

    mir_ref sticky = with_word(m, VPADDQ, with_word(m, VPAND, x, 0x7ff), 0x7ff);
    sticky = with_word(m, VPAND, lanewise(m, VPOR, x, sticky), ~UINT64_C(0x7ff));
    mir_ref excess = shift_by(m, VIR_SHR, true, with_word(m, VPADDQ, x, UINT64_C(1) << 53), 54);
    x = blend(m, true, with_word(m, VPCMPEQQ, excess, 0), x, sticky);
    return x86_emit(m, VCVTPD2PS, i64_to_f64(m, x), 0);
}

/* Shifts the fraction down from the top of the lane. A shift by over 63 gives 0. */
static mir_ref f64_to_i64(mir *m, mir_ref x)
{
    enum { EXPONENT_OF_TOP_BIT = 1023 + 63 };

    if (x86_has_512(m))
        return x86_emit(m, VCVTTPD2QQ, x, 0);

    mir_ref exponent = shift_by(m, VIR_SHR, true, with_word(m, VPAND, x, INT64_MAX), 52);
    mir_ref count = lanewise(m, VPSUBQ, mir_repeated(m, 8, EXPONENT_OF_TOP_BIT), exponent);
    mir_ref size = with_word(m, VPOR, shift_by(m, VIR_SHL, true, x, 11), sign_bit);
    mir_ref sign = sign_of(m, x);
    size = lanewise(m, VPSRLV | X86_W, size, count);
    x = lanewise(m, VPSUBQ, lanewise(m, VPXOR, size, sign), sign);
    mir_ref too_large = with_word(m, VPCMPGTQ, exponent, EXPONENT_OF_TOP_BIT - 1);
    return blend(m, true, too_large, mir_repeated(m, 8, sign_bit), x);
}

/* Of one part. Where the widths differ, the narrow lanes fill the lower half of a register. */
static mir_ref convert_part(mir *m, vir_type from, vir_type to, mir_ref x)
{
    switch (from) {
    case VIR_I32:
        return x86_emit(m, to == VIR_F32 ? VCVTDQ2PS : to == VIR_F64 ? VCVTDQ2PD : VPMOVSXDQ, x, 0);
    case VIR_I64: return to == VIR_F32 ? i64_to_f32(m, x) : i64_to_f64(m, x);
    case VIR_F32:
        if (to == VIR_I64 && !x86_has_512(m))
            return f64_to_i64(m, x86_emit(m, VCVTPS2PD, x, 0));
        return x86_emit(m,
                        to == VIR_I32   ? VCVTTPS2DQ
                        : to == VIR_F64 ? VCVTPS2PD
                                        : VCVTTPS2QQ,
                        x, 0);
    default:
        if (to == VIR_I64)
            return f64_to_i64(m, x);
        return x86_emit(m, to == VIR_I32 ? VCVTTPD2DQ : VCVTPD2PS, x, 0);
    }
}

static mir_vector same(mir_ref part)
{
    return (mir_vector){{part, part}};
}

static mir_vector convert(mir *m, vir_type from, vir_type to, mir_vector x)
{
    if (from == to)
        return x;
    if (from == VIR_I64 && to == VIR_I32)
        return same(low_halves(m, x));
    if (!mir_is_wide(from) && mir_is_wide(to))
        x.part[1] = x86_upper_half(m, x.part[0]);

    mir_vector result = same(convert_part(m, from, to, x.part[0]));
    if (parts_differ(x))
        result.part[1] = convert_part(m, from, to, x.part[1]);
    if (mir_is_wide(from) && !mir_is_wide(to))
        return same(x86_join_halves(m, result.part[0], result.part[1]));
    return result;
}

static mir_ref operate_on_part(mir *m, vir_op op, vir_type type, int64_t imm, const mir_vector *in,
                               int part)
{
    mir_ref x[3] = {in[0].part[part], in[1].part[part], in[2].part[part]};

    if (type == VIR_BOOL)
        return bool_op(m, op, x);
    if (op == VIR_SELECT && mir_is_wide(type))
        return blend(m, true, x86_wide_mask(m, x[0], part), x[1], x[2]);
    if (op == VIR_SELECT)
        return blend(m, false, x[0], x[1], x[2]);
    if (mir_is_float(type))
        return float_op(m, op, type, imm, x);
    return integer_op(m, op, type, x[0], x[1]);
}

mir_vector x86_operate(mir *m, vir_op op, vir_type from, vir_type to, int64_t imm,
                       const mir_vector *in)
{
    switch (op) {
    case VIR_EQ:
    case VIR_NE:
    case VIR_LT:
    case VIR_LE: return same(compare(m, op, from, in[0], in[1]));
    case VIR_CONVERT: return convert(m, from, to, in[0]);
    case VIR_BITCAST: return in[0];
    case VIR_FROM_HALF: return same(x86_emit(m, VCVTPH2PS, x86_narrow(m, in[0].part[0], 2), 0));
    case VIR_TO_HALF:
        return same(x86_emit(m, VPMOVZXWD, x86_emit_imm(m, VCVTPS2PH, in[0].part[0], 0, 0), 0));
    default: break;
    }

    mir_vector result = same(operate_on_part(m, op, to, imm, in, 0));
    if (mir_is_wide(to) &&
        (op == VIR_SELECT || parts_differ(in[0]) || parts_differ(in[1]) || parts_differ(in[2])))
        result.part[1] = operate_on_part(m, op, to, imm, in, 1);
    return result;
}

/* Many processors run 256 bits at twice the rate of 512. */
void x86_shorten(mir *m, int first, int bytes)
{
    for (int at = first; x86_has_512(m) && bytes <= 32 && at < m->insts.count; at++)
        if (!(m->insts.at[at].op & X86_VEX))
            m->insts.at[at].op |= X86_256;
}
