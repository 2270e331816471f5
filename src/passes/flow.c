/* Simplifies loops and branches: what is unused goes, constants move in, what only passes through
 * moves out, and a branch that is certain, or only asserts, becomes part of the graph around it. */
#include "passes/flow.h"

#include "passes/steps.h"

/* Each round takes what one loop no longer needs from the loops before it. */
enum { MOST_ROUNDS = 8 };

typedef struct {
    mem_arena *arena;
    bool *changed;
    bool **used;       /* By the id of a loop or a branch: which results are read. */
    ir_nodes *results; /* And what stands for them. */
} simplifier;

static const ir_graph *simplify(const ir_graph *old, bool *changed);

ir_nodes pass_inline(ir_graph *g, const ir_graph *from, const ir_node **image)
{
    mem_arena *arena = g->context->scratch;
    const bool *live = pass_live(arena, from);
    ir_nodes in = {0}, outputs = {0};

    for (int id = 0; id < from->nodes.count; id++) {
        ir_node draft = *from->nodes.at[id];
        if (!live[id] || image[id])
            continue;
        in.count = 0;
        for (int i = 0; i < draft.input_count; i++)
            VEC_PUSH(arena, &in, image[draft.in[i]->id]);
        for (int i = 0; i < draft.control_count; i++)
            VEC_PUSH(arena, &g->effects, image[draft.control[i]->id]);
        draft.in = in.at;
        draft.control_count = 0;
        g->origin = draft.origin;
        image[id] = ir_emit(g, &draft);
    }
    for (int i = 0; i < from->effects.count; i++)
        VEC_PUSH(arena, &g->effects, image[from->effects.at[i]->id]);
    for (int i = 0; i < from->outputs.count; i++)
        VEC_PUSH(arena, &outputs, image[from->outputs.at[i]->id]);
    return outputs;
}

ir_graph *pass_graph_like(const ir_graph *like, const ir_node ***image)
{
    ir_graph *g = ir_graph_new(like->context, false);

    *image = MEM_NEW(like->context->scratch, const ir_node *, like->nodes.count);
    for (int i = 0; i < like->inputs.count; i++) {
        const ir_node *input = like->inputs.at[i];
        g->origin = input->origin;
        (*image)[input->id] = ops_input(g, input->dtype, IR_UNKNOWN, NULL, false);
    }
    return g;
}

const ir_node *pass_result(ir_graph *g, const ir_node *n, int index)
{
    g->origin = n->origin;
    return ops_emit(g, OP_RESULT, 1, &n, 1, &IR_INT("index", index));
}

bool pass_has_flow(const ir_graph *g)
{
    for (int id = 0; id < g->nodes.count; id++)
        if (pass_has_branches(g->nodes.at[id]))
            return true;
    return false;
}

typedef struct {
    pass_loop_rule *rule;
    const ir_node ***results; /* By the id of a loop. */
} loop_rewriter;

static const ir_node *offer_loop(ir_graph *g, const ir_node *draft, const ir_node *old, void *state)
{
    mem_arena *arena = g->context->scratch;
    const loop_rewriter *r = state;
    ir_node n = *draft;

    if (ops_is(old, OP_RESULT) && r->results[old->in[0]->id])
        return r->results[old->in[0]->id][ir_int(old, "index", 0)];
    if (!pass_has_branches(old))
        return NULL;

    ir_attr *graphs = mem_copy(arena, n.attrs, (size_t)n.attr_count * sizeof *graphs);
    for (int i = 0; i < n.attr_count; i++)
        graphs[i].graph = pass_rewrite_loops(graphs[i].graph, r->rule);
    n.attrs = graphs;
    if (!ops_is(old, OP_WHILE) || n.control_count)
        return ir_emit(g, &n);
    r->results[old->id] = MEM_NEW(arena, const ir_node *, n.input_count);
    return r->rule(g, &n, r->results[old->id]);
}

const ir_graph *pass_rewrite_loops(const ir_graph *g, pass_loop_rule *rule)
{
    if (!pass_has_flow(g))
        return g;

    loop_rewriter r = {rule, MEM_NEW(g->context->scratch, const ir_node **, g->nodes.count)};
    return pass_rewrite(g, offer_loop, &r);
}

