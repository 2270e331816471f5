#include "import/tensorflow/serving.h"

#include "import/tensorflow/calls.h"
#include "import/tensorflow/flow.h"

#include <string.h>

tf_serving tf_start_serving(const import_source *source, import_model *model, wire_bytes bytes)
{
    tf_graph *graph = tf_graph_read(source->temporary, bytes);

    graph->source = source;
    return (tf_serving){source, model, graph, .store.by_name.arena = source->temporary};
}

tf_edge tf_find_tensor(const tf_graph *graph, wire_bytes name)
{
    const char *text = mem_string(graph->source->temporary, name.data, name.length);

    if (tf_graph_find(graph, text, strcspn(text, ":")) < 0)
        error_raise(SW_INVALID_ARGUMENT, "it has no tensor '%.200s'", text);
    return tf_read_edge(graph, &(tf_node){text, "tensor"}, name);
}

import_port tf_new_port(const tf_serving *s, wire_bytes name, int64_t type, const wire_bytes *shape)
{
    import_port port = {mem_string(s->source->context->lasting, name.data, name.length),
                        tf_to_dtype(type > TF_TYPE_REF ? type - TF_TYPE_REF : type), IR_UNKNOWN};

    if (shape)
        port.rank = tf_read_shape(*shape, port.dim);
    return port;
}

/* The constant that a placeholder has by default, or NULL. */
static const tf_node *default_of(const tf_graph *graph, const tf_node *node)
{
    bool has_default = tf_is(node, "PlaceholderWithDefault") && node->input_count == 1;
    const tf_node *value = has_default ? &graph->nodes.at[node->in[0].node] : NULL;

    return value && tf_is(value, "Const") && !tf_is_string_const(value) ? value : NULL;
}

static bool must_be_fed(const tf_node *node)
{
    return tf_is(node, "Placeholder") || tf_is(node, "PlaceholderV2");
}

bool tf_is_placeholder(const tf_graph *graph, const tf_node *node)
{
    return must_be_fed(node) || default_of(graph, node);
}

void tf_add_input(tf_serving *s, import_port port, tf_edge tensor)
{
    mem_arena *lasting = s->source->context->lasting;
    const tf_node *constant = default_of(s->graph, &s->graph->nodes.at[tensor.node]);

    if (constant && !port.fallback) {
        ir_tensor value = tf_const_value(lasting, s->graph, constant);
        port.fallback = mem_copy(lasting, &value, sizeof value);
    }
    if (port.fallback && port.fallback->dtype != port.dtype)
        error_raise(SW_INVALID_ARGUMENT, "the default of the input '%.200s' has another type",
                    port.name);
    VEC_PUSH(lasting, &s->model->inputs, port);
    VEC_PUSH(s->source->temporary, &s->request.feeds, tensor);
}

void tf_add_output(tf_serving *s, import_port port, tf_edge tensor)
{
    port.rank = port.rank > IR_MAX_RANK ? IR_UNKNOWN : port.rank;
    VEC_PUSH(s->source->context->lasting, &s->model->outputs, port);
    VEC_PUSH(s->source->temporary, &s->request.fetches, tensor);
}

/* Shape i of the attribute, or NULL. */
static const wire_bytes *shape_attr(const tf_node *node, const char *name, int i)
{
    const tf_attr *attr = tf_find_attr(node, name);

    return attr && attr->kind == TF_ATTR_SHAPE && i >= 0 && i < attr->count ? &attr->bytes[i]
                                                                            : NULL;
}

void tf_fetch(tf_serving *s, const char *name, tf_edge tensor)
{
    const wire_bytes *shape =
        shape_attr(&s->graph->nodes.at[tensor.node], "_output_shapes", tensor.port);

    tf_add_output(s, tf_new_port(s, (wire_bytes){name, strlen(name)}, 0, shape), tensor);
}

void tf_feed_placeholders(tf_serving *s)
{
    enum { PRODUCER_FIELD = 1, FIRST_WITH_SCALARS = 22 };
    const bool *is_needed = tf_find_needed(s->source->temporary, s->graph, s->request.fetches);
    wire_bytes versions = wire_find(s->graph->raw, TF_GRAPH_VERSIONS).bytes;

    for (int i = 0; i < s->graph->nodes.count; i++) {
        const tf_node *node = &s->graph->nodes.at[i];
        if (!is_needed[i] || !tf_is_placeholder(s->graph, node))
            continue;

        import_port port = tf_new_port(s, (wire_bytes){node->name, strlen(node->name)},
                                       tf_int(node, "dtype", 0), shape_attr(node, "shape", 0));

        /* Early versions wrote an unknown shape as a scalar's. */
        if (!port.rank && wire_find(versions, PRODUCER_FIELD).value < FIRST_WITH_SCALARS)
            port.rank = IR_UNKNOWN;
        tf_add_input(s, port, (tf_edge){i});
    }
}

