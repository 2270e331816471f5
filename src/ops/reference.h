/* The plain interpreter of the primitives. It folds constants and is the fuzzer's oracle, so it is
 * written to be obviously right and shares no arithmetic with the back ends. It raises on failure.
 * The caller flushes subnormals (base/pool.h). */
#ifndef OPS_REFERENCE_H
#define OPS_REFERENCE_H

#include "ops/ops.h"

/* An op with OP_MAP on count elements. `from` is the dtype of its last input and `to` that of its
 * result, which may be one of the inputs. docs/numerics.md has the rules. */
void ops_reference_map(ops_id op, ir_dtype from, ir_dtype to, const void *const *in, void *out,
                       int64_t count);

/* The value of a primitive other than input, check, fused and result, in the arena. symbols is as
 * for sym_eval; NULL will do if the node mentions none. */
ir_tensor ops_reference_node(mem_arena *arena, const ir_node *n, const ir_tensor *inputs,
                             const int64_t *symbols);

/* Runs a graph with shapes, in any stage, checks included. The outputs' data is in the arena, or is
 * that of an input or a constant. */
void ops_reference_run(mem_arena *arena, const ir_graph *g, const ir_tensor *inputs,
                       const int64_t *symbols, ir_tensor *outputs);

#endif
