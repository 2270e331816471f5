/* Walks the tables of identities. Each rule must fire, and keep the value on special values:
 * - a pair of terms, in every dtype that it takes and on every combination of them;
 * - a rule with a builder, wherever it fires in random graphs that are grown around its term.
 * With an argument, it grows so many graphs for each rule. */
#include "random_primitives.h"

#include "base/numbers.h"
#include "passes/ranges.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"
#include "passes/term.h"

#include <stdlib.h>

static const pass_identity *const tables[] = {pass_cse_rules, pass_fold_rules, pass_algebra_rules,
                                              pass_pattern_rules};

/* Of the special values, for the letters of a term. */
static int combinations(const char *term)
{
    int count = GRAPHS_SPECIALS;

    for (const char *at = term; (at = strpbrk(at + 1, "yz"));)
        if (strchr(term, *at) == at && strchr("( ", at[-1]))
            count *= GRAPHS_SPECIALS;
    return count;
}

static const ir_node *instance(ir_graph *g, const pass_term *term, ir_dtype dtype,
                               const ir_shape *shape, pass_binding *binding)
{
    const ir_node *in[3];

    if (term->kind == PASS_TERM_NUMBER)
        return ops_broadcast(g, ops_scalar(g, dtype, term->number), shape);
    if (term->kind == PASS_TERM_LETTER) {
        if (!binding->letter[term->letter])
            binding->letter[term->letter] = ops_shaped_input(g, dtype, shape, false);
        return binding->letter[term->letter];
    }
    for (int i = 0; i < term->count; i++)
        in[i] = instance(g, term->in[i], term->op->id == OP_SELECT && !i ? IR_BOOL : dtype, shape,
                         binding);
    return ops_emit(g, (ops_id)term->op->id, term->count, in, 0, NULL);
}

static const ir_tensor *special_inputs(mem_arena *arena, const ir_graph *g)
{
    ir_tensor *inputs = graphs_inputs(arena, g, NULL, false);

    for (int k = 0, period = 1; k < g->inputs.count; k++, period *= GRAPHS_SPECIALS)
        for (int i = 0; i < inputs[k].dim[0]; i++)
            graphs_store_special(inputs[k].dtype, inputs[k].data, i, i / period % GRAPHS_SPECIALS);
    return inputs;
}

static const ir_graph *apply(const ir_graph *g, const pass_identity *rule, bool fast_math)
{
    const pass_identity *alone = (pass_identity[]){*rule, {0}};

    return pass_rewrite(pass_apply_rules(g, 1, &alone, fast_math), NULL, NULL);
}

static void check_rule(mem_arena *arena, const pass_identity *rule, ir_dtype dtype)
{
    ir_graph *g = ir_graph_new(ir_context_new(arena, arena), true);
    ir_shape shape = {1, {ir_size(g, combinations(rule->from))}};
    const ir_node *root =
        instance(g, pass_term_parse(arena, rule->from), dtype, &shape, &(pass_binding){0});
    const char *type = ir_dtype_name(dtype);

    VEC_PUSH(arena, &g->outputs, root);

    const ir_graph *after = apply(g, rule, rule->needs_fast_math);
    const char *unchanged = graphs_text(arena, pass_rewrite(g, NULL, NULL));
    CHECK(strcmp(graphs_text(arena, after), unchanged) != 0, "%s on %s", rule->name, type);

    double tolerance = !rule->needs_fast_math ? 0 : ir_dtype_size(dtype) == 2 ? 2e-2 : 1e-6;
    CHECK(graphs_compare(arena, g, after, graphs_inputs(arena, g, NULL, false), tolerance) ==
              GRAPHS_AGREE,
          "%s on %s", rule->name, type);

    /* A rule that asks for fast_math must need it, and wait for it. */
    graphs_verdict special = graphs_compare(arena, g, after, special_inputs(arena, g), 0);
    CHECK(special == (rule->needs_fast_math ? GRAPHS_DIFFER : GRAPHS_AGREE), "%s on special %s",
          rule->name, type);
    if (rule->needs_fast_math)
        CHECK(strcmp(graphs_text(arena, apply(g, rule, false)), unchanged) == 0, "%s", rule->name);
}

