/* The main graph: what of it is needed, and its inputs and outputs. */
#include "import/onnx/model.h"

#include "import/onnx/table.h"

#include <string.h>

/* Before it, every initializer had to be listed as an input. */
enum { FIRST_IR_WITH_DEFAULTS = 4 };

static bool has(const map *names, const char *name)
{
    return map_get(names, name, strlen(name));
}

static void add(map *names, const char *name)
{
    *map_slot(names, name, strlen(name)) = names;
}

static void add_reads(map *names, const onnx_node *node)
{
    onnx_names reads = onnx_reads(names->arena, node);

    for (int i = 0; i < reads.count; i++)
        add(names, reads.at[i]);
}

static onnx_type declared_output(const onnx_graph *graph, const char *name)
{
    for (int i = 0; i < graph->outputs.count; i++)
        if (!strcmp(graph->outputs.at[i].name, name))
            return graph->outputs.at[i];
    return (onnx_type){name, .rank = IR_UNKNOWN};
}

/* The part of the graph that gives the tensors that the user wants. */
static onnx_graph cut_out(const import_source *source, const onnx_graph *whole)
{
    mem_arena *arena = source->temporary;
    onnx_graph part = {.has_sparse_tensors = whole->has_sparse_tensors};
    bool *is_needed = MEM_NEW(arena, bool, whole->nodes.count + 1);
    map names = {arena};

    for (int i = 0; i < source->outputs.count; i++) {
        add(&names, source->outputs.at[i]);
        VEC_PUSH(arena, &part.outputs, declared_output(whole, source->outputs.at[i]));
    }
    for (int i = whole->nodes.count - 1; i >= 0; i--) {
        const onnx_node *node = &whole->nodes.at[i];
        for (int k = 0; k < node->outputs.count; k++)
            is_needed[i] |= node->outputs.at[k][0] && has(&names, node->outputs.at[k]);
        if (is_needed[i])
            add_reads(&names, node);
    }
    for (int i = 0; i < whole->nodes.count; i++)
        if (is_needed[i])
            VEC_PUSH(arena, &part.nodes, whole->nodes.at[i]);
    for (int i = 0; i < whole->initializers.count; i++)
        if (has(&names, whole->initializers.at[i].name))
            VEC_PUSH(arena, &part.initializers, whole->initializers.at[i]);
    for (int i = 0; i < whole->inputs.count; i++)
        if (has(&names, whole->inputs.at[i].name))
            VEC_PUSH(arena, &part.inputs, whole->inputs.at[i]);
    return part;
}

static const char *kept(mem_arena *arena, const char *text)
{
    return text ? mem_string(arena, text, strlen(text)) : NULL;
}

static import_port port_of(mem_arena *arena, const onnx_type *type, ir_dtype dtype)
{
    import_port port = {kept(arena, type->name), dtype, type->rank};

    for (int d = 0; d < type->rank; d++) {
        port.dim[d] = type->dim[d];
        port.dim_name[d] = kept(arena, type->dim_name[d]);
    }
    return port;
}

static void add_inputs(onnx_scope *scope, const onnx_graph *graph, import_model *model)
{
    const import_source *source = scope->reader->source;
    mem_arena *arena = source->context->scratch;
    map initializers = {source->temporary};

    for (int i = 0; i < graph->initializers.count; i++) {
        onnx_tensor *tensor = &graph->initializers.at[i];
        *map_slot(&initializers, tensor->name, strlen(tensor->name)) = tensor;
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const onnx_type *type = &graph->inputs.at[i];
        onnx_tensor *fallback = map_get(&initializers, type->name, strlen(type->name));
        if (fallback && scope->reader->model.ir_version < FIRST_IR_WITH_DEFAULTS)
            continue;

        import_port port = port_of(arena, type, onnx_dtype(type->element));
        if (has(&scope->values, port.name))
            error_raise(SW_INVALID_ARGUMENT, "it has two inputs named '%s'", port.name);
        if (fallback && fallback->type != type->element)
            error_raise(SW_INVALID_ARGUMENT, "the input '%s' is %s, but its initializer is %s",
                        port.name, onnx_type_name(type->element), onnx_type_name(fallback->type));
        port.fallback = fallback ? onnx_load_tensor(source, fallback) : NULL;
        scope->g->origin = (ir_origin){port.name};
        onnx_define(scope, port.name,
                    (onnx_value){ops_input(scope->g, port.dtype, port.rank, port.dim, fallback)});
        VEC_PUSH(arena, &model->inputs, port);
    }
}

static void add_output(onnx_scope *scope, const onnx_type *type, import_model *model)
{
    mem_arena *arena = scope->g->context->scratch;
    onnx_value value = onnx_lookup(scope, type->name);
    import_port port = port_of(arena, type, value.node->dtype);

    if (port.dtype == IR_LIST || value.narrow_bits)
        error_raise(SW_UNSUPPORTED, "the output '%s' is not a tensor of whole bytes", port.name);
    if (type->element && onnx_dtype(type->element) != port.dtype)
        error_raise(SW_INVALID_ARGUMENT, "the output '%s' is declared as %s, but is %s", port.name,
                    onnx_type_name(type->element), ir_dtype_name(port.dtype));
    VEC_PUSH(arena, &scope->g->outputs, value.node);
    VEC_PUSH(arena, &model->outputs, port);
}

void onnx_read(const import_source *source, import_model *model)
{
    onnx_reader reader = {source, onnx_parse(source->temporary, source->bytes)};
    onnx_graph graph = *reader.model.graph;

    if (source->signature)
        error_raise(SW_INVALID_ARGUMENT, "an ONNX model has no signatures, so not '%s' either",
                    source->signature);
    if (source->outputs.count)
        graph = cut_out(source, &graph);
    if (!graph.outputs.count)
        error_raise(SW_INVALID_ARGUMENT, "its graph has no outputs");
    onnx_survey(&reader, &graph);

    onnx_scope scope = {&reader, ir_graph_new(source->context, false), reader.model.opset,
                        .values.arena = source->temporary};
    add_inputs(&scope, &graph, model);
    onnx_import_nodes(&scope, &graph);
    for (int i = 0; i < graph.outputs.count; i++)
        add_output(&scope, &graph.outputs.at[i], model);
    model->graph = scope.g;
}
