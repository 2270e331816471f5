/* The op table, expanded from ops.def. */
#ifndef OPS_OPS_H
#define OPS_OPS_H

#include "ir/graph.h"

enum {
    OP_MAP = 1 << 0,  /* An elementwise primitive. */
    OP_VIEW = 1 << 1, /* A primitive that only rearranges its input. */
    OP_COMMUTES = 1 << 2,
    OP_COSTLY = 1 << 3, /* Takes many cycles for each vector. */
    OP_EFFECT = 1 << 4, /* A composite that exists for the failure that it may raise. */
    OP_GIVEN = 1 << 5,  /* Its value is in memory before any kernel runs. */
    OP_HOST = 1 << 8,   /* The runtime carries it out between segments; it never has a shape. */
};

typedef enum {
#define OP(id, ...) OP_##id,
#include "ops/ops.def"
#undef OP
    OP_COUNT
} ops_id;

extern const ir_op ops_table[OP_COUNT];

/* NULL for an unknown name. */
const ir_op *ops_find(const char *name);

static inline ops_id ops_id_of(const ir_node *n)
{
    return (ops_id)n->op->id;
}
static inline bool ops_is(const ir_node *n, ops_id id)
{
    return n->op->id == (int)id;
}
static inline bool ops_has(const ir_node *n, unsigned traits)
{
    return n->op->traits & traits;
}

/* The op that the `combine` attribute of a reduce, scan or scatter names. */
ops_id ops_combiner(const ir_node *n);

/* Writes the element that leaves any other unchanged under ADD, MUL, MIN or MAX. */
void ops_identity(ops_id combine, ir_dtype dtype, void *element);

/* Each row's functions. A `none` declares a function that nothing defines or calls. */
#define OP(id, text, inputs, traits, dtype, shape, lower)                                          \
    ir_dtype ops_dtype_##dtype(ir_graph *g, const ir_node *n);                                     \
    ir_shape ops_shape_##shape(ir_graph *g, const ir_node *n);                                     \
    const ir_node *ops_lower_##lower(ir_graph *g, const ir_node *n);
#include "ops/ops.def"
#undef OP

#endif
