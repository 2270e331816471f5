/* The bytes of x86-64 instructions, and the frame.
 *
 * The stack pointer is aligned to 64 and stands still. From it upward lie the buffer, the vector
 * slots and the other slots. */
#include "cpu/x86/x86.h"

#include <string.h>

enum {
    PAGE_BYTES = 4096,
    CALLEE_SAVED = 1 << X86_RBX | 1 << X86_RBP | 0xf000,
    CALLER_STACK = offsetof(mir_buffer, reserved), /* Where the frame keeps the caller's pointer. */
    NONE = MIR_NO_REGISTER,
};

/* Opcodes on general registers. Those above 0xff start with 0x0f. */
enum {
    ADD = 0x03,
    AND = 0x23,
    SUB = 0x2b,
    XOR = 0x33,
    CMP = 0x3b,
    PUSH = 0x50,
    POP = 0x58,
    MOVSXD = 0x63,
    IMUL_IMM = 0x69,
    WITH_IMM = 0x81, /* Its digit is bits 3 to 5 of one of the first five. */
    MOV_STORE_BYTE = 0x88,
    MOV_STORE = 0x89,
    MOV = 0x8b,
    LEA = 0x8d,
    SHIFT_IMM = 0xc1,
    MOV_IMM = 0xc7,
    MUL = 0xf7,
    CMOV = 0x140,
    JUMP_IF = 0x180,
    IMUL = 0x1af,
    MOVZX = 0x1b6,
    MOVSX = 0x1be,
};

/* Condition codes. Flipping the lowest bit negates one. */
enum { BELOW = 2, UNEQUAL = 5, ABOVE = 7, LESS = 12, GREATER = 15 };

enum {
    VMOVAPS = X86_0F | 0x28,
    VMOVAPS_STORE = X86_0F | 0x29,
    VBROADCASTSD = X86_66_38 | 0x19 | X86_EVEX_W,
    VXORPS = X86_0F | 0x57 | X86_128,
    KMOVW = X86_0F | 0x90 | X86_VEX | X86_128,
    KMOVW_STORE = X86_0F | 0x91 | X86_VEX | X86_128,
};

/* What the r/m field names. */
typedef struct {
    enum { REGISTER, MEMORY, POOL } kind;
    int base, index, scale; /* A register is its base. */
    int32_t offset;         /* In the pool: from the start of the code. */
    int bytes;              /* That a vector instruction touches; 0 for its full length. */
    bool broadcast;
} operand;

static operand in_register(int reg)
{
    return (operand){REGISTER, reg, NONE};
}

static operand in_memory(int base, int32_t offset, int bytes)
{
    return (operand){MEMORY, base, NONE, 1, offset, bytes};
}

static operand home_of(const mir *m, mir_ref ref)
{
    const mir_value *value = &m->values.at[ref];

    if (!value->pool)
        return in_memory(X86_RSP, value->slot, 0);
    return (operand){POOL, 0, NONE, .offset = -value->pool,
                     .broadcast = value->repeats && m->isa->broadcasts};
}

static operand input(const mir *m, const mir_step *step, int i)
{
    return step->in[i] == MIR_IN_MEMORY ? home_of(m, step->value) : in_register(step->in[i]);
}

static operand address_of(const mir_inst *inst, const mir_step *step)
{
    int base = step->in[MIR_IN_BASE] == NONE ? X86_RSP : step->in[MIR_IN_BASE];

    return (operand){MEMORY, base, step->in[MIR_IN_INDEX], inst->scale, inst->offset, inst->bytes};
}

static void put(mir *m, unsigned byte)
{
    m->code[m->length++] = (uint8_t)byte;
}

static void put_bytes(mir *m, const void *bytes, size_t count)
{
    memcpy(m->code + m->length, bytes, count);
    m->length += count;
}

static void put_32(mir *m, int32_t value)
{
    put_bytes(m, &value, sizeof value);
}

static bool fits_byte(int64_t value)
{
    return value >= INT8_MIN && value <= INT8_MAX;
}

