/* What the passes on loops and branches share. Their graphs have no shapes. */
#ifndef PASSES_FLOW_H
#define PASSES_FLOW_H

#include "passes/rewrite.h"

/* Copies what the outputs and effects of `from` need into g, adds the effects, and returns the
 * outputs. `image` has, by id, what stands for each input that is needed, and for any other node
 * that is not to be copied; it gets the copies. */
ir_nodes pass_inline(ir_graph *g, const ir_graph *from, const ir_node **image);

/* A graph in the same context, with inputs like those of `like`, which it enters in a new *image.
 */
ir_graph *pass_graph_like(const ir_graph *like, const ir_node ***image);

const ir_node *pass_result(ir_graph *g, const ir_node *n, int index);

static inline const ir_graph *pass_body(const ir_node *n)
{
    return n->attrs[0].graph;
}

static inline bool pass_has_branches(const ir_node *n)
{
    return ops_is(n, OP_WHILE) || ops_is(n, OP_IF) || ops_is(n, OP_CASE);
}

bool pass_has_flow(const ir_graph *g);

/* Emits a loop like the draft, with its states first, and returns that. It may set what stands for
 * a result instead. */
typedef const ir_node *pass_loop_rule(ir_graph *g, const ir_node *draft, const ir_node **results);

/* Offers every loop, inner ones first. */
const ir_graph *pass_rewrite_loops(const ir_graph *g, pass_loop_rule *rule);

#endif
