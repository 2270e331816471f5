#include "import/tensorflow/frozen.h"

#include "import/tensorflow/calls.h"
#include "import/tensorflow/flow.h"

#include <string.h>

typedef struct {
    const import_source *source;
    import_model *model;
    mem_arena *arena, *lasting;
    const tf_graph *graph;
    VEC(tf_edge) fetched;
    bool *is_needed;
} reader;

bool tf_is_frozen_graph(wire_bytes bytes)
{
    /* A node, its length, and the node's name. */
    enum { NODE = TF_GRAPH_NODE << 3 | WIRE_BYTES, NAME = TF_NODE_NAME << 3 | WIRE_BYTES };
    size_t at = 1;

    while (at < bytes.length && bytes.data[at] & 0x80)
        at++;
    return at + 1 < bytes.length && bytes.data[0] == NODE && bytes.data[at + 1] == NAME;
}

static bool is_op(const tf_node *node, const char *op)
{
    return strcmp(node->op, op) == 0;
}

/* The constant that a placeholder has by default, or NULL. */
static const tf_node *default_of(const tf_graph *graph, const tf_node *node)
{
    bool has_default = is_op(node, "PlaceholderWithDefault") && node->input_count == 1;
    const tf_node *value = has_default ? &graph->nodes.at[node->in[0].node] : NULL;

    return value && is_op(value, "Const") ? value : NULL;
}

static bool is_input(const tf_graph *graph, const tf_node *node)
{
    return is_op(node, "Placeholder") || is_op(node, "PlaceholderV2") || default_of(graph, node);
}

static void fetch(reader *r, const char *name, tf_edge edge)
{
    const tf_attr *shapes = tf_find_attr(&r->graph->nodes.at[edge.node], "_output_shapes");
    import_port port = {mem_format(r->lasting, "%s", name), .rank = IR_UNKNOWN};

    if (shapes && shapes->kind == TF_ATTR_SHAPE && edge.port < shapes->count)
        port.rank = tf_read_shape(shapes->bytes[edge.port], port.dim);
    if (port.rank > IR_MAX_RANK)
        port.rank = IR_UNKNOWN;
    VEC_PUSH(r->lasting, &r->model->outputs, port);
    VEC_PUSH(r->arena, &r->fetched, edge);
}

static void fetch_named(reader *r, const char *names)
{
    for (; *names; names += strspn(names, ", ")) {
        const char *name = mem_string(r->arena, names, strcspn(names, ", "));
        if (tf_graph_find(r->graph, name, strcspn(name, ":")) < 0)
            error_raise(SW_INVALID_ARGUMENT, "it has no tensor '%.200s'", name);
        names += strlen(name);
        fetch(r, name,
              tf_read_edge(r->graph, &(tf_node){name, "output"}, (wire_bytes){name, strlen(name)}));
    }
}

static void fetch_unread(reader *r)
{
    const tf_graph *graph = r->graph;
    bool *is_read = MEM_NEW(r->arena, bool, graph->nodes.count);

    for (const tf_node *node = graph->nodes.at; node < graph->nodes.at + graph->nodes.count; node++)
        for (int k = 0; k < node->input_count + node->control_count; k++)
            is_read[node->in[k].node] |= k < node->input_count || !is_op(node, "NoOp");
    for (int i = 0; i < graph->nodes.count; i++) {
        const tf_node *node = &graph->nodes.at[i];
        const char *reason;
        tf_support support = {.output_count = 1};
        if (is_read[i] || is_input(graph, node) || is_op(node, "Const"))
            continue;
        if (!tf_supports(r->arena, graph, node, &support, &reason))
            support.output_count = 1;
        for (int port = 0; port < support.output_count; port++)
            fetch(r, port ? mem_format(r->arena, "%s:%d", node->name, port) : node->name,
                  (tf_edge){i, port});
    }
}

static void find_needed(reader *r)
{
    VEC(int) stack = {0};

    r->is_needed = MEM_NEW(r->arena, bool, r->graph->nodes.count);
    for (int i = 0; i < r->fetched.count; i++)
        VEC_PUSH(r->arena, &stack, r->fetched.at[i].node);
    while (stack.count) {
        int index = stack.at[--stack.count];
        const tf_node *node = &r->graph->nodes.at[index];
        if (r->is_needed[index])
            continue;
        r->is_needed[index] = true;
        for (int k = 0; k < node->input_count + node->control_count; k++)
            VEC_PUSH(r->arena, &stack, node->in[k].node);
    }
}

