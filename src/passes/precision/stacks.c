/* Keeps narrow the activations that a loop pushes on stacks for its gradient. A stack is every list
 * value that its states, pushes and pops connect, in whatever graphs they lie. */
#include "passes/flow.h"
#include "passes/precision/precision.h"

typedef struct stack {
    struct stack *joined; /* Another that stands for it, or NULL. */
    bool stays_wide;
} stack;

typedef struct {
    mem_arena *arena;
    const pass_options *options;
    map stacks; /* By node. */
} survey;

/* Of a tensor. */
typedef struct {
    bool is_activation; /* It depends on a white op of the same graph. */
    bool is_held;       /* A state or a list of another kind has it too, so a copy saves nothing. */
    bool is_needed_wide;
    bool is_compared; /* See activations.c. */
} facts;

static stack *stack_of(survey *s, const ir_node *list)
{
    void **slot = map_slot(&s->stacks, (const void *)&list, sizeof(void *));

    if (!*slot)
        *slot = MEM_NEW(s->arena, stack, 1);

    stack *own = *slot;
    while (own->joined)
        own = own->joined;
    return own;
}

static void join(survey *s, const ir_node *a, const ir_node *b)
{
    if (a->dtype != IR_LIST)
        return;

    stack *first = stack_of(s, a), *second = stack_of(s, b);
    if (first != second) {
        first->stays_wide |= second->stays_wide;
        second->joined = first;
    }
}

static precision_list list_of(const survey *s, const ir_node *n)
{
    return precision_list_of(s->options, n->origin);
}

/* Any node that holds a graph may compare inside it, except those that only multiply. */
static bool may_compare(const ir_node *n)
{
    return n->dtype == IR_BOOL || ops_is(n, OP_MAX_POOL_GRAD) || pass_has_branches(n);
}

static const facts *find_facts(const survey *s, const ir_graph *g)
{
    facts *of = MEM_NEW(s->arena, facts, g->nodes.count);

    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        of[id].is_activation = list_of(s, n) == PRECISION_WHITE;
        for (int i = 0; i < n->input_count; i++)
            of[id].is_activation |= n->dtype == IR_F32 && of[n->in[i]->id].is_activation;
    }
    for (int i = 0; i < g->outputs.count; i++)
        of[g->outputs.at[i]->id].is_held = true;
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = g->nodes.at[id];
        precision_list list = list_of(s, n);
        for (int i = 0; i < n->input_count; i++) {
            facts *in = &of[n->in[i]->id];
            in->is_held |= ops_has(n, OP_HOST) && !ops_is(n, OP_LIST_PUSH);
            in->is_needed_wide |= list >= PRECISION_BLACK;
            in->is_compared |= may_compare(n) || (of[id].is_compared && list != PRECISION_WHITE);
        }
    }
    return of;
}

/* Whether the node, which makes or reads a list, allows that to be a narrow stack. */
static bool allows(const survey *s, const ir_node *n, const facts *of)
{
    const facts *own = &of[n->id];

    switch (ops_id_of(n)) {
    case OP_LIST_PUSH:
        return of[n->in[1]->id].is_activation && !of[n->in[1]->id].is_held &&
               n->in[1]->dtype == IR_F32 && list_of(s, n->in[1]) < PRECISION_BLACK;
    case OP_LIST_LAST:
        return n->dtype == IR_F32 && n->origin.marks & IR_BACKWARD && !own->is_held &&
               !own->is_needed_wide && !own->is_compared;
    case OP_LIST_DROP:
    case OP_LIST_LENGTH:
    case OP_INPUT:
    case OP_RESULT: return true;
    default: return pass_has_branches(n);
    }
}

/* Several stacks may start from one empty list, which therefore does not connect them. */
static bool starts_stack(const ir_node *operand)
{
    return ops_is(operand, OP_LIST_NEW) &&
           ir_need_attr(operand, "element", IR_ATTR_DTYPE)->dtype == IR_F32;
}

static const ir_node *state_of(const ir_node *n, int i)
{
    return starts_stack(n->in[i]) ? pass_body(n)->inputs.at[i] : n->in[i];
}

static void survey_graph(survey *s, const ir_graph *g);

static void survey_branches(survey *s, const ir_node *n)
{
    for (int a = 0; a < n->attr_count; a++) {
        const ir_graph *inner = n->attrs[a].graph;
        survey_graph(s, inner);
        for (int i = 0; i < n->input_count; i++)
            join(s, state_of(n, i), inner->inputs.at[i]);
        for (int i = 0; i < inner->outputs.count; i++)
            join(s, inner->outputs.at[i],
                 ops_is(n, OP_WHILE) ? state_of(n, i) : pass_body(n)->outputs.at[i]);
    }
}

static void survey_graph(survey *s, const ir_graph *g)
{
    const facts *of = find_facts(s, g);
    const bool *live = pass_live(s->arena, g);

    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        if (!live[id])
            continue;
        if (pass_has_branches(n))
            survey_branches(s, n);
        else if (ops_is(n, OP_RESULT))
            join(s, n, pass_body(n->in[0])->outputs.at[ir_int(n, "index", 0)]);
        else if (ops_is(n, OP_LIST_PUSH) || ops_is(n, OP_LIST_DROP))
            join(s, n, n->in[0]);
        for (int i = -1; !allows(s, n, of) && i < n->input_count; i++) {
            const ir_node *list = i < 0 ? n : n->in[i];
            if (list->dtype == IR_LIST)
                stack_of(s, list)->stays_wide = true;
        }
    }
}

static pass_rule narrow;

static const ir_node *narrow_branches(ir_graph *g, ir_node n, const ir_node *old, survey *s)
{
    ir_attr *graphs = mem_copy(s->arena, n.attrs, (size_t)n.attr_count * sizeof *graphs);
    const ir_node **in = MEM_NEW(s->arena, const ir_node *, n.input_count);

    for (int i = 0; i < n.attr_count; i++)
        graphs[i].graph = pass_rewrite(graphs[i].graph, narrow, s);
    for (int i = 0; i < n.input_count; i++) {
        in[i] = n.in[i];
        if (starts_stack(in[i]) && !stack_of(s, state_of(old, i))->stays_wide)
            in[i] = ops_emit(g, OP_LIST_NEW, 2, in[i]->in, 1, &IR_DTYPE("element", IR_BF16));
    }
    n.attrs = graphs;
    n.in = in;
    return ir_emit(g, &n);
}

static const ir_node *narrow(ir_graph *g, const ir_node *draft, const ir_node *old, void *state)
{
    survey *s = state;
    ir_node n = *draft;

    if (pass_has_branches(old))
        return narrow_branches(g, n, old, s);
    if (ops_is(old, OP_LIST_PUSH) && !stack_of(s, old)->stays_wide) {
        const ir_node *in[] = {n.in[0], ops_cast(g, n.in[1], IR_BF16)};
        return ops_emit(g, OP_LIST_PUSH, 2, in, 0, NULL);
    }
    if (ops_is(old, OP_LIST_LAST) && !stack_of(s, old->in[0])->stays_wide)
        return ops_cast(g, ops_emit(g, OP_LIST_LAST, 2, n.in, 1, &IR_DTYPE("dtype", IR_BF16)),
                        IR_F32);
    return NULL;
}

const ir_graph *pass_narrow_stacks(const ir_graph *g, const pass_options *options)
{
    survey s = {g->context->scratch, options, {.arena = g->context->scratch}};

    if (options->precision != PASS_MIXED_BFLOAT16 || options->check_overflow || !pass_has_flow(g))
        return g;
    survey_graph(&s, g);
    return pass_rewrite(g, narrow, &s);
}
