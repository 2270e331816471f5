#include "runtime/binding.h"

#include "runtime/budget.h"
#include "runtime/chains/chains.h"
#include "runtime/order.h"
#include "runtime/overwrite.h"
#include "runtime/stats.h"

#include <inttypes.h>

/* Times, in the target's shortest tasks. A parked worker needs 30 to 80 microseconds before it
 * helps, and waking it takes the waker several. */
enum {
    SHORTEST_TASK = 1,
    LONG_TASK = 16,
    SHORTEST_SHARED_BUNDLE = 2,
    SHORTEST_SHARED_RUN = 32,
    SHORTEST_SHARED_STEP = 8,
    WORTH_A_WAKE_UP = 4,
};

enum { TASKS_PER_THREAD = 4, LONG_TASKS_PER_THREAD = 16, CYCLES_PER_ROUTINE_ELEMENT = 2 };
enum { MOST_SPARE_L2S = 8 }; /* What a centered workspace may take beyond a plain one. */

typedef struct {
    const runtime_graph *graph;
    const runtime_variant *variant;
    const runtime_call *call;
    const int64_t *key;
    runtime_list *slots;
    runtime_binding *binding;
    mem_arena *arena, scratch;
    const kernel_program *program;
    runtime_temporary *temporaries; /* One for each place. */
    runtime_chainer chainer;
} binder;

static int64_t value_of(const binder *b, const sym *size)
{
    return size ? sym_eval(size, b->key) : 0;
}

static int64_t bytes_of(const binder *b, int64_t count, int element_bytes)
{
    ERROR_ASSERT(count >= 0);
    if (count > RUNTIME_MOST_BYTES / element_bytes)
        error_raise(SW_OUT_OF_MEMORY, "%s: out of memory for a tensor of %s%" PRId64 " elements",
                    b->graph->name, count == INT64_MAX ? "over " : "", count);
    return count * element_bytes;
}

ir_tensor runtime_evaluate(const kernel_value *value, const int64_t *symbols)
{
    ir_tensor tensor = {value->dtype, value->shape.rank};

    for (int d = 0; d < tensor.rank; d++) {
        tensor.dim[d] = sym_eval(value->shape.dim[d], symbols);
        tensor.fixed |= (unsigned)sym_is_const(value->shape.dim[d]) << d;
    }
    return tensor;
}

static const void *make_sizes(const binder *b, const kernel_buffer *buffer, int64_t count)
{
    void *data = mem_alloc(b->arena, (size_t)count, (size_t)ir_dtype_size(buffer->dtype));

    for (int64_t i = 0; i < count; i++)
        ir_store_integer(buffer->dtype, data, i, value_of(b, buffer->values[i]));
    return data;
}

static runtime_place place_buffer(const binder *b, int i)
{
    /* Kernels may read the start of an empty buffer, as when they clamp an index into it. */
    static _Alignas(RUNTIME_ALIGNMENT) const char nothing[RUNTIME_ALIGNMENT];
    const kernel_buffer *buffer = &b->program->buffers[i];
    int64_t count = value_of(b, buffer->count);
    int64_t bytes = bytes_of(b, count, ir_dtype_size(buffer->dtype));

    if (buffer->kind == KERNEL_OUTPUT) {
        b->binding->output_bytes[buffer->index] = bytes;
        return (runtime_place){RUNTIME_OUTPUT, .at = buffer->index};
    }
    if (!bytes)
        return (runtime_place){RUNTIME_FIXED, .data = nothing};
    switch (buffer->kind) {
    case KERNEL_INPUT: return (runtime_place){RUNTIME_INPUT, .at = buffer->index};
    case KERNEL_CONSTANT: return (runtime_place){RUNTIME_FIXED, .data = buffer->data};
    case KERNEL_SIZES: return (runtime_place){RUNTIME_FIXED, .data = make_sizes(b, buffer, count)};
    default:
        b->temporaries[i] = (runtime_temporary){bytes, .first = INT32_MAX, .last = -1};
        return (runtime_place){RUNTIME_WORKSPACE};
    }
}

static void place_buffers(binder *b)
{
    const kernel_program *program = b->program;
    runtime_binding *binding = b->binding;
    int most_places = program->buffer_count + program->nest_count;

    binding->outputs = MEM_NEW(b->arena, ir_tensor, program->output_count);
    binding->output_bytes = MEM_NEW(b->arena, int64_t, program->output_count);
    for (int i = 0; i < program->output_count; i++)
        binding->outputs[i] = runtime_evaluate(&program->outputs[i], b->key);

    b->temporaries = MEM_NEW(&b->scratch, runtime_temporary, most_places);
    binding->places = MEM_NEW(b->arena, runtime_place, most_places);
    binding->place_count = program->buffer_count;
    for (int i = 0; i < program->buffer_count; i++)
        binding->places[i] = place_buffer(b, i);
}

