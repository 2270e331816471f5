/* Building a new graph from an old one, node by node. */
#ifndef PASSES_REWRITE_H
#define PASSES_REWRITE_H

#include "ops/build.h"

/* Returns what stands for `old` in g, of the same dtype; or NULL to keep it. draft is old with its
 * inputs and control edges already in g, ready for ir_emit. Inputs are not offered.
 * A check that is replaced by anything but a check is dropped. */
typedef const ir_node *pass_rule(ir_graph *g, const ir_node *draft, const ir_node *old,
                                 void *state);

/* Visits the nodes that outputs and effects need, in order. rule may be NULL. The new graph is in
 * the old one's context, and shares equal nodes if that one does. */
ir_graph *pass_rewrite(const ir_graph *old, pass_rule *rule, void *state);

/* For each node, by id, whether an output or an effect needs it. */
bool *pass_live(mem_arena *arena, const ir_graph *g);

#endif
