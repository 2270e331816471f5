#include "plugin/rebuild.h"

plugin_splice splice_new(plugin_survey *s)
{
    tf_graph *graph = MEM_NEW(s->arena, tf_graph, 1);

    *graph = (tf_graph){.raw = s->graph->raw, .library = s->graph->library};
    return (plugin_splice){s, graph, MEM_NEW(s->arena, bool, s->count), {.arena = s->arena}};
}

const tf_graph *splice_finish(plugin_splice *splice)
{
    const plugin_survey *s = splice->s;
    wire_bytes added = {splice->nodes.data, splice->nodes.length};

    for (int i = 0; i < s->count; i++) {
        tf_node node = *s->nodes[i].def;
        if (splice->is_dropped[i])
            continue;
        node.in = MEM_NEW(s->arena, tf_edge, node.input_count + node.control_count);
        VEC_PUSH(s->arena, &splice->graph->nodes, node);
    }
    for (wire_field field; wire_next(&added, &field);)
        VEC_PUSH(s->arena, &splice->graph->nodes, tf_read_node(s->arena, field.bytes));
    tf_graph_link(s->arena, splice->graph);
    return splice->graph;
}

const char *splice_gate(plugin_splice *splice, const char *name, const char *device,
                        plugin_edges edges)
{
    const plugin_survey *s = splice->s;
    plugin_edges ports = {0};
    plugin_ints types = {0};

    /* A control edge cannot name one port of a Switch. */
    for (int i = 0; i < edges.count; i++)
        if (edges.at[i].port != TF_CONTROL && tf_is_switch(s->nodes[edges.at[i].node].def))
            VEC_PUSH(s->arena, &ports, edges.at[i]);

    plugin_draft draft = draft_new(s->arena, name, ports.count ? "IdentityN" : "NoOp", device);
    for (int i = 0; i < ports.count; i++) {
        const tf_node *source = s->nodes[ports.at[i].node].def;
        draft_input(&draft, draft_tensor(s->arena, source->name, ports.at[i].port));
        VEC_PUSH(s->arena, &types, plugin_type(s, ports.at[i]) % PLUGIN_REF);
    }
    if (ports.count)
        draft_types(&draft, "T", types);
    for (int i = 0; i < edges.count; i++) {
        const plugin_node *source = &s->nodes[edges.at[i].node];
        if (edges.at[i].port == TF_CONTROL ||
            !(tf_is_switch(source->def) || plugin_is_given(source)))
            draft_control(&draft, source->def->name);
    }
    draft_finish(&draft, &splice->nodes);
    return name;
}

void splice_read(plugin_splice *splice, const char *name, const char *device, tf_edge handle,
                 int type, const char *gate)
{
    const plugin_survey *s = splice->s;
    const plugin_variable *variable = plugin_variable_of(s, handle);
    plugin_draft draft = draft_new(s->arena, name, "ReadVariableOp", device);

    draft_input(&draft, draft_tensor(s->arena, s->nodes[handle.node].def->name, handle.port));
    draft_control(&draft, gate);
    draft_number(&draft, "dtype", TF_VALUE_TYPE, type);
    if (variable && variable->sparse)
        draft_number(&draft, PLUGIN_OF_TABLE, TF_VALUE_BOOL, true);
    draft_finish(&draft, &splice->nodes);
}

bool plugin_has_function(const tf_node *node)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].kind == TF_ATTR_FUNCTION)
            return true;
    return false;
}

void plugin_write_functions(const tf_graph *graph, const tf_node *node, map *written,
                            mem_text *library)
{
    for (const tf_attr *attr = node->attrs; attr < node->attrs + node->attr_count; attr++) {
        for (int i = 0; attr->kind == TF_ATTR_FUNCTION && i < attr->count; i++) {
            wire_bytes name = tf_function_name(node, attr->name, i);
            const tf_graph *function = tf_find_function(graph, name);
            ERROR_ASSERT(function);
            if (map_get(written, name.data, name.length))
                continue;
            *map_slot(written, name.data, name.length) = written;
            for (int k = 0; k < function->nodes.count; k++)
                plugin_write_functions(graph, &function->nodes.at[k], written, library);
            wire_put_bytes(library, TF_LIBRARY_FUNCTION, function->raw.data, function->raw.length);
        }
    }
}
