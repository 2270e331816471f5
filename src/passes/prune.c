#include "passes/rewrite.h"
#include "passes/steps.h"

const ir_graph *pass_prune(const ir_graph *g, const pass_options *options)
{
    const bool *live = pass_live(g->context->scratch, g);

    for (int i = 0; i < g->nodes.count; i++)
        if (!live[i] && !ops_is(g->nodes.at[i], OP_INPUT))
            return pass_rewrite(g, NULL, NULL);
    return g;
}
