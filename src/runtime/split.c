#include "runtime/split.h"

#include "passes/rewrite.h"

typedef struct {
    ir_graph *graph;
    const ir_node **copies; /* By id in the whole. */
} half;

/* These cost nothing, so each half has its own. */
static bool is_source(const ir_node *n)
{
    return ops_is(n, OP_INPUT) || ops_is(n, OP_CONST);
}

static bool *find_ancestors(mem_arena *arena, const ir_graph *g, ir_nodes last)
{
    bool *found = MEM_NEW(arena, bool, g->nodes.count);

    for (int i = 0; i < last.count; i++)
        found[last.at[i]->id] = true;
    ir_mark_ancestors(g, found);
    return found;
}

/* A control edge from the other half is kept by the order of the halves. */
static const ir_node *copy_node(const half *h, const ir_node *n)
{
    mem_arena *arena = h->graph->context->scratch;
    const ir_node **in = MEM_NEW(arena, const ir_node *, n->input_count);
    const ir_node **control = MEM_NEW(arena, const ir_node *, n->control_count);
    ir_node draft = *n;

    draft.in = in;
    draft.control = control;
    draft.control_count = 0;
    for (int i = 0; i < n->input_count; i++)
        in[i] = h->copies[n->in[i]->id];
    for (int i = 0; i < n->control_count; i++)
        if (h->copies[n->control[i]->id])
            control[draft.control_count++] = h->copies[n->control[i]->id];
    h->graph->origin = n->origin;
    return h->copies[n->id] = ir_emit(h->graph, &draft);
}

/* With that many of the whole's inputs. */
static half start_half(ir_context *context, const ir_graph *whole, int inputs)
{
    half h = {ir_graph_new(context, false),
              MEM_NEW(context->scratch, const ir_node *, whole->nodes.count)};

    h.graph->shares = whole->shares;
    for (int i = 0; i < inputs; i++) {
        const ir_node *input = copy_node(&h, whole->inputs.at[i]);
        VEC_PUSH(context->scratch, &h.graph->inputs, input);
    }
    return h;
}

static const ir_node *add_input(const half *h, const ir_node *n)
{
    h->graph->origin = n->origin;
    return h->copies[n->id] = ops_input(h->graph, n->dtype, IR_UNKNOWN, NULL, false);
}

/* By id: what the second half reads or gives. */
static const bool *find_late_uses(mem_arena *arena, const ir_graph *whole, const bool *live,
                                  const bool *early)
{
    bool *used = MEM_NEW(arena, bool, whole->nodes.count);

    for (int id = 0; id < whole->nodes.count; id++)
        for (int i = 0; live[id] && !early[id] && i < whole->nodes.at[id]->input_count; i++)
            used[whole->nodes.at[id]->in[i]->id] = true;
    for (int i = 0; i < whole->outputs.count; i++)
        used[whole->outputs.at[i]->id] = true;
    for (int i = 0; i < whole->effects.count; i++)
        used[whole->effects.at[i]->id] |= !early[whole->effects.at[i]->id];
    return used;
}

/* Makes a node of the first half known to the second, if it is not yet. */
static const ir_node *hand_over(const half *first, const half *second, const ir_node *n)
{
    if (second->copies[n->id])
        return second->copies[n->id];
    if (is_source(n))
        return copy_node(second, n);
    VEC_PUSH(first->graph->context->scratch, &first->graph->outputs, first->copies[n->id]);
    return add_input(second, n);
}

void runtime_want_half(mem_arena *arena, const ir_graph *whole, ir_nodes *wanted)
{
    enum { FEWEST_HALVED = 256 };
    const bool *live = pass_live(arena, whole);
    ir_nodes work = {0};

    for (int id = 0; id < whole->nodes.count; id++)
        if (live[id] && !is_source(whole->nodes.at[id]))
            VEC_PUSH(arena, &work, whole->nodes.at[id]);
    for (int i = 0; work.count >= FEWEST_HALVED && i < work.count / 2; i++)
        VEC_PUSH(arena, wanted, work.at[i]);
}

runtime_halves runtime_split(ir_context *context, const ir_graph *whole, ir_nodes wanted,
                             int lasting)
{
    mem_arena *arena = context->scratch;

    for (int i = 0; i < wanted.count; i++) {
        const ir_node *n = wanted.at[i];
        ERROR_ASSERT(n->id < whole->nodes.count && whole->nodes.at[n->id] == n);
        if (is_source(n))
            error_raise(SW_UNSUPPORTED, "%s: its elements cannot serve as sizes", n->origin.name);
    }

    const bool *live = pass_live(arena, whole), *early = find_ancestors(arena, whole, wanted);
    const bool *is_used_late = find_late_uses(arena, whole, live, early);
    half first = start_half(context, whole, whole->inputs.count);
    half second = start_half(context, whole, lasting);
    runtime_halves halves = {first.graph, second.graph};

    for (int i = 0; i < whole->inputs.count; i++) {
        bool is_used = is_used_late[whole->inputs.at[i]->id];
        if (i >= lasting && is_used)
            add_input(&second, whole->inputs.at[i]);
        if (i < lasting || is_used)
            VEC_PUSH(arena, &halves.passed, i);
    }
    for (int id = 0; id < whole->nodes.count; id++) {
        const ir_node *n = whole->nodes.at[id];
        if (!live[id] || ops_is(n, OP_INPUT))
            continue;
        for (int i = 0; !early[id] && i < n->input_count; i++)
            hand_over(&first, &second, n->in[i]);
        copy_node(early[id] ? &first : &second, n);
    }
    for (int i = 0; i < whole->outputs.count; i++) {
        const ir_node *output = hand_over(&first, &second, whole->outputs.at[i]);
        VEC_PUSH(arena, &second.graph->outputs, output);
    }
    for (int i = 0; i < whole->effects.count; i++) {
        int id = whole->effects.at[i]->id;
        const half *h = early[id] ? &first : &second;
        VEC_PUSH(arena, &h->graph->effects, h->copies[id]);
    }
    return halves;
}