static void add_arg(const binder *b, kernel_arg arg)
{
    runtime_binding *binding = b->binding;
    bool is_size = arg.buffer == KERNEL_NO_BUFFER;

    if (!is_size)
        VEC_PUSH(b->arena, &binding->patches, (runtime_patch){binding->args.count, arg.buffer});
    VEC_PUSH(b->arena, &binding->args, is_size ? value_of(b, arg.size) : 0);
}

static double guess_cycles(const binder *b, const kernel_nest *nest, const runtime_axis *axes)
{
    double points = 1, work = (double)value_of(b, nest->work) / 8;

    for (int d = 0; d < nest->rank; d++)
        points *= (double)axes[d].extent;
    if (nest->kind == KERNEL_GEMM) {
        /* Two vector FMAs a cycle; but with few rows or columns, reading takes longer. */
        double rows = (double)axes[nest->rank - 2].extent;
        double columns = (double)axes[nest->rank - 1].extent;
        double vectors = (double)value_of(b, nest->gemm.k) / b->graph->passes.target->lanes;
        double product = vectors * (0.5 + 3 / rows + 3 / columns);
        return points * (work > product ? work : product);
    }
    if (nest->kind == KERNEL_ROUTINE) {
        double read = (double)value_of(b, nest->routine.length);
        read *= nest->routine.call.op == OP_SCATTER ? (double)value_of(b, nest->routine.inner)
                                                    : (double)value_of(b, nest->routine.outer);
        return CYCLES_PER_ROUTINE_ELEMENT * (read > points ? read : points);
    }
    return points * work;
}

/* Adds a step for the nest, unless it is empty. */
static void add_step(const binder *b, const kernel_nest *nest)
{
    runtime_binding *binding = b->binding;
    runtime_axis *axes = MEM_NEW(b->arena, runtime_axis, nest->rank);

    for (int d = 0; d < nest->rank; d++) {
        axes[d].extent = value_of(b, nest->extent[d]);
        if (axes[d].extent <= 0)
            return;
    }
    binding->steps[binding->step_count++] =
        (runtime_step){nest, .first_arg = binding->args.count,
                       .cycles = guess_cycles(b, nest, axes), .axes = axes};
    for (int i = 0; i < nest->arg_count; i++)
        add_arg(b, nest->args[i]);
}

static bool share_bundle(const runtime_step *a, const runtime_step *b)
{
    if (a->member && b->member)
        return a->member->chain == b->member->chain;
    return !a->member && !b->member && a->nest->bundle == b->nest->bundle;
}

static void gather_bundles(binder *b)
{
    runtime_binding *binding = b->binding;
    runtime_bundle *bundle = NULL;

    binding->steps = MEM_NEW(b->arena, runtime_step, b->program->nest_count);
    binding->bundles = MEM_NEW(b->arena, runtime_bundle, b->program->nest_count);
    for (int i = 0; i < b->program->nest_count; i++)
        add_step(b, &b->program->nests[i]);
    b->chainer = (runtime_chainer){b->graph, b->program, binding, b->arena, &b->scratch};
    runtime_choose_chains(&b->chainer);
    runtime_restore_order(&b->chainer);
    for (int i = 0; i < binding->step_count; i++) {
        if (!bundle || !share_bundle(bundle->steps, &binding->steps[i])) {
            bundle = &binding->bundles[binding->bundle_count++];
            bundle->steps = &binding->steps[i];
        }
        bundle->step_count++;
    }
}

static double time_of(const binder *b, const runtime_step *steps, int count)
{
    double cycles = 0;

    for (int i = 0; i < count; i++)
        cycles += steps[i].cycles;
    return cycles / (double)b->graph->passes.target->shortest_task;
}

static int useful_threads(double time, double time_per_thread, int most)
{
    double threads = time / time_per_thread;

    return threads >= most ? most : threads < 1 ? 1 : (int)threads;
}