/* The same nodes, with fewer outputs. */
static ir_graph with_outputs(mem_arena *arena, const ir_graph *g, const bool *kept)
{
    ir_graph part = *g;

    part.outputs = (ir_nodes){0};
    for (int i = 0; i < g->outputs.count; i++)
        if (kept[i])
            VEC_PUSH(arena, &part.outputs, g->outputs.at[i]);
    return part;
}

/* Marks the inputs that those outputs and the effects need. Returns whether any was new. */
static bool find_needed(mem_arena *arena, const ir_graph *g, const bool *outputs, bool *inputs)
{
    ir_graph part = with_outputs(arena, g, outputs);
    const bool *live = pass_live(arena, &part);
    bool found = false;

    for (int i = 0; i < g->inputs.count; i++) {
        found |= live[g->inputs.at[i]->id] && !inputs[i];
        inputs[i] |= live[g->inputs.at[i]->id];
    }
    return found;
}

/* The graph with just those inputs and outputs. An input that goes is unused or a constant. */
static const ir_graph *narrow(const ir_graph *old, const ir_node *n, const bool *inputs,
                              const bool *outputs)
{
    mem_arena *arena = old->context->scratch;
    ir_graph *g = ir_graph_new(old->context, false), part = with_outputs(arena, old, outputs);
    const ir_node **image = MEM_NEW(arena, const ir_node *, old->nodes.count);

    g->shares = true;
    for (int i = 0; i < n->input_count; i++) {
        g->origin = n->in[i]->origin;
        if (inputs[i])
            image[old->inputs.at[i]->id] = ops_input(g, n->in[i]->dtype, IR_UNKNOWN, NULL, false);
        else if (ops_is(n->in[i], OP_CONST))
            image[old->inputs.at[i]->id] = ir_emit(g, n->in[i]);
    }
    g->outputs = pass_inline(g, &part, image);
    return g;
}

/* Emits n with just those inputs and outputs, and enters the results that it still has. */
static const ir_node *emit_narrowed(const simplifier *s, ir_graph *g, ir_node n, const bool *inputs,
                                    const bool *outputs, ir_nodes *results)
{
    ir_attr *graphs = mem_copy(s->arena, n.attrs, (size_t)n.attr_count * sizeof *graphs);
    ir_nodes in = {0};

    for (int i = 0; i < n.attr_count; i++)
        graphs[i].graph = narrow(graphs[i].graph, &n, inputs, outputs);
    for (int i = 0; i < n.input_count; i++)
        if (inputs[i])
            VEC_PUSH(s->arena, &in, n.in[i]);
    *s->changed |= in.count < n.input_count || graphs->graph->outputs.count < results->count;

    const ir_node *made = ops_emit(g, ops_id_of(&n), in.count, in.at, n.attr_count, graphs);
    for (int i = 0, place = 0; i < results->count; place += outputs[i++])
        if (outputs[i] && !results->at[i])
            results->at[i] = pass_result(g, made, place);
    return made;
}

static const ir_node *simplify_loop(const simplifier *s, ir_graph *g, const ir_node *n, bool *kept,
                                    ir_nodes *results)
{
    const ir_graph *body = pass_body(n);

    for (int i = 1; i < n->input_count; i++) {
        if (body->outputs.at[i] != body->inputs.at[i])
            continue;
        *s->changed |= kept[i];
        results->at[i] = n->in[i];
        kept[i] = false;
    }
    kept[0] = true;
    while (find_needed(s->arena, body, kept, kept))
        continue;
    for (int i = 1; i < n->input_count; i++)
        kept[i] &= !results->at[i] || !ops_is(n->in[i], OP_CONST);
    return emit_narrowed(s, g, *n, kept, kept, results);
}

/* The branch that a constant chooses, or NULL. */
static const ir_graph *certain_branch(const ir_node *n)
{
    const ir_tensor *choice =
        ops_is(n->in[0], OP_CONST) ? ir_need_attr(n->in[0], "value", IR_ATTR_TENSOR)->tensor : NULL;

    if (!choice || choice->rank > 0 || ir_is_float(choice->dtype))
        return NULL;

    int64_t value = ir_load_integer(choice->dtype, choice->data, 0);
    if (ops_is(n, OP_IF))
        return n->attrs[!value].graph;
    return n->attrs[value < 0 || value >= n->attr_count ? n->attr_count - 1 : value].graph;
}

