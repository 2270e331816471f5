/* Names and their scopes; nodes in turn; calls of functions, which are inlined. */
#include "import/onnx/table.h"

#include <string.h>

static mem_arena *temporary(const onnx_scope *scope)
{
    return scope->reader->source->temporary;
}

onnx_scope *onnx_open_scope(onnx_scope *outer, import_nest *nest, ir_graph *g)
{
    onnx_scope *scope = mem_copy(temporary(outer), outer, sizeof *outer);

    onnx_check_depth(++scope->depth);
    scope->g = g;
    scope->values = (map){temporary(outer)};
    scope->outer = nest ? outer : NULL;
    scope->nest = nest;
    return scope;
}

void onnx_define(onnx_scope *scope, const char *name, onnx_value value)
{
    const onnx_value *copy = mem_copy(temporary(scope), &value, sizeof value);

    *map_slot(&scope->values, name, strlen(name)) = (void *)copy;
}

static const onnx_value *find(onnx_scope *scope, const char *name)
{
    const onnx_value *value = map_get(&scope->values, name, strlen(name));

    if (value || !scope->outer || !(value = find(scope->outer, name)))
        return value;

    onnx_value inner = *value;
    inner.node = import_capture(scope->nest, scope->g, value->node);
    onnx_define(scope, name, inner);
    return find(scope, name);
}

onnx_value onnx_lookup(onnx_scope *scope, const char *name)
{
    const onnx_value *value = find(scope, name);

    if (!value || !value->node)
        error_raise(SW_INVALID_ARGUMENT, "nothing in the graph gives its output '%s'", name);
    return *value;
}

onnx_value onnx_constant(const onnx_scope *scope, onnx_tensor *tensor)
{
    const ir_tensor *loaded = onnx_load_tensor(scope->reader->source, tensor);

    return (onnx_value){ops_tensor(scope->g, loaded),
                        .narrow_bits = onnx_narrow_bits(tensor->type)};
}

/* An attribute whose reference the call does not fill is left out. */
static onnx_attrs resolve_attrs(const onnx_scope *scope, const onnx_attrs *attrs)
{
    onnx_attrs resolved = {0};
    bool has_references = false;

    for (int i = 0; i < attrs->count; i++)
        has_references |= attrs->at[i].reference != NULL;
    if (!has_references)
        return *attrs;
    for (int i = 0; i < attrs->count; i++) {
        const onnx_attr *attr = &attrs->at[i];
        const char *reference = attr->reference;
        if (reference) {
            attr = scope->arguments ? onnx_find_attr(scope->arguments, reference) : NULL;
            attr = !attr && scope->defaults ? onnx_find_attr(scope->defaults, reference) : attr;
        }
        if (attr && !attr->reference) {
            VEC_PUSH(temporary(scope), &resolved, *attr);
            resolved.at[resolved.count - 1].name = attrs->at[i].name;
        }
    }
    return resolved;
}

static void call(onnx_site *s, const onnx_function *function)
{
    const onnx_node *signature = &function->signature;
    onnx_scope *scope = onnx_open_scope(s->scope, NULL, s->g);

    if (s->in.count > signature->inputs.count)
        onnx_reject(s, "its function takes only %d inputs", signature->inputs.count);
    scope->opset = function->opset ? function->opset : scope->reader->model.opset;
    scope->arguments = &s->node.attrs;
    scope->defaults = &signature->attrs;
    for (int i = 0; i < signature->inputs.count; i++)
        onnx_define(scope, signature->inputs.at[i],
                    i < s->in.count ? s->in.at[i] : (onnx_value){0});
    onnx_import_nodes(scope, &function->body);
    for (int i = 0; i < signature->outputs.count && i < s->node.outputs.count; i++) {
        const onnx_value *value = find(scope, signature->outputs.at[i]);
        VEC_PUSH(temporary(scope), &s->out, value ? *value : (onnx_value){0});
    }
}

