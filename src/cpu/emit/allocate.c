/* Register allocation, in one pass over the instructions.
 *
 * When registers run out, the value that is needed last gives up its own. Before a loop, the values
 * from outside that it uses most get the registers that its own values leave free. A region ends
 * by putting every value back where it was at the start, so all paths agree, and no edge needs
 * code of its own.
 *
 * A value that is ever read from the frame is stored once, where it is made. A variable is either
 * in a register or in the frame. Constants are read from the pool. */
#include "cpu/emit/mir.h"

#include <string.h>

enum { NEVER = INT32_MAX, LEAST_RESIDENTS = 2 };

/* A loop loads a value beforehand only if that saves more than this many memory operands. */
static const float worth_loading = 2;

typedef struct {
    int start, end; /* The instructions between which it is live. A constant starts at -1. */
    int next;       /* Its next use. */
    float weight;   /* While a loop's residents are chosen. */
    mir_ref link;   /* In a list of values that end together. */
    int16_t reg, last_reg;
    uint8_t class;
    bool spilled;
} life;

typedef struct {
    int end, outer;
    int pressure[MIR_CLASSES]; /* The most of its own values that are live at once. */
} region;

typedef struct {
    mir_ref holder[MIR_CLASSES][MIR_MOST_REGISTERS];
} assignment;

typedef struct {
    mir *m;
    life *lives;
    int (*next_use)[MIR_INPUTS];
    int *region_at; /* For the instruction that opens one. */
    region *regions;

    int at;
    assignment now;
    uint32_t free[MIR_CLASSES], locked[MIR_CLASSES];
    const assignment *entry; /* Of the innermost region; NULL outside all. */
    int entry_end;
} allocator;

static bool opens(const mir_inst *inst)
{
    return inst->op == MIR_LOOP || inst->op == MIR_IF;
}

static int lowest(uint32_t set)
{
    return __builtin_ctz(set);
}

/* Region 0 is the whole program. */
static int find_regions(allocator *a)
{
    const mir *m = a->m;
    int count = 1, open = 0;

    for (int at = 0; at < m->insts.count; at++)
        count += opens(&m->insts.at[at]);
    a->regions = MIR_WORK(a->m, region, count);
    count = 1;
    for (int at = 0; at < m->insts.count; at++) {
        if (opens(&m->insts.at[at])) {
            a->regions[count].outer = open;
            a->region_at[at] = open = count++;
        } else if (m->insts.at[at].op == MIR_END) {
            a->regions[open].end = at;
            open = a->regions[open].outer;
        }
    }
    return count;
}

/* A value lives to the end of each loop that uses it and does not make it. */
static void mention(allocator *a, mir_ref ref, int at, const int *loops, int depth)
{
    life *l = &a->lives[ref];

    if (l->end >= at)
        return;
    l->end = at;
    while (depth > 0 && loops[depth - 1] > l->start)
        l->end = a->regions[a->region_at[loops[--depth]]].end;
}

static void find_lives(allocator *a, int region_count)
{
    const mir *m = a->m;
    int *loops = MIR_WORK(a->m, int, region_count), depth = 0;

    for (mir_ref ref = 0; ref < m->values.count; ref++)
        a->lives[ref] = (life){.start = -1,
                               .end = -1,
                               .next = NEVER,
                               .reg = MIR_NO_REGISTER,
                               .class = m->values.at[ref].class};
    for (int at = 0; at < m->insts.count; at++) {
        const mir_inst *inst = &m->insts.at[at];

        if (inst->op == MIR_LOOP)
            loops[depth++] = at;
        if (inst->op == MIR_END && inst->imm != MIR_NEVER)
            depth--;
        for (int i = 0; i < MIR_INPUTS; i++)
            if (inst->in[i])
                mention(a, inst->in[i], at, loops, depth);
        if (inst->out && a->lives[inst->out].start < 0)
            a->lives[inst->out].start = at;
        if (inst->out)
            mention(a, inst->out, at, loops, depth);
    }
    for (int at = m->insts.count - 1; at >= 0; at--) {
        const mir_ref *in = m->insts.at[at].in;
        for (int i = MIR_INPUTS - 1; i >= 0; i--) {
            a->next_use[at][i] = a->lives[in[i]].next;
            a->lives[in[i]].next = at;
        }
    }
}

