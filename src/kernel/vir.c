/* The builder of vector programs. */
#include "kernel/vir.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_DEPTH = 24 };

/* The body of one loop, or of the kernel. A loop joins its parent's list when it closes, so that
 * whatever was hoisted out of it comes first. */
typedef struct {
    vir_ref loop;
    VEC(vir_ref) items;
} scope;

typedef struct {
    vir_inst inst;
    int depth;
    const scope *home;
    const scope *body; /* Of a loop. */
} entry;

struct vir_builder {
    mem_arena *arena;
    VEC(entry) entries;
    scope *open[MAX_DEPTH];
    int depth;
    int vector_depth; /* Of the open vector loop's body, or 0. */
    map shared;
};

vir_builder *vir_begin(mem_arena *arena)
{
    vir_builder *b = MEM_NEW(arena, vir_builder, 1);

    b->arena = b->shared.arena = arena;
    b->open[0] = MEM_NEW(arena, scope, 1);
    return b;
}

const vir_inst *vir_at(const vir_builder *b, vir_ref ref)
{
    return &b->entries.at[ref].inst;
}

vir_type vir_type_of(const vir_builder *b, vir_ref ref)
{
    return b->entries.at[ref].inst.type;
}

static bool is_visible(const vir_builder *b, vir_ref ref)
{
    const entry *e = &b->entries.at[ref];

    return e->depth <= b->depth && b->open[e->depth] == e->home;
}

static bool is_store(vir_op op)
{
    return op >= VIR_STORE && op <= VIR_SCATTER;
}

/* Whether the instruction uses the lanes' positions, or must know which lanes are in use. */
static bool needs_vector_loop(vir_op op)
{
    return op == VIR_POSITION || (op >= VIR_LOAD && op <= VIR_SCATTER && op != VIR_LOAD_UNIFORM &&
                                  op != VIR_STORE_UNIFORM);
}

static bool is_ordered(vir_op op)
{
    return is_store(op) || (op >= VIR_ACCUMULATOR && op <= VIR_TOTAL);
}

static void check_types(const vir_builder *b, const vir_inst *inst)
{
    vir_type in[4];
    vir_op op = inst->op;
    bool is_integer = inst->type == VIR_I32 || inst->type == VIR_I64;
    bool is_float = inst->type == VIR_F32 || inst->type == VIR_F64;

    for (int i = 0; i < 4; i++)
        in[i] = inst->in[i] == VIR_NO_REF ? VIR_VOID : vir_type_of(b, inst->in[i]);
    if (op >= VIR_ADD && op <= VIR_GREATER)
        ERROR_ASSERT(in[0] == inst->type && in[1] == inst->type);
    if (op >= VIR_ADD && op <= VIR_DIV)
        ERROR_ASSERT(is_float || inst->type == VIR_INDEX || (is_integer && op != VIR_DIV));
    if (op >= VIR_AND && op <= VIR_SAR)
        ERROR_ASSERT(is_integer || (inst->type == VIR_BOOL && op <= VIR_XOR));
    if (op >= VIR_FMA && op <= VIR_ROUND)
        ERROR_ASSERT(is_float && in[0] == inst->type);
    if (op >= VIR_EQ && op <= VIR_LE)
        ERROR_ASSERT(inst->type == VIR_BOOL && in[0] == in[1] && in[0] > VIR_BOOL);
    if (op == VIR_SELECT)
        ERROR_ASSERT(in[0] == VIR_BOOL && in[1] == inst->type && in[2] == inst->type);
    if (op >= VIR_LOAD && op <= VIR_SCATTER)
        ERROR_ASSERT(in[0] == VIR_INDEX && (is_store(op) ? in[2] : inst->type) > VIR_BOOL);
    if (op == VIR_EXTRACT || op == VIR_STORE_UNIFORM)
        ERROR_ASSERT(!vir_at(b, inst->in[op == VIR_EXTRACT ? 0 : 2])->varying);
}

static vir_ref append(vir_builder *b, const vir_inst *inst, int depth)
{
    VEC_PUSH(b->arena, &b->entries, (entry){*inst, depth, b->open[depth]});
    return b->entries.count - 1;
}