static void test_terms(mem_arena *arena)
{
    for (int t = 0; t < BASE_COUNT(tables); t++)
        for (const pass_identity *rule = tables[t]; rule->name; rule++)
            for (ir_dtype dtype = IR_BOOL; rule->to && dtype < IR_NONE; dtype++)
                if (!rule->dtypes || (rule->dtypes >> dtype & 1))
                    check_rule(arena, rule, dtype);
}

static void test_every_chain_of_two_casts(mem_arena *arena)
{
    const pass_identity *algebra = pass_algebra_rules;
    int shortened = 0;

    for (int i = 0; i < IR_NONE * IR_NONE * IR_NONE; i++) {
        ir_dtype from = i % IR_NONE, middle = i / IR_NONE % IR_NONE, to = i / IR_NONE / IR_NONE;
        ir_graph *g = ir_graph_new(ir_context_new(arena, arena), true);
        ir_shape shape = {1, {ir_size(g, GRAPHS_SPECIALS)}};
        const ir_node *x = ops_shaped_input(g, from, &shape, false);
        const ir_node *y = ops_cast(g, ops_cast(g, x, middle), to);
        ir_tensor *input = graphs_inputs(arena, g, NULL, false);

        VEC_PUSH(arena, &g->outputs, y);
        for (int k = 0; k < GRAPHS_SPECIALS; k++)
            graphs_store_special(from, input->data, k, k);

        const ir_graph *after = pass_rewrite(pass_apply_rules(g, 1, &algebra, false), NULL, NULL);
        CHECK(graphs_compare(arena, g, after, input, 0) == GRAPHS_AGREE, "%s, %s, %s",
              ir_dtype_name(from), ir_dtype_name(middle), ir_dtype_name(to));
        shortened += after->nodes.count < g->nodes.count;
    }
    CHECK(shortened > 400, "only %d chains became shorter", shortened);
}

/* A rule with a builder, and how often it has fired. */
typedef struct {
    const pass_identity *rule;
    const pass_term *term;
    int firings;
} built_rule;

typedef struct {
    const built_rule *by;
    const ir_node *before, *after;
} firing;

typedef struct {
    const ir_node *node;
    pass_range range;
} claim;

enum { FEWEST_FIRINGS = 3 };

static int rounds = 60;
static VEC(built_rule) built;
static VEC(firing) firings;
static VEC(claim) claims;

/* Stands for all the rules. Each that would fire is noted, not only the first. */
static const ir_node *try_each_rule(pass_simplifier *s, const ir_node *n)
{
    const ir_node *first = NULL;

    if (n->dtype < IR_F16)
        VEC_PUSH(s->g->context->scratch, &claims, (claim){n, pass_range_of(s, n)});
    for (built_rule *b = built.at; b < built.at + built.count; b++) {
        if (!pass_term_match(b->term, n, &(pass_binding){0}) ||
            (b->rule->dtypes && !(b->rule->dtypes >> n->dtype & 1)))
            continue;

        const ir_node *result = b->rule->build(s, n);
        if (!result || result == n || (result->dtype != n->dtype && !ops_is(n, OP_CHECK)) ||
            !ir_same_shape(&result->shape, &n->shape))
            continue;
        b->firings++;
        VEC_PUSH(s->g->context->scratch, &firings, (firing){b, n, result});
        first = first ? first : result;
    }
    return first;
}

/* Whether the rule may round otherwise. It must still keep infinities and NaN where they are. */
static bool rounds_otherwise(const firing *f)
{
    bool has_products = strstr(f->by->rule->from, "contract");

    return ir_is_float(f->before->dtype) && (f->by->rule->needs_fast_math || has_products);
}

