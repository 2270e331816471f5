#include "plugin/plugin.h"

#include "plugin/explain.h"
#include "plugin/kernel.h"
#include "plugin/own_ops.h"
#include "plugin/rebuild.h"
#include "runtime/warnings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* What sw_plugin_enable was last given, as the fields of one message, so that it copies at once. */
enum { SETTING_OPTIONS = 1, SETTING_CALL_CONFIG };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mem_arena settings_arena;
static wire_bytes settings; /* No length while switched off. */
static char *own_tasks;     /* Or NULL. */
static atomic_bool has_optimizer, has_op;

static void replace_settings(mem_arena arena, wire_bytes bytes)
{
    pthread_mutex_lock(&lock);
    mem_arena old = settings_arena;
    settings_arena = arena;
    settings = bytes;
    pthread_mutex_unlock(&lock);
    mem_arena_free(&old);
}

static wire_bytes copy_settings(mem_arena *arena)
{
    pthread_mutex_lock(&lock);
    size_t length = settings.length;
    char *copy = malloc(length + 1);
    if (copy && length)
        memcpy(copy, settings.data, length);
    pthread_mutex_unlock(&lock);

    if (!copy)
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    mem_on_free(arena, free, copy);
    return (wire_bytes){copy, length};
}

static const char *copy_tasks(mem_arena *arena)
{
    pthread_mutex_lock(&lock);
    char *copy = strdup(own_tasks ? own_tasks : "");
    pthread_mutex_unlock(&lock);

    if (!copy)
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    mem_on_free(arena, free, copy);
    return copy;
}

wire_bytes plugin_current_options(mem_arena *arena)
{
    return wire_find(copy_settings(arena), SETTING_OPTIONS).bytes;
}

/* Grappler calls twice, the second time on the result of the first. */
static bool has_cluster(wire_bytes graph)
{
    wire_field node;

    while (wire_next(&graph, &node)) {
        wire_bytes op = node.number == TF_GRAPH_NODE ? wire_find(node.bytes, TF_NODE_OP).bytes
                                                     : (wire_bytes){0};
        if (op.length == strlen(PLUGIN_OP) && !memcmp(op.data, PLUGIN_OP, op.length))
            return true;
    }
    return false;
}

static void check_size(wire_bytes graph, int64_t most)
{
    long long nodes = 0;
    wire_field field;

    while (wire_next(&graph, &field))
        nodes += field.number == TF_GRAPH_NODE;
    if (nodes > most)
        error_raise(SW_UNSUPPORTED, "it has %lld nodes, and Spotweld takes at most %lld", nodes,
                    (long long)most);
}

/* The options of the `spotweld.function` whose graph this is, if it is one's. */
static bool find_own_options(mem_arena *arena, wire_bytes graph, wire_bytes *options)
{
    wire_field field;

    while (wire_next(&graph, &field)) {
        if (field.number != TF_GRAPH_NODE ||
            !memmem(field.bytes.data, field.bytes.length, PLUGIN_MARKER, strlen(PLUGIN_MARKER)))
            continue;

        tf_node node = tf_read_node(arena, field.bytes);
        if (plugin_marked_options(&node, options))
            return true;
    }
    return false;
}

typedef struct {
    mem_arena arena;
    wire_bytes graph;
    const TF_GrapplerItem *item;
    TF_Buffer *result;
} optimization;

static void release_graph(void *data, size_t length)
{
    free(data);
}

static void cluster_graph(void *context)
{
    optimization *o = context;
    wire_bytes given = copy_settings(&o->arena);
    plugin_options *options = MEM_NEW(&o->arena, plugin_options, 1);
    wire_bytes text = wire_find(given, SETTING_OPTIONS).bytes;
    bool is_on = find_own_options(&o->arena, o->graph, &text) || given.length;
    sw_error error;

    if (!is_on || !has_op || has_cluster(o->graph))
        return;
    if (!plugin_options_read(options, text, &error))
        error_raise(error.status, "%s", error.message);
    check_size(o->graph, options->most_nodes);

    plugin_survey s = {&o->arena, options, copy_tasks(&o->arena), o->item};
    s.graph = tf_graph_read(&o->arena, o->graph);

    plugin_survey *plan = plugin_plan(&s);
    if (!plan)
        return;

    wire_bytes graph = plugin_rewrite(plan, wire_find(given, SETTING_CALL_CONFIG).bytes);
    plugin_explain_plan(plan);
    if (!graph.length)
        return;
    if (graph.length > INT32_MAX)
        error_raise(SW_UNSUPPORTED, "with its clusters it would take over 2 GB");

    void *copy = malloc(graph.length);
    if (!copy)
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    *o->result = (TF_Buffer){memcpy(copy, graph.data, graph.length), graph.length, release_graph};
}