/* The survey cannot count a graph that a function gets as an attribute, and uses many times. Calls
 * multiply, so a small file gets less memory, and with that less time. */
static void check_limits(const onnx_scope *scope)
{
    enum { BYTES_OF_ANY_FILE = 128 << 20, BYTES_PER_BYTE = 1024 };
    size_t earned = BYTES_OF_ANY_FILE + BYTES_PER_BYTE * scope->reader->source->bytes.length;

    onnx_check_nodes(++scope->reader->node_count);
    onnx_check_bytes(temporary(scope)->bytes + scope->g->context->scratch->bytes,
                     earned < ONNX_MOST_BYTES ? earned : ONNX_MOST_BYTES);
}

static void import_node(onnx_scope *scope, const onnx_node *node)
{
    const onnx_reader *reader = scope->reader;
    onnx_site s = {scope, scope->g, scope->g->context->scratch, *node, onnx_find_row(node)};
    const import_mapping *mapping = import_find_mapping(reader->source->mappings, "onnx",
                                                        onnx_full_name(temporary(scope), node));
    const onnx_function *function = onnx_find_function(&reader->model, node);

    check_limits(scope);
    s.node.attrs = resolve_attrs(scope, &node->attrs);
    s.g->origin = (ir_origin){mem_string(s.arena, node->name, strlen(node->name)),
                              .op = s.row ? s.row->name : NULL};
    for (int i = 0; i < node->inputs.count; i++) {
        const char *name = node->inputs.at[i];
        const onnx_value *value = name[0] ? find(scope, name) : &(onnx_value){0};
        if (!value)
            onnx_reject(&s, "no earlier node gives its input '%s'", name);
        VEC_PUSH(temporary(scope), &s.in, *value);
    }
    if (mapping)
        onnx_apply_mapping(&s, mapping);
    else if (function)
        call(&s, function);
    else if (s.row)
        onnx_apply_row(&s);
    for (int i = 0; i < node->outputs.count; i++) {
        if (!node->outputs.at[i][0])
            continue;
        if (i >= s.out.count || !s.out.at[i].node)
            onnx_reject(&s, "it has no output %d", i);
        onnx_define(scope, node->outputs.at[i], s.out.at[i]);
    }
}

void onnx_import_nodes(onnx_scope *scope, const onnx_graph *graph)
{
    for (int i = 0; i < graph->initializers.count; i++) {
        onnx_tensor *tensor = &graph->initializers.at[i];
        size_t length = strlen(tensor->name);
        if (map_get(&scope->values, tensor->name, length))
            continue;
        check_limits(scope);
        scope->g->origin =
            (ir_origin){mem_string(scope->g->context->scratch, tensor->name, length)};
        onnx_define(scope, tensor->name, onnx_constant(scope, tensor));
    }
    for (int i = 0; i < graph->nodes.count; i++)
        import_node(scope, &graph->nodes.at[i]);
}

onnx_values onnx_import_graph(const onnx_site *s, const char *attr, import_nest *nest, ir_graph *g,
                              onnx_values arguments)
{
    const onnx_graph *graph = onnx_attr_of(s, attr, ONNX_GRAPH)->graph;
    onnx_scope *scope = onnx_open_scope(s->scope, nest, g);
    onnx_values results = {0};

    if (graph->inputs.count < arguments.count)
        onnx_reject(s, "its %s has %d inputs, not %d", attr, graph->inputs.count, arguments.count);
    for (int i = 0; i < arguments.count; i++)
        onnx_define(scope, graph->inputs.at[i].name, arguments.at[i]);
    onnx_import_nodes(scope, graph);
    g->origin = nest->outer->origin;
    for (int i = 0; i < graph->outputs.count; i++) {
        onnx_value result = onnx_lookup(scope, graph->outputs.at[i].name);
        VEC_PUSH(temporary(scope), &results, result);
    }
    return results;
}