static bool has_value(const tf_variable *v)
{
    return v->origin_graph || v->initial.data;
}

/* A variable without a first value, which is written before it is read, lasts for one run. */
static void return_variables(tf_sheet *sheet)
{
    tf_block *block = sheet->block;

    for (int i = 0; i < block->written.count; i++)
        if (has_value(block->written.at[i]))
            tf_carry(block, block->written.at[i]);
    for (int i = 0; i < block->arguments.count; i++) {
        tf_variable *v = block->arguments.at[i].variable;
        if (v && tf_writes(block, v))
            tf_add_result(sheet, (tf_value){.variable = v});
    }
}

static void need_feeds(const tf_graph *function)
{
    for (int i = 0; i < function->nodes.count; i++)
        if (must_be_fed(&function->nodes.at[i]))
            error_raise(SW_INVALID_ARGUMENT,
                        "its outputs need the placeholder '%.200s', which is not among its inputs",
                        function->nodes.at[i].name);
}

static void load_variables(tf_serving *s, const tf_variables *used)
{
    for (int i = 0; i < used->count; i++) {
        tf_variable *v = used->at[i];
        if (!has_value(v))
            error_raise(SW_INVALID_ARGUMENT, "it has no value for the variable '%.200s'%s", v->name,
                        s->load ? "" : ": freeze the graph, or use its SavedModel");
        if (!v->initial.data)
            v->initial = s->load(s, v);
    }
}

static void add_inputs(const tf_serving *s, ir_graph *g)
{
    for (int i = 0; i < s->model->inputs.count; i++) {
        const import_port *port = &s->model->inputs.at[i];
        if (port->dtype == IR_NONE || port->rank > IR_MAX_RANK)
            error_raise(SW_UNSUPPORTED, "the engine lacks the %s of the input '%.200s'",
                        port->dtype == IR_NONE ? "type" : "rank", port->name);
        g->origin.name = port->name;
        ops_input(g, port->dtype, port->rank, port->dim, false);
    }
}

static void add_variables(const tf_serving *s, const tf_block *block, ir_graph *g)
{
    mem_arena *lasting = g->context->lasting;

    for (int i = s->model->inputs.count; i < block->arguments.count; i++) {
        const tf_variable *v = block->arguments.at[i].variable;
        const wire_bytes *shape = v->is_ref ? NULL : shape_attr(v->node, "shape", 0);
        import_port port = tf_new_port(s, (wire_bytes){v->name, strlen(v->name)}, 0, shape);
        VEC_PUSH(lasting, &s->model->variables,
                 (import_variable){port.name, v->initial, tf_writes(block, v)});
        g->origin.name = port.name;
        ops_input(g, v->dtype, port.rank > IR_MAX_RANK ? IR_UNKNOWN : port.rank, port.dim, true);
    }
}

void tf_finish_serving(tf_serving *s)
{
    mem_arena *arena = s->source->temporary;
    tf_sheet *sheet = tf_start_graph(arena, s->source, s->request.feeds.count);
    ir_graph *g = ir_graph_new(s->source->context, false);

    tf_flatten(&s->store, sheet, s->graph, &s->request);
    for (int i = 0; i < sheet->results.count; i++)
        if (tf_is_string_const(&sheet->graph.nodes.at[sheet->results.at[i].node]))
            error_raise(SW_UNSUPPORTED, "the output '%.200s' is a string: choose other outputs",
                        s->model->outputs.at[i].name);
    return_variables(sheet);

    const tf_graph *function = tf_finish_sheet(sheet);
    need_feeds(function);
    tf_need_support(arena, function);
    add_inputs(s, g);
    load_variables(s, &sheet->block->pad->used);
    add_variables(s, sheet->block, g);
    g->origin = (ir_origin){0};
    g->outputs = tf_import_function(g, function, &g->inputs, false);
    s->model->graph = g;
}