static void check_firing(mem_arena *arena, const ir_graph *g, const firing *f, const int64_t *sizes)
{
    ir_graph before = *g, after = *g;
    bool is_check = ops_is(f->before, OP_CHECK), is_rough = rounds_otherwise(f);
    ir_tensor *inputs = graphs_inputs(arena, g, sizes, !is_rough);
    const ir_node *nodes[] = {f->before, f->after};

    for (int i = 0; is_rough && i < g->inputs.count; i++)
        graphs_sprinkle(&inputs[i]);
    before.effects = (ir_nodes){nodes, is_check};
    before.outputs = (ir_nodes){nodes, !is_check};
    after.effects.count = 0;
    after.outputs = (ir_nodes){nodes + 1, !is_check};

    double tolerance = !is_rough ? 0 : ir_dtype_size(f->before->dtype) == 2 ? 2e-2 : 1e-5;
    CHECK(graphs_compare(arena, &before, &after, inputs, tolerance) != GRAPHS_DIFFER,
          "%s, for sizes %d and %d:\n%sbecame\n%s", f->by->rule->name, (int)sizes[0], (int)sizes[1],
          graphs_text(arena, pass_rewrite(&before, NULL, NULL)),
          graphs_text(arena, pass_rewrite(&after, NULL, NULL)));
}

/* Many rules rest on ranges, and most wrong ones would make none of them fire. */
static void check_ranges(mem_arena *arena, const ir_graph *g, const int64_t *sizes)
{
    ir_graph all = *g;
    const ir_tensor *inputs = graphs_inputs(arena, g, sizes, true);
    ir_tensor *values = MEM_NEW(arena, ir_tensor, claims.count);

    if (!graphs_bind(arena, g, inputs))
        return;
    all.effects = all.outputs = (ir_nodes){0};
    for (int i = 0; i < claims.count; i++)
        VEC_PUSH(arena, &all.outputs, claims.at[i].node);
    ops_reference_run(arena, &all, inputs, sizes, values);
    for (int i = 0; i < claims.count; i++) {
        pass_range r = claims.at[i].range;
        int64_t high = r.ceiling ? base_min(r.high, sym_eval(r.ceiling, sizes)) : r.high;

        for (int64_t k = 0; k < ir_tensor_count(&values[i]); k++) {
            int64_t value = ir_load_integer(values[i].dtype, values[i].data, k);
            CHECK(r.low <= value && value <= high, "%lld in node %d of\n%s", (long long)value,
                  claims.at[i].node->id, graphs_text(arena, g));
        }
    }
}

/* x' * y for a few rows, twice, and added. */
static const ir_node *sum_of_thin_products(const grower *w, ir_dtype dtype)
{
    ir_shape shape = {2, {ir_size(w->g, 2), ir_size(w->g, 17)}};
    const ir_node *products[2];

    for (int i = 0; i < 2; i++) {
        const ir_node *x = ops_shaped_input(w->g, dtype == IR_BOOL ? IR_F32 : dtype, &shape, false);
        const ir_node *y = ops_shaped_input(w->g, x->dtype, &shape, false);
        products[i] = ops_contract(w->g, ops_transpose(w->g, x, (int64_t[]){1, 0}), y);
    }
    return ops_binary(w->g, OP_ADD, products[0], products[1]);
}

static const ir_node *grow_operand(grower *w, bool is_plain)
{
    const ir_node *x = recent(w);
    int64_t kind = is_plain ? 0 : graphs_random(8);

    if (kind == 1)
        x = grow(w, OP_CONST, x);
    else if (kind == 2 || kind == 3)
        x = partner(w, x);
    else if (kind == 4)
        x = ops_iota(w->g, ir_is_integer(x->dtype) ? x->dtype : IR_I32,
                     &(ir_shape){1, {random_size(w)}}, 0);
    for (int64_t more = is_plain ? 0 : graphs_random(3); more > 0; more--) {
        VEC_PUSH(w->g->context->scratch, &w->made, x);
        x = grow(w, graphs_random(4) ? random_op() : OP_NEG, x);
    }
    return x;
}

/* A node that is likely to match the term. Builders leave out an op that changes nothing, so at
 * times it is added as it stands. */
