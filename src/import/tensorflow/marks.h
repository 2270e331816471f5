/* What the user's scopes say of TensorFlow's nodes.
 *
 * A mark is an attribute. Where TensorFlow drops attributes, as on the nodes of an inlined call, it
 * is a word in one part of the node's name: "spotweld_scope._recompute._recompute_region-3". */
#ifndef IMPORT_TENSORFLOW_MARKS_H
#define IMPORT_TENSORFLOW_MARKS_H

#include "import/tensorflow/graphdef.h"

/* The origin of each node, by its place. `caller` is that of the loop, branch or call whose
 * function the graph is, or all zeros. The names are copied. */
const ir_origin *tf_find_origins(mem_arena *arena, const tf_graph *graph, ir_origin caller);

/* Whether the attribute is one that a scope sets. */
bool tf_is_mark(const tf_attr *attr);

/* Of a node by itself: bits of ir_mark, and this one for a node that is left to TensorFlow. */
enum { TF_STAYS_OUTSIDE = 1 << 16 };
unsigned tf_marks(const tf_node *node);

static inline bool tf_stays_outside(const tf_node *node)
{
    return tf_marks(node) & TF_STAYS_OUTSIDE;
}

#endif