static int threads_of_run(const binder *b)
{
    double shared = 0;

    for (int i = 0; i < b->binding->bundle_count; i++) {
        double time = time_of(b, b->binding->bundles[i].steps, b->binding->bundles[i].step_count);
        shared += time >= SHORTEST_SHARED_BUNDLE ? time : 0;
    }

    int most = (int)base_min(b->graph->threads, POOL_MOST_SEATS);
    if (b->call->repeats)
        return shared < SHORTEST_SHARED_STEP ? 1 : most;
    return shared < SHORTEST_SHARED_RUN ? 1 : useful_threads(shared, WORTH_A_WAKE_UP, most);
}

/* A few for each thread, so that one that comes late leaves its work to the others. */
static int64_t tasks_wanted(double time, int threads)
{
    if (threads == 1)
        return 1;

    int few = useful_threads(time, SHORTEST_TASK, TASKS_PER_THREAD * threads);
    int many = useful_threads(time, LONG_TASK, LONG_TASKS_PER_THREAD * threads);
    int tasks = few > many ? few : many;
    return tasks < threads ? tasks : tasks - tasks % threads;
}

static void need_scratch(const binder *b, const runtime_step *step, int64_t bytes)
{
    bytes = bytes_of(b, bytes, 1) + (step->member ? step->member->chain->scratch_offset : 0);

    /* Whole pairs of lines, which the prefetcher would otherwise pull from a neighbouring seat. */
    bytes = runtime_round_up(bytes, INT64_C(2) * RUNTIME_ALIGNMENT);
    if (bytes > b->binding->seat_bytes)
        b->binding->seat_bytes = bytes;
}

static void plan_loops(const binder *b, runtime_step *step, int threads)
{
    int64_t wanted = tasks_wanted(time_of(b, step, 1), threads);

    step->tiles = runtime_cut(step->nest, step->axes, wanted);
    step->tasks = step->tiles < 2 * wanted && wanted > 1 ? step->tiles : wanted;
    need_scratch(b, step, value_of(b, step->nest->local_bytes));
}

static kernel_wraps wraps_of(const binder *b, const kernel_symbolic_wraps *symbolic)
{
    kernel_wraps wraps = {symbolic->count};

    for (int i = 0; i < symbolic->count; i++) {
        wraps.period[i] = value_of(b, symbolic->period[i]);
        wraps.jump[i] = value_of(b, symbolic->jump[i]);
    }
    return wraps;
}

static kernel_strides strides_of(const binder *b, const kernel_operand *operand, int batch_rank)
{
    kernel_strides strides = {.row = value_of(b, operand->row),
                              .column = value_of(b, operand->column),
                              .row_wraps = wraps_of(b, &operand->row_wraps),
                              .column_wraps = wraps_of(b, &operand->column_wraps)};

    for (int d = 0; d < batch_rank; d++)
        strides.batch[d] = value_of(b, operand->batch[d]);
    return strides;
}

static bool stays_the_same(const binder *b, const kernel_buffer *buffer)
{
    if (buffer->kind == KERNEL_INPUT)
        return buffer->stable && b->call->versions && b->call->versions[buffer->index];
    return buffer->kind == KERNEL_CONSTANT;
}

static kernel_gemm describe_gemm(const binder *b, const runtime_step *step)
{
    const kernel_nest *nest = step->nest;
    int batch_rank = nest->rank - 2;
    kernel_gemm gemm = {
        .dtype = nest->gemm.dtype,
        .batch_rank = batch_rank,
        .m = step->axes[batch_rank].extent,
        .n = step->axes[batch_rank + 1].extent,
        .k = value_of(b, nest->gemm.k),
        .a = strides_of(b, &nest->gemm.a, batch_rank),
        .b = strides_of(b, &nest->gemm.b, batch_rank),
        .b_is_kept = stays_the_same(b, &b->program->buffers[nest->gemm.b.buffer]),
        .b_stays = b->program->buffers[nest->gemm.b.buffer].kind == KERNEL_INPUT,
        .has_epilogue = nest->has_body,
        .in_parts = step->member != NULL,
        .rounds_b = nest->gemm.rounds_b,
    };

    ERROR_ASSERT(gemm.k > 0);
    if (step->member)
        gemm.b_is_kept = !step->member->sums && (gemm.b_is_kept || step->member->packs_b);
    for (int d = 0; d < batch_rank; d++)
        gemm.batch[d] = step->axes[d].extent;
    return gemm;
}

/* A temporary that lasts for that time only. */
static int add_place(const binder *b, int64_t bytes, int time)
{
    int place = b->binding->place_count++;

    b->binding->places[place].space = RUNTIME_WORKSPACE;
    b->temporaries[place] = (runtime_temporary){bytes_of(b, bytes, 1), time, time};
    return place;
}

