#include "passes/rewrite.h"

bool *pass_live(mem_arena *arena, const ir_graph *g)
{
    bool *live = MEM_NEW(arena, bool, g->nodes.count);

    for (int i = 0; i < g->outputs.count; i++)
        live[g->outputs.at[i]->id] = true;
    for (int i = 0; i < g->effects.count; i++)
        live[g->effects.at[i]->id] = true;
    ir_mark_ancestors(g, live);
    return live;
}

ir_graph *pass_rewrite(const ir_graph *old, pass_rule *rule, void *state)
{
    mem_arena *arena = old->context->scratch;
    ir_graph *g = ir_graph_new(old->context, old->has_shapes);
    const bool *live = pass_live(arena, old);
    const ir_node **mapped = MEM_NEW(arena, const ir_node *, old->nodes.count);
    ir_nodes edges = {0};

    g->shares = old->shares;
    for (int i = 0; i < old->inputs.count; i++) {
        const ir_node *input = old->inputs.at[i];
        g->origin = input->origin;
        mapped[input->id] = ir_emit(g, input);
        VEC_PUSH(arena, &g->inputs, mapped[input->id]);
    }
    for (int id = 0; id < old->nodes.count; id++) {
        const ir_node *n = old->nodes.at[id];
        if (!live[id] || mapped[id])
            continue;

        ir_node draft = *n;
        edges.count = 0;
        for (int i = 0; i < n->input_count; i++)
            VEC_PUSH(arena, &edges, mapped[n->in[i]->id]);
        for (int i = 0; i < n->control_count; i++)
            VEC_PUSH(arena, &edges, mapped[n->control[i]->id]);
        draft.in = edges.at;
        draft.control = n->control_count ? edges.at + n->input_count : NULL;
        g->origin = n->origin;
        mapped[id] = rule ? rule(g, &draft, n, state) : NULL;
        if (!mapped[id])
            mapped[id] = ir_emit(g, &draft);
    }
    for (int i = 0; i < old->outputs.count; i++)
        VEC_PUSH(arena, &g->outputs, mapped[old->outputs.at[i]->id]);

    bool *listed = MEM_NEW(arena, bool, g->nodes.count);
    for (int i = 0; i < g->effects.count; i++)
        listed[g->effects.at[i]->id] = true;
    for (int i = 0; i < old->effects.count; i++) {
        const ir_node *effect = mapped[old->effects.at[i]->id];
        if (!listed[effect->id] &&
            (ops_is(effect, OP_CHECK) || !ops_is(old->effects.at[i], OP_CHECK)))
            VEC_PUSH(arena, &g->effects, effect);
        listed[effect->id] = true;
    }
    return g;
}
