/* The rows for loops, branches, calls and lists. Unlike the others, they make all of a node's
 * outputs at once, and those may be lists. */
#ifndef IMPORT_TENSORFLOW_FLOW_H
#define IMPORT_TENSORFLOW_FLOW_H

#include "import/tensorflow/table.h"

typedef struct tf_flow_row tf_flow_row;

/* NULL if the node is not one of these. */
const tf_flow_row *tf_find_flow_row(const tf_node *node);

/* Why the node is not taken, or NULL. depth is the number of functions around it. */
const char *tf_refuse_flow(mem_arena *arena, const tf_flow_row *row, const tf_graph *graph,
                           const tf_node *node, int depth, tf_support *support);

/* The node's outputs. */
ir_nodes tf_import_flow(const tf_flow_row *row, tf_site *s, const tf_support *support, bool is_xla);

/* For the tests of the table: row i's op, and then NULL. It is no public interface. */
SW_API const char *sw_internal_flow_row(int i);

/* sequences.c: the outputs of BlockLSTM and of BlockLSTMGrad, in either version. */
ir_nodes tf_import_lstm(const tf_site *s);
ir_nodes tf_import_lstm_grad(const tf_site *s);

/* import.c: adds a function's nodes to g, and returns its results. */
ir_nodes tf_import_function(ir_graph *g, const tf_graph *function, const ir_nodes *arguments,
                            bool is_xla);

#endif