static const ir_node *grow_term(grower *w, const pass_term *term, bool is_plain)
{
    ir_graph *g = w->g;
    ops_id op = term->op                      ? (ops_id)term->op->id
                : term->kind == PASS_TERM_MAP ? random_map_op()
                                              : random_op();

    if (op == OP_ADD && term->count)
        return sum_of_thin_products(w, g->inputs.at[0]->dtype);

    const ir_node *x =
        term->count ? grow_term(w, term->in[0], is_plain) : grow_operand(w, is_plain);
    if (op == OP_CHECK) {
        const ir_node *truth = ops_cast(g, grow(w, OP_LE, x), IR_BOOL);
        truth = ops_reduce(g, OP_MIN, truth, (1U << truth->shape.rank) - 1);
        return ops_check(g, ops_reshape(g, truth, &(ir_shape){0}), "it fails", 0, NULL, 0);
    }

    const ir_node *y = grow(w, op, x);
    ir_attr attrs[] = {IR_SIZES("shape", x->shape.rank, x->shape.dim), IR_DTYPE("dtype", x->dtype)};
    if ((op == OP_RESHAPE || op == OP_BROADCAST || op == OP_CAST) && (y == x || !graphs_random(8)))
        return ops_emit(g, op, 1, &x, 1, &attrs[op == OP_CAST]);
    if (op == OP_SLICE && graphs_random(8) == 0) {
        const sym *range[] = {ir_size(g, 0), x->shape.dim[0]};
        ir_attr whole[] = {IR_INT("axis", 0), IR_INT("step", 1), IR_SIZES("range", 2, range)};
        return ops_emit(g, op, 1, &x, 3, whole);
    }
    if (op == OP_REDUCE && y == x) {
        ir_attr none[] = {IR_STRING("combine", x->dtype == IR_BOOL ? "max" : "add"),
                          IR_INT("axes", 0)};
        return ops_emit(g, op, 1, &x, 2, none);
    }
    return y;
}

static void try_around(mem_arena *arena, const built_rule *b)
{
    static const int64_t sizes[][2] = {{3, 5}, {1, 1}, {6, 2}};
    const pass_identity *spy = (pass_identity[]){{"each", "any", .build = try_each_rule}, {0}};
    ir_dtype dtype;

    do
        dtype = (ir_dtype)graphs_random(IR_NONE);
    while (b->rule->dtypes && !(b->rule->dtypes >> dtype & 1));

    grower w = new_grower(arena, dtype);
    w.is_bold = true;

    const ir_node *root = grow_term(&w, b->term, strstr(b->rule->from, "contract"));
    VEC_PUSH(arena, ops_is(root, OP_CHECK) ? &w.g->effects : &w.g->outputs, root);
    memset(&firings, 0, sizeof firings);
    memset(&claims, 0, sizeof claims);

    const ir_graph *g = pass_apply_rules(w.g, 1, &spy, true);
    check_ranges(arena, g, sizes[graphs_random(BASE_COUNT(sizes))]);
    for (const firing *f = firings.at; f && f < firings.at + firings.count; f++) {
        /* Only then are the terms of a sum too small to overflow or cancel. */
        bool is_tame = strstr(b->rule->from, "contract") || !strstr(f->by->rule->from, "contract");

        for (int i = 0; (is_tame || !rounds_otherwise(f)) && i < BASE_COUNT(sizes); i++)
            check_firing(arena, g, f, sizes[i]);
    }
}

static void test_builders(mem_arena *arena)
{
    for (int t = 0; t < BASE_COUNT(tables); t++)
        for (const pass_identity *rule = tables[t]; rule->name; rule++)
            if (rule->build)
                VEC_PUSH(arena, &built, (built_rule){rule, pass_term_parse(arena, rule->from)});
    for (const built_rule *b = built.at; b < built.at + built.count; b++) {
        for (int i = 0; i < rounds || (b->firings < FEWEST_FIRINGS && i < 100 * rounds); i++) {
            mem_arena own = {0};
            try_around(&own, b);
            mem_arena_free(&own);
        }
        CHECK(b->firings >= FEWEST_FIRINGS, "%s fired %d times", b->rule->name, b->firings);
    }
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : rounds;
    RUN(test_terms);
    RUN(test_every_chain_of_two_casts);
    RUN(test_builders);
    return DONE;
}
