/* Writes NodeDefs. Parts may be added in any order, except that data inputs keep theirs. */
#ifndef PLUGIN_DRAFT_H
#define PLUGIN_DRAFT_H

#include "import/tensorflow/topology.h"

typedef struct {
    mem_text fields, controls;
    map awaited;
} plugin_draft;

typedef tf_ints plugin_ints;

/* device may be NULL. */
plugin_draft draft_new(mem_arena *arena, const char *name, const char *op, const char *device);

void draft_input(plugin_draft *draft, const char *tensor);
void draft_control(plugin_draft *draft, const char *node); /* A repeated one counts once. */

/* kind is TF_VALUE_INT, TF_VALUE_BOOL or TF_VALUE_TYPE. */
void draft_number(plugin_draft *draft, const char *name, int kind, int64_t value);
void draft_string(plugin_draft *draft, const char *name, wire_bytes value);
void draft_types(plugin_draft *draft, const char *name, plugin_ints types);
void draft_ints(plugin_draft *draft, const char *name, plugin_ints values);
void draft_shape(plugin_draft *draft, const char *name, int rank, const int64_t *dims);
void draft_shapes(plugin_draft *draft, const char *name, int rank, const int64_t *dims);
void draft_unknown_shapes(plugin_draft *draft, const char *name, int count);
void draft_function(plugin_draft *draft, const char *name, const char *function);
void draft_functions(plugin_draft *draft, const char *name, const char **functions, int count);
void draft_constant(plugin_draft *draft, const ir_tensor *value); /* The attributes of a Const. */
void draft_copy(plugin_draft *draft, const tf_attr *attr);
void draft_copy_marks(plugin_draft *draft, const tf_node *node); /* Of the user's scopes. */

/* Appends the node to a serialized GraphDef. */
void draft_finish(plugin_draft *draft, mem_text *graph);
void draft_finish_as(plugin_draft *draft, int number, mem_text *message); /* Or to any message. */

/* The way that an input names an output of a node. */
const char *draft_tensor(mem_arena *arena, const char *node, int port);

#endif
