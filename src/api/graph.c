#include "api/graph.h"

#include "api/calls.h"
#include "api/registry.h"
#include "api/tensors.h"
#include "ops/ops.h"

#include <string.h>

static void drop(void *entry)
{
    runtime_entry_drop(entry);
}

void api_hold(mem_arena *arena, const runtime_entry *entry)
{
    if (entry) {
        runtime_entry_hold((runtime_entry *)entry);
        mem_on_free(arena, drop, (void *)entry);
    }
}

sw_graph *api_graph_new(mem_arena *temporary, const sw_registry *registry)
{
    sw_graph *graph = runtime_entry_new(sizeof *graph);

    if (!graph)
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    mem_on_free(temporary, drop, graph);
    api_hold(&graph->entry.arena, (const runtime_entry *)registry);
    graph->registry = registry;
    graph->name = "graph";
    return graph;
}

static void free_graph(mem_arena *temporary, void *graph)
{
    runtime_entry_drop(graph);
}

void sw_graph_free(sw_graph *graph)
{
    api_call(free_graph, graph, NULL);
}

const sw_value *api_values_of(const sw_graph *graph, int count, const ir_node *const *nodes)
{
    sw_value *values = MEM_NEW(graph->building->context->scratch, sw_value, count);

    for (int i = 0; i < count; i++)
        values[i] = (sw_value){graph, nodes[i], count - 1 - i};
    return values;
}

const ir_node *api_node_of(const sw_graph *graph, const sw_value *value, const char *what)
{
    if (!value || value->graph != graph)
        error_raise(SW_INVALID_ARGUMENT, "%s: %s is %s", graph->building->origin.name, what,
                    value ? "of another graph" : "NULL");
    return value->node;
}

/* Ports. */

static sw_port *show_port(mem_arena *arena, const import_port *port)
{
    sw_port *shown = MEM_NEW(arena, sw_port, 1);

    shown->tensor = (sw_tensor){port->name, (sw_dtype)port->dtype, port->rank};
    shown->is_optional = port->fallback != NULL;
    for (int d = 0; d < port->rank; d++) {
        shown->tensor.shape[d] = port->dim[d];
        shown->size_names[d] = port->dim[d] < 0 ? port->dim_name[d] : NULL;
    }
    return shown;
}

void api_show_ports(sw_graph *graph)
{
    mem_arena *arena = &graph->entry.arena;

    while (graph->inputs.count < graph->model.inputs.count) {
        sw_port *port = show_port(arena, &graph->model.inputs.at[graph->inputs.count]);
        VEC_PUSH(arena, &graph->inputs, port);
    }
    while (graph->outputs.count < graph->model.outputs.count) {
        sw_port *port = show_port(arena, &graph->model.outputs.at[graph->outputs.count]);
        VEC_PUSH(arena, &graph->outputs, port);
    }
}

int sw_graph_input_count(const sw_graph *graph)
{
    return graph ? graph->inputs.count : 0;
}

int sw_graph_output_count(const sw_graph *graph)
{
    return graph ? graph->outputs.count : 0;
}

const sw_port *sw_graph_input_at(const sw_graph *graph, int i)
{
    return i >= 0 && i < sw_graph_input_count(graph) ? graph->inputs.at[i] : NULL;
}

const sw_port *sw_graph_output_at(const sw_graph *graph, int i)
{
    return i >= 0 && i < sw_graph_output_count(graph) ? graph->outputs.at[i] : NULL;
}

/* Loading. */

typedef struct {
    const char *path; /* Or else bytes. */
    const char *const *options;
    const sw_registry *registry;
    sw_graph **result;
    import_source source;
    sw_graph *graph;
} loading;

/* Spaces around a name do not count. A backslash makes the next character part of the name. */
static void read_outputs(import_source *source, const char *at)
{
    char *name = mem_alloc(source->temporary, strlen(at) + 1, 1);

    source->outputs.count = 0;
    while (*(at += strspn(at, ", "))) {
        size_t length = 0, kept = 0;
        for (; *at && *at != ','; at++) {
            bool counts = *at != ' ';
            at += *at == '\\' && at[1];
            name[length++] = *at;
            kept = counts ? length : kept;
        }
        VEC_PUSH(source->temporary, &source->outputs, mem_string(source->temporary, name, kept));
    }
}

static void read_options(loading *l)
{
    for (const char *const *option = l->options; option && *option; option++) {
        const char *value, *name = api_option_name(l->source.temporary, *option, &value);
        if (!strcmp(name, "signature"))
            l->source.signature = *value ? value : NULL;
        else if (!strcmp(name, "outputs"))
            read_outputs(&l->source, value);
        else
            error_raise(SW_INVALID_ARGUMENT,
                        "loading has no option '%.200s': choose from signature, outputs", name);
    }
}

