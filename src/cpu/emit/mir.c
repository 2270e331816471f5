/* Building the machine IR. */
#include "cpu/emit/mir.h"

#include <string.h>

typedef struct {
    uint8_t class, repeats, bytes[MIR_MOST_LANES * 4];
} constant_key;

typedef struct mir_constant {
    struct mir_constant *previous;
    constant_key key;
    int length;
    int32_t pool;
    int program; /* The last that used it, */
    mir_ref ref; /* and its value there. */
} constant;

void *mir_work(mir *m, size_t count, size_t size)
{
    size_t bytes = (count * size + 16) & ~(size_t)15;

    if (bytes > m->work_bytes - m->work_used) {
        m->work_bytes = m->work_bytes + 2 * bytes;
        m->work = mem_alloc(m->arena, m->work_bytes, 1);
        m->work_used = 0;
    }
    m->work_used += bytes;
    return memset(m->work + m->work_used - bytes, 0, bytes);
}

static mir_ref new_value(mir *m, mir_class class)
{
    VEC_PUSH(m->arena, &m->values, (mir_value){.class = (uint8_t) class});
    return m->values.count - 1;
}

void mir_begin(mir *m)
{
    m->values.count = m->insts.count = m->steps.count = 0;
    m->work_used = 0;
    m->calls = false;
    m->program++;
    new_value(m, MIR_GENERAL); /* Number 0 is no value. */
}

void mir_add(mir *m, const mir_inst *inst)
{
    VEC_PUSH(m->arena, &m->insts, *inst);
}

mir_ref mir_define(mir *m, mir_class class, mir_inst *inst)
{
    inst->out = new_value(m, class);
    mir_add(m, inst);
    return inst->out;
}

void mir_set_address(mir_inst *inst, mir_address address, int bytes)
{
    inst->in[MIR_IN_BASE] = address.base;
    inst->in[MIR_IN_INDEX] = address.index;
    inst->scale = (uint8_t)address.scale;
    inst->offset = address.offset;
    inst->bytes = (uint8_t)bytes;
}

static mir_ref intern(mir *m, const constant_key *key, int length)
{
    void **slot = map_slot(&m->constants, key, offsetof(constant_key, bytes) + (size_t)length);
    constant *c = *slot;

    if (!c) {
        bool is_short = key->class != MIR_VECTOR || (key->repeats && m->isa->broadcasts);
        int room = is_short ? 8 : mir_vector_bytes(m);
        m->pool_bytes = (m->pool_bytes + 2 * room - 1) / room * room;
        *slot = c = MEM_NEW(m->arena, constant, 1);
        *c = (constant){m->last_constant, *key, room, m->pool_bytes};
        m->last_constant = c;
    }
    if (c->program != m->program) {
        c->program = m->program;
        c->ref = new_value(m, key->class);
        mir_value *value = &m->values.at[c->ref];
        value->pool = c->pool;
        value->repeats = key->repeats;
        memcpy(&value->bits, key->bytes, sizeof value->bits);
    }
    return c->ref;
}

mir_ref mir_constant(mir *m, mir_class class, uint64_t bits)
{
    constant_key key = {.class = (uint8_t) class, .repeats = true};

    memcpy(key.bytes, &bits, sizeof bits);
    return intern(m, &key, sizeof bits);
}

mir_ref mir_repeated(mir *m, int lane_bytes, uint64_t bits)
{
    return mir_constant(m, MIR_VECTOR, lane_bytes == 8 ? bits : bits << 32 | (uint32_t)bits);
}

mir_ref mir_table(mir *m, const void *vector)
{
    constant_key key = {.class = MIR_VECTOR};

    memcpy(key.bytes, vector, (size_t)mir_vector_bytes(m));
    return intern(m, &key, mir_vector_bytes(m));
}

void mir_write_pool(const mir *m, uint8_t *end)
{
    for (const constant *c = m->last_constant; c; c = c->previous)
        for (int at = 0; at < c->length; at += 8)
            memcpy(end - c->pool + at, c->key.bytes + (c->key.repeats ? 0 : at), 8);
}