static unsigned bit(int reg, int which)
{
    return reg == NONE ? 0 : (unsigned)reg >> which & 1;
}

/* A short offset counts in `unit`s, a power of 2. `trailing` bytes of the instruction follow. */
static void put_operands(mir *m, int reg, const operand *rm, int unit, int trailing)
{
    unsigned middle = ((unsigned)reg & 7) << 3, base = (unsigned)rm->base & 7;

    if (rm->kind == REGISTER) {
        put(m, 0xc0 | middle | base);
        return;
    }
    if (rm->kind == POOL) {
        put(m, middle | 5);
        put_32(m, rm->offset - (int32_t)m->length - 4 - trailing);
        return;
    }

    int32_t units = rm->offset >> __builtin_ctz((unsigned)unit);
    bool is_short = units * unit == rm->offset && fits_byte(units);
    unsigned mode = rm->offset == 0 && base != X86_RBP ? 0 : is_short ? 0x40 : 0x80;
    if (rm->index != NONE) {
        put(m, mode | middle | X86_RSP);
        put(m, (unsigned)__builtin_ctz((unsigned)rm->scale) << 6 | ((unsigned)rm->index & 7) << 3 |
                   base);
    } else {
        put(m, mode | middle | base);
        if (base == X86_RSP)
            put(m, X86_RSP << 3 | X86_RSP);
    }
    if (mode == 0x40)
        put(m, (unsigned)units);
    else if (mode == 0x80)
        put_32(m, rm->offset);
}

static void put_sized(mir *m, bool wide, unsigned opcode, int reg, operand rm, int trailing)
{
    unsigned rex = (unsigned)wide << 3 | bit(reg, 3) << 2 | bit(rm.index, 3) << 1 | bit(rm.base, 3);

    if (rex || opcode == MOV_STORE_BYTE)
        put(m, 0x40 | rex);
    if (opcode > 0xff)
        put(m, 0x0f);
    put(m, opcode);
    put_operands(m, reg, &rm, 1, trailing);
}

static void put_general(mir *m, unsigned opcode, int reg, operand rm)
{
    put_sized(m, true, opcode, reg, rm, 0);
}

/* For WITH_IMM and IMUL_IMM, which have short forms. */
static void put_with_imm(mir *m, unsigned opcode, int reg, operand rm, int32_t imm)
{
    size_t bytes = fits_byte(imm) ? 1 : 4;

    put_sized(m, true, bytes == 1 ? opcode | 2 : opcode, reg, rm, (int)bytes);
    put_bytes(m, &imm, bytes);
}

static void put_stack(mir *m, unsigned opcode, int reg)
{
    if (bit(reg, 3))
        put(m, 0x41);
    put(m, opcode | ((unsigned)reg & 7));
}

static void put_move(mir *m, int to, operand from)
{
    if (from.kind != REGISTER || from.base != to)
        put_general(m, MOV, to, from);
}

/* All but the immediate. `second` goes in vvvv. */
static void put_vector(mir *m, uint32_t op, int reg, int second, operand rm, int mask)
{
    unsigned table = op >> X86_MAP_SHIFT & 3, prefix = op >> X86_PREFIX_SHIFT & 3;
    unsigned length = op & X86_128 ? 0 : op & X86_256 || !x86_has_512(m) ? 1 : 2;
    unsigned x = rm.kind == REGISTER ? bit(rm.base, 4) : bit(rm.index, 3);
    unsigned rxb = (bit(reg, 3) << 7 | x << 6 | bit(rm.base, 3) << 5) ^ 0xe0;
    unsigned vvvv = (second == NONE ? 15 : ~(unsigned)second & 15) << 3;
    bool is_evex = x86_has_512(m) && !(op & X86_VEX), w = (op & X86_W) == X86_W;

    if (is_evex) {
        put(m, 0x62);
        put(m, rxb | (bit(reg, 4) ^ 1) << 4 | table);
        put(m, (op & X86_EVEX_W ? 0x80 : 0) | vvvv | 4 | prefix);
        put(m, (op & X86_ZEROING ? 0x80 : 0) | length << 5 | (unsigned)rm.broadcast << 4 |
                   (bit(second, 4) ^ 1) << 3 | (mask == NONE ? 0 : (unsigned)mask));
    } else if (table == 1 && !w && (rxb & 0x60) == 0x60) {
        put(m, 0xc5);
        put(m, (rxb & 0x80) | vvvv | length << 2 | prefix);
    } else {
        put(m, 0xc4);
        put(m, rxb | table);
        put(m, (unsigned)w << 7 | vvvv | length << 2 | prefix);
    }
    put(m, op);
    put_operands(m, reg, &rm,
                 !is_evex   ? 1
                 : rm.bytes ? rm.bytes
                            : 16 << length,
                 op & (X86_IMM | X86_BLEND) ? 1 : 0);
}

