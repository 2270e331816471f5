/* The order of a GraphDef's nodes, and the ops of which TensorFlow 1 makes loops and branches. */
#ifndef IMPORT_TENSORFLOW_TOPOLOGY_H
#define IMPORT_TENSORFLOW_TOPOLOGY_H

#include "import/tensorflow/graphdef.h"

typedef VEC(int) tf_ints;
typedef VEC(tf_edge) tf_edges;

bool tf_is(const tf_node *node, const char *op);

/* Each also in its form for refs. */
bool tf_is_switch(const tf_node *node);
bool tf_is_merge(const tf_node *node);
bool tf_is_enter(const tf_node *node);
bool tf_is_exit(const tf_node *node);
bool tf_is_back_edge(const tf_node *source); /* NextIteration */

/* Whether it joins a loop's first value and its next one. */
bool tf_is_loop_merge(const tf_graph *graph, const tf_node *node);

/* Appends each node after its inputs, but for the back edges of loops. False for any other cycle.
 */
bool tf_sort_nodes(mem_arena *arena, const tf_graph *graph, tf_ints *order);

/* For each node, whether it is a root or one of those reads it or waits for it, directly or not. */
bool *tf_find_needed(mem_arena *arena, const tf_graph *graph, tf_edges roots);

#endif
