#include "plugin/fallback.h"

#include "import/tensorflow/import.h"
#include "plugin/draft.h"

#include <string.h>

/* A VarHandleOp of this name makes a new variable in every run. */
#define ANONYMOUS "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
#define EFFECTS "spotweld_effects"

struct plugin_fallback {
    TF_Graph *graph;
    TF_Session *session;
    int input_count, output_count;
    TF_Output *feeds, *fetches;
    TF_Operation *effects;
};

typedef struct {
    mem_arena *arena;
    const tf_graph *body;
    mem_text out;
} translator;

/* Grappler makes names that an import refuses. */
static const char *name_of(const translator *t, int node)
{
    const char *name = t->body->nodes.at[node].name;

    return name[0] == '_' ? mem_format(t->arena, "spotweld%s", name) : name;
}

static const char *tensor_of(const translator *t, tf_edge edge)
{
    return draft_tensor(t->arena, name_of(t, edge.node), edge.port);
}

/* Adds the inputs from `first` on, and the attributes. */
static void finish_copy(translator *t, plugin_draft *draft, const tf_node *def, int first)
{
    for (int i = first; i < def->input_count; i++)
        draft_input(draft, tensor_of(t, def->in[i]));
    for (int i = 0; i < def->control_count; i++)
        draft_control(draft, name_of(t, def->in[def->input_count + i].node));
    for (int i = 0; i < def->attr_count; i++)
        draft_copy(draft, &def->attrs[i]);
    draft_finish(draft, &t->out);
}

static void finish_typed(translator *t, plugin_draft *draft, const tf_node *def)
{
    draft_number(draft, "dtype", TF_VALUE_TYPE, tf_int(def, "T", 0));
    draft_finish(draft, &t->out);
}

/* Puts a value into a variable of its own, before `update` and for `results` to read after it. */
static void write_variable(translator *t, int node, int input, const char *update_name,
                           plugin_draft *update, plugin_draft *results)
{
    static const char any_shape[] = {TF_VALUE_SHAPE << 3 | WIRE_BYTES, 2,
                                     TF_SHAPE_UNKNOWN_RANK << 3, 1};
    const tf_node *def = &t->body->nodes.at[node];
    const char *handle = mem_format(t->arena, "%s/variable_%d", update_name, input);
    const char *assign = mem_format(t->arena, "%s/assign", handle);
    const char *read = mem_format(t->arena, "%s/read", handle);

    plugin_draft draft = draft_new(t->arena, handle, "VarHandleOp", NULL);
    draft_string(&draft, "shared_name", (wire_bytes){ANONYMOUS, strlen(ANONYMOUS)});
    draft_copy(&draft, &(tf_attr){"shape", .raw = {any_shape, sizeof any_shape}});
    finish_typed(t, &draft, def);

    draft = draft_new(t->arena, assign, "AssignVariableOp", NULL);
    draft_input(&draft, handle);
    draft_input(&draft, tensor_of(t, def->in[input]));
    finish_typed(t, &draft, def);

    draft = draft_new(t->arena, read, "ReadVariableOp", NULL);
    draft_input(&draft, handle);
    draft_control(&draft, update_name);
    finish_typed(t, &draft, def);

    draft_input(update, handle);
    draft_control(update, assign);
    draft_input(results, read);
}

/* In a body an optimizer's op takes and gives values. TensorFlow's kernel needs variables. */
static void write_update(translator *t, int node, int variables)
{
    const tf_node *def = &t->body->nodes.at[node];
    const char *name = mem_format(t->arena, "%s/spotweld_update", name_of(t, node));
    const char *op = mem_format(t->arena, "Resource%s", strstr(def->op, "Apply"));
    plugin_draft update = draft_new(t->arena, name, op, NULL);
    plugin_draft results = draft_new(t->arena, name_of(t, node), "IdentityN", NULL);
    plugin_ints types = {0};

    for (int i = 0; i < variables; i++) {
        write_variable(t, node, i, name, &update, &results);
        VEC_PUSH(t->arena, &types, (int)tf_int(def, "T", 0));
    }
    finish_copy(t, &update, def, variables);
    draft_types(&results, "T", types);
    draft_finish(&results, &t->out);
}

static const bool *find_read(const translator *t)
{
    bool *is_read = MEM_NEW(t->arena, bool, t->body->nodes.count);

    for (int i = 0; i < t->body->nodes.count; i++)
        for (int k = 0; k < t->body->nodes.at[i].input_count; k++)
            is_read[t->body->nodes.at[i].in[k].node] = true;
    return is_read;
}