static void encode_fused(mir *m, uint32_t op, const mir_step *step)
{
    enum { ORDER_213 = 0x10, ORDER_231 = 0x20 };
    const int16_t *in = step->in;

    if (in[2] == step->out) {
        int last = in[0] != MIR_IN_MEMORY;
        put_vector(m, op + ORDER_231, step->out, in[!last], input(m, step, last), NONE);
        return;
    }

    int factor = in[0] == step->out;
    if (in[factor] == MIR_IN_MEMORY)
        put_vector(m, op, step->out, in[2], input(m, step, factor), NONE);
    else
        put_vector(m, op + ORDER_213, step->out, in[factor], input(m, step, 2), NONE);
}

static void encode_native(mir *m, const mir_inst *inst, const mir_step *step)
{
    uint32_t op = inst->op;
    int mask = step->in[MIR_IN_MASK];

    if (op & X86_FUSED) {
        encode_fused(m, op, step);
    } else if (op & X86_OUTWARD) {
        operand to = inst->bytes ? address_of(inst, step) : in_register(step->out);
        put_vector(m, op, step->in[0], step->in[1], to, mask);
    } else if (op & X86_SHIFT) {
        put_vector(m, op, (int)(op >> X86_DIGIT_SHIFT & 7), step->out, input(m, step, 0), mask);
    } else if (inst->bytes) {
        put_vector(m, op, step->out, step->in[0], address_of(inst, step), mask);
    } else {
        int last = step->in[1] != NONE && step->in[0] != MIR_IN_MEMORY;
        put_vector(m, op, step->out, step->in[!last], input(m, step, last), mask);
    }
    if (op & X86_IMM)
        put(m, (unsigned)inst->imm);
    if (op & X86_BLEND)
        put(m, (unsigned)step->in[2] << 4);
}

static void load_class(mir *m, mir_class class, int to, operand from)
{
    uint32_t op = class == MIR_MASK ? KMOVW : from.broadcast ? VBROADCASTSD : VMOVAPS;

    from.broadcast = false;
    if (class == MIR_GENERAL)
        put_move(m, to, from);
    else
        put_vector(m, op, to, NONE, from, NONE);
}

static void store_class(mir *m, mir_class class, operand to, int from)
{
    if (class == MIR_GENERAL)
        put_general(m, MOV_STORE, from, to);
    else
        put_vector(m, class == MIR_MASK ? KMOVW_STORE : VMOVAPS_STORE, from, NONE, to, NONE);
}

static void load_value(mir *m, int to, mir_ref ref)
{
    const mir_value *value = &m->values.at[ref];

    if (value->repeats && value->class == MIR_GENERAL && value->bits <= INT32_MAX) {
        put_sized(m, false, MOV_IMM, 0, in_register(to), 4);
        put_32(m, (int32_t)value->bits);
    } else if (value->repeats && value->class == MIR_VECTOR && value->bits == 0) {
        put_vector(m, VXORPS, to, to, in_register(to), NONE);
    } else {
        load_class(m, value->class, to, home_of(m, ref));
    }
}