static void read_model(void *state)
{
    loading *l = state;

    import_read(&l->source, &l->graph->model);
}

static bool starts_with(const char *text, const char *start, char next)
{
    return start && strncmp(text, start, strlen(start)) == 0 && text[strlen(start)] == next;
}

static void load(mem_arena *temporary, void *state)
{
    loading *l = state;
    import_source *source = &l->source;
    sw_error error;

    api_need(l->result, "the place for the graph");
    *l->result = NULL;
    l->graph = api_graph_new(temporary, l->registry);
    source->context = ir_context_new(&l->graph->entry.arena, &l->graph->entry.arena);
    source->temporary = temporary;
    source->mappings = l->registry ? l->registry->mappings : NULL;
    read_options(l);
    if (source->name) {
        api_need(source->bytes.length ? source->bytes.data : "", "the bytes");
    } else {
        api_need(l->path, "the path");
        import_open(source, l->path);
    }
    if (!error_catch(read_model, l, &error)) {
        api_check(!starts_with(error.message, source->name, ':') &&
                      !starts_with(error.message, source->folder, '/'),
                  &error);
        error_raise(error.status, "%s: %s", source->name, error.message);
    }
    l->graph->name = source->name;
    api_show_ports(l->graph);
    runtime_entry_hold(&l->graph->entry);
    *l->result = l->graph;
}

sw_status sw_graph_load(const char *path, const char *const *options, const sw_registry *registry,
                        sw_graph **graph, sw_error *error)
{
    return api_call(load, &(loading){path, options, registry, graph}, error);
}

sw_status sw_graph_load_bytes(const void *bytes, size_t size, const char *const *options,
                              const sw_registry *registry, sw_graph **graph, sw_error *error)
{
    import_source source = {.bytes = {bytes, size}, .name = "the model"};

    return api_call(load, &(loading){NULL, options, registry, graph, source}, error);
}

/* Copying. Passes allocate in the context of the graph that they read, so each session needs its
 * own. Tensors and names stay where they are. */

typedef struct {
    ir_context *context;
    map copies; /* Of inner graphs, by their address. */
    bool is_finite;
} copier;

static const ir_graph *copy_graph(copier *c, const ir_graph *old);

static const ir_node **images(const copier *c, const ir_node **image, int count,
                              const ir_node *const *nodes)
{
    const ir_node **found = MEM_NEW(c->context->scratch, const ir_node *, count);

    for (int i = 0; i < count; i++)
        found[i] = image[nodes[i]->id];
    return found;
}

static ir_nodes list_images(const copier *c, const ir_node **image, const ir_nodes *nodes)
{
    return (ir_nodes){images(c, image, nodes->count, nodes->at), nodes->count, nodes->count};
}

static const ir_node *copy_node(copier *c, ir_graph *g, const ir_node **image, const ir_node *n,
                                int input)
{
    ir_attr *attrs = mem_copy(c->context->scratch, n->attrs, (size_t)n->attr_count * sizeof *attrs);
    ir_node draft = *n;

    for (ir_attr *attr = attrs; attr < attrs + n->attr_count; attr++) {
        if (attr->kind == IR_ATTR_GRAPH)
            attr->graph = copy_graph(c, attr->graph);
        if (input >= 0 && !strcmp(attr->name, "index"))
            attr->i = input;
    }
    draft.attrs = attrs;
    draft.in = images(c, image, n->input_count, n->in);
    draft.control = images(c, image, n->control_count, n->control);
    c->is_finite &= !ops_is(n, OP_WHILE) && !ops_is(n, OP_OWN_KERNEL);
    g->origin = n->origin;
    return ir_emit(g, &draft);
}

static const ir_graph *copy_graph(copier *c, const ir_graph *old)
{
    ir_graph *g = map_get(&c->copies, &old, sizeof(void *));

    if (g)
        return g;
    g = ir_graph_new(c->context, false);

    const ir_node **image = MEM_NEW(c->context->scratch, const ir_node *, old->nodes.count);
    for (int i = 0; i < old->inputs.count; i++)
        image[old->inputs.at[i]->id] = copy_node(c, g, image, old->inputs.at[i], i);
    for (int id = 0; id < old->nodes.count; id++)
        if (!image[id])
            image[id] = copy_node(c, g, image, old->nodes.at[id], -1);
    g->inputs = list_images(c, image, &old->inputs);
    g->outputs = list_images(c, image, &old->outputs);
    g->effects = list_images(c, image, &old->effects);
    *map_slot(&c->copies, &old, sizeof(void *)) = g;
    return g;
}

const ir_graph *api_copy_graph(ir_context *context, const sw_graph *graph, bool *is_finite)
{
    copier c = {context, {context->scratch}, true};

    api_hold(context->lasting, &graph->entry);

    const ir_graph *copy = copy_graph(&c, graph->model.graph);
    *is_finite = c.is_finite;
    return copy;
}
