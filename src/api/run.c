/* Compiling and running a session's graph. */
#include "api/calls.h"
#include "api/inputs.h"
#include "api/session.h"
#include "api/tensors.h"
#include "base/files.h"
#include "runtime/cancel.h"

typedef struct {
    sw_session *session;
    int64_t id;
    int given_count, result_count;
    const sw_tensor *given;
    sw_tensor *results;

    mem_arena *arena;
    const api_listing *listing;
    const import_model *model;
    runtime_watch watch;
    ir_tensor *inputs, *outputs;
    uint64_t *versions;
} run;

static void start(mem_arena *arena, run *r)
{
    r->arena = arena;
    r->listing = api_find_listing(arena, r->session, r->id);
    r->model = &r->listing->graph->model;
    r->watch = (runtime_watch){&r->listing->cancels, r->listing->cancels};

    /* Its pages would hold other weights, or reading them would kill the process. */
    const char *changed = files_find_changed(&r->listing->graph->entry.arena);
    if (changed)
        error_raise(SW_IO_ERROR, "%s: it was written to while its model was loaded: load it again",
                    changed);
}

static int count_inputs(const run *r)
{
    return r->model->inputs.count + r->model->variables.count;
}

static int count_outputs(const run *r)
{
    return r->model->outputs.count + r->listing->written;
}

/* One that the graph assigns gets no version: what was packed from it would never be used again. */
static void add_variables(run *r)
{
    int first = r->model->inputs.count, count = r->model->variables.count;
    api_value **values = api_read_variables(r->arena, count, r->listing->variables);

    r->versions = MEM_NEW(r->arena, uint64_t, first + count + 1);
    for (int i = 0; i < first; i++) { /* An input that is left out has the same value every time. */
        const ir_tensor *fallback = r->model->inputs.at[i].fallback;
        r->versions[i] = fallback && r->inputs[i].data == fallback->data;
    }
    for (int i = 0; i < count; i++) {
        r->inputs[first + i] = values[i]->tensor;
        r->versions[first + i] = r->model->variables.at[i].is_written ? 0 : values[i]->version;
    }
}

static bool execute(run *r, sw_error *error)
{
    r->outputs = MEM_NEW(r->arena, ir_tensor, count_outputs(r));

    const runtime_watch *outer = runtime_set_watch(&r->watch);
    bool ok = runtime_may_go_on(error) &&
              runtime_run(r->session->runtime, r->id, count_inputs(r), r->inputs, r->versions,
                          count_outputs(r), r->outputs, error);
    runtime_set_watch(outer);
    if (!ok && error->status == ERROR_UNCLASSIFIED)
        error->status = SW_INVALID_ARGUMENT;
    if (!ok && error->status == SW_INVALID_ARGUMENT)
        api_note_disagreement(r->listing->graph, r->inputs, error);
    return ok;
}

static void run_graph(mem_arena *arena, void *state)
{
    run *r = state;
    sw_error error;

    start(arena, r);

    const import_model *model = r->model;
    if (r->result_count != model->outputs.count || (r->result_count && !r->results))
        error_raise(SW_INVALID_ARGUMENT, "the model has %d outputs, but there is room for %d",
                    model->outputs.count, r->results ? r->result_count : 0);
    r->inputs = api_match_inputs(arena, r->listing->graph, r->given_count, r->given);

    /* Nothing may raise once the outputs exist. */
    api_value **next = MEM_NEW(arena, api_value *, model->variables.count);
    for (int i = 0; i < model->variables.count; i++)
        next[i] = model->variables.at[i].is_written ? api_value_new(arena) : NULL;
    if (r->listing->written)
        api_start_writing(arena, r->session);
    add_variables(r);
    api_check(execute(r, &error), &error);

    const ir_tensor *output = r->outputs;
    for (int i = 0; i < model->outputs.count; i++)
        r->results[i] = api_show_tensor(model->outputs.at[i].name, output++);
    for (int i = 0; i < model->variables.count; i++)
        if (next[i])
            next[i]->tensor = *output++;
    if (r->listing->written)
        api_write_variables(model->variables.count, r->listing->variables, next);
}

sw_status sw_session_run(sw_session *session, int64_t id, int input_count, const sw_tensor *inputs,
                         int output_count, sw_tensor *outputs, sw_error *error)
{
    run r = {session, id, input_count, output_count, inputs, outputs};
    sw_status status = api_call(run_graph, &r, error);

    for (int i = 0; status != SW_OK && outputs && i < output_count; i++)
        outputs[i].data = NULL;
    return status;
}

/* One variant serves most sizes, so any will do that the graph accepts. */
static api_gaps compile_variant(run *r)
{
    static const int64_t sizes[] = {64, 256, 8};
    sw_error first, error;
    api_gaps gaps;

    for (int i = 0; i < BASE_COUNT(sizes); i++) {
        r->inputs = api_make_up_inputs(r->arena, r->listing->graph, r->given_count, r->given,
                                       sizes[i], &gaps);
        add_variables(r);
        if (runtime_compile(r->session->runtime, r->id, count_inputs(r), r->inputs, &error))
            return gaps;
        api_check(gaps.sizes && (i || error.status == SW_INVALID_ARGUMENT), &error);
        first = i ? first : error;
    }
    error_raise(first.status,
                "%s (with sizes made up for the unknown ones: give the inputs' shapes)",
                first.message);
}

/* Weights are packed by a run, and only a run reaches all the segments. */
static void compile_graph(mem_arena *arena, void *state)
{
    run *r = state;
    sw_error error;

    start(arena, r);

    api_gaps gaps = compile_variant(r);
    if (gaps.data && !r->listing->is_finite)
        return;
    if (!execute(r, &error)) {
        api_check(gaps.data && error.status == SW_INVALID_ARGUMENT, &error);
        return;
    }
    for (int i = 0; i < count_outputs(r); i++)
        runtime_release(r->outputs[i].data);
}

sw_status sw_session_compile(sw_session *session, int64_t id, int input_count,
                             const sw_tensor *inputs, sw_error *error)
{
    return api_call(compile_graph, &(run){session, id, input_count, .given = inputs}, error);
}
