/* Common subexpressions. A graph that shares merges equal nodes and constants as it is built. */
#include "passes/simplify.h"
#include "passes/steps.h"

static const ir_node *find_commuted(pass_simplifier *s, const ir_node *n)
{
    if (!ops_has(n, OP_COMMUTES) || n->attr_count || n->control_count)
        return NULL;

    int a = n->in[0]->id, b = n->in[1]->id;
    int64_t key[] = {n->op->id, a < b ? a : b, a < b ? b : a, ir_sharing_class(n->origin)};
    void **first = map_slot(&s->commuted, key, sizeof key);
    if (!*first)
        *first = (void *)n;
    return *first;
}

const pass_identity pass_cse_rules[] = {
    {"commuted", "map", .build = find_commuted},
    {0},
};

const ir_graph *pass_cse(const ir_graph *g, const pass_options *options)
{
    ir_graph sharing = *g;

    sharing.shares = true;
    return pass_simplify(&sharing, pass_cse_rules, options);
}