static const ir_node *add_input(const reader *r, ir_graph *g, const tf_node *node)
{
    const tf_attr *shape = tf_find_attr(node, "shape");
    const tf_node *fallback = default_of(r->graph, node);
    import_port port = {mem_format(r->lasting, "%s", node->name),
                        tf_to_dtype(tf_int(node, "dtype", 0)), IR_UNKNOWN};

    if (shape && shape->kind == TF_ATTR_SHAPE)
        port.rank = tf_read_shape(shape->bytes[0], port.dim);
    if (port.dtype == IR_NONE || port.rank > IR_MAX_RANK)
        error_raise(SW_UNSUPPORTED, "the engine lacks the %s of the input '%.200s'",
                    port.dtype == IR_NONE ? "type" : "rank", node->name);

    /* Early versions wrote an unknown shape as a scalar's. */
    enum { PRODUCER_FIELD = 1, FIRST_WITH_SCALARS = 22 };
    wire_bytes versions = wire_find(r->graph->raw, TF_GRAPH_VERSIONS).bytes;
    if (!port.rank && wire_find(versions, PRODUCER_FIELD).value < FIRST_WITH_SCALARS)
        port.rank = IR_UNKNOWN;
    if (fallback) {
        ir_tensor value = tf_const_value(r->lasting, r->graph, fallback);
        port.fallback = mem_copy(r->lasting, &value, sizeof value);
    }
    VEC_PUSH(r->lasting, &r->model->inputs, port);
    g->origin.name = port.name;
    return ops_input(g, port.dtype, port.rank, port.dim, false);
}

/* The needed nodes as a function, whose arguments become the inputs of g. */
static const tf_graph *as_function(const reader *r, ir_graph *g)
{
    const tf_graph *graph = r->graph;
    tf_graph *function = mem_copy(r->arena, graph, sizeof *graph);
    int *places = MEM_NEW(r->arena, int, graph->nodes.count);

    memset(&function->nodes, 0, sizeof function->nodes);
    for (int i = 0, count = 0; i < graph->nodes.count; i++)
        places[i] = r->is_needed[i] ? count++ : -1;
    for (int i = 0; i < graph->nodes.count; i++) {
        tf_node node = graph->nodes.at[i];
        if (!r->is_needed[i])
            continue;
        if (is_input(graph, &node)) {
            add_input(r, g, &node);
            node = tf_argument(r->arena, node.name, g->inputs.count - 1);
        } else if (is_op(&node, "PlaceholderWithDefault")) {
            tf_attr *type = MEM_NEW(r->arena, tf_attr, 1);
            const tf_attr *given = tf_find_attr(&node, "dtype");
            *type = given ? *given : *type;
            type->name = "T";
            node.op = "Identity";
            node.attrs = type;
            node.attr_count = 1;
        }

        int edges = node.input_count + node.control_count;
        node.in = mem_copy(r->arena, node.in, (size_t)edges * sizeof *node.in);
        for (int k = 0; k < edges; k++)
            node.in[k].node = places[node.in[k].node];
        VEC_PUSH(r->arena, &function->nodes, node);
    }
    for (int i = 0; i < r->fetched.count; i++) {
        tf_edge edge = {places[r->fetched.at[i].node], r->fetched.at[i].port};
        tf_node result = tf_result(r->arena, r->model->outputs.at[i].name, i, edge);
        VEC_PUSH(r->arena, &function->nodes, result);
    }
    return function;
}

void tf_read_frozen_graph(const import_source *source, import_model *model)
{
    tf_graph *graph = tf_graph_read(source->temporary, source->bytes);
    reader r = {source, model, source->temporary, source->context->lasting, graph};

    graph->source = source;
    if (source->signature)
        error_raise(SW_INVALID_ARGUMENT, "a frozen graph has no signatures: name its outputs");
    if (source->outputs)
        fetch_named(&r, source->outputs);
    else
        fetch_unread(&r);
    if (!r.fetched.count)
        error_raise(SW_INVALID_ARGUMENT, "the graph computes nothing: it may be cut off");
    find_needed(&r);

    ir_graph *g = ir_graph_new(source->context, false);
    const tf_graph *function = as_function(&r, g);
    tf_need_support(r.arena, function);
    g->origin = (ir_origin){0};
    g->outputs = tf_import_function(g, function, &g->inputs, false);
    model->graph = g;
}