/* The long multiplication and division work in rax and rdx, which may hold other values. */
static void encode_long(mir *m, const mir_inst *inst, const mir_step *step)
{
    static const uint8_t divide[] = {
        0x48, 0x8b, 0x14, 0x24, /* mov rdx, [rsp] */
        0x48, 0xff, 0xc2,       /* inc rdx */
        0x48, 0x83, 0xfa, 0x01, /* cmp rdx, 1 */
        0x77, 0x07,             /* ja usual: 0 and -1 would trap, and multiplying does for both */
        0x48, 0x0f, 0xaf, 0x04, 0x24, /* imul rax, [rsp] */
        0xeb, 0x16,                   /* jmp done */
        0x48, 0x99,                   /* usual: cqo */
        0x48, 0xf7, 0x3c, 0x24,       /* idiv qword [rsp] */
        0x48, 0x85, 0xd2,             /* test rdx, rdx */
        0x74, 0x0b,                   /* jz done */
        0x48, 0x33, 0x14, 0x24,       /* xor rdx, [rsp] */
        0x48, 0xc1, 0xfa, 0x3f,       /* sar rdx, 63 */
        0x48, 0x01, 0xd0,             /* add rax, rdx: one less if the signs differ */
        0x5a,                         /* done: pop rdx */
    };
    int second = step->in[1] != X86_RAX;

    if (step->out != X86_RAX)
        put_stack(m, PUSH, X86_RAX);
    if (step->out != X86_RDX)
        put_stack(m, PUSH, X86_RDX);
    if (inst->op == MIR_DIV) {
        put_stack(m, PUSH, step->in[1]);
        put_move(m, X86_RAX, input(m, step, 0));
        put_bytes(m, divide, sizeof divide);
    } else {
        put_move(m, X86_RAX, input(m, step, !second));
        put_general(m, MUL, 4, input(m, step, second));
    }
    put_move(m, step->out, in_register(inst->op == MIR_DIV ? X86_RAX : X86_RDX));
    if (step->out != X86_RDX)
        put_stack(m, POP, X86_RDX);
    if (step->out != X86_RAX)
        put_stack(m, POP, X86_RAX);
}

static void encode_add(mir *m, const mir_inst *inst, const mir_step *step)
{
    int out = step->out, a = step->in[0], b = step->in[1];

    if (b == NONE && a == out) {
        put_with_imm(m, WITH_IMM, ADD >> 3, in_register(out), inst->imm);
    } else if (b == NONE) {
        put_general(m, LEA, out, in_memory(a, inst->imm, 0));
    } else if (a == out || b == out) {
        put_general(m, ADD, out, input(m, step, a == out));
    } else if (a == MIR_IN_MEMORY || b == MIR_IN_MEMORY) {
        put_move(m, out, input(m, step, 0));
        put_general(m, ADD, out, input(m, step, 1));
    } else {
        put_general(m, LEA, out, (operand){MEMORY, a, b, 1});
    }
}

/* For an instruction of which one operand is in the register of the result. */
static operand other_input(const mir *m, const mir_step *step)
{
    return input(m, step, step->in[0] == step->out);
}

static void encode_binary(mir *m, unsigned opcode, const mir_inst *inst, const mir_step *step)
{
    if (step->in[1] == NONE && opcode == IMUL)
        put_with_imm(m, IMUL_IMM, step->out, input(m, step, 0), inst->imm);
    else if (step->in[1] == NONE)
        put_with_imm(m, WITH_IMM, (int)opcode >> 3, input(m, step, 0), inst->imm);
    else if (opcode == CMP)
        put_general(m, CMP, step->in[0], input(m, step, 1));
    else
        put_general(m, opcode, step->out, other_input(m, step));
}

static void encode_shift(mir *m, int digit, const mir_inst *inst, const mir_step *step)
{
    put_sized(m, true, SHIFT_IMM, digit, in_register(step->out), 1);
    put(m, (unsigned)inst->imm);
}

