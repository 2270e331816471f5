#include "runtime/session.h"

#include "runtime/options.h"
#include "runtime/packs.h"
#include "runtime/records.h"
#include "runtime/segment.h"
#include "runtime/stats.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t id;
    runtime_graph *graph;
} listing;

struct runtime_session {
    runtime_options options;
    pass_options passes;
    int threads;

    pthread_mutex_t lock; /* Of the rest. */
    listing *graphs;      /* By rising id. */
    size_t count, capacity;
    int64_t last_id;
};

runtime_session *runtime_session_new(const runtime_options *options, sw_error *error)
{
    trace *spans = NULL;

    if (*options->trace_file) {
        spans = runtime_shared_trace(options->trace_file, error);
        if (!spans)
            return NULL;
    }

    runtime_session *session = calloc(1, sizeof *session);
    if (!session) {
        error_set(error, SW_OUT_OF_MEMORY, "out of memory");
        return NULL;
    }
    session->options = *options;
    session->passes = (pass_options){options->level, options->skipped, options->fast_math,
                                     runtime_options_target(options), .trace = spans};
    session->passes.precision = (pass_precision)options->precision;
    session->passes.mixlist = session->options.mixlist;
    session->passes.check_overflow = options->check_overflow;
    session->passes.recompute = (pass_recomputing)options->recompute;
    session->passes.memory_budget = options->memory_budget;
    session->passes.forces_chains = options->forces_chains;
    session->threads = runtime_options_threads(options);
    pthread_mutex_init(&session->lock, NULL);
    runtime_set_budget(runtime_options_cache_bytes(options));
    runtime_packs_trim();
    return session;
}

void runtime_session_free(runtime_session *session)
{
    if (!session)
        return;
    for (size_t i = 0; i < session->count; i++)
        runtime_entry_drop(&session->graphs[i].graph->entry);
    pthread_mutex_destroy(&session->lock);
    free(session->graphs);
    free(session);
}

typedef struct {
    const runtime_session *session;
    const char *name;
    runtime_builder *build;
    void *state;
    runtime_graph *graph;
} addition;

static void end_graph(void *object)
{
    runtime_graph *graph = object;

    if (graph->has_code)
        runtime_count(RUNTIME_GRAPHS_LIVE, -1);
    runtime_owner_end(graph->owner);
}

static void prepare(void *state)
{
    const addition *a = state;
    runtime_graph *graph = a->graph;
    mem_arena *arena = &graph->entry.arena;
    pass_options passes = a->session->passes;

    graph->owner = runtime_owner_new();
    if (!graph->owner)
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    mem_on_free(arena, end_graph, graph);
    graph->name = mem_string(arena, a->name, strlen(a->name));
    graph->passes = passes;
    graph->interprets = runtime_options_interpret(&a->session->options);
    graph->rehearses = a->session->options.rehearses;
    graph->writes_perf_map = a->session->options.perf_map;
    graph->warn = a->session->options.warn;
    graph->threads = a->session->threads;

    const ir_graph *imported = a->build(ir_context_new(arena, arena), a->state);
    if (*a->session->options.dump_dir) {
        graph->dump_folder = runtime_dump_folder(arena, a->session->options.dump_dir, a->name);
        passes.dump_prefix = mem_format(arena, "%s/prepare-", graph->dump_folder);
    }
    graph->root = runtime_segment_new(arena, graph, pass_prepare(imported, &passes));
}

static bool enlist(runtime_session *session, runtime_graph *graph, int64_t *id, sw_error *error)
{
    if (session->count == session->capacity) {
        size_t capacity = 2 * session->capacity + 4;
        listing *larger = realloc(session->graphs, capacity * sizeof *larger);
        if (!larger)
            return error_set(error, SW_OUT_OF_MEMORY, "out of memory");
        session->graphs = larger;
        session->capacity = capacity;
    }
    *id = ++session->last_id;
    session->graphs[session->count++] = (listing){*id, graph};
    return true;
}

bool runtime_add(runtime_session *session, const char *name, runtime_builder *build, void *state,
                 int64_t *id, sw_error *error)
{
    addition a = {session, name, build, state, runtime_entry_new(sizeof *a.graph)};
    int64_t start = trace_now();

    if (!a.graph)
        return error_set(error, SW_OUT_OF_MEMORY, "out of memory");

    bool ok = error_catch(prepare, &a, error);
    runtime_count(RUNTIME_COMPILE_NANOSECONDS, trace_now() - start);
    if (ok) {
        pthread_mutex_lock(&session->lock);
        ok = enlist(session, a.graph, id, error);
        pthread_mutex_unlock(&session->lock);
    }
    if (!ok)
        runtime_entry_drop(&a.graph->entry);
    return ok;
}

static int compare_ids(const void *left, const void *right)
{
    const listing *a = left, *b = right;

    return (a->id > b->id) - (a->id < b->id);
}