/* A node that nothing reads is in a body for the error that it may raise. */
static void translate(translator *t)
{
    plugin_draft effects = draft_new(t->arena, EFFECTS, "NoOp", NULL);
    wire_bytes library = wire_find(t->body->raw, TF_GRAPH_LIBRARY).raw;
    wire_bytes versions = wire_find(t->body->raw, TF_GRAPH_VERSIONS).raw;
    const bool *is_read = find_read(t);

    for (int i = 0; i < t->body->nodes.count; i++) {
        const tf_node *def = &t->body->nodes.at[i];
        const char *reason;
        tf_support support;
        if (!strcmp(def->op, "_Retval"))
            continue;
        if (!strcmp(def->op, "_Arg")) {
            plugin_draft draft = draft_new(t->arena, def->name, "Placeholder", NULL);
            finish_typed(t, &draft, def);
            continue;
        }
        if (!tf_supports(t->arena, t->body, def, &support, &reason))
            support = (tf_support){0};
        if (support.has_effect || !is_read[i])
            draft_control(&effects, name_of(t, i));
        if (support.variables) {
            write_update(t, i, support.variables);
        } else {
            plugin_draft draft = draft_new(t->arena, name_of(t, i), def->op, NULL);
            finish_copy(t, &draft, def, 0);
        }
    }
    draft_finish(&effects, &t->out);
    mem_text_add(&t->out, library.data, library.length);
    mem_text_add(&t->out, versions.data, versions.length);
}

static void find_ends(plugin_fallback *f, const translator *t)
{
    for (int i = 0; i < t->body->nodes.count; i++) {
        const tf_node *def = &t->body->nodes.at[i];
        int64_t index = tf_int(def, "index", -1);
        if (!strcmp(def->op, "_Arg")) {
            ERROR_ASSERT(index >= 0 && index < f->input_count);
            f->feeds[index].operation = tf.GraphOperationByName(f->graph, def->name);
        } else if (!strcmp(def->op, "_Retval")) {
            ERROR_ASSERT(index >= 0 && index < f->output_count && def->input_count == 1);
            const char *name = name_of(t, def->in->node);
            f->fetches[index] = (TF_Output){tf.GraphOperationByName(f->graph, name), def->in->port};
        }
    }
    f->effects = tf.GraphOperationByName(f->graph, EFFECTS);
}

mem_text plugin_plain_config(mem_arena *arena)
{
    enum { DEVICE_COUNT = 1, INTER_OP_THREADS = 5, GRAPH_OPTIONS = 10 };
    enum { REWRITE_OPTIONS = 10, DISABLE_META_OPTIMIZER = 19 };
    mem_text config = {.arena = arena}, graph = config, rewrite = config, gpus = config;

    wire_put_bytes(&gpus, TF_ENTRY_KEY, "GPU", strlen("GPU"));
    wire_put_varint(&gpus, TF_ENTRY_VALUE, 0);
    wire_put_varint(&rewrite, DISABLE_META_OPTIMIZER, true);
    wire_put_bytes(&graph, REWRITE_OPTIONS, rewrite.data, rewrite.length);
    wire_put_bytes(&config, DEVICE_COUNT, gpus.data, gpus.length);
    wire_put_varint(&config, INTER_OP_THREADS, (uint64_t)-1);
    wire_put_bytes(&config, GRAPH_OPTIONS, graph.data, graph.length);
    return config;
}

static void release(void *object)
{
    plugin_fallback *f = object;
    TF_Status *status = tf.NewStatus();

    if (f->session)
        tf.DeleteSession(f->session, status);
    tf.DeleteGraph(f->graph);
    tf.DeleteStatus(status);
}

plugin_fallback *plugin_fallback_new(mem_arena *arena, wire_bytes body, int input_count,
                                     int output_count)
{
    plugin_fallback *f = MEM_NEW(arena, plugin_fallback, 1);
    translator t = {arena, tf_graph_read(arena, body), {.arena = arena}};
    TF_Status *status = plugin_new_status(arena);
    mem_text config = plugin_plain_config(arena);

    translate(&t);
    *f = (plugin_fallback){tf.NewGraph(), NULL, input_count, output_count};
    mem_on_free(arena, release, f);
    f->feeds = MEM_NEW(arena, TF_Output, input_count);
    f->fetches = MEM_NEW(arena, TF_Output, output_count);

    TF_ImportGraphDefOptions *import = tf.NewImportGraphDefOptions();
    tf.GraphImportGraphDef(f->graph, &(TF_Buffer){t.out.data, t.out.length}, import, status);
    tf.DeleteImportGraphDefOptions(import);
    if (tf.GetCode(status) == TF_INVALID_ARGUMENT) /* Shapes that do not fit. */
        error_raise(SW_INVALID_ARGUMENT, "%s", tf.Message(status));
    plugin_check(status);
    find_ends(f, &t);

    TF_SessionOptions *options = tf.NewSessionOptions();
    tf.SetConfig(options, config.data, config.length, status);
    if (tf.GetCode(status) == TF_OK)
        f->session = tf.NewSession(f->graph, options, status);
    tf.DeleteSessionOptions(options);
    plugin_check(status);
    return f;
}

void plugin_fallback_run(const plugin_fallback *f, TF_Tensor *const *inputs, TF_Tensor **outputs,
                         TF_Status *status)
{
    tf.SessionRun(f->session, NULL, f->feeds, inputs, f->input_count, f->fetches, outputs,
                  f->output_count, &f->effects, 1, NULL, status);
}
