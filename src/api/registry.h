/* A program's own ops and import mappings. Everything here raises. */
#ifndef API_REGISTRY_H
#define API_REGISTRY_H

#include "import/model.h"
#include "ops/own.h"
#include "runtime/cache.h"

struct sw_registry {
    runtime_entry entry;
    map ops; /* Of api_op, by name. */
    const import_mapping *mappings;
};

/* Its nodes point to it as their row. */
typedef struct {
    ops_kernel kernel; /* For an op with a lowering, only the row counts. */
    const sw_registry *registry;
    sw_op given;
} api_op;

/* Emits a registered op, or else one of TensorFlow's, and returns its outputs. The attributes must
 * outlive the graph. registry may be NULL. */
ir_nodes api_emit(const sw_registry *registry, ir_graph *g, const import_call *call);

/* own_ops.c */

/* Sets op->kernel from the rest. */
void api_complete_op(api_op *op);
ir_nodes api_emit_own(const api_op *op, ir_graph *g, const import_call *call);

/* The outputs that a program's function builds in g for the call, which has their number. */
ir_nodes api_lower(const sw_registry *registry, sw_lowering *function, void *user, ir_graph *g,
                   const import_call *call);

#endif
