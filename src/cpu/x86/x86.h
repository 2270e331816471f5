/* AVX2 and AVX-512 as a mir_isa. They share most opcodes, so one set of functions serves both. */
#ifndef CPU_X86_X86_H
#define CPU_X86_X86_H

#include "cpu/emit/mir.h"

/* The bits of a native mir_inst's op. The lowest 8 are the opcode. */
enum {
    X86_MAP_SHIFT = 8,
    X86_PREFIX_SHIFT = 10,
    X86_DIGIT_SHIFT = 12, /* The part of the opcode that stands in place of a register. */

    X86_0F = MIR_NATIVE | 1 << X86_MAP_SHIFT,
    X86_66 = X86_0F | 1 << X86_PREFIX_SHIFT,
    X86_F3 = X86_0F | 2 << X86_PREFIX_SHIFT,
    X86_66_38 = MIR_NATIVE | 2 << X86_MAP_SHIFT | 1 << X86_PREFIX_SHIFT,
    X86_F3_38 = MIR_NATIVE | 2 << X86_MAP_SHIFT | 2 << X86_PREFIX_SHIFT,
    X86_66_3A = MIR_NATIVE | 3 << X86_MAP_SHIFT | 1 << X86_PREFIX_SHIFT,

    X86_EVEX_W = 1 << 15,
    X86_W = X86_EVEX_W | 1 << 16, /* In VEX too. */
    X86_VEX = 1 << 17,            /* Even with AVX-512, as on mask registers. */
    X86_128 = 1 << 18,            /* Without this or the next, it has the full length. */
    X86_256 = 1 << 19,
    X86_IMM = 1 << 20,
    X86_ZEROING = 1 << 21,
    X86_COMMUTES = 1 << 22,

    /* The forms. Without one, the result is in reg and the last operand or the address in r/m. */
    X86_OUTWARD = 1 << 23, /* Operand 0 is in reg, and the result or the address in r/m. */
    X86_SHIFT = 1 << 24,   /* The result is in vvvv. */
    X86_BLEND = 1 << 25,   /* Operand 2 is in the immediate. */
    X86_FUSED = 1 << 26,   /* The opcode is that of order 132; the registers pick the order. */
};

extern const mir_isa x86_avx2, x86_avx512;

static inline bool x86_has_512(const mir *m)
{
    return m->isa->lanes == 16;
}

static inline uint32_t x86_wide(bool wide)
{
    return wide ? X86_EVEX_W : 0;
}

/* select.c. A missing operand is 0. */
mir_ref x86_emit(mir *m, uint32_t op, mir_ref a, mir_ref b);
mir_ref x86_emit_imm(mir *m, uint32_t op, mir_ref a, mir_ref b, int imm);
mir_ref x86_upper_half(mir *m, mir_ref x);
mir_ref x86_join_halves(mir *m, mir_ref low, mir_ref high);
mir_ref x86_narrow(mir *m, mir_ref x, int bytes); /* Packs the low bytes of 32-bit lanes. */
mir_ref x86_wide_mask(mir *m, mir_ref mask, int part);
mir_vector x86_operate(mir *m, vir_op op, vir_type from, vir_type to, int64_t imm,
                       const mir_vector *in);
void x86_shorten(mir *m, int first, int bytes);

/* lanes.c and encode.c have the rest of mir_isa. */
mir_ref x86_first_lanes(mir *m, int count);
mir_ref x86_lane_bits(mir *m, mir_ref condition);
mir_ref x86_splat(mir *m, int bytes, mir_ref general);
mir_ref x86_first(mir *m, int bytes, mir_ref vector);
mir_ref x86_spread(mir *m, int bytes, mir_ref vector);
mir_ref x86_second(mir *m, int bytes, mir_ref vector);
mir_ref x86_load_uniform(mir *m, int bytes, mir_address address);
bool x86_can_access(const mir *m, const mir_access *access);
mir_vector x86_load(mir *m, const mir_access *access);
void x86_store(mir *m, const mir_access *access, mir_vector value);
mir_ref x86_load_lane(mir *m, mir_ref piece, int lane, int bytes, mir_address address);
void x86_store_lane(mir *m, mir_ref piece, int lane, int bytes, mir_address address);
mir_vector x86_join(mir *m, vir_type type, vir_memory memory, const mir_ref *pieces);
void x86_split(mir *m, vir_type type, vir_memory memory, mir_vector value, mir_ref *pieces);

enum { X86_RAX, X86_RCX, X86_RDX, X86_RBX, X86_RSP, X86_RBP, X86_RSI, X86_RDI };

void x86_encode(mir *m, const mir_step *step);
void x86_enter(mir *m);
void x86_leave(mir *m);
void x86_call_stub(mir *m);
void x86_skip_unless(mir *m, mir_condition when);
void x86_land(mir *m, size_t after_skip);
void x86_repeat(mir *m, mir_condition when, size_t target);

#endif
