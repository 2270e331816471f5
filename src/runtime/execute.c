#include "runtime/execute.h"

#include "base/pool.h"
#include "ops/complaint.h"
#include "runtime/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What a GEMM step has in one run. */
typedef struct {
    kernel_gemm_data data;
    runtime_pack *pack;
    bool must_pack;
} gemm_state;

/* The arrays are parts of one workspace. */
typedef struct {
    const runtime_graph *graph;
    const kernel_program *program;
    const runtime_binding *binding;
    const runtime_call *call;
    char *seats, *temporaries;
    char **addresses; /* By place. */
    int64_t *args;
    gemm_state *gemms; /* By step. */
} run;

/* Steps whose tasks share one parallel region. */
typedef struct {
    const run *run;
    const runtime_step *steps;
    int count;
} region;

static bool out_of_memory(const runtime_graph *graph, int64_t bytes, sw_error *error)
{
    return error_set(error, SW_OUT_OF_MEMORY, "%s: out of memory for %" PRId64 " bytes",
                     graph->name, bytes);
}

void runtime_release_all(int count, ir_tensor *tensors)
{
    for (int i = 0; i < count; i++) {
        runtime_release(tensors[i].data);
        tensors[i].data = NULL;
    }
}

static gemm_state *state_of(const run *r, const runtime_step *step)
{
    return &r->gemms[step - r->binding->steps];
}

static runtime_tasks tasks_of(const runtime_step *step, bool packing)
{
    return packing ? step->pack_tasks : step->tasks;
}

static int64_t count_tasks(const region *g, bool packing)
{
    runtime_tasks last = tasks_of(&g->steps[g->count - 1], packing);

    return last.first + last.count - tasks_of(g->steps, packing).first;
}

/* The step that a task of the region belongs to; *task becomes its number there. */
static const runtime_step *find_step(const region *g, bool packing, int64_t *task)
{
    int64_t wanted = *task + tasks_of(g->steps, packing).first;
    int low = 0, high = g->count - 1;

    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (tasks_of(&g->steps[middle], packing).first <= wanted)
            low = middle;
        else
            high = middle - 1;
    }
    *task = wanted - tasks_of(&g->steps[low], packing).first;
    return &g->steps[low];
}

static int64_t turn_operand(const kernel_target *target, const kernel_nest *nest,
                            const kernel_turned *operand, const int64_t *args, const int64_t *tile,
                            void *to)
{
    const int64_t *rows = tile + 2 * (ptrdiff_t)nest->transposed_axis;
    const int64_t *columns = tile + 2 * (ptrdiff_t)nest->vector_axis;
    int64_t from = args[operand->address] + args[operand->offset];

    for (ptrdiff_t d = 0; d < nest->rank; d++)
        from += tile[2 * d] * args[operand->stride[d]];
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): arguments hold addresses as integers. */
    return target->transpose(to, (const void *)from, args[operand->stride[nest->vector_axis]],
                             rows[1] - rows[0], columns[1] - columns[0], operand->size);
}

static void run_tiles(const run *r, const runtime_step *step, int64_t task, void *scratch)
{
    const kernel_nest *nest = step->nest;
    const int64_t *args = r->args + step->first_arg;
    int64_t tile[2 * KERNEL_MAX_LOOPS + 1 + KERNEL_MAX_TURNED], first = task, end = task + 1;

    if (step->tiles != step->tasks.count) {
        first = runtime_share(step->tiles, step->tasks.count, task);
        end = runtime_share(step->tiles, step->tasks.count, task + 1);
    }
    tile[2 * (ptrdiff_t)nest->rank] = (intptr_t)scratch;
    for (int64_t number = first; number < end; number++) {
        runtime_tile(nest->rank, step->axes, number, tile);
        for (ptrdiff_t i = 0; i < nest->turned_count; i++)
            tile[2 * nest->rank + 1 + i] =
                turn_operand(r->graph->passes.target, nest, &nest->turned[i], args, tile,
                             (char *)scratch + i * KERNEL_TURNED_BYTES);
        nest->code.run(args, tile, nest->code.self);
    }
}

static void run_routine(const run *r, const runtime_step *step, int64_t task, void *scratch)
{
    const kernel_nest *nest = step->nest;
    const void *in[RUNTIME_MOST_ROUTINE_INPUTS];
    int last = nest->buffer_count - 1;

    for (int i = 0; i < last; i++)
        in[i] = r->addresses[nest->buffers[i]];
    r->graph->passes.target->run_routine(step->routine, in, r->addresses[nest->buffers[last]], task,
                                         scratch);
}

