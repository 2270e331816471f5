/* Chooses a group's loops and generates them. */
#include "passes/schedule/nest.h"

#include "kernel/elementwise.h"
#include "passes/position.h"

#include <math.h>

/* Constant inner loops of up to this many steps stay out of the box, for straight code. */
enum { MOST_FIXED_STEPS = 2048 };
enum { SHORTEST_TURNED_SIDE = 8 };
enum { FEW_WEIGHTS = 9, WORKING_REGISTERS = 7, MOST_HELD_WEIGHTS = 128, LANES_IN_LINE = 16 };

typedef struct {
    mem_arena *arena;
    nest_values values;
    const ir_graph *body;
    const ir_node *reduce, *contract; /* One of the body's, or NULL. */
    int64_t block;
    const sym *steps;
    int *phases; /* By id: how many sums in a row the node waits for. */
    int phase_count, sum_count;
    int cycles, streams; /* Rough costs of one step. */

    nest_loop loops[KERNEL_MAX_LOOPS];
    int loop_count;
    int tile_loops;  /* All but the length loops, which come last. */
    int box_rank;    /* The first loops take their bounds from the tile. */
    int turned_loop; /* As in nest_addresses. */

    /* The length loops are written out, and the last outer loop runs inside the vector loop.
     * Weights that are the same for all sums, as a depthwise filter is, then stay in registers. */
    bool holds_weights;
} generator;

static void study_body(generator *s)
{
    const ir_nodes *nodes = &s->body->nodes;

    s->phases = MEM_NEW(s->arena, int, nodes->count);
    s->streams = s->body->outputs.count;
    for (int id = 0; id < nodes->count; id++) {
        const ir_node *n = nodes->at[id];
        for (int i = 0; i < n->input_count; i++)
            if (s->phases[n->in[i]->id] > s->phases[id])
                s->phases[id] = s->phases[n->in[i]->id];
        s->phases[id] += ops_is(n, OP_REDUCE);
        s->phase_count = s->phases[id] >= s->phase_count ? s->phases[id] + 1 : s->phase_count;
        s->sum_count += ops_is(n, OP_REDUCE);
        s->reduce = ops_is(n, OP_REDUCE) ? n : s->reduce;
        s->contract = ops_is(n, OP_CONTRACT) ? n : s->contract;
        s->cycles += ops_has(n, OP_COSTLY) || ops_is(n, OP_REDUCE) ? 10 : ops_has(n, OP_MAP);
        s->streams += ops_is(n, OP_INPUT) && !sym_is(ir_count(s->body, n), 1);
    }
}

static void add_loop(generator *s, nest_role role, const sym *extent, bool may_split)
{
    if (!sym_is(extent, 1))
        s->loops[s->loop_count++] = (nest_loop){role, extent, may_split};
}

static void start_loops(generator *s, const ir_shape *domain)
{
    if (s->contract) {
        for (int i = 0; i < domain->rank; i++)
            s->loops[s->loop_count++] = (nest_loop){NEST_OUTER, domain->dim[i], false};
    } else if (!s->reduce) {
        add_loop(s, NEST_OUTER, s->steps, true);
    } else {
        s->block = ir_int(s->reduce, "block", 0);
        add_loop(s, NEST_OUTER, domain->dim[0], true);
        add_loop(s, NEST_BLOCK, s->reduce->shape.dim[1], false);
        add_loop(s, NEST_INNER, domain->dim[2], true);
        add_loop(s, NEST_LENGTH, s->block ? ir_size(s->body, s->block) : domain->dim[1], !s->block);
    }
}

static void split_loop(generator *s, int loop, const sym *inner)
{
    for (int i = s->loop_count++; i > loop; i--)
        s->loops[i] = s->loops[i - 1];
    s->loops[loop].extent = sym_exact_div(s->loops[loop].extent, inner);
    s->loops[loop + 1].extent = inner;
}

