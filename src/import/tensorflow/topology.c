#include "import/tensorflow/topology.h"

#include <string.h>

bool tf_is(const tf_node *node, const char *op)
{
    return !strcmp(node->op, op);
}

static bool is_either_form(const tf_node *node, const char *op)
{
    return !strcmp(node->op + (!strncmp(node->op, "Ref", strlen("Ref")) ? strlen("Ref") : 0), op);
}

bool tf_is_switch(const tf_node *node)
{
    return is_either_form(node, "Switch") || tf_is(node, "_SwitchN");
}

bool tf_is_merge(const tf_node *node)
{
    return is_either_form(node, "Merge");
}

bool tf_is_enter(const tf_node *node)
{
    return is_either_form(node, "Enter");
}

bool tf_is_exit(const tf_node *node)
{
    return is_either_form(node, "Exit");
}

bool tf_is_back_edge(const tf_node *source)
{
    return is_either_form(source, "NextIteration");
}

bool tf_is_loop_merge(const tf_graph *graph, const tf_node *node)
{
    if (!tf_is_merge(node) || node->input_count != 2)
        return false;

    const tf_node *first = &graph->nodes.at[node->in[0].node];
    return tf_is_enter(first) && !tf_int(first, "is_constant", false) &&
           tf_is_back_edge(&graph->nodes.at[node->in[1].node]);
}

/* Depth first, without recursion: chains are thousands of nodes long. */
bool tf_sort_nodes(mem_arena *arena, const tf_graph *graph, tf_ints *order)
{
    enum { NEW, OPEN, DONE };
    int count = graph->nodes.count;
    char *state = MEM_NEW(arena, char, count);
    int *next_input = MEM_NEW(arena, int, count), *stack = MEM_NEW(arena, int, count);

    for (int root = 0; root < count; root++) {
        int depth = 0;
        if (state[root] == NEW)
            stack[depth++] = root;
        while (depth) {
            int node = stack[depth - 1];
            const tf_node *def = &graph->nodes.at[node];
            state[node] = OPEN;
            if (next_input[node] == def->input_count + def->control_count) {
                state[node] = DONE;
                VEC_PUSH(arena, order, node);
                depth--;
                continue;
            }
            int source = def->in[next_input[node]++].node;
            if (state[source] == DONE || tf_is_back_edge(&graph->nodes.at[source]))
                continue;
            if (state[source] == OPEN)
                return false;
            stack[depth++] = source;
        }
    }
    return true;
}

bool *tf_find_needed(mem_arena *arena, const tf_graph *graph, tf_edges roots)
{
    bool *is_needed = MEM_NEW(arena, bool, graph->nodes.count);
    tf_ints stack = {0};

    for (int i = 0; i < roots.count; i++)
        VEC_PUSH(arena, &stack, roots.at[i].node);
    while (stack.count) {
        int index = stack.at[--stack.count];
        const tf_node *node = &graph->nodes.at[index];
        if (is_needed[index])
            continue;
        is_needed[index] = true;
        for (int k = 0; k < node->input_count + node->control_count; k++)
            VEC_PUSH(arena, &stack, node->in[k].node);
    }
    return is_needed;
}