static void place_packed(const binder *b, runtime_step *step, int time)
{
    runtime_gemm *gemm = step->gemm;
    const kernel_buffer *weight = &b->program->buffers[step->nest->gemm.b.buffer];
    int64_t bytes = bytes_of(b, gemm->plan.packed_bytes, 1);

    if (stays_the_same(b, weight)) {
        bool is_input = weight->kind == KERNEL_INPUT;
        gemm->slot = runtime_slot_for(b->arena, b->slots, is_input ? NULL : weight->data,
                                      is_input ? weight->index : 0, gemm->b_offset, &gemm->plan);
        return;
    }
    step->pack_tasks = gemm->plan.pack_tasks;
    gemm->packed = add_place(b, bytes, time);
}

static void plan_gemm(const binder *b, runtime_step *step, int threads, int time)
{
    kernel_gemm description = describe_gemm(b, step);
    runtime_gemm *gemm = step->gemm = MEM_NEW(b->arena, runtime_gemm, 1);
    int a_bytes = ir_dtype_size(description.dtype);
    int b_bytes = ir_dtype_size(kernel_b_dtype(&description));

    b->graph->passes.target->plan_gemm(&gemm->plan, &description, threads);
    gemm->a_offset = value_of(b, step->nest->gemm.a.offset) * a_bytes;
    gemm->b_offset = value_of(b, step->nest->gemm.b.offset) * b_bytes;
    gemm->packed = KERNEL_NO_BUFFER;
    step->tasks = gemm->plan.tasks;
    need_scratch(b, step, gemm->plan.scratch_bytes);
    if (gemm->plan.pack_tasks)
        place_packed(b, step, time);
}

static void plan_routine(const binder *b, runtime_step *step, int threads)
{
    const kernel_nest *nest = step->nest;
    kernel_routine *routine = step->routine =
        mem_copy(b->arena, &nest->routine.call, sizeof *routine);

    ERROR_ASSERT(nest->buffer_count <= RUNTIME_MOST_ROUTINE_INPUTS + 1);
    routine->outer = value_of(b, nest->routine.outer);
    routine->length = value_of(b, nest->routine.length);
    routine->inner = value_of(b, nest->routine.inner);
    routine->parts = nest->routine.parts ? value_of(b, nest->routine.parts) : 0;
    b->graph->passes.target->plan_routine(routine, threads);
    step->tasks = routine->tasks;
    need_scratch(b, step, routine->scratch_bytes);
}

static void note_use(const binder *b, int buffer, int time)
{
    runtime_temporary *t = &b->temporaries[buffer];

    t->first = time < t->first ? time : t->first;
    t->last = time;
}

/* After the step is planned for one thread. */
static void plan_member(const binder *b, runtime_step *step, int time)
{
    const runtime_chain *chain = step->member->chain;

    step->tasks = step == chain->steps ? chain->tasks : 0;
    for (int i = 0; step == chain->steps && i < chain->locals.count; i++)
        b->temporaries[chain->locals.at[i].buffer].bytes = 0;
    if (step->member->sums) {
        int64_t scratch, bytes = runtime_plan_sums(&b->chainer, step, &scratch);
        step->member->partials = add_place(b, bytes, time);
        need_scratch(b, step, scratch);
    }
}

static void plan_bundle(const binder *b, int time, int most_threads)
{
    runtime_bundle *bundle = &b->binding->bundles[time];
    int64_t tasks = 0;

    most_threads =
        useful_threads(time_of(b, bundle->steps, bundle->step_count), SHORTEST_TASK, most_threads);
    for (runtime_step *step = bundle->steps; step < bundle->steps + bundle->step_count; step++) {
        int threads =
            step->member ? 1 : useful_threads(time_of(b, step, 1), SHORTEST_TASK, most_threads);
        switch (step->nest->kind) {
        case KERNEL_LOOPS: plan_loops(b, step, threads); break;
        case KERNEL_GEMM: plan_gemm(b, step, threads, time); break;
        case KERNEL_ROUTINE: plan_routine(b, step, threads); break;
        }
        if (step->member)
            plan_member(b, step, time);
        tasks += step->tasks;
        for (int i = 0; i < step->nest->buffer_count; i++)
            note_use(b, step->nest->buffers[i], time);
    }
    b->binding->threads = (int)base_max(b->binding->threads, base_min(tasks, most_threads));
}