/* The variable of a loop of at most one step is the constant 0, which no address can follow. */
static bool can_hold_lanes(const nest_loop *loop)
{
    return loop->extent->high > 1 && loop->role != NEST_BLOCK;
}

/* The innermost loop in memory order; but if the innermost are so short that strided access costs
 * less than their empty lanes, the one around them. */
static int choose_vector_loop(const generator *s)
{
    int column = s->tile_loops - 1, innermost = s->loop_count - 1;
    double steps = 1;

    for (; column >= 0 && s->loops[column].role == NEST_INNER; column--)
        if (can_hold_lanes(&s->loops[column]))
            return column;
    while (!s->contract && innermost >= 0 && !can_hold_lanes(&s->loops[innermost]))
        innermost--;
    if (s->contract || s->block)
        return innermost;
    for (int loop = innermost; loop >= 0; loop--) {
        const sym *extent = s->loops[loop].extent;
        if (loop < s->tile_loops && 2 * sym_typical(extent) >= s->values.group->target->lanes)
            return loop;
        steps *= (double)extent->high;
        if (2.5 * steps * s->streams > s->cycles)
            break;
    }
    return innermost;
}

static void choose_box(generator *s)
{
    double fixed_steps = 1;

    s->tile_loops = 0;
    while (s->tile_loops < s->loop_count && s->loops[s->tile_loops].role != NEST_LENGTH)
        s->tile_loops++;
    s->box_rank = s->tile_loops;
    for (int loop = s->loop_count - 1; loop > 0 && !s->contract && s->turned_loop < 0; loop--) {
        fixed_steps *= (double)s->loops[loop].extent->high;
        if (!sym_is_const(s->loops[loop].extent) || fixed_steps > MOST_FIXED_STEPS)
            break;
        s->box_rank = loop < s->box_rank ? loop : s->box_rank;
    }
}

/* The loops of one role, as one index. */
static const sym *role_index(const generator *s, nest_role role)
{
    const sym *index = ir_size(s->body, 0);

    for (int i = 0; i < s->loop_count; i++)
        if (s->loops[i].role == role)
            index =
                sym_add(sym_mul(index, s->loops[i].extent), nest_variable(&s->values.addresses, i));
    return index;
}

/* The position in [outer, length, inner] of the current outer and inner indices. */
static const sym *position_in(const generator *s, const ir_shape *shape, const sym *middle)
{
    const sym *row = sym_add(sym_mul(role_index(s, NEST_OUTER), shape->dim[1]), middle);

    return sym_add(sym_mul(row, shape->dim[2]), role_index(s, NEST_INNER));
}

static void open_loops(generator *s, int first, int end)
{
    nest_addresses *a = &s->values.addresses;

    for (int turn = first; turn < end; turn++) {
        int loop = s->holds_weights && turn >= end - 2 ? 2 * end - 3 - turn : turn;
        const sym *extent = s->loops[loop].extent;
        if (s->block && s->loops[loop].role == NEST_LENGTH) {
            const sym *done = sym_times(role_index(s, NEST_BLOCK), s->block);
            extent = sym_min(extent, sym_sub(s->reduce->in[0]->shape.dim[1], done));
        }

        vir_ref from =
            loop < s->box_rank ? nest_tile_word(a, 2 * loop) : vir_int(a->b, VIR_INDEX, 0);
        vir_ref to = loop < s->box_rank ? nest_tile_word(a, 2 * loop + 1) : nest_index(a, extent);
        a->counters[loop] =
            vir_open(a->b, loop == a->vector_loop ? VIR_VECTOR_LOOP : VIR_LOOP, from, to);
    }
}

static void close_loops(generator *s, int count)
{
    while (count--)
        vir_close(s->values.addresses.b);
}

