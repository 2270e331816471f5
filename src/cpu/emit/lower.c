/* From the vector IR to the machine IR. A vector loop becomes a loop over several vectors at a
 * time, a loop over single ones, and a partial one; with a known length, only what that needs. The
 * vectors of a step take turns at each instruction, and share the plain loops inside it. */
#include "cpu/emit/lower.h"

#include <string.h>

/* A loop of a known length is written out if that takes at most so many instructions. */
enum { LONGEST_STRAIGHT = 160 };

/* Guesses at how often regions run. */
static const float unknown_runs = 16, leftover_runs = 1, tail_runs = 0.5F, rare_runs = 0x1p-8F;

static void lower_range(lowering *l, vir_ref first, vir_ref end);

static mir_vector uniform(mir_ref part)
{
    return (mir_vector){{part, part}};
}

static mir_vector constant(mir *m, vir_type type, uint64_t bits)
{
    if (type == VIR_BOOL)
        return uniform(m->isa->first_lanes(m, bits ? m->isa->lanes : 0));
    return uniform(mir_repeated(m, mir_lane_bytes(type), bits));
}

static mir_vector splat(mir *m, vir_type type, lower_index x)
{
    if (!x.whole)
        return constant(m, type, (uint64_t)x.offset);
    return uniform(m->isa->splat(m, mir_lane_bytes(type), x.whole));
}

static mir_vector binary(mir *m, vir_op op, vir_type type, mir_vector a, mir_vector b)
{
    vir_type result = op >= VIR_EQ && op <= VIR_LE ? VIR_BOOL : type;

    return m->isa->operate(m, op, type, result, 0, (mir_vector[3]){a, b});
}

static mir_vector choose(mir *m, vir_type type, mir_ref condition, mir_vector a, mir_vector b)
{
    return m->isa->operate(m, VIR_SELECT, type, type, 0, (mir_vector[]){uniform(condition), a, b});
}

/* The constant first, first + 1, and so on. */
static mir_vector sequence(mir *m, vir_type type, int64_t first)
{
    size_t bytes = (size_t)mir_lane_bytes(type);
    uint8_t lanes[MIR_MOST_LANES * 8];

    for (int i = 0; i < m->isa->lanes; i++) {
        uint64_t value = (uint64_t)first + (uint64_t)i;
        memcpy(lanes + (size_t)i * bytes, &value, bytes);
    }

    mir_vector result = uniform(mir_table(m, lanes));
    if (mir_is_wide(type))
        result.part[1] = mir_table(m, lanes + mir_vector_bytes(m));
    return result;
}

static void lower_positions(lowering *l, vir_type type, mir_vector *out)
{
    lower_index position = l->step.position;
    mir_vector base = splat(l->m, type, lower_index_of(position.base));

    for (int copy = 0; copy < l->step.copies; copy++) {
        out[copy] = sequence(l->m, type, position.offset + (int64_t)copy * l->m->isa->lanes);
        if (position.base)
            out[copy] = binary(l->m, VIR_ADD, type, base, out[copy]);
    }
}

static mir_vector new_variable(mir *m, mir_vector initial, bool two_parts)
{
    mir_vector variable = uniform(mir_variable(m, initial.part[0]));

    if (two_parts)
        variable.part[1] = mir_variable(m, initial.part[1]);
    return variable;
}

static int part_count(mir_vector x)
{
    return x.part[0] == x.part[1] ? 1 : 2;
}

static void start_accumulator(lowering *l, vir_ref ref)
{
    const vir_inst *inst = &l->at[ref];
    lower_value *value = &l->values[ref];
    mir_vector identity = lower_operand(l, inst->in[0], 0);

    if (inst->varying && !value->folded)
        value->copies = l->step.copies;
    for (int copy = 0; copy < value->copies; copy++)
        value->vectors[copy] =
            new_variable(l->m, identity, inst->varying && mir_is_wide(inst->type));
}

