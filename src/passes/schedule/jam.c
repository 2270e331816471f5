/* Sums several windows at once. The program is built anew, with each index as a value plus a
 * constant. So neighbours that load one element name one address, and the builder shares the load.
 * Each sum keeps its order, so a window has the same bits in a group as alone. */
#include "base/numbers.h"
#include "passes/schedule/nest.h"

enum { MOST_COPIES = 8, LONGEST_STEP = 1024 /* In vector instructions, before any are shared. */ };

typedef struct {
    vir_ref ref; /* In the new program; or none, for an index that is a constant. */
    uint64_t offset;
} value;

typedef struct {
    const vir_inst *at;
    vir_builder *b;
    vir_ref *ends;    /* By loop. */
    vir_ref row_loop; /* The one around the vector loop. */
    int group;
    bool contracts;
    value (
        *values)[MOST_COPIES]; /* By instruction and window. An accumulator's is its sum so far. */
} jammer;

static bool is_loop(const vir_inst *inst)
{
    return inst->op == VIR_LOOP || inst->op == VIR_VECTOR_LOOP;
}

static vir_ref constant(const jammer *j, int64_t x)
{
    return vir_int(j->b, VIR_INDEX, x);
}

static vir_ref operand(const jammer *j, vir_ref old, int copy)
{
    if (old == VIR_NO_REF)
        return old;

    value x = j->values[old][copy];
    if (x.ref == VIR_NO_REF)
        return constant(j, (int64_t)x.offset);
    return x.offset ? vir_binary(j->b, VIR_ADD, x.ref, constant(j, (int64_t)x.offset)) : x.ref;
}

static value add(const jammer *j, value x, value y)
{
    if (x.ref != VIR_NO_REF && y.ref != VIR_NO_REF)
        x.ref = vir_binary(j->b, VIR_ADD, x.ref, y.ref);
    return (value){x.ref == VIR_NO_REF ? y.ref : x.ref, x.offset + y.offset};
}

static value multiply(const jammer *j, value x, uint64_t factor)
{
    if (x.ref != VIR_NO_REF)
        x.ref = vir_binary(j->b, VIR_MUL, x.ref, constant(j, (int64_t)factor));
    return (value){x.ref, x.offset * factor};
}

static void accumulate(const jammer *j, const vir_inst *inst, int copy)
{
    const vir_inst *term = &j->at[inst->in[1]];
    vir_op op = (vir_op)j->at[inst->in[0]].imm;
    vir_ref *sum = &j->values[inst->in[0]][copy].ref;

    if (j->contracts && op == VIR_ADD && term->op == VIR_MUL && term->type >= VIR_F32)
        *sum = vir_fma(j->b, operand(j, term->in[0], copy), operand(j, term->in[1], copy), *sum);
    else
        *sum = vir_binary(j->b, op, *sum, operand(j, inst->in[1], copy));
}

static value repeat(const jammer *j, const vir_inst *inst, int copy)
{
    vir_ref in[4];

    if (inst->op == VIR_ACCUMULATOR || inst->op == VIR_TOTAL)
        return j->values[inst->in[0]][copy];
    if (inst->type == VIR_INDEX && inst->op == VIR_CONST)
        return (value){VIR_NO_REF, (uint64_t)inst->imm};
    if (inst->type == VIR_INDEX && (inst->op == VIR_ADD || inst->op == VIR_MUL)) {
        value x = j->values[inst->in[0]][copy], y = j->values[inst->in[1]][copy];
        if (inst->op == VIR_ADD)
            return add(j, x, y);
        if (y.ref == VIR_NO_REF)
            return multiply(j, x, y.offset);
    }
    for (int i = 0; i < 4; i++)
        in[i] = operand(j, inst->in[i], copy);
    return (value){vir_emit(j->b, inst->op, inst->type, inst->imm, 4, in)};
}

static void repeat_range(const jammer *j, vir_ref first, vir_ref end, int copies);

/* Window i gets the counter plus i * spacing. */
static void repeat_body(const jammer *j, vir_ref loop, value counter, int spacing, int copies)
{
    for (int copy = 0; copy < copies; copy++, counter.offset += (uint64_t)spacing)
        j->values[loop][copy] = counter;
    repeat_range(j, loop + 1, j->ends[loop], copies);
}

/* Returns where the windows start that fill no group. */
static vir_ref repeat_in_groups(const jammer *j, vir_ref from, vir_ref to)
{
    vir_builder *b = j->b;
    vir_ref size = constant(j, j->group);
    vir_ref groups = vir_binary(b, VIR_DIV, vir_binary(b, VIR_SUB, to, from), size);
    vir_ref done = vir_binary(b, VIR_MUL, vir_open(b, VIR_LOOP, constant(j, 0), groups), size);

    repeat_body(j, j->row_loop, (value){vir_binary(b, VIR_ADD, from, done)}, 1, j->group);
    vir_close(b);
    return vir_binary(b, VIR_ADD, from, vir_binary(b, VIR_MUL, groups, size));
}

