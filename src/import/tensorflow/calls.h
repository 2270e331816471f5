/* TensorFlow's ops outside TensorFlow: in a model's file, and by name in the public builder. */
#ifndef IMPORT_TENSORFLOW_CALLS_H
#define IMPORT_TENSORFLOW_CALLS_H

#include "import/tensorflow/table.h"

tf_attr tf_number_attr(mem_arena *arena, const char *name, tf_attr_kind kind, int64_t value);
tf_attr tf_type_attr(mem_arena *arena, const char *name, ir_dtype dtype);

/* A bool on an optimizer's op that has been given its variables' values in place of handles. */
#define TF_ON_VALUES "_spotweld_on_values"

static inline bool tf_takes_handles(const tf_node *node, const tf_support *support)
{
    return support->variables && !tf_int(node, TF_ON_VALUES, false);
}

/* The `_Arg` and `_Retval` nodes of a graph for tf_import_function. */
tf_node tf_argument(mem_arena *arena, const char *name, int index);
tf_node tf_result(mem_arena *arena, const char *name, int index, tf_edge value);

/* The program's own mapping of the node's op, or NULL; and the node's outputs by it. */
const import_mapping *tf_find_mapping(const tf_graph *graph, const tf_node *node);
ir_nodes tf_import_mapped(const import_mapping *mapping, const tf_site *s);

/* Raises SW_UNSUPPORTED with every op that the engine does not take, also in called functions. */
void tf_need_support(mem_arena *arena, const tf_graph *graph);

/* Emits an op of the main table, under g->origin, and returns its outputs. If its main type
 * attribute is left out, it is the first of the inputs' types that fits. */
ir_nodes tf_emit_call(ir_graph *g, const import_call *call);

#endif
