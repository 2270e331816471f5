#include "passes/simplify.h"

#include "passes/rewrite.h"
#include "passes/term.h"

/* Rewrites within rewrites stop here, so that even rules that undid each other would end. */
enum { DEEPEST = 64 };

typedef struct {
    const pass_identity *identity;
    const pass_term *from, *to;
} rule;

typedef struct {
    pass_simplifier s;
    mem_arena *arena;
    VEC(rule) rules;
    struct rule_list {
        bool is_made;
        VEC(const rule *) list;
    } by_op[OP_COUNT];
    const int *old_readers;
    ir_nodes settled; /* By id: the simplest form of a node, or NULL if it was not seen yet. */
} engine;

static const struct rule_list *rules_for(engine *e, const ir_op *op)
{
    struct rule_list *found = &e->by_op[op->id];

    for (int i = 0; !found->is_made && i < e->rules.count; i++)
        if (pass_term_admits(e->rules.at[i].from, op))
            VEC_PUSH(e->arena, &found->list, &e->rules.at[i]);
    found->is_made = true;
    return found;
}

static const ir_node *apply(engine *e, const rule *r, const ir_node *n)
{
    const pass_identity *identity = r->identity;
    pass_binding binding = {0};

    if (r->from->count && !pass_term_match(r->from, n, &binding))
        return NULL;

    const ir_node *typed = binding.letter[0] ? binding.letter[0] : n;
    if (identity->dtypes && !(identity->dtypes >> typed->dtype & 1))
        return NULL;

    const ir_node *result =
        r->to ? pass_term_build(e->s.g, r->to, &binding, n) : identity->build(&e->s, n);
    if (!result || result == n || (result->dtype != n->dtype && !ops_is(n, OP_CHECK)))
        return NULL;
    return ir_same_shape(&result->shape, &n->shape) ? result : NULL;
}

static const ir_node **settled_form(engine *e, const ir_node *n)
{
    while (e->settled.count <= n->id)
        VEC_PUSH(e->arena, &e->settled, NULL);
    return &e->settled.at[n->id];
}

static const ir_node *settle(engine *e, const ir_node *n, int depth);

static const ir_node *with_settled_inputs(engine *e, const ir_node *n, int depth)
{
    const ir_node **in = NULL;

    for (int i = 0; i < n->input_count; i++) {
        const ir_node *simpler = settle(e, n->in[i], depth);
        if (simpler != n->in[i] && !in)
            in = mem_copy(e->arena, (const void *)n->in, (size_t)n->input_count * sizeof *in);
        if (in)
            in[i] = simpler;
    }
    if (!in)
        return n;

    ir_node draft = *n;
    draft.in = in;
    return ir_emit(e->s.g, &draft);
}

static const ir_node *settle(engine *e, const ir_node *n, int depth)
{
    if (*settled_form(e, n))
        return *settled_form(e, n);
    *settled_form(e, n) = n; /* A rewrite that comes back to this node ends here. */

    const ir_node *simpler = with_settled_inputs(e, n, depth);
    const struct rule_list *rules = rules_for(e, n->op);
    for (int i = 0; simpler == n && depth < DEEPEST && i < rules->list.count; i++) {
        const ir_node *result = apply(e, rules->list.at[i], n);
        simpler = result ? result : n;
    }
    if (simpler != n)
        simpler = settle(e, simpler, depth + 1);
    return *settled_form(e, n) = simpler;
}

static const ir_node *visit(ir_graph *g, const ir_node *draft, const ir_node *old, void *state)
{
    engine *e = state;

    e->s.g = g;
    const ir_node *n = settle(e, ir_emit(g, draft), 0);
    while (e->s.readers.count <= n->id)
        VEC_PUSH(e->arena, &e->s.readers, 0);

    /* A node that has readers already was most likely read by the one that it now replaces. */
    int *readers = &e->s.readers.at[n->id];
    *readers += e->old_readers[old->id] - (*readers > 0);
    return n;
}

bool pass_is_shared(const pass_simplifier *s, const ir_node *n)
{
    return n->id < s->readers.count && s->readers.at[n->id] > 1;
}

static const int *count_readers(mem_arena *arena, const ir_graph *g)
{
    int *readers = MEM_NEW(arena, int, g->nodes.count);

    for (int i = 0; i < g->outputs.count; i++)
        readers[g->outputs.at[i]->id]++;
    for (int i = 0; i < g->effects.count; i++)
        readers[g->effects.at[i]->id]++;
    for (int id = g->nodes.count - 1; id >= 0; id--)
        for (int i = 0; readers[id] && i < g->nodes.at[id]->input_count; i++)
            readers[g->nodes.at[id]->in[i]->id]++;
    return readers;
}

const ir_graph *pass_apply_rules(const ir_graph *g, int count, const pass_identity *const *tables,
                                 bool fast_math)
{
    mem_arena *arena = g->context->scratch;
    engine *e = MEM_NEW(arena, engine, 1);

    e->arena = e->s.commuted.arena = arena;
    e->old_readers = count_readers(arena, g);
    for (int t = 0; t < count; t++) {
        for (const pass_identity *row = tables[t]; row->name; row++) {
            if (row->needs_fast_math && !fast_math)
                continue;

            rule r = {row, pass_term_parse(arena, row->from)};
            r.to = row->to ? pass_term_parse(arena, row->to) : NULL;
            VEC_PUSH(arena, &e->rules, r);
        }
    }
    return pass_rewrite(g, visit, e);
}

const ir_graph *pass_simplify(const ir_graph *g, const pass_identity *last,
                              const pass_options *options)
{
    static const struct {
        const char *pass;
        const pass_identity *rules;
    } families[] = {
        {"cse", pass_cse_rules},
        {"fold", pass_fold_rules},
        {"algebra", pass_algebra_rules},
        {"patterns", pass_pattern_rules},
    };
    const pass_identity *tables[BASE_COUNT(families)];
    int count = 0;

    for (int i = 0; families[i].rules != last; i++)
        if (pass_runs(options, families[i].pass))
            tables[count++] = families[i].rules;
    tables[count++] = last;
    return pass_apply_rules(g, count, tables, options->fast_math);
}
