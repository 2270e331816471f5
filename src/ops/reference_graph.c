/* The meaning of a whole graph. */
#include "ops/complaint.h"
#include "ops/reference.h"

/* The results of a node that reads tensors: none for a check, several for a group. */
static const ir_tensor *evaluate(mem_arena *arena, const ir_node *n, const ir_tensor *const *values,
                                 const int64_t *symbols)
{
    ir_tensor *in = MEM_NEW(arena, ir_tensor, n->input_count), *out = NULL;

    for (int i = 0; i < n->input_count; i++)
        in[i] = *values[n->in[i]->id];
    if (ops_is(n, OP_CHECK)) {
        ops_run_check(arena, n, in);
    } else if (ops_is(n, OP_FUSED)) {
        const ir_graph *body = ir_need_attr(n, "body", IR_ATTR_GRAPH)->graph;
        out = MEM_NEW(arena, ir_tensor, body->outputs.count);
        ops_reference_run(arena, body, in, symbols, out);
    } else {
        out = MEM_NEW(arena, ir_tensor, 1);
        *out = ops_reference_node(arena, n, in, symbols);
    }
    return out;
}

/* By node id: whether an output or an effect depends on the node. */
static bool *find_needed(mem_arena *arena, const ir_graph *g)
{
    bool *needed = MEM_NEW(arena, bool, g->nodes.count);

    for (int i = 0; i < g->outputs.count; i++)
        needed[g->outputs.at[i]->id] = true;
    for (int i = 0; i < g->effects.count; i++)
        needed[g->effects.at[i]->id] = true;
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = g->nodes.at[id];
        if (!needed[id])
            continue;
        if (n->lowered)
            needed[n->lowered->id] = true;
        for (int i = 0; i < n->input_count && !n->op->lower; i++)
            needed[n->in[i]->id] = true;
        for (int i = 0; i < n->control_count; i++)
            needed[n->control[i]->id] = true;
    }
    return needed;
}

void ops_reference_run(mem_arena *arena, const ir_graph *g, const ir_tensor *inputs,
                       const int64_t *symbols, ir_tensor *outputs)
{
    const bool *needed = find_needed(arena, g);
    const ir_tensor **values = MEM_NEW(arena, const ir_tensor *, g->nodes.count);

    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        if (!needed[id])
            continue;

        if (n->op->lower) {
            values[id] = n->lowered ? values[n->lowered->id] : NULL;
        } else if (ops_is(n, OP_INPUT)) {
            values[id] = &inputs[ir_int(n, "index", 0)];
        } else if (ops_is(n, OP_CONST)) {
            values[id] = ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor;
        } else if (ops_is(n, OP_RESULT)) {
            values[id] = values[n->in[0]->id] + ir_int(n, "index", 0);
        } else {
            values[id] = evaluate(arena, n, values, symbols);
        }
    }
    for (int i = 0; i < g->outputs.count; i++)
        outputs[i] = *values[g->outputs.at[i]->id];
}