static void encode_extreme(mir *m, unsigned replace_if, const mir_step *step)
{
    put_general(m, CMP, step->out, other_input(m, step));
    put_general(m, CMOV | replace_if, step->out, other_input(m, step));
}

static void encode_load(mir *m, const mir_inst *inst, const mir_step *step)
{
    bool is_signed = inst->imm;
    unsigned opcode = inst->bytes == 4 && is_signed ? MOVSXD : MOV;

    if (inst->bytes < 4)
        opcode = (is_signed ? MOVSX : MOVZX) | (inst->bytes == 2);
    put_sized(m, is_signed || inst->bytes == 8, opcode, step->out, address_of(inst, step), 0);
}

static void encode_store(mir *m, const mir_inst *inst, const mir_step *step)
{
    if (inst->bytes == 2)
        put(m, 0x66);
    put_sized(m, inst->bytes == 8, inst->bytes == 1 ? MOV_STORE_BYTE : MOV_STORE, step->in[0],
              address_of(inst, step), 0);
}

static void encode_general(mir *m, const mir_inst *inst, const mir_step *step)
{
    switch (inst->op) {
    case MIR_ADD: encode_add(m, inst, step); break;
    case MIR_SUB: encode_binary(m, SUB, inst, step); break;
    case MIR_MUL: encode_binary(m, IMUL, inst, step); break;
    case MIR_AND: encode_binary(m, AND, inst, step); break;
    case MIR_XOR: encode_binary(m, XOR, inst, step); break;
    case MIR_COMPARE: encode_binary(m, CMP, inst, step); break;
    case MIR_SHL: encode_shift(m, 4, inst, step); break;
    case MIR_SHR: encode_shift(m, 5, inst, step); break;
    case MIR_SAR: encode_shift(m, 7, inst, step); break;
    case MIR_MIN: encode_extreme(m, GREATER, step); break;
    case MIR_MAX: encode_extreme(m, LESS, step); break;
    case MIR_UMIN: encode_extreme(m, ABOVE, step); break;
    case MIR_UMAX: encode_extreme(m, BELOW, step); break;
    case MIR_MUL_HIGH:
    case MIR_DIV: encode_long(m, inst, step); break;
    case MIR_EXTEND: put_general(m, MOVSXD, step->out, input(m, step, 0)); break;
    case MIR_ADDRESS: put_general(m, LEA, step->out, address_of(inst, step)); break;
    case MIR_LOAD: encode_load(m, inst, step); break;
    case MIR_STORE: encode_store(m, inst, step); break;
    case MIR_CALL:
        put(m, 0xe8);
        put_32(m, (int32_t)m->call_stub - 1 - (int32_t)m->length - 4);
        break;
    default: break; /* The allocator has done parameters and copies. */
    }
}

void x86_encode(mir *m, const mir_step *step)
{
    const mir_inst *inst = &m->insts.at[step->inst];
    mir_class class = m->values.at[step->value].class;

    if (step->kind == MIR_STEP_MOVE)
        load_class(m, class, step->out, in_register(step->in[0]));
    else if (step->kind == MIR_STEP_LOAD)
        load_value(m, step->out, step->value);
    else if (step->kind == MIR_STEP_STORE)
        store_class(m, class, home_of(m, step->value), step->in[0]);
    else if (inst->op & MIR_NATIVE)
        encode_native(m, inst, step);
    else
        encode_general(m, inst, step);
}

static unsigned code_of(mir_condition when)
{
    return when == MIR_LESS ? LESS : UNEQUAL;
}

static void put_jump(mir *m, unsigned code, int32_t distance)
{
    put(m, 0x0f);
    put(m, JUMP_IF | code);
    put_32(m, distance);
}

void x86_skip_unless(mir *m, mir_condition when)
{
    put_jump(m, code_of(when) ^ 1, 0);
}