/* change[at] is what an instruction adds to the live values. Returns the region's last one. */
static int measure_region(allocator *a, int first, int (*change)[MIR_CLASSES], int *pressure)
{
    int live[MIR_CLASSES] = {0}, at = first;

    for (; at < a->m->insts.count && a->m->insts.at[at].op != MIR_END; at++) {
        int *inner = a->regions[a->region_at[at]].pressure;
        int end = a->region_at[at] ? measure_region(a, at + 1, change, inner) : at;

        for (int c = 0; c < MIR_CLASSES; c++) {
            int peak = live[c] + (end > at ? inner[c] : change[at][c]);
            pressure[c] = peak > pressure[c] ? peak : pressure[c];
            live[c] += change[end][c];
        }
        at = end;
    }
    for (int c = 0; c < MIR_CLASSES; c++)
        change[at][c] += live[c]; /* The end now stands for the whole region. */
    return at;
}

static void find_pressures(allocator *a)
{
    int(*change)[MIR_CLASSES] = mir_work(a->m, (size_t)a->m->insts.count + 1, sizeof *change);

    for (mir_ref ref = 1; ref < a->m->values.count; ref++) {
        const life *l = &a->lives[ref];
        if (l->start >= 0) {
            change[l->start][l->class]++;
            change[l->end][l->class]--;
        }
    }
    measure_region(a, 0, change, a->regions[0].pressure);
}

static void add_move(allocator *a, mir_step_kind kind, mir_ref ref, int to, int from)
{
    mir_step step = {a->at, ref, (uint8_t)kind, (int16_t)to, {(int16_t)from}};

    VEC_PUSH(a->m->arena, &a->m->steps, step);
}

static void bind(allocator *a, mir_ref ref, int reg)
{
    life *l = &a->lives[ref];

    l->reg = l->last_reg = (int16_t)reg;
    a->now.holder[l->class][reg] = ref;
    a->free[l->class] &= ~(1U << reg);
    if (l->class == MIR_GENERAL)
        a->m->used_general |= 1U << reg;
}

static void release(allocator *a, mir_ref ref)
{
    life *l = &a->lives[ref];

    if (l->reg == MIR_NO_REGISTER)
        return;
    a->now.holder[l->class][l->reg] = 0;
    a->free[l->class] |= 1U << l->reg;
    l->reg = MIR_NO_REGISTER;
}

static void evict(allocator *a, mir_ref ref)
{
    const mir_value *value = &a->m->values.at[ref];

    a->lives[ref].spilled = !value->pool;
    if (value->variable)
        add_move(a, MIR_STEP_STORE, ref, MIR_NO_REGISTER, a->lives[ref].reg);
    release(a, ref);
}

/* How good it is to evict the holder of a register. */
static int64_t idleness(const allocator *a, mir_class class, int reg)
{
    mir_ref ref = a->now.holder[class][reg];
    const mir_value *value = &a->m->values.at[ref];
    int next = a->lives[ref].next;
    bool needs_store = value->variable || (!value->pool && !a->lives[ref].spilled);

    if (a->entry && a->entry->holder[class][reg] == ref && next > a->entry_end)
        next = a->entry_end;
    return ((int64_t)next - a->at) * (needs_store ? 1 : 3);
}

static uint32_t occupied(const allocator *a, mir_class class)
{
    return a->m->isa->registers[class] & ~a->free[class];
}

static int find_register(allocator *a, mir_ref ref)
{
    mir_class class = a->lives[ref].class;

    if (a->free[class] >> a->lives[ref].last_reg & 1)
        return a->lives[ref].last_reg;
    if (a->free[class])
        return lowest(a->free[class]);

    int best = MIR_NO_REGISTER;
    int64_t most = INT64_MIN;
    for (uint32_t set = occupied(a, class) & ~a->locked[class]; set; set &= set - 1) {
        int64_t idle = idleness(a, class, lowest(set));
        if (idle > most) {
            most = idle;
            best = lowest(set);
        }
    }
    ERROR_ASSERT(best != MIR_NO_REGISTER);
    evict(a, a->now.holder[class][best]);
    return best;
}

static void load(allocator *a, mir_ref ref, int reg)
{
    add_move(a, MIR_STEP_LOAD, ref, reg, MIR_NO_REGISTER);
    bind(a, ref, reg);
}