static void repeat_loop(const jammer *j, vir_ref loop, int copies)
{
    const vir_inst *inst = &j->at[loop];

    if (loop > j->row_loop && inst->op == VIR_LOOP) {
        for (int64_t tap = j->at[inst->in[0]].imm; tap < j->at[inst->in[1]].imm; tap++)
            repeat_body(j, loop, (value){VIR_NO_REF, (uint64_t)tap}, 0, copies);
        return;
    }

    vir_ref from = operand(j, inst->in[0], 0), to = operand(j, inst->in[1], 0);
    if (loop == j->row_loop) {
        from = repeat_in_groups(j, from, to);
        copies = 1;
    }
    repeat_body(j, loop, (value){vir_open(j->b, inst->op, from, to)}, 0, copies);
    vir_close(j->b);
}

/* The windows take turns at each stretch of instructions between loops. */
static void repeat_range(const jammer *j, vir_ref first, vir_ref end, int copies)
{
    while (first < end) {
        vir_ref stop = first;
        while (stop < end && !is_loop(&j->at[stop]))
            stop++;
        for (int copy = 0; copy < copies; copy++)
            for (vir_ref ref = first; ref < stop; ref++)
                if (j->at[ref].op == VIR_ACCUMULATE)
                    accumulate(j, &j->at[ref], copy);
                else
                    j->values[ref][copy] = repeat(j, &j->at[ref], copy);
        if (stop == end)
            return;
        repeat_loop(j, stop, copies);
        first = j->ends[stop] + 1;
    }
}

/* The vector instructions of one window, with its loops written out; or too many, if some are slow
 * or a loop's length is open. */
static int64_t length_of(const jammer *j, vir_ref loop)
{
    int64_t length = 0;

    for (vir_ref ref = loop + 1; ref < j->ends[loop] && length < LONGEST_STEP; ref++) {
        const vir_inst *inst = &j->at[ref];
        vir_op op = inst->op;
        if (op == VIR_LOAD_STRIDED || op == VIR_GATHER || op == VIR_STORE_STRIDED ||
            op == VIR_SCATTER || op == VIR_CALL)
            return LONGEST_STEP;
        length += inst->varying;
        if (op == VIR_LOOP) {
            const vir_inst *from = &j->at[inst->in[0]], *to = &j->at[inst->in[1]];
            if (from->op != VIR_CONST || to->op != VIR_CONST || to->imm - from->imm > LONGEST_STEP)
                return LONGEST_STEP;
            length += (to->imm - from->imm) * length_of(j, ref);
            ref = j->ends[ref];
        }
    }
    return length;
}

/* A window that is left over costs about as much as a group's sharing saves on two. */
static int choose_group(int most, const sym *extent)
{
    int best = most;

    if (!sym_is_const(extent))
        return (int)base_min(most, 4);
    for (int64_t size = most, least = INT64_MAX; size > 1; size--) {
        int64_t passes = extent->low / size + extent->low % size;
        if (passes < least) {
            least = passes;
            best = (int)size;
        }
    }
    return best;
}

int64_t nest_jam(mem_arena *arena, vir_program *program, int most, const sym *extent,
                 bool contracts)
{
    jammer j = {program->at, .ends = MEM_NEW(arena, vir_ref, program->count),
                .row_loop = VIR_NO_REF, .contracts = contracts};
    vir_ref vector_loop = VIR_NO_REF;

    for (vir_ref ref = 0; ref < program->count; ref++) {
        const vir_inst *inst = &j.at[ref];
        if (inst->op == VIR_END)
            j.ends[inst->in[0]] = ref;
        else if (inst->op == VIR_VECTOR_LOOP)
            vector_loop = ref;
        else if (inst->op == VIR_LOOP && vector_loop == VIR_NO_REF)
            j.row_loop = ref;
    }
    ERROR_ASSERT(j.row_loop != VIR_NO_REF && vector_loop != VIR_NO_REF);

    int64_t length = length_of(&j, vector_loop) + 1;
    most = (int)base_min(base_min(most, MOST_COPIES), LONGEST_STEP / length);
    if (most < 2)
        return 0;
    j.group = choose_group(most, extent);
    j.b = vir_begin(arena);
    j.values = mem_alloc(arena, (size_t)program->count, sizeof *j.values);
    repeat_range(&j, 0, program->count, j.group);
    *program = vir_finish(j.b);
    return length / 2; /* About half are shared or contracted. */
}