static void optimize(void *self, const TF_Buffer *graph, const TF_GrapplerItem *item,
                     TF_Buffer *result, TF_Status *status)
{
    optimization o = {.graph = {graph->data, graph->length}, .item = item, .result = result};
    sw_error error;

    if (!error_catch(cluster_graph, &o, &error))
        runtime_warn("a graph is left to TensorFlow: %s", error.message);
    if (!result->data)
        tf.SetStatus(status, TF_ABORTED, "Nothing to do.");
    mem_arena_free(&o.arena);
}

void TF_InitGraph(TP_Registration *registration, TF_Status *status)
{
    registration->device_type = "CPU";
    registration->optimizer->optimize = optimize;
}

void TF_InitKernel(void)
{
    sw_error error;

    has_optimizer = true;
    if ((tf.NewStatus || plugin_find_api(&error)) && plugin_register_op(&error))
        has_op = true;
    else
        runtime_warn("Spotweld stays off: %s", error.message);
}

bool sw_plugin_check_host(sw_error *error)
{
    return plugin_find_api(error) && plugin_check_rivals(TF_InitGraph, error);
}

bool sw_plugin_is_registered(void)
{
    return has_optimizer;
}

const char *sw_plugin_option_name(int i)
{
    return plugin_option_name(i);
}

bool sw_plugin_check_options(const char *options, size_t length, sw_error *error)
{
    plugin_options read;

    return plugin_options_read(&read, (wire_bytes){options, length}, error);
}

typedef struct {
    wire_bytes parts[SETTING_CALL_CONFIG];
    mem_arena arena;
    mem_text message;
} packing;

static void pack_settings(void *context)
{
    packing *p = context;

    p->message.arena = &p->arena;
    for (int i = 0; i < BASE_COUNT(p->parts); i++)
        wire_put_bytes(&p->message, SETTING_OPTIONS + i, p->parts[i].data, p->parts[i].length);
}

bool sw_plugin_enable(const char *options, size_t options_length, const char *call_config,
                      size_t config_length, sw_error *error)
{
    packing p = {{{options, options_length}, {call_config, config_length}}};

    if (!sw_plugin_check_options(options, options_length, error) ||
        !error_catch(pack_settings, &p, error)) {
        mem_arena_free(&p.arena);
        return false;
    }
    replace_settings(p.arena, (wire_bytes){p.message.data, p.message.length});
    sw_plugin_warn_of(options, options_length);
    return true;
}

void sw_plugin_warn_of(const char *options, size_t length)
{
    plugin_options read;
    sw_error error;

    if (!plugin_options_read(&read, (wire_bytes){options, length}, &error))
        return;

    const char *warning = runtime_options_warning(&read.engine);
    if (warning)
        runtime_warn("%s", warning);
}

bool sw_plugin_set_tasks(const char *tasks)
{
    char *copy = strdup(tasks);

    if (!copy)
        return false;
    pthread_mutex_lock(&lock);
    free(own_tasks);
    own_tasks = copy;
    pthread_mutex_unlock(&lock);
    return true;
}

bool sw_plugin_short_calls(const char *options, size_t length)
{
    plugin_options read;
    sw_error error;

    return plugin_options_read(&read, (wire_bytes){options, length}, &error) && read.short_calls;
}

void sw_plugin_disable(void)
{
    replace_settings((mem_arena){0}, (wire_bytes){0});
}

void sw_plugin_set_eager_context(void *context)
{
    plugin_set_eager_context(context);
}

void sw_plugin_read_stats(sw_plugin_stats *stats)
{
    runtime_stats engine = runtime_read_stats();

    *stats = (sw_plugin_stats){.compilations = engine.compilations,
                               .runs = engine.runs,
                               .fallback_runs = plugin_fallback_runs(),
                               .graphs_live = engine.graphs_live,
                               .bytes_held = engine.bytes_held,
                               .bindings = engine.bindings,
                               .packings = engine.packings,
                               .allocations = engine.allocations,
                               .compile_seconds = engine.compile_seconds};
}
