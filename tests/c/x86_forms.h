/* Every vector instruction that an instruction set can pick, found by asking it for everything. */
#ifndef TESTS_X86_FORMS_H
#define TESTS_X86_FORMS_H

#include "cpu/x86/x86.h"

#include <string.h>

enum { NO_CLASS = -1 };

/* An instruction without its registers and its address. */
typedef struct {
    uint32_t op;
    int32_t imm;                 /* 0 if it is a lane or a count, which may be any. */
    int32_t out, in[MIR_INPUTS]; /* Classes. */
    int32_t bytes, ties, folds;
} form;

typedef struct {
    form form;
    const char *request; /* The first that led to it. */
} found_form;

typedef struct {
    mir m;
    VEC(found_form) found;
} catalogue;

static inline bool takes_any_imm(uint32_t op, int bytes)
{
    return (op & X86_IMM) && (bytes || (op & X86_SHIFT));
}

static inline form form_of(const mir *m, const mir_inst *inst)
{
    bool has_imm = (inst->op & X86_IMM) && !takes_any_imm(inst->op, inst->bytes);
    form f = {inst->op,
              has_imm ? inst->imm : 0,
              inst->out ? m->values.at[inst->out].class : NO_CLASS,
              .bytes = inst->bytes,
              inst->ties,
              inst->folds};

    for (int i = 0; i < MIR_INPUTS; i++)
        f.in[i] = inst->in[i] && i < MIR_IN_BASE ? m->values.at[inst->in[i]].class : NO_CLASS;
    return f;
}

static inline bool is_catalogued(const catalogue *c, const form *f)
{
    for (int i = 0; i < c->found.count; i++)
        if (!memcmp(&c->found.at[i].form, f, sizeof *f))
            return true;
    return false;
}

/* Takes what was picked since the last time. */
static inline void harvest(catalogue *c, const char *request)
{
    for (int i = 0; i < c->m.insts.count; i++) {
        form f = form_of(&c->m, &c->m.insts.at[i]);
        if ((f.op & MIR_NATIVE) && !is_catalogued(c, &f))
            VEC_PUSH(c->m.arena, &c->found, (found_form){f, request});
    }
    c->m.insts.count = 0;
}

static inline mir_ref unknown(mir *m, mir_class class)
{
    return mir_define(m, class, &(mir_inst){.op = MIR_PARAMETER});
}

static inline mir_vector unknown_vector(mir *m, vir_type type)
{
    mir_ref low = unknown(m, type == VIR_BOOL ? m->isa->bool_class : MIR_VECTOR);

    return (mir_vector){{low, mir_is_wide(type) ? unknown(m, MIR_VECTOR) : low}};
}

static const char *const type_names[] = {"index", "bool", "i32", "i64", "f32", "f64"};

/* On unknown operands, and then with each as the constant 0 or 1. */
static inline void ask_operation(catalogue *c, vir_op op, const char *name, vir_type from,
                                 vir_type to, int imm)
{
    mir *m = &c->m;
    const char *request = mem_format(m->arena, "%s %s", name, type_names[from]);

    if (op == VIR_CONVERT)
        request = mem_format(m->arena, "%s to %s", type_names[from], type_names[to]);
    for (int constant = -1; constant < (from == VIR_BOOL ? 0 : 6); constant++) {
        mir_vector in[3];

        for (int i = 0; i < 3; i++) {
            in[i] = unknown_vector(m, op == VIR_SELECT && i == 0 ? VIR_BOOL : from);
            if (constant >= 0 && i == constant / 2 && (i || op != VIR_SELECT))
                in[i].part[0] = in[i].part[1] = mir_repeated(m, mir_lane_bytes(from), constant % 2);
        }
        m->isa->operate(m, op, from, to, imm, in);
        harvest(c, request);
        if (op < VIR_CONVERT || (!mir_is_wide(from) && !mir_is_wide(to))) {
            m->isa->operate(m, op, from, to, imm, in);
            m->isa->shorten(m, 0, 32);
            harvest(c, mem_format(m->arena, "short %s", request));
        }
    }
}