static bool in_register(const allocator *a, mir_ref ref)
{
    return a->lives[ref].reg != MIR_NO_REGISTER;
}

static void lock(allocator *a, mir_ref ref)
{
    if (in_register(a, ref))
        a->locked[a->lives[ref].class] |= 1U << a->lives[ref].reg;
}

/* The operand that is cheapest to overwrite, or -1. */
static int choose_tie(const allocator *a, const mir_inst *inst)
{
    int best = -1, most = -1;

    for (uint32_t set = inst->ties; set; set &= set - 1) {
        mir_ref ref = inst->in[lowest(set)];
        int merit = !in_register(a, ref) ? 1 : a->lives[ref].end == a->at ? 2 : 0;

        merit = ref == inst->out ? 3 : merit;
        if (merit > most) {
            most = merit;
            best = lowest(set);
        }
    }
    return best;
}

static int choose_fold(const allocator *a, const mir_inst *inst, int tie)
{
    for (uint32_t set = inst->folds; set; set &= set - 1) {
        mir_ref ref = inst->in[lowest(set)];
        if (lowest(set) != tie && ref != inst->out && !in_register(a, ref))
            return lowest(set);
    }
    return -1;
}

/* Gets an operand into the register that the result will have, and returns that. */
static int prepare_tie(allocator *a, mir_ref out, mir_ref operand)
{
    const life *l = &a->lives[operand];

    if (operand == out || (!in_register(a, out) && in_register(a, operand) && l->end == a->at))
        return l->reg;

    int reg = in_register(a, out) ? a->lives[out].reg : find_register(a, out);
    add_move(a, in_register(a, operand) ? MIR_STEP_MOVE : MIR_STEP_LOAD, operand, reg, l->reg);
    return reg;
}

static void place_inputs(allocator *a, const mir_inst *inst, mir_step *step)
{
    int tie = choose_tie(a, inst), fold = choose_fold(a, inst, tie);

    memset(a->locked, 0, sizeof a->locked);
    for (int i = 0; i < MIR_INPUTS; i++)
        if (inst->in[i])
            lock(a, inst->in[i]);
    for (int i = 0; i < MIR_INPUTS; i++) {
        mir_ref ref = inst->in[i];

        if (ref && !in_register(a, ref) && i != fold && (i != tie || ref == inst->out)) {
            load(a, ref, find_register(a, ref));
            lock(a, ref);
        }
        step->in[i] = a->lives[ref].reg;
    }
    if (fold >= 0 && step->in[fold] == MIR_NO_REGISTER) {
        step->in[fold] = MIR_IN_MEMORY;
        step->value = inst->in[fold];
    }
    if (tie >= 0)
        step->out = step->in[tie] = (int16_t)prepare_tie(a, inst->out, inst->in[tie]);
}

static void place(allocator *a, const mir_inst *inst)
{
    mir_step step = {.inst = a->at, .kind = MIR_STEP_INST, .out = MIR_NO_REGISTER};

    place_inputs(a, inst, &step);
    for (int i = 0; i < MIR_INPUTS; i++) {
        mir_ref ref = inst->in[i];
        if (!ref)
            continue;
        a->lives[ref].next = a->next_use[a->at][i];
        if (a->lives[ref].end == a->at)
            release(a, ref);
    }
    if (inst->out) {
        if (inst->op == MIR_PARAMETER)
            step.out = a->m->isa->parameters[inst->imm];
        else if (!inst->ties && in_register(a, inst->out))
            step.out = a->lives[inst->out].reg;
        else if (!inst->ties)
            step.out = (int16_t)find_register(a, inst->out);
        bind(a, inst->out, step.out);
        if (a->lives[inst->out].end == a->at)
            release(a, inst->out);
    }
    VEC_PUSH(a->m->arena, &a->m->steps, step);
}

/* The heaviest values of one class, in order. */
typedef struct {
    int count, offered;
    mir_ref refs[MIR_MOST_REGISTERS + 1];
} ranking;

static void offer(const allocator *a, ranking *r, mir_ref ref)
{
    int at = r->count;

    for (; at > 0 && a->lives[r->refs[at - 1]].weight < a->lives[ref].weight; at--)
        r->refs[at] = r->refs[at - 1];
    r->refs[at] = ref;
    r->count += r->count < MIR_MOST_REGISTERS;
    r->offered++;
}