static void compute_task(void *context, int64_t task, int seat)
{
    const region *g = context;
    const run *r = g->run;
    const runtime_step *step = find_step(g, false, &task);
    void *scratch = r->seats + seat * r->binding->seat_bytes;

    switch (step->nest->kind) {
    case KERNEL_LOOPS: run_tiles(r, step, task, scratch); break;
    case KERNEL_ROUTINE: run_routine(r, step, task, scratch); break;
    case KERNEL_GEMM:
        r->graph->passes.target->run_gemm(&step->gemm->plan, &state_of(r, step)->data, task,
                                          scratch);
        break;
    }
}

static void pack_task(void *context, int64_t task, int seat)
{
    const region *g = context;
    const runtime_step *step = find_step(g, true, &task);
    const gemm_state *state = state_of(g->run, step);

    if (state->must_pack)
        g->run->graph->passes.target->pack_gemm(&step->gemm->plan, &state->data, task);
}

static void run_tasks(region *g, int threads, bool packing)
{
    int64_t count = count_tasks(g, packing);
    pool_task *task = packing ? pack_task : compute_task;

    if (threads > 1 && count > 1)
        pool_run(threads, count, task, g);
    else
        for (int64_t i = 0; i < count; i++)
            task(g, i, 0);
}

static gemm_state *describe_gemm(const run *r, const runtime_step *step)
{
    const kernel_nest *nest = step->nest;
    const runtime_gemm *gemm = step->gemm;
    gemm_state *state = state_of(r, step);

    *state = (gemm_state){.data = {
                              .a = r->addresses[nest->gemm.a.buffer] + gemm->a_offset,
                              .b = r->addresses[nest->gemm.b.buffer] + gemm->b_offset,
                              .c = nest->has_body ? NULL : r->addresses[nest->gemm.result],
                              .epilogue = nest->code,
                              .args = r->args + step->first_arg,
                              .streams = &nest->gemm.streams,
                          }};
    return state;
}

static void hint_at_sequel(const run *r, const runtime_step *sequel, kernel_gemm_data *data)
{
    kernel_gemm_data *next = &describe_gemm(r, sequel)->data;

    if (sequel->gemm->slot)
        next->packed = runtime_pack_peek(sequel->gemm->slot);
    if (next->packed || !sequel->gemm->plan.pack_tasks) {
        data->next_plan = &sequel->gemm->plan;
        data->next = next;
    }
}

static bool open_gemm(const run *r, const runtime_step *step, sw_error *error)
{
    const kernel_nest *nest = step->nest;
    const runtime_gemm *gemm = step->gemm;
    gemm_state *state = describe_gemm(r, step);

    if (gemm->sequel)
        hint_at_sequel(r, &r->binding->steps[gemm->sequel], &state->data);
    if (gemm->packed != KERNEL_NO_BUFFER) {
        state->data.packed = r->addresses[gemm->packed];
        state->must_pack = true;
    } else if (gemm->slot) {
        const kernel_buffer *b = &r->program->buffers[nest->gemm.b.buffer];
        uint64_t version = b->kind == KERNEL_INPUT ? r->call->versions[b->index] : 0;
        state->pack = runtime_pack_open(gemm->slot, version, r->graph->owner, &state->must_pack);
        if (!state->pack)
            return out_of_memory(r->graph, gemm->plan.packed_bytes, error);
        state->data.packed = runtime_pack_data(state->pack);
    }
    return true;
}

static void close_gemm(const run *r, const runtime_step *step, bool has_run)
{
    const gemm_state *state = state_of(r, step);

    if (!state->pack)
        return;
    if (has_run && state->must_pack)
        runtime_pack_publish(step->gemm->slot, state->pack);
    runtime_pack_close(state->pack);
}

static bool run_region(region g, int threads, sw_error *error)
{
    const runtime_step *step = g.steps, *end = g.steps + g.count;
    bool must_pack = false;

    for (; step < end; step++) {
        if (step->nest->kind != KERNEL_GEMM)
            continue;
        if (!open_gemm(g.run, step, error))
            break;
        must_pack |= state_of(g.run, step)->must_pack;
    }

    bool is_open = step == end;
    if (is_open && must_pack)
        run_tasks(&g, threads, true);
    if (is_open)
        run_tasks(&g, threads, false);
    while (step > g.steps)
        if ((--step)->nest->kind == KERNEL_GEMM)
            close_gemm(g.run, step, is_open);
    return is_open;
}

/* For a trace, the kernels of a bundle take turns, so that each has a time of its own. */
static bool run_bundle(const run *r, const runtime_bundle *bundle, sw_error *error)
{
    trace *spans = r->graph->passes.trace;

    if (!spans)
        return run_region((region){r, bundle->steps, bundle->step_count}, bundle->threads, error);
    for (int i = 0; i < bundle->step_count; i++) {
        int64_t start = trace_now();
        if (!run_region((region){r, &bundle->steps[i], 1}, bundle->threads, error))
            return false;
        trace_span(spans, "kernel", bundle->steps[i].nest->name, start, trace_now());
    }
    return true;
}

