/* Walks the tables of identities: each rule that is a pair of terms must fire, and keep the value
 * for every dtype that it takes and every combination of special values. */
#include "graphs.h"

#include "passes/rewrite.h"
#include "passes/simplify.h"
#include "passes/term.h"

enum { COMBINATIONS = GRAPHS_SPECIALS * GRAPHS_SPECIALS * GRAPHS_SPECIALS };

static const ir_node *vector_input(ir_graph *g, ir_dtype dtype)
{
    return ops_shaped_input(g, dtype, &(ir_shape){1, {ir_size(g, COMBINATIONS)}}, false);
}

static const ir_node *instance(ir_graph *g, const pass_term *term, ir_dtype dtype,
                               pass_binding *binding)
{
    const ir_node *in[3];

    if (term->kind == PASS_TERM_NUMBER)
        return ops_broadcast(g, ops_scalar(g, dtype, term->number),
                             &(ir_shape){1, {ir_size(g, COMBINATIONS)}});
    if (term->kind == PASS_TERM_LETTER) {
        if (!binding->letter[term->letter])
            binding->letter[term->letter] = vector_input(g, dtype);
        return binding->letter[term->letter];
    }
    for (int i = 0; i < term->count; i++)
        in[i] =
            instance(g, term->in[i], term->op->id == OP_SELECT && !i ? IR_BOOL : dtype, binding);
    return ops_emit(g, (ops_id)term->op->id, term->count, in, 0, NULL);
}

static const ir_tensor *special_inputs(mem_arena *arena, const ir_graph *g)
{
    ir_tensor *inputs = graphs_inputs(arena, g, NULL, false);

    for (int k = 0, period = 1; k < g->inputs.count; k++, period *= GRAPHS_SPECIALS)
        for (int i = 0; i < COMBINATIONS; i++)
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
    const ir_node *root =
        instance(g, pass_term_parse(arena, rule->from), dtype, &(pass_binding){0});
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
    const pass_identity *tables[] = {pass_cse_rules, pass_fold_rules, pass_algebra_rules,
                                     pass_pattern_rules};

    for (int t = 0; t < BASE_COUNT(tables); t++)
        for (const pass_identity *rule = tables[t]; rule->name; rule++)
            for (ir_dtype dtype = IR_BOOL; rule->to && dtype < IR_NONE; dtype++)
                if (!rule->dtypes || (rule->dtypes >> dtype & 1))
                    check_rule(arena, rule, dtype);
}

static void test_every_chain_of_two_casts(mem_arena *arena)
{
    const pass_identity *tables[] = {pass_algebra_rules};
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

        const ir_graph *after = pass_rewrite(pass_apply_rules(g, 1, tables, false), NULL, NULL);
        CHECK(graphs_compare(arena, g, after, input, 0) == GRAPHS_AGREE, "%s, %s, %s",
              ir_dtype_name(from), ir_dtype_name(middle), ir_dtype_name(to));
        shortened += after->nodes.count < g->nodes.count;
    }
    CHECK(shortened > 400, "only %d chains became shorter", shortened);
}

int main(void)
{
    RUN(test_terms);
    RUN(test_every_chain_of_two_casts);
    return DONE;
}