static const ir_node **image_of_inputs(mem_arena *arena, const ir_graph *branch, const ir_node *n)
{
    const ir_node **image = MEM_NEW(arena, const ir_node *, branch->nodes.count);

    for (int i = 0; i < n->input_count; i++)
        image[branch->inputs.at[i]->id] = n->in[i];
    return image;
}

/* The operand that every branch returns as that result, or NULL. */
static const ir_node *common_result(const ir_node *n, int index)
{
    const ir_node *common = NULL;

    for (int b = 0; b < n->attr_count; b++) {
        const ir_node *output = n->attrs[b].graph->outputs.at[index];
        const ir_node *own = ops_is(output, OP_INPUT) ? n->in[ir_int(output, "index", 0)] : NULL;
        if (!own || (common && own != common))
            return NULL;
        common = own;
    }
    return common;
}

static bool only_asserts(const ir_graph *branch)
{
    for (int i = 0; i < branch->effects.count; i++) {
        const ir_node *effect = branch->effects.at[i];
        if (!ops_is(effect, OP_ASSERT))
            return false;
        for (int k = 0; k < effect->input_count; k++)
            if (!ops_is(effect->in[k], OP_INPUT) && !ops_is(effect->in[k], OP_CONST))
                return false;
    }
    return true;
}

/* Each assertion holds anyway if its branch is not taken. */
static void inline_asserts(const simplifier *s, ir_graph *g, const ir_node *n, int side)
{
    const ir_graph *branch = n->attrs[side].graph;
    const ir_node **image = image_of_inputs(s->arena, branch, n);

    for (int i = 0; i < branch->effects.count; i++) {
        ir_node draft = *branch->effects.at[i];
        const ir_node **in = MEM_NEW(s->arena, const ir_node *, draft.input_count);
        g->origin = draft.origin;
        for (int k = 0; k < draft.input_count; k++)
            in[k] =
                ops_is(draft.in[k], OP_CONST) ? ir_emit(g, draft.in[k]) : image[draft.in[k]->id];

        const ir_node *either[] = {ops_unary(g, OP_TRUTH, n->in[0]), in[0]};
        if (side == 0)
            either[0] = ops_unary(g, OP_NOT, either[0]);
        in[0] = ops_emit(g, OP_BINARY, 2, either, 1, &IR_STRING("op", "or"));
        draft.in = in;

        const ir_node *assertion = ir_emit(g, &draft);
        VEC_PUSH(s->arena, &g->effects, assertion);
    }
}

static const ir_node *simplify_branches(const simplifier *s, ir_graph *g, const ir_node *n,
                                        bool *kept, ir_nodes *results)
{
    const ir_graph *certain = certain_branch(n);
    bool *inputs = MEM_NEW(s->arena, bool, n->input_count), has_results = false;

    if (certain) {
        *results = pass_inline(g, certain, image_of_inputs(s->arena, certain, n));
        *s->changed = true;
        return ops_emit(g, OP_NO_OP, 0, NULL, 0, NULL);
    }
    for (int i = 0; i < results->count; i++) {
        results->at[i] = common_result(n, i);
        kept[i] &= !results->at[i];
        has_results |= kept[i];
    }
    if (!has_results && ops_is(n, OP_IF) && only_asserts(n->attrs[0].graph) &&
        only_asserts(n->attrs[1].graph)) {
        inline_asserts(s, g, n, 0);
        inline_asserts(s, g, n, 1);
        return ops_emit(g, OP_NO_OP, 0, NULL, 0, NULL);
    }
    for (int b = 0; b < n->attr_count; b++)
        find_needed(s->arena, n->attrs[b].graph, kept, inputs);
    for (int i = 0; i < n->input_count; i++)
        inputs[i] = i == 0 || (inputs[i] && !ops_is(n->in[i], OP_CONST));
    return emit_narrowed(s, g, *n, inputs, kept, results);
}