/* Adds to each value from before the current loop what a register would save it, from instruction
 * `first` to the end of that one's region. Chains those values on *list. */
static void weigh(allocator *a, int first, float runs, mir_ref *list)
{
    for (int at = first; a->m->insts.at[at].op != MIR_END; at++) {
        const mir_inst *inst = &a->m->insts.at[at];

        if (opens(inst)) {
            weigh(a, at + 1, runs * inst->runs, list);
            at = a->regions[a->region_at[at]].end;
            continue;
        }
        for (int i = 0; i < MIR_INPUTS; i++) {
            life *l = &a->lives[inst->in[i]];

            if (!inst->in[i] || l->start > a->at)
                continue;
            if (l->weight == 0) {
                l->weight = 0x1p-10F;
                l->link = *list;
                *list = inst->in[i];
            }
            float saving = (inst->folds | inst->ties) >> i & 1 ? 1 : 2;
            l->weight += runs * (a->m->values.at[inst->in[i]].variable ? 8 : saving);
        }
    }
}

static void settle_class(allocator *a, mir_class class, ranking *r, int pressure)
{
    int budget = __builtin_popcount(a->m->isa->registers[class]) - pressure;
    uint32_t kept = 0;

    budget -= r->offered > budget; /* What is left out passes through a register. */
    budget = budget < LEAST_RESIDENTS ? LEAST_RESIDENTS : budget;

    /* Values that the loop does not use may stay, if there is room. */
    for (uint32_t set = occupied(a, class); set; set &= set - 1) {
        life *l = &a->lives[a->now.holder[class][lowest(set)]];
        if (l->weight == 0) {
            l->weight = -(float)idleness(a, class, lowest(set));
            offer(a, r, a->now.holder[class][lowest(set)]);
        }
    }
    r->count = r->count < budget ? r->count : budget;
    for (int i = 0; i < r->count; i++)
        if (in_register(a, r->refs[i]))
            kept |= 1U << a->lives[r->refs[i]].reg;
    for (uint32_t set = occupied(a, class); set; set &= set - 1) {
        mir_ref ref = a->now.holder[class][lowest(set)];
        a->lives[ref].weight = 0;
        if (!(kept >> lowest(set) & 1))
            evict(a, ref);
    }
    for (int i = 0; i < r->count; i++)
        if (!in_register(a, r->refs[i]) && a->lives[r->refs[i]].weight > worth_loading)
            load(a, r->refs[i], find_register(a, r->refs[i]));
}

static void choose_residents(allocator *a, const mir_inst *loop, const region *r)
{
    ranking rankings[MIR_CLASSES] = {0};
    mir_ref used = 0;

    weigh(a, a->at + 1, loop->runs, &used);
    for (mir_ref ref = used; ref; ref = a->lives[ref].link) {
        a->lives[ref].weight += in_register(a, ref) ? worth_loading : 0;
        offer(a, &rankings[a->lives[ref].class], ref);
    }
    for (mir_class c = 0; c < MIR_CLASSES; c++)
        settle_class(a, c, &rankings[c], r->pressure[c]);
    for (mir_ref ref = used; ref; ref = a->lives[ref].link)
        a->lives[ref].weight = 0;
}

/* Puts the live values of a class back where they were when the region began. */
static void restore_class(allocator *a, mir_class class)
{
    const mir_ref *wanted = a->entry->holder[class];
    uint32_t missing = 0, moving = 0;

    for (int reg = 0; reg < MIR_MOST_REGISTERS; reg++) {
        const life *l = &a->lives[wanted[reg]];
        if (l->end >= a->at && l->reg != reg) {
            missing |= 1U << reg;
            moving |= l->reg == MIR_NO_REGISTER ? 0 : 1U << l->reg;
        }
    }
    for (uint32_t set = occupied(a, class) & ~moving; set; set &= set - 1)
        if (a->now.holder[class][lowest(set)] != wanted[lowest(set)])
            evict(a, a->now.holder[class][lowest(set)]);
    while (missing) {
        int reg = lowest(missing & a->free[class] ? missing & a->free[class] : missing);

        if (a->now.holder[class][reg])
            evict(a, a->now.holder[class][reg]); /* Breaks a cycle. */
        if (in_register(a, wanted[reg])) {
            add_move(a, MIR_STEP_MOVE, wanted[reg], reg, a->lives[wanted[reg]].reg);
            release(a, wanted[reg]);
            bind(a, wanted[reg], reg);
        } else {
            load(a, wanted[reg], reg);
        }
        missing &= ~(1U << reg);
    }
}