static void accumulate(lowering *l, const vir_inst *inst)
{
    mir *m = l->m;
    const vir_inst *accumulator = &l->at[inst->in[0]];
    const lower_value *sums = &l->values[inst->in[0]];
    vir_type type = accumulator->type;

    for (int copy = 0; copy < l->step.copies || copy == 0; copy++) {
        mir_vector sum = sums->vectors[copy % sums->copies];
        mir_vector x = lower_operand(l, inst->in[1], copy);

        /* Outside the vector loop a value counts once, not once for each lane. */
        if (sums->folded && (!l->step.copies || lower_mask(l, copy))) {
            mir_ref mask = l->step.copies ? l->step.mask : m->isa->first_lanes(m, 1);
            x = choose(m, type, mask, x, lower_operand(l, accumulator->in[0], 0));
        }
        for (int p = 0; p < part_count(sum); p++) {
            mir_vector next =
                binary(m, (vir_op)accumulator->imm, type, uniform(sum.part[p]), uniform(x.part[p]));
            mir_assign(m, sum.part[p], next.part[0]);
        }
    }
}

static mir_vector fold_bools(mir *m, vir_op op, mir_vector x)
{
    mir_vector bits = splat(m, VIR_I32, lower_index_of(m->isa->lane_bits(m, x.part[0])));

    if (op == VIR_AND)
        return binary(m, VIR_EQ, VIR_I32, bits, constant(m, VIR_I32, (1U << m->isa->lanes) - 1));
    return binary(m, VIR_LT, VIR_I32, constant(m, VIR_I32, 0), bits);
}

/* Combines the lanes of one register into its first. */
static mir_vector fold_numbers(mir *m, vir_op op, vir_type type, mir_vector x)
{
    for (int bytes = mir_vector_bytes(m) / 2; bytes >= mir_lane_bytes(type); bytes /= 2) {
        mir_vector second = uniform(m->isa->second(m, bytes, x.part[0]));
        int first = m->insts.count;

        x = binary(m, op, type, x, second);
        m->isa->shorten(m, first, bytes);
    }
    return x;
}

/* Looks for a NaN once, beside the chain of steps. */
static mir_vector fold_extreme(mir *m, vir_op op, vir_type type, mir_vector x)
{
    mir_vector any_nan = fold_bools(m, VIR_OR, binary(m, VIR_NE, type, x, x));
    mir_vector nan = constant(m, type, type == VIR_F32 ? 0x7fc00000 : UINT64_C(0x7ff8) << 48);

    x = fold_numbers(m, op == VIR_MIN ? VIR_LESSER : VIR_GREATER, type, x);
    return choose(m, type, any_nan.part[0], nan, x);
}

