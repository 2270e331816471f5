/* How far to unroll. More vectors in a step overlap long chains and use whole cache lines, but a
 * step that spills, or outgrows the processor's cache of decoded instructions, loses more. */
#include "cpu/emit/lower.h"

enum {
    LONGEST_STEP = 640,       /* In instructions. */
    LONGEST_PAIR = 2560,      /* One long chain alone would leave most of the processor idle. */
    INNER_LOOP_COST = 80,     /* Keeps the loops around one from being written out too. */
    TEMPORARIES = 2,          /* Registers for sequences, and for operands that come from memory. */
    VECTORS_FOR_EACH_SUM = 4, /* A shorter chain is not worth another accumulator. */
};

static bool is_loop(const vir_inst *inst)
{
    return inst->op == VIR_LOOP || inst->op == VIR_VECTOR_LOOP;
}

static int cost_of(const lowering *l, const vir_inst *inst)
{
    switch (inst->op) {
    case VIR_LOAD_STRIDED:
    case VIR_STORE_STRIDED:
    case VIR_GATHER:
    case VIR_SCATTER: return 8 * l->m->isa->lanes; /* These gain little from unrolling. */
    case VIR_CALL: return 16;
    case VIR_END: return INNER_LOOP_COST;
    default: return mir_is_wide(inst->type) ? 2 : 1;
    }
}

static void count_registers(const lowering *l, vir_ref ref, int sign, int *live)
{
    vir_type type = l->at[ref].type;

    if (l->at[ref].varying && type != VIR_VOID)
        live[type == VIR_BOOL ? l->m->isa->bool_class : MIR_VECTOR] +=
            sign * (mir_is_wide(type) ? 2 : 1);
}

/* Sets the end of each value of a vector loop, as far as the range from `first` uses it. */
static void find_ends(lowering *l, vir_ref loop, vir_ref first, vir_ref end)
{
    for (vir_ref ref = first; ref < end; ref++) {
        vir_ref last = is_loop(&l->at[ref]) ? l->values[ref].end : ref;

        for (vir_ref user = ref; user <= last; user++)
            for (int i = 0; i < 4; i++) {
                vir_ref used = l->at[user].in[i];
                if (used > loop && used < ref && l->at[used].varying && l->values[used].end < last)
                    l->values[used].end = last;
            }
        if (last != ref)
            find_ends(l, loop, ref + 1, last);
        ref = last;
    }
}

/* The most registers that one vector of a step needs at once. */
static void measure(lowering *l, vir_ref loop, int *peak)
{
    vir_ref end = l->values[loop].end;
    int(*dying)[MIR_CLASSES] = mir_work(l->m, (size_t)(end - loop), sizeof *dying);
    int live[MIR_CLASSES] = {0}, sums[MIR_CLASSES] = {0};

    find_ends(l, loop, loop + 1, end);
    for (vir_ref ref = loop + 1; ref < end; ref++) {
        const vir_inst *inst = &l->at[ref];

        if (inst->op == VIR_ACCUMULATE && l->values[inst->in[0]].folded)
            count_registers(l, inst->in[0], 1, sums);
        if (!is_loop(inst) && l->values[ref].end > ref) {
            count_registers(l, ref, 1, live);
            count_registers(l, ref, -1, dying[l->values[ref].end - loop]);
        }
        for (int c = 0; c < MIR_CLASSES; c++) {
            live[c] += dying[ref - loop][c];
            peak[c] = live[c] > peak[c] ? live[c] : peak[c];
        }
    }
    for (int c = 0; c < MIR_CLASSES; c++)
        peak[c] += sums[c];
}

static bool fits(const lowering *l, vir_ref loop, const int *peak, int copies)
{
    const uint32_t *registers = l->m->isa->registers;

    return copies * l->values[loop].cost <= (copies == 2 ? LONGEST_PAIR : LONGEST_STEP) &&
           copies * peak[MIR_VECTOR] + TEMPORARIES <= __builtin_popcount(registers[MIR_VECTOR]) &&
           copies * peak[MIR_MASK] <= __builtin_popcount(registers[MIR_MASK]);
}

static void plan_loop(lowering *l, vir_ref loop)
{
    const vir_inst *from = &l->at[l->at[loop].in[0]], *to = &l->at[l->at[loop].in[1]];
    int peak[MIR_CLASSES] = {0}, copies = LOWER_MOST_COPIES;

    measure(l, loop, peak);
    while (copies > 1 && !fits(l, loop, peak, copies))
        copies /= 2;
    l->values[loop].copies = copies;

    while (copies > 1 && from->op == VIR_CONST && to->op == VIR_CONST &&
           to->imm - from->imm < (int64_t)copies * VECTORS_FOR_EACH_SUM * l->m->isa->lanes)
        copies /= 2;
    for (vir_ref ref = loop + 1; ref < l->values[loop].end; ref++) {
        if (l->at[ref].op != VIR_ACCUMULATE)
            continue;
        lower_value *accumulator = &l->values[l->at[ref].in[0]];
        if (accumulator->folded && accumulator->copies < copies)
            accumulator->copies = copies;
    }
}

void lower_plan(lowering *l, int count)
{
    bool in_vector_loop = false;

    for (vir_ref ref = 0; ref < count; ref++) {
        const vir_inst *inst = &l->at[ref];

        in_vector_loop |= inst->op == VIR_VECTOR_LOOP;
        if (inst->op == VIR_ACCUMULATOR) {
            l->values[ref].folded = inst->varying && !in_vector_loop;
            l->values[ref].copies = 1;
        } else if (inst->op == VIR_END) {
            l->values[inst->in[0]].end = ref;
            for (vir_ref inside = inst->in[0] + 1; inside < ref; inside++)
                l->values[inst->in[0]].cost += cost_of(l, &l->at[inside]);
            if (l->at[inst->in[0]].op == VIR_VECTOR_LOOP) {
                plan_loop(l, inst->in[0]);
                in_vector_loop = false;
            }
        }
    }
}