static void store_output(generator *s, int output, const sym *position)
{
    const ir_node *n = s->body->outputs.at[output], *transpose = pass_transposed_store(n);
    const nest_place *place = &s->values.group->outputs[output];
    nest_addresses *a = &s->values.addresses;
    int buffer = place->buffer;
    vir_ref value = nest_value(&s->values, transpose ? transpose->in[0] : n, position);

    if (transpose)
        position = pass_position_after_transpose(s->body, transpose, position);
    for (const nest_place *part = place; part; part = part->within) {
        if (!sym_is(part->gap, 0))
            position = sym_add(position, sym_mul(part->gap, sym_div(position, part->run)));
        position = sym_add(position, part->offset);
    }
    nest_note_transfer(a, (nest_transfer){value, buffer, position, n->dtype}, true);
    nest_store(a, nest_buffer(a, buffer, position, n->dtype), position, n->dtype, value);
}

static bool is_outer(const generator *s, const ir_node *n)
{
    return ops_is(n, OP_REDUCE) || ir_count(s->body, n) != s->steps;
}

static vir_op combining_op(const ir_node *reduce)
{
    ops_id combine = ops_combiner(reduce);
    bool is_unsigned = ir_is_unsigned(reduce->dtype);

    return combine == OP_MIN   ? is_unsigned ? VIR_UMIN : VIR_MIN
           : combine == OP_MAX ? is_unsigned ? VIR_UMAX : VIR_MAX
           : combine == OP_ADD ? VIR_ADD
                               : VIR_MUL;
}

static vir_ref start_sum(generator *s, const ir_node *reduce)
{
    vir_builder *b = s->values.addresses.b;
    void *element = MEM_NEW(s->arena, int64_t, 1);

    ops_identity(ops_combiner(reduce), reduce->dtype, element);

    vir_ref identity = kernel_constant(b, reduce->dtype, element);
    if (s->holds_weights)
        return identity;
    return vir_emit(b, VIR_ACCUMULATOR, vir_type_of(b, identity), combining_op(reduce), 1,
                    &identity);
}

static void start_phase(generator *s, int phase)
{
    s->values.phase = phase;
    s->values.known = (map){.arena = s->arena};
}

/* Does one step's stores, and gives its term of each sum. */
static void generate_step(generator *s, int phase, const ir_nodes *sums, vir_ref *terms)
{
    nest_values *v = &s->values;

    start_phase(s, phase);
    for (int i = 0; i < s->body->outputs.count; i++)
        if (s->phases[s->body->outputs.at[i]->id] == phase && !is_outer(s, s->body->outputs.at[i]))
            store_output(s, i, v->step);
    for (int i = 0; i < sums->count; i++)
        terms[i] = nest_value(v, sums->at[i]->in[0], v->step);
}

/* Like generate_step, for `count` steps from `first` on. They add up as a tree, since one chain
 * would wait for each addition. */
static void write_out_steps(generator *s, int phase, const ir_nodes *sums, int64_t first,
                            int64_t count, vir_ref *terms)
{
    nest_addresses *a = &s->values.addresses;

    if (count == 1) {
        for (int loop = s->loop_count - 1; loop >= s->tile_loops; loop--) {
            a->counters[loop] = vir_int(a->b, VIR_INDEX, first % s->loops[loop].extent->low);
            first /= s->loops[loop].extent->low;
        }
        generate_step(s, phase, sums, terms);
        return;
    }

    vir_ref *later = MEM_NEW(s->arena, vir_ref, sums->count);
    write_out_steps(s, phase, sums, first, count / 2, terms);
    write_out_steps(s, phase, sums, first + count / 2, count - count / 2, later);
    for (int i = 0; i < sums->count; i++)
        terms[i] = vir_binary(a->b, combining_op(sums->at[i]), terms[i], later[i]);
}