static const ir_node *simplify_flow(const simplifier *s, ir_graph *g, ir_node n, int id)
{
    ir_attr *graphs = mem_copy(s->arena, n.attrs, (size_t)n.attr_count * sizeof *graphs);
    int count = pass_body(&n)->outputs.count;
    ir_nodes *results = &s->results[id];

    for (int i = 0; i < n.attr_count; i++)
        graphs[i].graph = simplify(graphs[i].graph, s->changed);
    n.attrs = graphs;
    *results = (ir_nodes){MEM_NEW(s->arena, const ir_node *, count), count, count};
    if (ops_is(&n, OP_WHILE))
        return simplify_loop(s, g, &n, s->used[id], results);
    return simplify_branches(s, g, &n, s->used[id], results);
}

/* The gradient of a read is a list with one element, and adding it should cost just that. */
static const ir_node *add_one_element(ir_graph *g, const ir_node *n)
{
    for (int i = 1; i >= 0; i--) {
        const ir_node *set = n->in[i];
        if (ops_is(set, OP_LIST_SET) && !set->attr_count && ops_is(set->in[0], OP_LIST_RESERVE)) {
            const ir_node *in[] = {n->in[!i], set->in[1], set->in[2], set->in[0]->in[1]};
            return ops_emit(g, OP_LIST_ADD_AT, 4, in, 0, NULL);
        }
    }
    return NULL;
}

/* A control edge becomes an effect, since nodes keep their order anyway. */
static const ir_node *visit(ir_graph *g, const ir_node *draft, const ir_node *old, void *state)
{
    const simplifier *s = state;
    ir_node n = *draft;

    for (int i = 0; i < n.control_count; i++)
        VEC_PUSH(s->arena, &g->effects, n.control[i]);
    n.control_count = 0;
    if (ops_is(&n, OP_IDENTITY))
        return n.in[0];
    if (ops_is(&n, OP_RESULT))
        return s->results[old->in[0]->id].at[ir_int(&n, "index", 0)];
    if (pass_has_branches(&n))
        return simplify_flow(s, g, n, old->id);

    const ir_node *simpler = ops_is(&n, OP_LIST_ADD) ? add_one_element(g, &n) : NULL;
    return simpler ? simpler : ir_emit(g, &n);
}

/* An effect on a result is one on its node, and some nodes cannot fail. */
static void tidy_effects(ir_graph *g)
{
    bool *listed = MEM_NEW(g->context->scratch, bool, g->nodes.count);
    int count = 0;

    for (int i = 0; i < g->effects.count; i++) {
        const ir_node *n = g->effects.at[i];
        n = ops_is(n, OP_RESULT) ? n->in[0] : n;
        if (!listed[n->id] && !ops_is(n, OP_INPUT) && !ops_is(n, OP_CONST) && !ops_is(n, OP_NO_OP))
            g->effects.at[count++] = n;
        listed[n->id] = true;
    }
    g->effects.count = count;
}

static const ir_graph *simplify(const ir_graph *old, bool *changed)
{
    mem_arena *arena = old->context->scratch;
    simplifier s = {arena, changed, MEM_NEW(arena, bool *, old->nodes.count),
                    MEM_NEW(arena, ir_nodes, old->nodes.count)};
    const bool *live = pass_live(arena, old);

    for (int id = 0; id < old->nodes.count; id++) {
        const ir_node *n = old->nodes.at[id];
        if (pass_has_branches(n))
            s.used[id] = MEM_NEW(arena, bool, pass_body(n)->outputs.count);
        if (live[id] && ops_is(n, OP_RESULT))
            s.used[n->in[0]->id][ir_int(n, "index", 0)] = true;
    }

    ir_graph *g = pass_rewrite(old, visit, &s);
    tidy_effects(g);
    return g;
}

const ir_graph *pass_flow(const ir_graph *g, const pass_options *options)
{
    bool changed = true;

    /* The first round may leave results that only effects on them had kept. */
    for (int round = 0; round < MOST_ROUNDS && (changed || round == 1) && pass_has_flow(g);
         round++) {
        changed = false;
        g = simplify(g, &changed);
    }
    return g;
}