static inline void ask_operations(catalogue *c)
{
    enum { B = 1 << VIR_BOOL, I = 1 << VIR_I32 | 1 << VIR_I64, F = 1 << VIR_F32 | 1 << VIR_F64 };
    static const struct {
        const char *name;
        unsigned types;
    } rows[VIR_CONVERT] = {
        [VIR_ADD] = {"add", I | F},     [VIR_SUB] = {"sub", I | F},
        [VIR_MUL] = {"mul", I | F},     [VIR_MIN] = {"min", I | F},
        [VIR_MAX] = {"max", I | F},     [VIR_DIV] = {"div", F},
        [VIR_AND] = {"and", B | I},     [VIR_OR] = {"or", B | I},
        [VIR_XOR] = {"xor", B | I},     [VIR_UMIN] = {"umin", I},
        [VIR_UMAX] = {"umax", I},       [VIR_SHL] = {"shl", I},
        [VIR_SHR] = {"shr", I},         [VIR_SAR] = {"sar", I},
        [VIR_FMA] = {"fma", F},         [VIR_LESSER] = {"lesser", F},
        [VIR_GREATER] = {"greater", F}, [VIR_SQRT] = {"sqrt", F},
        [VIR_ROUND] = {"round", F},     [VIR_EQ] = {"eq", I | F},
        [VIR_NE] = {"ne", I | F},       [VIR_LT] = {"lt", I | F},
        [VIR_LE] = {"le", I | F},       [VIR_SELECT] = {"select", B | I | F},
    };

    for (vir_op op = VIR_ADD; op < VIR_CONVERT; op++) {
        ERROR_ASSERT(rows[op].name);
        for (vir_type type = VIR_BOOL; type <= VIR_F64; type++) {
            vir_type to = op >= VIR_EQ && op <= VIR_LE ? VIR_BOOL : type;
            for (int imm = 0; (rows[op].types >> type & 1) && imm < (op == VIR_ROUND ? 4 : 1);
                 imm++)
                ask_operation(c, op, rows[op].name, type, to, imm);
        }
    }
    for (vir_type from = VIR_I32; from <= VIR_F64; from++)
        for (vir_type to = VIR_I32; to <= VIR_F64; to++)
            ask_operation(c, VIR_CONVERT, "", from, to, 0);
    ask_operation(c, VIR_FROM_HALF, "from half", VIR_I32, VIR_F32, 0);
    ask_operation(c, VIR_TO_HALF, "to half", VIR_F32, VIR_I32, 0);
}

static inline void ask_lanes(catalogue *c, int bytes)
{
    mir *m = &c->m;
    mir_address address = {unknown(m, MIR_GENERAL)};
    mir_ref x = unknown(m, MIR_VECTOR);

    if (bytes == 4 || bytes == 8) {
        m->isa->splat(m, bytes, address.base);
        harvest(c, mem_format(m->arena, "splat %d", bytes));
        m->isa->first(m, bytes, x);
        harvest(c, mem_format(m->arena, "first %d", bytes));
        m->isa->spread(m, bytes, x);
        m->isa->load_uniform(m, bytes, address);
        harvest(c, mem_format(m->arena, "spread %d", bytes));
    }
    if (bytes >= 4) {
        m->isa->second(m, bytes, x);
        harvest(c, mem_format(m->arena, "second %d", bytes));
    }
    for (int lane = 0; bytes <= 8 && lane < 2; lane++) {
        m->isa->load_lane(m, x, lane, bytes, address);
        m->isa->store_lane(m, x, lane, bytes, address);
        harvest(c, mem_format(m->arena, "lane %d of %d", lane, bytes));
    }
}

static inline void ask_accesses(catalogue *c, vir_type type, vir_memory memory)
{
    static const char *const narrow_names[] = {NULL, "i8", "u8", "i16", "u16"};
    const char *name = memory ? narrow_names[memory] : type_names[type];
    mir *m = &c->m;
    mir_ref pieces[MIR_MOST_PIECES];

    for (int count = m->isa->lanes; count >= 0; count--) {
        mir_access access = {type, memory, {unknown(m, MIR_GENERAL)}, count};

        access.mask = count < m->isa->lanes ? unknown(m, m->isa->bool_class) : 0;
        if (m->isa->can_access(m, &access))
            m->isa->store(m, &access, m->isa->load(m, &access));
        harvest(c, mem_format(m->arena, count ? "access %s x %d" : "access %s", name, count));
    }
    m->isa->split(m, type, memory, unknown_vector(m, type), pieces);
    for (int i = 0; i < MIR_MOST_PIECES; i++)
        pieces[i] = i * MIR_PIECE_BYTES < m->isa->lanes * mir_element_bytes(type, memory)
                        ? unknown(m, MIR_VECTOR)
                        : 0;
    m->isa->join(m, type, memory, pieces);
    harvest(c, mem_format(m->arena, "pieces %s", name));
}

static inline catalogue *new_catalogue(mem_arena *arena, const mir_isa *isa)
{
    catalogue *c = MEM_NEW(arena, catalogue, 1);

    c->m = (mir){.isa = isa, .arena = arena, .constants = {.arena = arena}};
    mir_begin(&c->m);
    ask_operations(c);
    isa->lane_bits(&c->m, unknown(&c->m, isa->bool_class));
    harvest(c, "lane bits");
    for (int bytes = 1; bytes < mir_vector_bytes(&c->m); bytes *= 2)
        ask_lanes(c, bytes);
    for (vir_type type = VIR_I32; type <= VIR_F64; type++)
        ask_accesses(c, type, VIR_MEM_WHOLE);
    for (vir_memory memory = VIR_MEM_I8; memory <= VIR_MEM_U16; memory++)
        ask_accesses(c, VIR_I32, memory);
    return c;
}

#endif