mir_ref mir_variable(mir *m, mir_ref initial)
{
    mir_inst copy = {.op = MIR_COPY, .in = {initial}, .ties = 1};
    mir_ref variable = mir_define(m, m->values.at[initial].class, &copy);

    m->values.at[variable].variable = true;
    return variable;
}

void mir_assign(mir *m, mir_ref variable, mir_ref value)
{
    mir_inst *last = &m->insts.at[m->insts.count - 1];
    bool in_place = last->out == value && !m->values.at[value].variable;
    bool is_tied = (last->ties & 1) && last->in[0] == variable;

    if (in_place && (!last->ties || is_tied))
        last->out = variable;
    else
        mir_add(m, &(mir_inst){.op = MIR_COPY, .out = variable, .in = {value}, .ties = 1});
}

static mir_ref add_scalar(mir *m, mir_inst *inst)
{
    if (inst->op != MIR_COMPARE)
        return mir_define(m, MIR_GENERAL, inst);
    mir_add(m, inst);
    return 0;
}

mir_ref mir_scalar(mir *m, mir_op op, mir_ref a, mir_ref b)
{
    mir_inst inst = {.op = op, .in = {a, b}};

    switch (op) {
    case MIR_ADD: inst.folds = 3; break;
    case MIR_SUB: inst.ties = 1, inst.folds = 2; break;
    case MIR_COMPARE: inst.folds = 2; break;
    case MIR_MUL_HIGH:
    case MIR_DIV:
    case MIR_EXTEND: break;
    default: inst.ties = inst.folds = 3; break;
    }
    return add_scalar(m, &inst);
}

mir_ref mir_scalar_with(mir *m, mir_op op, mir_ref a, int64_t b)
{
    if (op >= MIR_MIN || b < INT32_MIN || b > INT32_MAX)
        return mir_scalar(m, op, a, mir_constant(m, MIR_GENERAL, (uint64_t)b));

    mir_inst inst = {.op = op, .in = {a}, .imm = (int32_t)b};
    if (op == MIR_MUL || op == MIR_COMPARE)
        inst.folds = 1;
    else if (op != MIR_ADD)
        inst.ties = 1;
    return add_scalar(m, &inst);
}

mir_ref mir_load(mir *m, mir_address address, int bytes, bool is_signed)
{
    mir_inst inst = {.op = MIR_LOAD, .imm = is_signed};

    mir_set_address(&inst, address, bytes);
    return mir_define(m, MIR_GENERAL, &inst);
}

void mir_store(mir *m, mir_address address, int bytes, mir_ref value)
{
    mir_inst inst = {.op = MIR_STORE, .in = {value}};

    mir_set_address(&inst, address, bytes);
    mir_add(m, &inst);
}

void mir_open(mir *m, mir_op op, mir_condition when, float runs)
{
    mir_add(m, &(mir_inst){.op = op, .imm = (int32_t)when, .runs = runs});
}

void mir_close(mir *m, mir_condition repeat)
{
    mir_add(m, &(mir_inst){.op = MIR_END, .imm = (int32_t)repeat});
}

/* Drops the instructions whose results are not used. */
void mir_prune(mir *m)
{
    bool *used = MIR_WORK(m, bool, m->values.count);
    int first = m->insts.count;

    for (int at = m->insts.count - 1; at >= 0; at--) {
        const mir_inst *inst = &m->insts.at[at];

        if (inst->out && !used[inst->out] && !m->values.at[inst->out].variable)
            continue;
        for (int i = 0; i < MIR_INPUTS; i++)
            used[inst->in[i]] = true;
        m->insts.at[--first] = *inst;
    }
    m->insts.count -= first;
    if (first)
        memmove(m->insts.at, m->insts.at + first, (size_t)m->insts.count * sizeof(mir_inst));
}