static bool run_bundles(const run *r, sw_error *error)
{
    const runtime_binding *binding = r->binding;
    uint64_t mode = pool_flush_subnormals();
    bool ok = true;

    if (binding->threads > 1)
        pool_hold(binding->threads);
    for (int i = 0; ok && i < binding->bundle_count; i++)
        ok = run_bundle(r, &binding->bundles[i], error);
    if (binding->threads > 1)
        pool_release(binding->threads);
    pool_restore_float_mode(mode);
    return ok;
}

static bool report(const run *r, const kernel_check *check, sw_error *error)
{
    ir_tensor *values = calloc((size_t)check->value_count, sizeof *values);

    if (!values)
        return error_set(error, check->complaint.status, "%s: %s", check->complaint.origin,
                         check->complaint.message);
    for (int i = 0; i < check->value_count; i++) {
        values[i] = runtime_evaluate(&check->values[i], r->binding->key);
        values[i].data = r->addresses[check->values[i].buffer];
    }
    ops_check_failure(error, &check->complaint, check->value_count - 1, values + 1);
    free(values);
    return false;
}

static bool checks_pass(const run *r, sw_error *error)
{
    for (int i = 0; i < r->program->check_count; i++) {
        const kernel_check *check = &r->program->checks[i];
        if (!*r->addresses[check->values[0].buffer])
            return report(r, check, error);
    }
    return true;
}

static void find_addresses(const run *r, const ir_tensor *outputs)
{
    const runtime_binding *binding = r->binding;

    for (int i = 0; i < binding->place_count; i++) {
        runtime_place place = binding->places[i];
        switch (place.space) {
        case RUNTIME_FIXED: r->addresses[i] = (char *)place.data; break;
        case RUNTIME_INPUT: r->addresses[i] = r->call->inputs[place.at].data; break;
        case RUNTIME_OUTPUT: r->addresses[i] = outputs[place.at].data; break;
        case RUNTIME_WORKSPACE: r->addresses[i] = r->temporaries + place.at; break;
        }
    }
    if (binding->args.count)
        memcpy(r->args, binding->args.at, (size_t)binding->args.count * sizeof *r->args);
    for (int i = 0; i < binding->patches.count; i++) {
        runtime_patch patch = binding->patches.at[i];
        r->args[patch.arg] = (intptr_t)r->addresses[patch.buffer];
    }
}

/* Returns where the next part of the workspace starts, and moves past it. */
static int64_t reserve(int64_t *end, int64_t count, int64_t item_bytes)
{
    int64_t start = *end;

    *end = runtime_round_up(start + count * item_bytes, RUNTIME_ALIGNMENT);
    return start;
}

static bool run_in_workspace(run *r, const ir_tensor *outputs, sw_error *error)
{
    const runtime_binding *binding = r->binding;
    int64_t bytes = 0;
    int64_t addresses = reserve(&bytes, binding->place_count, sizeof *r->addresses);
    int64_t args = reserve(&bytes, binding->args.count, sizeof *r->args);
    int64_t gemms = reserve(&bytes, binding->step_count, sizeof *r->gemms);
    int64_t seats = reserve(&bytes, binding->threads, binding->seat_bytes);
    int64_t temporaries = reserve(&bytes, binding->temporary_bytes, 1);
    char *workspace = runtime_take_workspace(r->graph->owner, bytes);

    if (!workspace)
        return out_of_memory(r->graph, bytes, error);
    r->addresses = (char **)(workspace + addresses);
    r->args = (int64_t *)(workspace + args);
    r->gemms = (gemm_state *)(workspace + gemms);
    r->seats = workspace + seats;
    r->temporaries = workspace + temporaries;
    find_addresses(r, outputs);

    bool ok = run_bundles(r, error) && checks_pass(r, error);
    runtime_release(workspace);
    return ok;
}

bool runtime_execute(const runtime_graph *graph, const kernel_program *program,
                     const runtime_binding *binding, const runtime_call *call, ir_tensor *outputs,
                     sw_error *error)
{
    for (int i = 0; i < program->output_count; i++) {
        outputs[i] = binding->outputs[i];
        outputs[i].data = runtime_take(graph->owner, binding->output_bytes[i]);
        if (!outputs[i].data) {
            runtime_release_all(i, outputs);
            return out_of_memory(graph, binding->output_bytes[i], error);
        }
    }

    run r = {graph, program, binding, call};
    if (run_in_workspace(&r, outputs, error))
        return true;
    runtime_release_all(program->output_count, outputs);
    return false;
}