vir_ref vir_emit(vir_builder *b, vir_op op, vir_type type, int64_t imm, int count,
                 const vir_ref *in)
{
    vir_inst inst = {
        op, type, needs_vector_loop(op), {VIR_NO_REF, VIR_NO_REF, VIR_NO_REF, VIR_NO_REF}, imm};
    int depth = inst.varying ? b->vector_depth : 0;

    ERROR_ASSERT(!inst.varying || b->vector_depth);
    for (int i = 0; i < count; i++) {
        if ((inst.in[i] = in[i]) == VIR_NO_REF)
            continue;
        ERROR_ASSERT(is_visible(b, in[i]));
        inst.varying |= vir_at(b, in[i])->varying;
        depth = b->entries.at[in[i]].depth > depth ? b->entries.at[in[i]].depth : depth;
    }
    check_types(b, &inst);
    if (op >= VIR_ACCUMULATOR && op <= VIR_TOTAL)
        inst.varying = b->vector_depth > 0;
    if (op == VIR_ACCUMULATE)
        b->entries.at[in[0]].inst.varying |= inst.varying;

    intptr_t *known = NULL;
    if (is_ordered(op)) {
        depth = b->depth;
    } else {
        int64_t key[] = {op * 16 + type, imm, inst.in[0], inst.in[1], inst.in[2], inst.in[3]};
        known = (intptr_t *)map_slot(&b->shared, key, sizeof key);
        if (*known && is_visible(b, (vir_ref)(*known - 1)))
            return (vir_ref)(*known - 1);
    }

    vir_ref ref = append(b, &inst, depth);
    VEC_PUSH(b->arena, &b->open[depth]->items, ref);
    if (known)
        *known = ref + 1;
    return ref;
}

vir_ref vir_int(vir_builder *b, vir_type type, int64_t value)
{
    return vir_emit(b, VIR_CONST, type, type == VIR_I32 ? (uint32_t)value : value, 0, NULL);
}

vir_ref vir_float(vir_builder *b, vir_type type, double value)
{
    union {
        float narrow;
        double wide;
        uint32_t narrow_bits;
        int64_t wide_bits;
    } v = {.wide = value};

    if (type == VIR_F32)
        v.narrow = (float)value;
    return vir_emit(b, VIR_CONST, type, type == VIR_F32 ? v.narrow_bits : v.wide_bits, 0, NULL);
}

vir_ref vir_unary(vir_builder *b, vir_op op, vir_type type, vir_ref x)
{
    const vir_inst *inner = vir_at(b, x);

    if ((op == VIR_BITCAST || op == VIR_CONVERT) && inner->type == type)
        return x;
    if (op == VIR_BITCAST && inner->op == VIR_BITCAST)
        return inner->in[0];
    if (op == VIR_BITCAST && inner->op == VIR_CONST)
        return vir_emit(b, VIR_CONST, type, inner->imm, 0, NULL);
    return vir_emit(b, op, type, 0, 1, &x);
}

vir_ref vir_binary(vir_builder *b, vir_op op, vir_ref x, vir_ref y)
{
    vir_type type = op >= VIR_EQ && op <= VIR_LE ? VIR_BOOL : vir_type_of(b, x);

    return vir_emit(b, op, type, 0, 2, (vir_ref[]){x, y});
}

vir_ref vir_fma(vir_builder *b, vir_ref x, vir_ref y, vir_ref z)
{
    return vir_emit(b, VIR_FMA, vir_type_of(b, x), 0, 3, (vir_ref[]){x, y, z});
}

vir_ref vir_select(vir_builder *b, vir_ref condition, vir_ref x, vir_ref y)
{
    if (x == y)
        return x;
    if (vir_at(b, condition)->op == VIR_CONST)
        return vir_at(b, condition)->imm ? x : y;
    if (vir_type_of(b, x) != VIR_BOOL)
        return vir_emit(b, VIR_SELECT, vir_type_of(b, x), 0, 3, (vir_ref[]){condition, x, y});

    vir_ref flip = vir_binary(b, VIR_AND, condition, vir_binary(b, VIR_XOR, x, y));
    return vir_binary(b, VIR_XOR, y, flip);
}

vir_ref vir_open(vir_builder *b, vir_op op, vir_ref from, vir_ref to)
{
    vir_inst inst = {
        op, op == VIR_LOOP ? VIR_INDEX : VIR_VOID, false, {from, to, VIR_NO_REF, VIR_NO_REF}};
    scope *body = MEM_NEW(b->arena, scope, 1);

    ERROR_ASSERT(b->depth + 1 < MAX_DEPTH && (op == VIR_LOOP || !b->vector_depth));
    ERROR_ASSERT(vir_type_of(b, from) == VIR_INDEX && vir_type_of(b, to) == VIR_INDEX);
    b->open[++b->depth] = body;
    if (op == VIR_VECTOR_LOOP)
        b->vector_depth = b->depth;
    body->loop = append(b, &inst, b->depth);
    b->entries.at[body->loop].body = body;
    return body->loop;
}

void vir_close(vir_builder *b)
{
    ERROR_ASSERT(b->depth > 0);

    vir_ref loop = b->open[b->depth]->loop;
    if (b->vector_depth == b->depth--)
        b->vector_depth = 0;
    VEC_PUSH(b->arena, &b->open[b->depth]->items, loop);
}

