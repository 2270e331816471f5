/* The table that maps TensorFlow's ops to ours. */
#ifndef IMPORT_TENSORFLOW_IMPORT_H
#define IMPORT_TENSORFLOW_IMPORT_H

#include "import/tensorflow/graphdef.h"

enum { TF_MAX_VARIABLES = 4 };

typedef enum {
    TF_WORK_NONE,  /* Only passes values or shapes on: Const, Identity, Reshape, Shape. */
    TF_WORK_MAP,   /* About one pass over its data. */
    TF_WORK_HEAVY, /* A contraction; or a channels-first op, which TensorFlow may not run. */
} tf_work;

/* What the partitioner needs to know about a node that the table takes. */
typedef struct {
    tf_work work;
    bool has_effect; /* Assert, CheckNumerics: it runs for the failure that it may raise. */

    /* A dense optimizer op (ResourceApply*, Apply*) updates its first `variables` inputs. To the
     * importer those inputs are the variables' values, and the node's outputs are their new values,
     * in the same order. Whoever cuts out the graph adds the reads and the writes. */
    int variables;

    int output_count;
    const ir_dtype *outputs;
} tf_support;

/* Whether the engine takes this node, judged by its op, its attributes and its string inputs, which
 * must be Const nodes. If not, *reason says why. It raises only for lack of memory, and for a
 * malformed function.
 *
 * While, If, Case, their stateless twins and the two partitioned calls are judged by their
 * functions in the graph's library: they have the most work of any node there, and an effect if
 * one has. Their operands are tensors and variants, never strings or resources. A call with the
 * bool `_spotweld_xla` was an XLA call, whose 16-bit sums are wide.
 *
 * The TensorList and Optional ops are taken, and Identity, IdentityN, ZerosLike and AddN of their
 * variants. Such an output has the dtype IR_LIST, and cannot be an `_Arg` or a `_Retval` of the
 * graph that is imported. */
bool tf_supports(mem_arena *arena, const tf_graph *graph, const tf_node *node, tf_support *support,
                 const char **reason);

/* The table's op types, and then NULL. */
const char *tf_op_name(int i);

/* Imports an acyclic graph of supported nodes, string Consts that only those read, and:
 * - `_Arg` nodes, with `index` from 0 up, `T`, and optionally `_output_shapes` (what every run will
 *   have) and the bool `_spotweld_stable` (see ops_input);
 * - `_Retval` nodes, with `index` from 0 up.
 * A node with an effect, and any node that nothing reads, is an effect of the result. The result
 * borrows nothing from `graph`. Raises on failure. */
ir_graph *tf_import(ir_context *context, const tf_graph *graph);

#endif
