/* The order of a graph's nodes. ONNX asks that each follow those that it reads, but tools that edit
 * a model, as for float16, often put their new nodes at the end. */
#include "import/onnx/proto.h"

#include <string.h>

typedef struct {
    const onnx_node *node;
    onnx_names reads;
    int next; /* Of those. */
    bool is_reached;
} visit;

typedef struct {
    mem_arena *arena;
    onnx_graph *graph;
    map givers;  /* From a name to its visit. */
    visit given; /* Stands for what gives inputs, initializers and outer names. */
} sorter;

onnx_names onnx_reads(mem_arena *arena, const onnx_node *node)
{
    onnx_names reads = {node->inputs.at, node->inputs.count, node->inputs.count};

    for (int a = 0; a < node->attrs.count; a++) {
        const onnx_graph *graph = node->attrs.at[a].graph;
        for (int i = 0; graph && i < graph->outer_names.count; i++)
            VEC_PUSH(arena, &reads, graph->outer_names.at[i]);
    }
    return reads;
}

/* Returns whether it is the first to give the name. */
static bool give(sorter *s, const char *name, visit *giver)
{
    void **slot = map_slot(&s->givers, name, strlen(name));

    if (*slot)
        return false;
    *slot = giver;
    return true;
}

static visit *giver_of(sorter *s, const char *name)
{
    if (give(s, name, &s->given))
        VEC_PUSH(s->arena, &s->graph->outer_names, name);
    return map_get(&s->givers, name, strlen(name));
}

static visit *list_givers(sorter *s)
{
    const onnx_graph *graph = s->graph;
    visit *visits = MEM_NEW(s->arena, visit, graph->nodes.count);

    give(s, "", &s->given);
    for (int i = 0; i < graph->inputs.count; i++)
        give(s, graph->inputs.at[i].name, &s->given);
    for (int i = 0; i < graph->initializers.count; i++)
        give(s, graph->initializers.at[i].name, &s->given);
    for (int i = 0; i < graph->nodes.count; i++) {
        const onnx_node *node = &graph->nodes.at[i];
        visits[i] = (visit){node, onnx_reads(s->arena, node)};
        for (int k = 0; k < node->outputs.count; k++)
            give(s, node->outputs.at[k], &visits[i]);
    }
    return visits;
}

void onnx_sort_nodes(mem_arena *arena, onnx_graph *graph)
{
    sorter s = {arena, graph, {arena}, {.is_reached = true}};
    visit *visits = list_givers(&s), **path = MEM_NEW(arena, visit *, graph->nodes.count + 1);
    onnx_node *sorted = MEM_NEW(arena, onnx_node, graph->nodes.count);

    for (int i = 0, count = 0; i < graph->nodes.count; i++) {
        int depth = !visits[i].is_reached;
        path[0] = &visits[i];
        while (depth) {
            visit *v = path[depth - 1];
            v->is_reached = true;
            if (v->next == v->reads.count) {
                sorted[count++] = *v->node;
                depth--;
            } else {
                path[depth] = giver_of(&s, v->reads.at[v->next++]);
                depth += !path[depth]->is_reached;
            }
        }
    }
    for (int i = 0; i < graph->outputs.count; i++)
        giver_of(&s, graph->outputs.at[i].name);
    graph->nodes.at = sorted;
    graph->nodes.capacity = graph->nodes.count;
}