/* Marks stores and what they need. Operands precede their users, and a total follows its loops. */
static bool *find_used(const vir_builder *b)
{
    bool *used = MEM_NEW(b->arena, bool, b->entries.count);

    for (vir_ref ref = b->entries.count - 1; ref >= 0; ref--) {
        const entry *e = &b->entries.at[ref];
        used[ref] |= is_store(e->inst.op) || (e->inst.op == VIR_ACCUMULATE && used[e->inst.in[0]]);
        for (int i = 0; e->body && i < e->body->items.count; i++)
            used[ref] |= used[e->body->items.at[i]];
        for (int i = 0; used[ref] && i < 4; i++)
            if (e->inst.in[i] != VIR_NO_REF)
                used[e->inst.in[i]] = true;
    }
    return used;
}

typedef struct {
    const vir_builder *b;
    const bool *used;
    vir_ref *renamed;
    VEC(vir_inst) out;
} listing;

static void list(listing *l, const scope *s)
{
    for (int i = 0; i < s->items.count; i++) {
        vir_ref ref = s->items.at[i];
        const entry *e = &l->b->entries.at[ref];
        vir_inst inst = e->inst;
        if (!l->used[ref])
            continue;

        for (int j = 0; j < 4; j++)
            inst.in[j] = inst.in[j] == VIR_NO_REF ? VIR_NO_REF : l->renamed[inst.in[j]];
        l->renamed[ref] = l->out.count;
        VEC_PUSH(l->b->arena, &l->out, inst);
        if (e->body) {
            vir_inst end = {
                VIR_END, VIR_VOID, false, {l->renamed[ref], VIR_NO_REF, VIR_NO_REF, VIR_NO_REF}};
            list(l, e->body);
            VEC_PUSH(l->b->arena, &l->out, end);
        }
    }
}

vir_program vir_finish(vir_builder *b)
{
    listing l = {b, find_used(b), MEM_NEW(b->arena, vir_ref, b->entries.count)};

    ERROR_ASSERT(b->depth == 0);
    list(&l, b->open[0]);
    return (vir_program){l.out.count, l.out.at};
}

static const char *const op_names[] = {
    "arg",
    "tile",
    "const",
    "extract",
    "splat",
    "loop",
    "vector_loop",
    "end",
    "position",
    "load",
    "load_uniform",
    "load_strided",
    "gather",
    "store",
    "store_uniform",
    "store_strided",
    "scatter",
    "accumulator",
    "accumulate",
    "total",
    "add",
    "sub",
    "mul",
    "min",
    "max",
    "div",
    "and",
    "or",
    "xor",
    "umin",
    "umax",
    "shl",
    "shr",
    "sar",
    "fma",
    "lesser",
    "greater",
    "sqrt",
    "round",
    "eq",
    "ne",
    "lt",
    "le",
    "select",
    "convert",
    "bitcast",
    "from_half",
    "to_half",
    "call",
};
_Static_assert(BASE_COUNT(op_names) == VIR_CALL + 1, "each op has a name");

static void print_immediate(mem_text *out, const vir_inst *inst)
{
    double wide;
    float narrow;

    if (inst->op == VIR_CONST && inst->type == VIR_F32) {
        memcpy(&narrow, &(uint32_t){(uint32_t)inst->imm}, sizeof narrow);
        mem_text_format(out, " %.9g", narrow);
    } else if (inst->op == VIR_CONST && inst->type == VIR_F64) {
        memcpy(&wide, &inst->imm, sizeof wide);
        mem_text_format(out, " %.17g", wide);
    } else if (inst->op == VIR_ACCUMULATOR) {
        mem_text_format(out, " %s", op_names[inst->imm]);
    } else if (inst->op <= VIR_CONST || (inst->imm && inst->op != VIR_CALL)) {
        mem_text_format(out, " %" PRId64, inst->imm);
    }
}

void vir_print(mem_text *out, const vir_program *program)
{
    static const char *const types[] = {".index", ".bool", ".i32", ".i64", ".f32", ".f64", ""};
    int depth = 1;

    for (vir_ref ref = 0; ref < program->count; ref++) {
        const vir_inst *inst = &program->at[ref];
        depth -= inst->op == VIR_END;
        mem_text_format(out, "%*s", 2 * depth, "");
        if (inst->type != VIR_VOID)
            mem_text_format(out, "v%d = ", ref);
        mem_text_format(out, "%s%s", op_names[inst->op], types[inst->type]);
        for (int i = 0; i < 4 && inst->op != VIR_END; i++)
            if (inst->in[i] != VIR_NO_REF)
                mem_text_format(out, " v%d", inst->in[i]);
        print_immediate(out, inst);
        mem_text_add(out, "\n", 1);
        depth += inst->op == VIR_LOOP || inst->op == VIR_VECTOR_LOOP;
    }
}
