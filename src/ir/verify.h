/* Checks that a graph is well formed. */
#ifndef IR_VERIFY_H
#define IR_VERIFY_H

#include "ir/graph.h"

typedef bool ir_filter(const ir_node *n);

/* Raises SW_INTERNAL, naming the first bad node, unless each node follows its inputs in this very
 * graph, has the arity, dtype and shape that its op gives it, and is allowed. The nodes of
 * sub-graphs answer to allowed_inside. A NULL filter allows all. */
void ir_verify(const ir_graph *g, ir_filter *allowed, ir_filter *allowed_inside);

/* The same for one node, in a graph that may still grow. */
void ir_verify_node(const ir_graph *g, const ir_node *n);

#endif
