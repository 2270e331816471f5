/* Moves elementwise work into the branches that only gather from its result. There it fuses with
 * the gather, and costs the rows that are taken. Keras's sparse optimizers hand a branch the square
 * root of a whole accumulator. */
#include "passes/flow.h"

#include "passes/steps.h"

enum { LONGEST_CHAIN = 8 };

/* These never fail, and keep the shape of their one operand that is not a scalar. */
static bool maps_floats(const ir_node *n)
{
    bool maps = ops_has(n, OP_MAP) || ops_is(n, OP_BINARY) || ops_is(n, OP_SQUARE) ||
                ops_is(n, OP_RECIPROCAL);

    return maps && ir_is_float(n->dtype) && !n->control_count;
}

static bool is_number(const ir_node *n)
{
    while (ops_is(n, OP_CAST) && !n->control_count)
        n = n->in[0];
    return ops_is(n, OP_CONST) && !n->control_count &&
           ir_need_attr(n, "value", IR_ATTR_TENSOR)->tensor->rank == 0;
}

/* The one operand of an elementwise node that is not a constant number, or NULL. */
static const ir_node *mapped_operand(const ir_node *n)
{
    const ir_node *operand = NULL;

    for (int i = 0; maps_floats(n) && i < n->input_count; i++) {
        if (is_number(n->in[i]))
            continue;
        if (operand)
            return NULL;
        operand = n->in[i];
    }
    return operand;
}

static const ir_node *start_of_chain(const ir_node *n)
{
    for (int length = 0; length < LONGEST_CHAIN && mapped_operand(n); length++)
        n = mapped_operand(n);
    return n;
}

static bool only_gathers(const ir_graph *branch, int input)
{
    const ir_node *table = branch->inputs.at[input];

    for (int i = 0; i < branch->outputs.count; i++)
        if (branch->outputs.at[i] == table)
            return false;
    for (int id = table->id; id < branch->nodes.count; id++) {
        const ir_node *n = branch->nodes.at[id];
        bool takes = ops_is(n, OP_TAKE) || ops_is(n, OP_TAKE_ND) || ops_is(n, OP_SHAPE_OF);
        for (int i = takes; i < n->input_count; i++)
            if (n->in[i] == table)
                return false;
    }
    return true;
}

/* n again in g, with `input` in place of `start`. */
static const ir_node *repeat_chain(ir_graph *g, const ir_node *n, const ir_node *start,
                                   const ir_node *input)
{
    if (n == start)
        return input;

    const ir_node **in = MEM_NEW(g->context->scratch, const ir_node *, n->input_count);
    ir_node draft = *n;
    for (int i = 0; i < n->input_count; i++)
        in[i] = repeat_chain(g, n->in[i], start, input);
    draft.in = in;
    g->origin = n->origin;
    return ir_emit(g, &draft);
}

/* The branch of n, taking `starts` as its inputs. */
static const ir_graph *with_chains(const ir_graph *old, const ir_node *n,
                                   const ir_node *const *starts)
{
    ir_graph *g = ir_graph_new(old->context, false);
    const ir_node **image = MEM_NEW(old->context->scratch, const ir_node *, old->nodes.count);

    g->shares = old->shares;
    for (int i = 0; i < n->input_count; i++) {
        g->origin = starts[i]->origin;
        ops_input(g, starts[i]->dtype, IR_UNKNOWN, NULL, false);
    }
    for (int i = 0; i < n->input_count; i++)
        image[old->inputs.at[i]->id] = repeat_chain(g, n->in[i], starts[i], g->inputs.at[i]);
    g->outputs = pass_inline(g, old, image);
    return g;
}

static const ir_node *sink(ir_graph *g, const ir_node *draft, const ir_node *old, void *options)
{
    if (!pass_has_branches(draft))
        return NULL;

    mem_arena *arena = g->context->scratch;
    ir_attr *graphs = mem_copy(arena, draft->attrs, (size_t)draft->attr_count * sizeof *graphs);
    const ir_node **starts = MEM_NEW(arena, const ir_node *, draft->input_count);
    ir_node changed = *draft;
    bool any_moves = false;

    for (int i = 0; i < draft->input_count; i++) {
        bool moves = i > 0 && !ops_is(draft, OP_WHILE) && mapped_operand(draft->in[i]);
        for (int b = 0; moves && b < draft->attr_count; b++)
            moves = only_gathers(graphs[b].graph, i);
        starts[i] = moves ? start_of_chain(draft->in[i]) : draft->in[i];
        any_moves |= moves;
    }
    for (int b = 0; b < draft->attr_count; b++) {
        const ir_graph *graph = graphs[b].graph;
        graphs[b].graph = pass_sink(any_moves ? with_chains(graph, draft, starts) : graph, options);
    }
    changed.in = starts;
    changed.attrs = graphs;
    return ir_emit(g, &changed);
}

const ir_graph *pass_sink(const ir_graph *g, const pass_options *options)
{
    return pass_has_flow(g) ? pass_rewrite(g, sink, (void *)options) : g;
}