/* Returns a reference to the graph: a new one, or with `removes` that of the session. */
static runtime_graph *look_up(runtime_session *session, int64_t id, bool removes, sw_error *error)
{
    listing key = {id}, *found = NULL;

    pthread_mutex_lock(&session->lock);
    if (session->count)
        found = bsearch(&key, session->graphs, session->count, sizeof key, compare_ids);

    runtime_graph *graph = found ? found->graph : NULL;
    if (graph && removes) {
        session->count--;
        memmove(found, found + 1, (size_t)(session->graphs + session->count - found) * sizeof key);
    } else if (graph) {
        runtime_entry_hold(&graph->entry);
    }
    pthread_mutex_unlock(&session->lock);

    error->status = SW_OK;
    error->message[0] = '\0';
    if (!graph)
        error_set(error, SW_NOT_FOUND, "the session has no graph %" PRId64, id);
    return graph;
}

bool runtime_remove(runtime_session *session, int64_t id, sw_error *error)
{
    runtime_graph *graph = look_up(session, id, true, error);

    if (!graph)
        return false;
    runtime_entry_drop(&graph->entry);
    return true;
}

bool runtime_offer(runtime_session *session, int64_t id, int count, const int *outputs,
                   sw_error *error)
{
    runtime_graph *graph = look_up(session, id, false, error);

    if (!graph)
        return false;
    /* A rehearsal for a trace runs each task several times. */
    if (!graph->rehearses || !graph->passes.trace)
        graph->offers = (runtime_offers){count, outputs};
    runtime_entry_drop(&graph->entry);
    return true;
}

/* NULL if it is a tensor. */
static const char *fault_of(const ir_tensor *tensor)
{
    bool is_empty = false;

    if ((unsigned)tensor->dtype >= IR_NONE)
        return "has no known type";
    if (tensor->rank < 0 || tensor->rank > IR_MAX_RANK)
        return "has a rank out of range";
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->dim[d] < 0)
            return "has a negative dimension";
        is_empty |= tensor->dim[d] == 0;
    }
    return tensor->data || is_empty ? NULL : "has no data";
}

static bool check_inputs(const runtime_graph *graph, const runtime_call *call, sw_error *error)
{
    int count = runtime_segment_graph(graph->root)->inputs.count;

    if (call->input_count != count)
        return error_set(error, SW_INVALID_ARGUMENT, "%s takes %d inputs, not %d", graph->name,
                         count, call->input_count);
    for (int i = 0; i < count; i++) {
        const char *fault = fault_of(&call->inputs[i]);
        if (fault)
            return error_set(error, SW_INVALID_ARGUMENT, "%s: input %d %s", graph->name, i, fault);
    }
    return true;
}

static bool check_outputs(const runtime_graph *graph, int given, sw_error *error)
{
    int count = runtime_segment_graph(graph->root)->outputs.count;

    return given == count || error_set(error, SW_INVALID_ARGUMENT, "%s has %d outputs, not %d",
                                       graph->name, count, given);
}

static void end_call(runtime_graph *graph, const char *category, int64_t start)
{
    if (graph->passes.trace) {
        trace_span(graph->passes.trace, category, graph->name, start, trace_now());
        trace_flush(graph->passes.trace);
    }
    runtime_entry_drop(&graph->entry);
}

bool runtime_compile(runtime_session *session, int64_t id, int input_count, const ir_tensor *inputs,
                     sw_error *error)
{
    runtime_graph *graph = look_up(session, id, false, error);
    runtime_call call = {input_count, inputs, .only_compiles = true};

    if (!graph)
        return false;
    call.offers = graph->offers;

    int64_t start = trace_now();
    bool ok =
        check_inputs(graph, &call, error) && runtime_segment_compile(graph->root, &call, error);
    end_call(graph, "compile", start);
    return ok;
}

bool runtime_run(runtime_session *session, int64_t id, int input_count, const ir_tensor *inputs,
                 const uint64_t *versions, int output_count, ir_tensor *outputs, sw_error *error)
{
    runtime_graph *graph = look_up(session, id, false, error);
    runtime_call call = {input_count, inputs, versions};
    ir_tensor none;

    if (!graph)
        return false;
    call.offers = graph->offers;

    int64_t start = graph->passes.trace ? trace_now() : 0;
    bool ok = check_inputs(graph, &call, error) && check_outputs(graph, output_count, error) &&
              runtime_segment_run(graph->root, &call, output_count ? outputs : &none, error);
    if (ok || error->status == SW_INVALID_ARGUMENT) /* The user's error is a run's result too. */
        runtime_count(RUNTIME_RUNS, 1);
    end_call(graph, "run", start);
    return ok;
}

void runtime_wanted_versions(runtime_session *session, int64_t id, int input_count, bool *wanted)
{
    sw_error error;
    runtime_graph *graph = look_up(session, id, false, &error);

    if (graph) {
        runtime_segment_weights(graph->root, input_count, wanted);
        runtime_entry_drop(&graph->entry);
    }
}
