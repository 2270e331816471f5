#include "import/tensorflow/frozen.h"

#include "import/tensorflow/frames.h"
#include "import/tensorflow/import.h"
#include "import/tensorflow/serving.h"

#include <string.h>

bool tf_is_frozen_graph(wire_bytes bytes)
{
    /* A node, its length, and the node's name. */
    enum { NODE = TF_GRAPH_NODE << 3 | WIRE_BYTES, NAME = TF_NODE_NAME << 3 | WIRE_BYTES };
    size_t at = 1;

    while (at < bytes.length && bytes.data[at] & 0x80)
        at++;
    return at + 1 < bytes.length && bytes.data[0] == NODE && bytes.data[at + 1] == NAME;
}

static int output_count(mem_arena *arena, const tf_graph *graph, const tf_node *node)
{
    enum { MOST = 1024 };
    const tf_attr *types = tf_find_attr(node, strstr(node->op, "While") ? "T" : "Tout");
    bool has_function = false;
    tf_support support;
    const char *reason;

    for (int i = 0; i < node->attr_count; i++)
        has_function |= node->attrs[i].kind == TF_ATTR_FUNCTION;
    if (has_function)
        return types ? types->count : 1;
    if (!tf_supports(arena, graph, node, &support, &reason))
        return 1;
    if (support.output_count > MOST)
        error_raise(SW_UNSUPPORTED, "%.200s has over %d outputs: name those that you want",
                    node->name, MOST);
    return support.output_count;
}

/* A graph that was not frozen has its savers and its optimizer among the unread nodes. */
static void refuse_variables(const tf_graph *graph)
{
    for (const tf_node *n = graph->nodes.at; n < graph->nodes.at + graph->nodes.count; n++)
        if (tf_is(n, "VarHandleOp") || tf_is(n, "VariableV2") || tf_is(n, "Variable"))
            error_raise(SW_INVALID_ARGUMENT,
                        "it has no value for the variable '%.200s': freeze the graph, or use its "
                        "SavedModel",
                        n->name);
}

/* Unread nodes within a branch are no outputs, and nor are the spare states of a loop. */
static void fetch_unread(tf_serving *s)
{
    mem_arena *arena = s->source->temporary;
    const tf_graph *graph = s->graph;
    bool *is_read = MEM_NEW(arena, bool, graph->nodes.count);
    tf_edges all = {0};

    refuse_variables(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        const tf_node *node = &graph->nodes.at[i];
        for (int k = 0; k < node->input_count + node->control_count; k++)
            is_read[node->in[k].node] |= k < node->input_count || !tf_is(node, "NoOp");
        VEC_PUSH(arena, &all, (tf_edge){i});
    }

    tf_frames frames = tf_find_frames(arena, graph, all);
    for (int i = 0; i < graph->nodes.count; i++) {
        const tf_unit *loop = frames.spots[i].unit;
        bool has_reader = false;
        if (!loop || loop->arms->ways || loop->closers.at[0] != i)
            continue;
        for (int k = 0; k < loop->closers.count; k++)
            has_reader |= is_read[loop->closers.at[k]];
        for (int k = 0; k < loop->closers.count; k++)
            is_read[loop->closers.at[k]] = has_reader;
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        const tf_node *node = &graph->nodes.at[i];
        if (is_read[i] || frames.spots[i].arm || frames.spots[i].opens ||
            tf_is_placeholder(graph, node) || tf_is(node, "Const"))
            continue;
        for (int port = 0, count = output_count(arena, graph, node); port < count; port++)
            tf_fetch(s, port ? mem_format(arena, "%s:%d", node->name, port) : node->name,
                     (tf_edge){i, port});
    }
}

void tf_read_frozen_graph(const import_source *source, import_model *model)
{
    tf_serving s = tf_start_serving(source, model, source->bytes);

    if (source->signature)
        error_raise(SW_INVALID_ARGUMENT, "a frozen graph has no signatures: name its outputs");
    if (!source->outputs.count)
        fetch_unread(&s);
    for (int i = 0; i < source->outputs.count; i++) {
        const char *name = source->outputs.at[i];
        tf_fetch(&s, name, tf_find_tensor(s.graph, (wire_bytes){name, strlen(name)}));
    }
    if (!s.request.fetches.count)
        error_raise(SW_INVALID_ARGUMENT, "the graph computes nothing: it may be cut off");
    tf_feed_placeholders(&s);
    tf_finish_serving(&s);
}
