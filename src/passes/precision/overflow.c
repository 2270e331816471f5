/* The option check_overflow. Checks stand in the order of their nodes, and a run reports the first
 * that fails. */
#include "ops/lower.h"
#include "passes/precision/precision.h"

static const ir_node *primitive(const ir_node *n)
{
    while (n->lowered)
        n = n->lowered;
    return n;
}

/* Whether each element of x is a constant, or one of an operand of n. */
static bool only_moves(const ir_node *x, const ir_node *n)
{
    x = primitive(x);
    for (int i = 0; i < n->input_count; i++)
        if (x == primitive(n->in[i]))
            return true;
    if (ops_has(x, OP_VIEW) || ops_is(x, OP_GATHER))
        return only_moves(x->in[0], n);
    for (int i = 0; ops_is(x, OP_CONCAT) && i < x->input_count; i++)
        if (!only_moves(x->in[i], n))
            return false;
    return ops_is(x, OP_CONCAT) || ops_has(x, OP_GIVEN);
}

static const ir_node *is_finite(ir_graph *g, const ir_node *x)
{
    return ops_reduce_all(g, OP_MIN, ops_formula(g, "x: abs(x) < inf", &x));
}

void precision_check_overflow(ir_graph *g, const ir_node *n, const ir_node *const *operands,
                              const pass_options *options)
{
    bool is_rounded = ir_find_attr(n, "factors");

    for (int i = 0; i < n->input_count; i++)
        is_rounded |= n->in[i] != operands[i];
    if (!is_rounded && only_moves(n, n))
        return;

    const ir_node *ok = is_finite(g, n);
    for (int i = 0; i < n->input_count; i++)
        if (ir_is_float(operands[i]->dtype))
            ok = OPS_FORMULA(g, "ok finite: ok | not(finite)", ok, is_finite(g, operands[i]));

    const char *narrow = options->precision == PASS_MIXED_FLOAT16 ? "float16" : "bfloat16";
    ops_check(g, ok,
              mem_format(g->context->scratch,
                         "overflow: it made an infinity or NaN from finite inputs%s%s",
                         is_rounded ? ", which precision_mode rounds to " : "",
                         is_rounded ? narrow : ""),
              0, NULL, 0);
}