static void generate_phase(generator *s, int phase)
{
    nest_values *v = &s->values;
    vir_builder *b = v->addresses.b;
    ir_nodes sums = {0};

    for (int id = 0; id < s->body->nodes.count; id++) {
        const ir_node *n = s->body->nodes.at[id];
        if (ops_is(n, OP_REDUCE) && s->phases[id] == phase + 1) {
            VEC_PUSH(s->arena, &sums, n);
            v->totals[id] = start_sum(s, n);
        }
    }

    vir_ref *terms = MEM_NEW(s->arena, vir_ref, sums.count);
    if (s->holds_weights) {
        write_out_steps(s, phase, &sums, 0, v->row_length->low, terms);
        for (int i = 0; i < sums.count; i++) {
            vir_ref *total = &v->totals[sums.at[i]->id];
            *total = vir_binary(b, combining_op(sums.at[i]), *total, terms[i]);
        }
        return;
    }
    open_loops(s, s->tile_loops, s->loop_count);
    generate_step(s, phase, &sums, terms);
    for (int i = 0; i < sums.count; i++)
        vir_emit(b, VIR_ACCUMULATE, VIR_VOID, 0, 2,
                 (vir_ref[]){v->totals[sums.at[i]->id], terms[i]});
    close_loops(s, s->loop_count - s->tile_loops);

    for (int i = 0; i < sums.count; i++) {
        vir_ref *total = &v->totals[sums.at[i]->id];
        *total = vir_unary(b, VIR_TOTAL, vir_type_of(b, *total), *total);
    }
}

/* The contraction's element, from the tile that the microkernels have just finished. */
static vir_ref load_product(generator *s)
{
    nest_addresses *a = &s->values.addresses;
    vir_ref first = nest_tile_word(a, 2 * s->loop_count),
            pitch = nest_tile_word(a, 2 * s->loop_count + 1);

    return nest_load_tile(a, first, pitch, s->loop_count - 2, s->contract->dtype);
}

static void start_attempt(generator *s)
{
    nest_values *v = &s->values;

    choose_box(s);
    v->addresses = (nest_addresses){s->body,
                                    vir_begin(s->arena),
                                    s->loops,
                                    s->loop_count,
                                    choose_vector_loop(s),
                                    .arena = s->arena,
                                    .turned_loop = s->turned_loop,
                                    .is_epilogue = s->contract != NULL,
                                    .split_loop = -1,
                                    .transposed_loop = -1};
    v->first_phase = MEM_NEW(s->arena, int, s->body->nodes.count);
    v->wants_slots = false;
    v->step = role_index(s, NEST_OUTER);
    if (!s->reduce)
        return;

    const sym *along =
        sym_add(sym_times(role_index(s, NEST_BLOCK), s->block), role_index(s, NEST_LENGTH));
    v->step = position_in(s, &s->reduce->in[0]->shape, along);
    /* In a row of at most one value the place is fixed, so its load would pass its store. */
    bool keeps_row = v->addresses.vector_loop >= s->tile_loops && !s->block && along->variables;
    v->place_in_row = keeps_row ? along : NULL;
    v->row_length = s->reduce->in[0]->shape.dim[1];
    v->local = nest_tile_word(&v->addresses, 2 * (s->box_rank ? s->box_rank : 1));
}

static void attempt(generator *s)
{
    start_attempt(s);
    open_loops(s, 0, s->tile_loops);
    if (s->contract)
        s->values.totals[s->contract->id] = load_product(s);
    for (int phase = 0; phase < s->phase_count; phase++)
        generate_phase(s, phase);

    start_phase(s, s->phase_count);
    s->values.place_in_row = NULL;
    for (int i = 0; s->reduce && i < s->body->outputs.count; i++)
        if (is_outer(s, s->body->outputs.at[i]))
            store_output(s, i, position_in(s, &s->reduce->shape, role_index(s, NEST_BLOCK)));
    close_loops(s, s->tile_loops);
}

/* Whether a map reads a transpose that is large enough for whole squares of vectors. */
static bool pays_to_turn(const generator *s)
{
    const nest_addresses *a = &s->values.addresses;

    return !s->reduce && !s->contract && a->transposed_loop >= 0 &&
           sym_typical(s->loops[a->transposed_loop].extent) >= SHORTEST_TURNED_SIDE &&
           sym_typical(s->loops[a->vector_loop].extent) >= SHORTEST_TURNED_SIDE;
}