/* A number is right only in lane 0. */
static mir_vector fold(lowering *l, vir_ref ref)
{
    mir *m = l->m;
    vir_op op = (vir_op)l->at[ref].imm;
    vir_type type = l->at[ref].type;
    mir_vector x[LOWER_MOST_COPIES];

    memcpy(x, l->values[ref].vectors, sizeof x);
    for (int half = l->values[ref].copies / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            x[i] = binary(m, op, type, x[i], x[i + half]);
    if (type == VIR_BOOL)
        return fold_bools(m, op, x[0]);
    if (mir_is_wide(type))
        x[0] = binary(m, op, type, uniform(x[0].part[0]), uniform(x[0].part[1]));
    if (mir_is_float(type) && (op == VIR_MIN || op == VIR_MAX))
        return fold_extreme(m, op, type, x[0]);
    return fold_numbers(m, op, type, x[0]);
}

static void store_word(mir *m, size_t offset, lower_index word)
{
    mir_store(m, (mir_address){.offset = (int32_t)offset}, 8, lower_register(m, word));
}

static mir_vector call(lowering *l, const vir_inst *inst, int copy)
{
    mir *m = l->m;
    mir_vector wanted = lower_operand(l, inst->in[2], copy);
    mir_vector result = new_variable(m, lower_operand(l, inst->in[3], copy),
                                     inst->varying && mir_is_wide(inst->type));

    if (inst->varying && lower_mask(l, copy))
        wanted = binary(m, VIR_AND, VIR_BOOL, wanted, uniform(l->step.mask));
    mir_ref lanes = m->isa->lane_bits(m, wanted.part[0]);
    lower_compare(m, lanes, lower_constant(0));
    mir_open(m, MIR_IF, MIR_UNEQUAL, rare_runs);

    for (int row = 0; row < 3; row++)
        lower_to_buffer(m, row, inst->type, VIR_MEM_WHOLE,
                        row < 2 ? lower_operand(l, inst->in[row], copy) : result);
    store_word(m, offsetof(mir_buffer, helper), lower_constant(inst->imm));
    store_word(m, offsetof(mir_buffer, lanes),
               inst->varying ? lower_index_of(lanes) : lower_constant(1));
    store_word(m, offsetof(mir_buffer, lane_bytes), lower_constant(mir_lane_bytes(inst->type)));
    mir_add(m, &(mir_inst){.op = MIR_CALL});
    m->calls = true;

    mir_vector changed = lower_from_buffer(m, 2, inst->type, VIR_MEM_WHOLE);
    if (!inst->varying)
        changed = uniform(m->isa->spread(m, mir_lane_bytes(inst->type), changed.part[0]));
    for (int p = part_count(result) - 1; p >= 0; p--)
        mir_assign(m, result.part[p], changed.part[p]);
    mir_close(m, MIR_NEVER);
    return result;
}

static mir_address uniform_address(lowering *l, const vir_inst *inst)
{
    return lower_address(l->m, l->values[inst->in[0]].index, lower_constant(0), 1);
}

static void store_uniform(lowering *l, const vir_inst *inst)
{
    const lower_value *value = &l->values[inst->in[2]];
    int bytes = mir_element_bytes(l->at[inst->in[2]].type, (vir_memory)inst->imm);
    mir_ref piece = value->lone ? value->lone : value->vectors[0].part[0];

    l->m->isa->store_lane(l->m, piece, 0, bytes, uniform_address(l, inst));
}

static mir_vector spread(lowering *l, vir_ref ref, mir_vector x)
{
    if (l->at[ref].type == VIR_BOOL)
        return x;
    l->values[ref].lone = x.part[0];
    return uniform(l->m->isa->spread(l->m, mir_lane_bytes(l->at[ref].type), x.part[0]));
}

/* Arithmetic on a total goes on in lane 0, and so does not wait for it to be spread. */
static bool stays_lone(const lowering *l, const vir_inst *inst)
{
    bool any = false;

    for (int i = 0; i < 3 && inst->in[i] != VIR_NO_REF; i++)
        any |= l->values[inst->in[i]].lone != 0;
    return any && !inst->varying && inst->op <= VIR_ROUND;
}

static mir_vector operate(lowering *l, vir_ref ref, int copy)
{
    mir *m = l->m;
    const vir_inst *inst = &l->at[ref];
    vir_type from = l->at[inst->in[inst->op == VIR_SELECT]].type;
    bool is_lone = stays_lone(l, inst);
    mir_vector in[3] = {0};

    for (int i = 0; i < 3 && inst->in[i] != VIR_NO_REF; i++) {
        mir_ref lone = l->values[inst->in[i]].lone;
        in[i] = is_lone && lone ? uniform(lone) : lower_operand(l, inst->in[i], copy);
    }

    int first = m->insts.count;
    mir_vector result = m->isa->operate(m, inst->op, from, inst->type, inst->imm, in);
    if (is_lone) {
        m->isa->shorten(m, first, mir_lane_bytes(from));
        return spread(l, ref, result);
    }
    if (inst->varying && lower_mask(l, copy) && l->step.last_count && !mir_is_wide(from) &&
        !mir_is_wide(inst->type))
        m->isa->shorten(m, first, 4 * l->step.last_count);
    return result;
}

static mir_vector vector_of(lowering *l, vir_ref ref, int copy)
{
    mir *m = l->m;
    const vir_inst *inst = &l->at[ref];

    switch (inst->op) {
    case VIR_CONST: return constant(m, inst->type, (uint64_t)inst->imm);
    case VIR_SPLAT: return splat(m, inst->type, l->values[inst->in[0]].index);
    case VIR_LOAD_UNIFORM:
        if (inst->imm != VIR_MEM_WHOLE)
            return splat(m, inst->type, l->values[ref].index);
        return uniform(
            m->isa->load_uniform(m, mir_lane_bytes(inst->type), uniform_address(l, inst)));
    case VIR_LOAD:
    case VIR_LOAD_STRIDED:
    case VIR_GATHER: return lower_load(l, inst, copy);
    case VIR_TOTAL:
        if (l->values[inst->in[0]].folded)
            return spread(l, ref, fold(l, inst->in[0]));
        return lower_operand(l, inst->in[0], copy);
    case VIR_CALL: return call(l, inst, copy);
    default: return operate(l, ref, copy);
    }
}

static void lower_vectors(lowering *l, vir_ref ref)
{
    mir_vector *out = l->values[ref].vectors;

    if (!l->at[ref].varying) {
        out[0] = uniform(vector_of(l, ref, 0).part[0]);
        return;
    }
    ERROR_ASSERT(l->step.copies > 0);
    for (int copy = 0; copy < l->step.copies; copy++)
        out[copy] = vector_of(l, ref, copy);
}

/* Opens a loop that runs while the counter is below the limit. runs is 0 if it is not known. */
static void open_loop(mir *m, mir_ref counter, lower_index limit, int64_t runs, float guess)
{
    if (runs == 0)
        lower_compare(m, counter, limit);
    mir_open(m, MIR_LOOP, runs ? MIR_ALWAYS : MIR_LESS,
             runs && (float)runs < guess ? (float)runs : guess);
}

static void close_loop(mir *m, mir_ref counter, lower_index limit, int64_t step)
{
    mir_assign(m, counter, mir_scalar_with(m, MIR_ADD, counter, step));
    lower_compare(m, counter, limit);
    mir_close(m, MIR_LESS);
}

static lower_index plus(mir *m, lower_index x, int64_t offset)
{
    return lower_arithmetic(m, VIR_ADD, x, lower_constant(offset));
}

static bool is_short(const lowering *l, vir_ref loop, int64_t runs, int copies)
{
    return runs == 1 || runs <= LONGEST_STRAIGHT / (copies * l->values[loop].cost + 1);
}

static void lower_plain_loop(lowering *l, vir_ref loop, lower_index from, lower_index to,
                             int64_t length)
{
    if (length && is_short(l, loop, length, l->step.copies ? l->step.copies : 1)) {
        for (int64_t i = 0; i < length; i++) {
            l->values[loop].index = plus(l->m, from, i);
            lower_range(l, loop + 1, l->values[loop].end);
        }
        return;
    }

    mir_ref counter = mir_variable(l->m, lower_register(l->m, from));
    l->values[loop].index = lower_index_of(counter);
    open_loop(l->m, counter, to, length, unknown_runs);
    lower_range(l, loop + 1, l->values[loop].end);
    close_loop(l->m, counter, to, 1);
}

static void lower_step_of(lowering *l, vir_ref loop, lower_step step)
{
    l->step = step;
    lower_range(l, loop + 1, l->values[loop].end);
    l->step = (lower_step){0};
}

/* Steps of whole vectors, while they fit before `to`. */
static void lower_steps(lowering *l, vir_ref loop, mir_ref counter, lower_index to, int copies,
                        int64_t runs, float guess)
{
    int64_t width = (int64_t)copies * l->m->isa->lanes;
    lower_index limit = plus(l->m, to, 1 - width);

    open_loop(l->m, counter, limit, runs, guess);
    lower_step_of(l, loop, (lower_step){copies, lower_index_of(counter), l->m->isa->lanes});
    close_loop(l->m, counter, limit, width);
}

static void lower_known_length(lowering *l, vir_ref loop, lower_index from, lower_index to,
                               int64_t length)
{
    mir *m = l->m;
    int lanes = m->isa->lanes, copies = l->values[loop].copies;
    int64_t width = (int64_t)copies * lanes, runs = length / width, done = 0;

    if (!is_short(l, loop, runs, copies)) {
        mir_ref counter = mir_variable(m, lower_register(m, from));
        lower_steps(l, loop, counter, to, copies, runs, unknown_runs);
        done = runs * width;
    }
    for (; done < length; done += width) {
        int count = (int)(length - done < width ? length - done : width);
        lower_step step = {(count + lanes - 1) / lanes, plus(m, from, done),
                           (count - 1) % lanes + 1};

        if (step.last_count < lanes)
            step.mask = m->isa->first_lanes(m, step.last_count);
        lower_step_of(l, loop, step);
    }
}

static void lower_unknown_length(lowering *l, vir_ref loop, lower_index from, lower_index to)
{
    mir *m = l->m;
    mir_ref counter = mir_variable(m, lower_register(m, from));
    lower_step tail = {.copies = 1, .position = lower_index_of(counter)};

    lower_steps(l, loop, counter, to, l->values[loop].copies, 0, unknown_runs);
    if (l->values[loop].copies > 1)
        lower_steps(l, loop, counter, to, 1, 0, leftover_runs);

    lower_compare(m, counter, to);
    mir_open(m, MIR_IF, MIR_LESS, tail_runs);
    tail.count = lower_arithmetic(m, VIR_SUB, to, tail.position).whole;
    mir_vector count = splat(m, VIR_I32, lower_index_of(tail.count));
    tail.mask = binary(m, VIR_LT, VIR_I32, sequence(m, VIR_I32, 0), count).part[0];
    lower_step_of(l, loop, tail);
    mir_close(m, MIR_NEVER);
}

static void lower_loop(lowering *l, vir_ref loop)
{
    const vir_inst *inst = &l->at[loop];
    lower_index from = l->values[inst->in[0]].index, to = l->values[inst->in[1]].index;
    bool is_known = from.base == to.base;
    int64_t length = is_known ? to.offset - from.offset : 0;

    if (is_known && length <= 0)
        return;
    if (inst->op == VIR_LOOP)
        lower_plain_loop(l, loop, from, to, length);
    else if (is_known)
        lower_known_length(l, loop, from, to, length);
    else
        lower_unknown_length(l, loop, from, to);
}

static void lower_range(lowering *l, vir_ref first, vir_ref end)
{
    for (vir_ref ref = first; ref < end; ref++) {
        const vir_inst *inst = &l->at[ref];

        switch (inst->op) {
        case VIR_LOOP:
        case VIR_VECTOR_LOOP:
            lower_loop(l, ref);
            ref = l->values[ref].end;
            break;
        case VIR_POSITION: lower_positions(l, inst->type, l->values[ref].vectors); break;
        case VIR_ACCUMULATOR: start_accumulator(l, ref); break;
        case VIR_ACCUMULATE: accumulate(l, inst); break;
        case VIR_STORE_UNIFORM: store_uniform(l, inst); break;
        case VIR_STORE:
        case VIR_STORE_STRIDED:
        case VIR_SCATTER:
            for (int copy = 0; copy < l->step.copies; copy++)
                lower_store(l, inst, copy);
            break;
        default:
            lower_scalar(l, ref);
            if (inst->type != VIR_INDEX)
                lower_vectors(l, ref);
        }
    }
}

void mir_lower(mir *m, const vir_program *program)
{
    lowering l = {.m = m, .at = program->at, .values = MIR_WORK(m, lower_value, program->count)};

    for (int i = 0; i < 2; i++)
        l.parameters[i] = mir_define(m, MIR_GENERAL, &(mir_inst){.op = MIR_PARAMETER, .imm = i});
    lower_plan(&l, program->count);
    lower_range(&l, 0, program->count);
}