static void allocate_range(allocator *a, int end);

static void allocate_region(allocator *a, const mir_inst *inst)
{
    const region *r = &a->regions[a->region_at[a->at]];
    const assignment *outer = a->entry;
    int outer_end = a->entry_end;

    if (inst->op == MIR_LOOP)
        choose_residents(a, inst, r);
    place(a, inst);

    assignment entry = a->now;
    a->entry = &entry;
    a->entry_end = r->end;
    a->at++;
    allocate_range(a, r->end);
    for (mir_class c = 0; c < MIR_CLASSES; c++) {
        restore_class(a, c);
        for (uint32_t set = occupied(a, c); set; set &= set - 1)
            if (a->lives[a->now.holder[c][lowest(set)]].end == a->at)
                release(a, a->now.holder[c][lowest(set)]);
    }
    place(a, &a->m->insts.at[r->end]);
    a->entry = outer;
    a->entry_end = outer_end;
}

static void allocate_range(allocator *a, int end)
{
    for (; a->at < end; a->at++) {
        const mir_inst *inst = &a->m->insts.at[a->at];

        if (opens(inst))
            allocate_region(a, inst);
        else
            place(a, inst);
    }
}

/* Values whose lives do not overlap share slots. Returns how many values got one. */
static int assign_slots(allocator *a, bool vectors, int32_t slot_bytes)
{
    mir *m = a->m;
    mir_ref *ending = MIR_WORK(m, mir_ref, m->insts.count), vacated = 0;
    int count = 0;

    for (int at = 0; at < m->insts.count; at++) {
        mir_ref ref = m->insts.at[at].out;
        life *l = &a->lives[ref];

        if (l->spilled && l->start == at && (l->class == MIR_VECTOR) == vectors) {
            m->values.at[ref].slot = vacated ? m->values.at[vacated].slot : m->frame_bytes;
            m->frame_bytes += vacated ? 0 : slot_bytes;
            vacated = vacated ? a->lives[vacated].link : 0;
            l->link = ending[l->end];
            ending[l->end] = ref;
            count++;
        }
        while (ending[at]) {
            ref = ending[at];
            ending[at] = a->lives[ref].link;
            a->lives[ref].link = vacated;
            vacated = ref;
        }
    }
    return count;
}

/* Stores each spilled value after the instruction that makes it. There are at most `most`. */
static void add_stores(allocator *a, int most)
{
    mir *m = a->m;
    int count = m->steps.count;

    for (int i = 0; i < most; i++)
        VEC_PUSH(m->arena, &m->steps, (mir_step){0});
    memmove(m->steps.at + most, m->steps.at, (size_t)count * sizeof(mir_step));
    m->steps.count = 0;
    for (int i = 0; i < count; i++) {
        mir_step step = m->steps.at[most + i];
        mir_ref out = m->insts.at[step.inst].out;

        m->steps.at[m->steps.count++] = step;
        if (step.kind == MIR_STEP_INST && a->lives[out].spilled && !m->values.at[out].variable)
            m->steps.at[m->steps.count++] =
                (mir_step){step.inst, out, MIR_STEP_STORE, MIR_NO_REGISTER, {step.out}};
    }
}

void mir_allocate(mir *m)
{
    allocator a = {.m = m};

    a.lives = MIR_WORK(m, life, m->values.count);
    a.next_use = mir_work(m, (size_t)m->insts.count, sizeof *a.next_use);
    a.region_at = MIR_WORK(m, int, m->insts.count);
    memcpy(a.free, m->isa->registers, sizeof a.free);
    m->used_general = 0;
    m->frame_bytes = sizeof(mir_buffer);

    find_lives(&a, find_regions(&a));
    find_pressures(&a);
    allocate_range(&a, m->insts.count);

    int spilled = assign_slots(&a, true, mir_vector_bytes(m));
    spilled += assign_slots(&a, false, 8);
    if (spilled)
        add_stores(&a, spilled);
}