/* Whether sums run down columns, whose last two loops are along a row of an image and across its
 * channels, which fill the lanes. */
static bool sums_along_rows(const generator *s)
{
    return s->reduce && !s->block && s->tile_loops >= 2 &&
           s->values.addresses.vector_loop == s->tile_loops - 1 &&
           s->loops[s->tile_loops - 1].role == NEST_INNER &&
           s->loops[s->tile_loops - 2].role == NEST_OUTER;
}

/* Whether short sums down columns weigh their terms by one table, and gain by holding it. Each
 * vector then makes a pass of its own along a row of the image. That is slower if it uses only part
 * of a cache line, or if windows skip and so leave the kernel waiting for memory; but it is the
 * only way to keep large windows in L1. */
static bool pays_to_hold_weights(const generator *s)
{
    const kernel_target *target = s->values.group->target;
    bool has_weights = false, skips = false;

    if (!sums_along_rows(s))
        return false;

    const ir_shape *box = &s->reduce->in[0]->shape;
    const sym *table = ir_product(s->body, box, 1, 3), *taps = box->dim[1];
    for (int id = 0; id < s->body->nodes.count; id++) {
        const ir_node *n = s->body->nodes.at[id];
        skips |= ops_is(n, OP_WINDOW) && ir_int(n, "step", 1) > 1;
        has_weights |= ops_is(n, OP_BROADCAST) && ir_count(s->body, n) == s->steps &&
                       sym_is(n->in[0]->shape.dim[0], 1) && ir_count(s->body, n->in[0]) == table;
    }
    if (!has_weights || !sym_is_const(taps) || taps->low > MOST_HELD_WEIGHTS)
        return false;

    double bytes = 2 * sym_typical(table) * ir_dtype_size(s->reduce->dtype);
    if (taps->low > FEW_WEIGHTS && bytes > (double)target->l1_bytes)
        return true;
    return taps->low <= target->registers - WORKING_REGISTERS && target->lanes >= LANES_IN_LINE &&
           !skips;
}

static bool is_windows(const ir_node *n)
{
    while (ops_has(n, OP_VIEW) && !ops_is(n, OP_WINDOW))
        n = n->in[0];
    return ops_is(n, OP_WINDOW);
}

/* Neighbouring windows share their weights and most of their elements, so a few are summed at once.
 * Each takes a register for its sum, and one for an element that the next tap needs again. */
static void jam_windows(const generator *s, vir_program *program, kernel_nest *nest)
{
    if (!sums_along_rows(s) || s->holds_weights)
        return;

    const kernel_target *target = s->values.group->target;
    const ir_node *terms = pass_below_reshapes(s->reduce->in[0]);
    bool convolves =
        ops_is(terms, OP_MUL) && (is_windows(terms->in[0]) || is_windows(terms->in[1]));
    int registers = target->registers / (ir_dtype_size(terms->dtype) > 4 ? 2 : 1);
    if (s->sum_count > 1 || !(convolves || is_windows(terms)))
        return;

    int64_t length = nest_jam(s->arena, program, registers / 2 - 1,
                              s->loops[s->tile_loops - 2].extent, convolves);
    if (!length)
        return;
    nest->is_jammed = true;
    nest->work = ir_size(s->body, 1 + 4 * length / target->lanes);
    for (int loop = s->box_rank; loop < s->tile_loops; loop++)
        nest->work = sym_mul(nest->work, s->loops[loop].extent);
}

static const sym *work_of_point(const generator *s, const vir_program *program)
{
    const nest_addresses *a = &s->values.addresses;
    double lanes = s->values.group->target->lanes, eighths = 0;

    lanes = a->vector_loop < 0 ? 1 : fmin(lanes, (double)s->loops[a->vector_loop].extent->high);
    for (const vir_inst *inst = program->at; inst && inst < program->at + program->count; inst++) {
        bool is_access = inst->op >= VIR_LOAD && inst->op <= VIR_SCATTER && inst->varying;
        if (is_access)
            eighths += inst->op == VIR_LOAD || inst->op == VIR_STORE ? 2 : 16;
        eighths += inst->op == VIR_CONST ? 0 : 4 / lanes;
    }

    const sym *work = ir_size(s->body, (int64_t)ceil(eighths));
    for (int loop = s->box_rank; loop < (s->holds_weights ? s->tile_loops : s->loop_count); loop++)
        work = sym_mul(work, s->loops[loop].extent);
    return work;
}

