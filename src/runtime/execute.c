#include "runtime/execute.h"

#include "base/files.h"
#include "ops/complaint.h"
#include "runtime/cancel.h"
#include "runtime/chains/chains.h"
#include "runtime/observer.h"
#include "runtime/rehearse.h"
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
    char *board, *seats, *temporaries;
    char **addresses; /* By place. */
    int64_t *args;
    gemm_state *gemms;          /* By step. */
    const runtime_watch *watch; /* NULL if it cannot be cancelled, as when it overwrites inputs. */
} run;

/* A step that has the threads to itself. */
typedef struct {
    const run *run;
    const runtime_step *step;
} solo;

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

static bool may_go_on(const run *r, sw_error *error)
{
    return !r->watch || runtime_may_go_on(error);
}

static gemm_state *state_of(const run *r, const runtime_step *step)
{
    return &r->gemms[step - r->binding->steps];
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

    if (step->tiles != step->tasks) {
        first = base_share(step->tiles, step->tasks, task);
        end = base_share(step->tiles, step->tasks, task + 1);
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

static void run_chain(const run *r, const runtime_chain *chain, int64_t task, void *scratch)
{
    runtime_chain_run own = {r->graph->passes.target, r->addresses, r->args};

    for (int i = 0; i < chain->count; i++)
        own.gemms[i] = &state_of(r, &chain->steps[i])->data;
    runtime_run_chain(chain, &own, task, scratch);
}

/* The first check that fails, or NULL. */
static const kernel_check *failed_check(const run *r)
{
    for (int i = 0; i < r->program->check_count; i++)
        if (!*r->addresses[r->program->checks[i].values[0].buffer])
            return &r->program->checks[i];
    return NULL;
}

static void compute(const run *r, const runtime_step *step, int64_t task, int seat)
{
    void *scratch = r->seats + seat * r->binding->seat_bytes;

    if (step->overwrites && failed_check(r))
        return;
    if (step->member) {
        run_chain(r, step->member->chain, task, scratch);
        return;
    }
    switch (step->nest->kind) {
    case KERNEL_LOOPS: run_tiles(r, step, task, scratch); break;
    case KERNEL_ROUTINE: run_routine(r, step, task, scratch); break;
    case KERNEL_GEMM:
        r->graph->passes.target->run_gemm(&step->gemm->plan, &state_of(r, step)->data, task,
                                          scratch);
        break;
    }
}

static void pack(const run *r, const runtime_step *step, int64_t task)
{
    r->graph->passes.target->pack_gemm(&step->gemm->plan, &state_of(r, step)->data, task);
}

static void compute_solo(void *context, int64_t task, int seat)
{
    const solo *s = context;

    compute(s->run, s->step, task, seat);
}

static void pack_solo(void *context, int64_t task, int seat)
{
    const solo *s = context;

    pack(s->run, s->step, task);
}

static void run_graph_task(void *context, pool_place place, int seat)
{
    const run *r = context;
    const runtime_stage *stage = &r->binding->stages[place.stage];
    int64_t parts = r->binding->graph.stages[place.stage].tasks;

    if (runtime_is_cancelled(r->watch)) /* Then so are the tasks that wait for this one. */
        return;
    for (const runtime_step *step = stage->steps; step < stage->steps + stage->step_count; step++) {
        int64_t count = stage->packs ? step->pack_tasks : step->tasks;
        int64_t end = base_share(count, parts, place.task + 1);
        for (int64_t task = base_share(count, parts, place.task); task < end; task++) {
            if (stage->packs)
                pack(r, step, task);
            else
                compute(r, step, task, seat);
        }
    }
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
                              .finish = nest->gemm.finish,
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
    if (has_run && state->must_pack && runtime_pack_publish(step->gemm->slot, state->pack)) {
        /* A weight that is mapped from a file need not be in memory twice. */
        const kernel_buffer *b = &r->program->buffers[step->nest->gemm.b.buffer];
        int64_t bytes = sym_eval(b->count, r->binding->key) * ir_dtype_size(b->dtype);
        files_drop_pages(r->addresses[step->nest->gemm.b.buffer], (size_t)bytes);
    }
    runtime_pack_close(state->pack);
}

/* What a step needs before and after its tasks. */
static bool open_step(const run *r, const runtime_step *step, sw_error *error)
{
    return step->nest->kind != KERNEL_GEMM || open_gemm(r, step, error);
}

static void close_step(const run *r, const runtime_step *step, bool has_run)
{
    if (step->nest->kind == KERNEL_GEMM)
        close_gemm(r, step, has_run);
}

/* Of an open step: whether it has a weight to pack for keeping. */
static bool lacks_pack(const run *r, const runtime_step *step)
{
    return step->nest->kind == KERNEL_GEMM && state_of(r, step)->pack &&
           state_of(r, step)->must_pack;
}

static void run_solo(const run *r, const runtime_step *step)
{
    trace *spans = r->graph->passes.trace;
    int64_t start = spans || r->call->times ? trace_now() : 0;

    for (const runtime_step *own = step; own < step + runtime_span(step); own++)
        if (own->pack_tasks || lacks_pack(r, own))
            pool_run(r->binding->threads, own->gemm->plan.pack_tasks, pack_solo, &(solo){r, own});
    if (step->tasks == 1)
        compute(r, step, 0, 0);
    else
        pool_run(r->binding->threads, step->tasks, compute_solo, &(solo){r, step});
    if (r->call->times)
        runtime_add_time(r->call->times, r->program, step, trace_now() - start);
    if (spans)
        trace_span(spans, "kernel", runtime_step_name(step), start, trace_now());
}

static bool run_graph(run *r, sw_error *error)
{
    if (r->graph->rehearses)
        return runtime_rehearse(r->program, r->binding, r->temporaries, run_graph_task, r,
                                r->graph->passes.trace, error);

    pool_board board = pool_board_start(&r->binding->graph, r->board);
    pool_run_graph(&board, run_graph_task, r);
    return may_go_on(r, error);
}

/* The steps take turns for a trace or an observer, so that each has a time of its own; and when a
 * weight must be packed, so that packs which the budget refuses do not pile up. */
static bool run_steps(run *r, sw_error *error)
{
    const runtime_binding *binding = r->binding;
    const runtime_step *step = binding->steps, *opened = step, *end = step + binding->step_count;
    bool as_graph = binding->graph.stage_count && !r->call->times &&
                    (!r->graph->passes.trace || r->graph->rehearses);
    bool ok = true;

    while (ok && opened < end && (as_graph || binding->overwrites)) {
        ok = open_step(r, opened, error);
        as_graph &= ok && !lacks_pack(r, opened);
        opened += ok;
    }
    if (as_graph)
        ok = run_graph(r, error);
    while (ok && !as_graph && step < end) {
        const runtime_step *next = step + runtime_span(step);
        ok = may_go_on(r, error);
        while (ok && opened < next && (ok = open_step(r, opened, error)))
            opened++;
        if (!ok)
            break;
        run_solo(r, step);
        for (; step < next; step++)
            close_step(r, step, true);
    }
    for (; step < opened; step++)
        close_step(r, step, ok);
    return ok;
}

static bool run_with_workers(run *r, sw_error *error)
{
    int threads = r->graph->rehearses ? 1 : r->binding->threads;
    uint64_t mode = pool_flush_subnormals();

    pool_hold(threads);

    bool ok = run_steps(r, error);
    pool_release(threads);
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
    const kernel_check *check = failed_check(r);

    return !check || report(r, check, error);
}

static void find_addresses(const run *r, const ir_tensor *outputs)
{
    const runtime_binding *binding = r->binding;

    for (int i = 0; i < binding->place_count; i++) {
        runtime_place place = binding->places[i];
        switch (place.space) {
        case RUNTIME_FIXED: r->addresses[i] = (char *)place.data; break;
        case RUNTIME_OVERWRITTEN:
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
    int64_t board = reserve(&bytes, pool_board_bytes(&binding->graph), 1);
    int64_t seats = reserve(&bytes, binding->threads, binding->seat_bytes);
    int64_t temporaries = reserve(&bytes, binding->temporary_bytes, 1);
    char *workspace = runtime_take_workspace(r->graph->owner, bytes);

    if (!workspace)
        return out_of_memory(r->graph, bytes, error);
    r->addresses = (char **)(workspace + addresses);
    r->args = (int64_t *)(workspace + args);
    r->gemms = (gemm_state *)(workspace + gemms);
    r->board = workspace + board;
    r->seats = workspace + seats;
    r->temporaries = workspace + temporaries;
    find_addresses(r, outputs);

    bool ok = run_with_workers(r, error) && checks_pass(r, error);
    runtime_release(workspace);
    return ok;
}

/* The offered input whose place the output takes, or NULL. */
static const ir_tensor *replaced_input(const run *r, int output)
{
    const runtime_place *place = &r->binding->places[r->program->outputs[output].buffer];

    return place->space == RUNTIME_OVERWRITTEN ? &r->call->inputs[place->at] : NULL;
}

bool runtime_execute(const runtime_graph *graph, const kernel_program *program,
                     const runtime_binding *binding, const runtime_call *call, ir_tensor *outputs,
                     sw_error *error)
{
    run r = {graph, program, binding, call,
             .watch = binding->overwrites ? NULL : runtime_get_watch()};

    for (int i = 0; i < program->output_count; i++) {
        outputs[i] = binding->outputs[i];
        if (replaced_input(&r, i))
            continue;
        outputs[i].data = runtime_take(graph->owner, binding->output_bytes[i]);
        if (!outputs[i].data) {
            runtime_release_all(i, outputs);
            return out_of_memory(graph, binding->output_bytes[i], error);
        }
    }
    if (!run_in_workspace(&r, outputs, error)) {
        runtime_release_all(program->output_count, outputs);
        return false;
    }
    for (int i = 0; binding->overwrites && i < program->output_count; i++)
        if (replaced_input(&r, i))
            outputs[i].data = replaced_input(&r, i)->data;
    return true;
}
