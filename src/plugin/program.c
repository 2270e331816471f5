#include "plugin/program.h"

#include "import/tensorflow/import.h"
#include "plugin/setup.h"

#include <string.h>

typedef struct {
    const plugin_program_source *source;
    plugin_program *program;
    TF_Context *context;
    mem_arena scratch;
    const tf_graph *graph;
} loading;

static const ir_graph *import(ir_context *context, void *state)
{
    return tf_import(context, ((const loading *)state)->graph);
}

static plugin_pins *new_pins(mem_arena *arena, int input_count, const tf_graph *body)
{
    bool *stable = MEM_NEW(arena, bool, input_count), any = false;

    for (int i = 0; i < body->nodes.count; i++) {
        int64_t index = tf_int(&body->nodes.at[i], "index", -1);
        if (index >= 0 && index < input_count &&
            tf_find_attr(&body->nodes.at[i], "_spotweld_stable"))
            any = stable[index] = true;
    }
    return any ? plugin_pins_new(arena, input_count, stable) : NULL;
}

static void free_session(void *session)
{
    runtime_session_free(session);
}

static void plant_wrong_op(const tf_graph *body, const char *ops)
{
    size_t length = strcspn(ops, " ");

    for (tf_node *node = body->nodes.at; node < body->nodes.at + body->nodes.count; node++)
        if (ops[length] && !strncmp(node->op, ops, length) && !node->op[length])
            node->op = ops + length + 1;
}

static void add_body(void *context)
{
    loading *l = context;
    plugin_program *p = l->program;
    runtime_options options = l->source->options->engine;
    sw_error error;

    l->graph = tf_graph_read(&l->scratch, l->source->body);
    if (l->source->options->wrong_op)
        plant_wrong_op(l->graph, l->source->options->wrong_op);
    p->pins = new_pins(&p->entry.arena, l->source->input_count, l->graph);
    if (!options.threads)
        options.threads = plugin_intra_op_threads(&l->scratch, l->context);
    p->session = runtime_session_new(&options, &error);
    mem_on_free(&p->entry.arena, free_session, p->session);
    if (!p->session || !runtime_add(p->session, l->source->name, import, l, &p->id, &error) ||
        !runtime_offer(p->session, p->id, l->source->handle_count, l->source->updates, &error))
        error_raise(error.status, "%s", error.message);
}

plugin_program *plugin_program_new(const plugin_program_source *source, TF_Context *context)
{
    plugin_program *p = runtime_entry_new(sizeof *p);
    loading l = {source, p, context};

    if (!p)
        return NULL;
    error_catch(add_body, &l, &p->refusal);
    mem_arena_free(&l.scratch);
    if (p->refusal.status == SW_INVALID_ARGUMENT && !source->options->strict)
        p->refusal.status = SW_UNSUPPORTED;
    if (p->refusal.status != SW_OUT_OF_MEMORY)
        return p;
    runtime_entry_drop(&p->entry);
    return NULL;
}
