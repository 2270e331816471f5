/* Inference has already put each composite's lowering into the graph. This keeps only those. */
#include "passes/rewrite.h"
#include "passes/steps.h"

static const ir_node *primitive(const ir_node *n)
{
    while (n->lowered)
        n = n->lowered;
    return n;
}

/* What the outputs and the checks read. Checks stand in order, so control edges have no say. */
static const bool *find_needed(mem_arena *arena, const ir_graph *g)
{
    bool *needed = MEM_NEW(arena, bool, g->nodes.count);

    for (int i = 0; i < g->outputs.count; i++)
        needed[primitive(g->outputs.at[i])->id] = true;
    for (int i = 0; i < g->effects.count; i++)
        if (ops_is(g->effects.at[i], OP_CHECK))
            needed[g->effects.at[i]->id] = true;
    for (int id = g->nodes.count - 1; id >= 0; id--)
        for (int i = 0; needed[id] && i < g->nodes.at[id]->input_count; i++)
            needed[primitive(g->nodes.at[id]->in[i])->id] = true;
    return needed;
}

const ir_graph *pass_lower(const ir_graph *old, const pass_options *options)
{
    mem_arena *arena = old->context->scratch;
    const bool *needed = find_needed(arena, old);
    const ir_node **image = MEM_NEW(arena, const ir_node *, old->nodes.count);
    ir_graph *g = ir_graph_new(old->context, true);
    ir_nodes in = {0};

    for (int id = 0; id < old->nodes.count; id++) {
        ir_node draft = *old->nodes.at[id];

        if (!needed[id] && !ops_is(&draft, OP_INPUT))
            continue;
        in.count = 0;
        for (int i = 0; i < draft.input_count; i++)
            VEC_PUSH(arena, &in, image[primitive(draft.in[i])->id]);
        draft.in = in.at;
        draft.control_count = 0;
        g->origin = draft.origin;
        image[id] = ir_emit(g, &draft);
        if (ops_is(&draft, OP_CHECK))
            VEC_PUSH(arena, &g->effects, image[id]);
    }
    for (int i = 0; i < old->inputs.count; i++)
        VEC_PUSH(arena, &g->inputs, image[old->inputs.at[i]->id]);
    for (int i = 0; i < old->outputs.count; i++)
        VEC_PUSH(arena, &g->outputs, image[primitive(old->outputs.at[i])->id]);
    return g;
}