void x86_land(mir *m, size_t after_skip)
{
    int32_t distance = (int32_t)(m->length - after_skip);

    memcpy(m->code + after_skip - sizeof distance, &distance, sizeof distance);
}

void x86_repeat(mir *m, mir_condition when, size_t target)
{
    int32_t distance = (int32_t)target - (int32_t)m->length;

    if (fits_byte(distance - 2)) {
        put(m, 0x70 | code_of(when));
        put(m, (unsigned)(distance - 2));
    } else {
        put_jump(m, code_of(when), distance - 6);
    }
}

static void move_stack(mir *m, int32_t bytes)
{
    put_with_imm(m, WITH_IMM, ADD >> 3, in_register(X86_RSP), bytes);
}

static void put_vzeroupper(mir *m)
{
    put_bytes(m, "\xc5\xf8\x77", 3);
}

void x86_enter(mir *m)
{
    mir_reserve(m, 64 + 16 * (size_t)(m->frame_bytes / (PAGE_BYTES / 2) + 1));
    put_bytes(m, "\xf3\x0f\x1e\xfa", 4); /* endbr64 */
    for (int reg = 0; reg < 16; reg++)
        if ((m->used_general & CALLEE_SAVED) >> reg & 1)
            put_stack(m, PUSH, reg);
    put_move(m, X86_RAX, in_register(X86_RSP));
    put_with_imm(m, WITH_IMM, AND >> 3, in_register(X86_RSP), -64);

    /* Touching the frame as it grows keeps it from leaping the stack's guard page. */
    for (int32_t left = (m->frame_bytes + 63) & ~63; left > 0; left -= PAGE_BYTES / 2) {
        move_stack(m, left < PAGE_BYTES / 2 ? -left : -PAGE_BYTES / 2);
        put_general(m, MOV_STORE, X86_RAX,
                    in_memory(X86_RSP, left > PAGE_BYTES / 2 ? 0 : CALLER_STACK, 8));
    }
}

void x86_leave(mir *m)
{
    mir_reserve(m, 64);
    put_move(m, X86_RSP, in_memory(X86_RSP, CALLER_STACK, 8));
    for (int reg = 15; reg >= 0; reg--)
        if ((m->used_general & CALLEE_SAVED) >> reg & 1)
            put_stack(m, POP, reg);
    put_vzeroupper(m);
    put(m, 0xc3);
}

/* Stores or loads every register that C may change. */
static void transfer_all(mir *m, bool is_store)
{
    static const mir_class order[] = {MIR_VECTOR, MIR_MASK, MIR_GENERAL};
    int32_t at = 0;

    for (int i = 0; i < BASE_COUNT(order); i++) {
        uint32_t set = m->isa->registers[order[i]] & ~(order[i] == MIR_GENERAL ? CALLEE_SAVED : 0U);
        int bytes = order[i] == MIR_VECTOR ? mir_vector_bytes(m) : 8;

        for (; set; set &= set - 1, at += bytes) {
            if (is_store)
                store_class(m, order[i], in_memory(X86_RSP, at, bytes), __builtin_ctz(set));
            else
                load_class(m, order[i], __builtin_ctz(set), in_memory(X86_RSP, at, bytes));
        }
    }
}

void x86_call_stub(mir *m)
{
    enum { ROOM = MIR_MOST_REGISTERS * 64 + 192, RETURN_ADDRESS = 8 };
    void (*target)(mir_buffer *) = mir_call_lanes;

    mir_reserve(m, 2048);
    move_stack(m, RETURN_ADDRESS - ROOM);
    transfer_all(m, true);
    put_vzeroupper(m);
    put_general(m, LEA, X86_RDI, in_memory(X86_RSP, ROOM, 0));
    put_bytes(m, "\x48\xb8", 2); /* mov rax, target */
    put_bytes(m, &target, sizeof target);
    put_bytes(m, "\xff\xd0", 2); /* call rax */
    transfer_all(m, false);
    move_stack(m, ROOM - RETURN_ADDRESS);
    put(m, 0xc3);
}