/* Only GEMMs that run alone, or among siblings, know which thread starts where. */
static bool has_only_siblings(const runtime_bundle *bundle)
{
    for (int i = 0; i < bundle->step_count; i++)
        if (bundle->steps[i].member || !runtime_are_siblings(bundle->steps, &bundle->steps[i]))
            return false;
    return true;
}

static void link_sequels(const binder *b)
{
    const runtime_binding *binding = b->binding;
    int sequel = 0;

    for (int time = binding->bundle_count - 1; time >= 0; time--) {
        const runtime_bundle *bundle = &binding->bundles[time];
        for (int i = has_only_siblings(bundle) ? bundle->step_count - 1 : -1; i >= 0; i--) {
            const runtime_step *step = &bundle->steps[i];
            kernel_buffer_kind kind = b->program->buffers[step->nest->gemm.b.buffer].kind;
            bool is_weight = kind == KERNEL_INPUT || kind == KERNEL_CONSTANT;
            step->gemm->sequel = sequel;
            sequel = is_weight ? (int)(step - binding->steps) : 0;
        }
    }
}

/* Threads share the making of a tensor from about a byte for each cycle of the shortest task. */
static void center_temporaries(binder *b)
{
    runtime_binding *binding = b->binding;
    const kernel_target *target = b->graph->passes.target;
    int64_t spare = base_min(binding->temporary_bytes / 2, MOST_SPARE_L2S * target->l2_bytes);
    int64_t span = runtime_center(&b->scratch, binding->place_count, b->temporaries,
                                  target->shortest_task, binding->temporary_bytes + spare);

    binding->is_centered = span > 0;
    binding->temporary_bytes = span ? span : binding->temporary_bytes;
}

static void plan_memory(binder *b)
{
    runtime_binding *binding = b->binding;

    for (int i = 0; i < b->program->check_count; i++) {
        const kernel_check *check = &b->program->checks[i];
        for (int j = 0; j < check->value_count; j++)
            note_use(b, check->values[j].buffer, binding->bundle_count);
    }
    for (int i = 0; i < binding->place_count; i++)
        if (b->temporaries[i].last < 0) /* Only empty nests name it. */
            b->temporaries[i].bytes = 0;
    binding->temporary_bytes = runtime_plan(&b->scratch, binding->place_count, b->temporaries);
    if (runtime_wants_less(b->graph, binding))
        binding->temporary_bytes = runtime_tighten(&b->scratch, binding->place_count,
                                                   b->temporaries, binding->temporary_bytes);
    else if (binding->threads > 1 && !b->graph->passes.memory_budget)
        center_temporaries(b);
    for (int i = 0; i < binding->place_count; i++)
        if (binding->places[i].space == RUNTIME_WORKSPACE)
            binding->places[i].at = b->temporaries[i].offset;
}

static void bind(void *state)
{
    binder *b = state;
    size_t key_bytes = (size_t)runtime_key_length(b->variant) * sizeof *b->key;

    b->binding->key = mem_copy(b->arena, b->key, key_bytes);
    b->binding->threads = 1;
    if (!b->program)
        return;
    place_buffers(b);
    gather_bundles(b);

    int threads = threads_of_run(b);
    for (int time = 0; time < b->binding->bundle_count; time++)
        plan_bundle(b, time, threads);
    link_sequels(b);
    if (b->call->offers.count)
        runtime_plan_overwrites(b->binding, b->program, b->call, &b->scratch);
    plan_memory(b);
    if (b->binding->threads > 1 || b->graph->rehearses)
        runtime_order_tasks(b->binding, b->program, b->graph->passes.target, b->temporaries,
                            &b->scratch);
}

runtime_binding *runtime_binding_new(const runtime_graph *graph, const runtime_variant *variant,
                                     const runtime_call *call, const int64_t *key,
                                     runtime_list *slots, sw_error *error)
{
    runtime_binding *binding = runtime_entry_new(sizeof *binding);

    if (!binding) {
        error_set(error, SW_OUT_OF_MEMORY, "out of memory");
        return NULL;
    }

    binder b = {graph,
                variant,
                call,
                key,
                slots,
                binding,
                &binding->entry.arena,
                .program = variant->program};
    bool bound = error_catch(bind, &b, error);
    mem_arena_free(&b.scratch);
    if (!bound) {
        runtime_entry_drop(&binding->entry);
        return NULL;
    }
    runtime_count(RUNTIME_BINDINGS, 1);
    return binding;
}