static void describe(const generator *s, const vir_program *program, kernel_nest *nest)
{
    const nest_addresses *a = &s->values.addresses;

    nest->rank = s->box_rank ? s->box_rank : 1;
    for (int loop = 0; loop < nest->rank; loop++)
        nest->extent[loop] = s->box_rank ? s->loops[loop].extent : ir_size(s->body, 1);
    nest->has_body = true;
    nest->gemm.streams = a->streams;
    nest->arg_count = a->args.count;
    nest->args =
        mem_copy(s->body->context->lasting, a->args.at, (size_t)a->args.count * sizeof *a->args.at);
    nest->access_count = a->accesses.count;
    nest->accesses = mem_copy(s->body->context->lasting, a->accesses.at,
                              (size_t)a->accesses.count * sizeof *a->accesses.at);
    nest->local_bytes = s->values.local_bytes;
    nest->work = work_of_point(s, program);
    if (a->vector_loop < s->box_rank)
        nest->vector_axis = a->vector_loop;
    if (nest->vector_axis >= 0 && a->transposed_loop < s->box_rank)
        nest->transposed_axis = a->transposed_loop;
    if (a->turned.count) {
        nest->transposed_axis = a->turned_loop;
        nest->turned_count = a->turned.count;
        nest->turned = mem_copy(s->body->context->lasting, a->turned.at,
                                (size_t)a->turned.count * sizeof *a->turned.at);
        nest->local_bytes = ir_size(s->body, (int64_t)a->turned.count * KERNEL_TURNED_BYTES);
    }
}

vir_program nest_generate(mem_arena *arena, const nest_group *group, kernel_nest *nest)
{
    const ir_attr *sizes = ir_need_attr(group->fused, "domain", IR_ATTR_SIZES);
    generator s = {arena, .values.group = group, .body = group->body, .turned_loop = -1};
    ir_shape domain = {0};

    for (int i = 0; i < sizes->count; i++)
        ir_shape_push(&domain, sizes->sizes[i]);
    s.steps = ir_product(s.body, &domain, 0, domain.rank);
    if (s.steps->high <= 0) {
        nest->rank = 1;
        nest->extent[0] = ir_size(s.body, 0);
        return (vir_program){0};
    }
    s.values.totals = MEM_NEW(arena, vir_ref, s.body->nodes.count);
    study_body(&s);
    start_loops(&s, &domain);

    /* Generating shows which loops to split and which values to keep; then it starts again. */
    for (bool is_fresh = true;;) {
        const nest_addresses *a = &s.values.addresses;
        if (is_fresh) {
            s.values.slots = MEM_NEW(arena, const sym *, s.body->nodes.count);
            s.values.local_bytes = ir_size(s.body, 0);
        }
        attempt(&s);
        is_fresh = a->split_loop >= 0 && s.loop_count < KERNEL_MAX_LOOPS;
        if (is_fresh)
            split_loop(&s, a->split_loop, a->split_inner);
        else if (s.turned_loop < 0 && pays_to_turn(&s))
            s.turned_loop = a->transposed_loop;
        else if (!s.holds_weights && pays_to_hold_weights(&s))
            s.holds_weights = true;
        else if (!s.values.wants_slots)
            break;
    }

    if (s.contract)
        nest->gemm.finish = nest_find_finish(&s.values.addresses, s.values.totals[s.contract->id]);

    vir_program program = vir_finish(s.values.addresses.b);
    describe(&s, &program, nest);
    jam_windows(&s, &program, nest);
    return program;
}
