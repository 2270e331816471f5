/* The engine behind cse, fold, algebra and patterns: it rewrites each node by tables of identities
 * until none applies. */
#ifndef PASSES_SIMPLIFY_H
#define PASSES_SIMPLIFY_H

#include "ops/build.h"
#include "passes/passes.h"

enum {
    PASS_BOOL = 1 << IR_BOOL,
    PASS_SIGNED = 1 << IR_I8 | 1 << IR_I16 | 1 << IR_I32 | 1 << IR_I64,
    PASS_INTEGER = PASS_SIGNED | 1 << IR_U8 | 1 << IR_U16 | 1 << IR_U32 | 1 << IR_U64,
    PASS_FLOAT = 1 << IR_F16 | 1 << IR_BF16 | 1 << IR_F32 | 1 << IR_F64,
    PASS_EXACT = PASS_BOOL | PASS_INTEGER,
    PASS_NUMBER = PASS_INTEGER | PASS_FLOAT,
};

typedef struct {
    ir_graph *g;      /* The graph being built, which holds every node that a rule sees. */
    VEC(int) readers; /* By id. */
    map commuted;     /* Of cse.c. */
    VEC(struct pass_range *) ranges; /* Of ranges.c. */
    int range_depth;
} pass_simplifier;

/* `from` and `to` are terms. A term is one of:
 *   x, y, z      any node, and the same one wherever it recurs
 *   1, -0        a tensor with that number in every element; integers have only one zero
 *   add(x, 1)    an op with such inputs
 *   concat       an op with any inputs; `map` is any elementwise op, and `any` is any op at all
 * The operands of an op that commutes match in either order. A number in `to` has the dtype of the
 * node that it replaces. A replacement of another dtype or shape is declined. */
typedef struct {
    const char *name, *from, *to;
    unsigned dtypes;      /* Those allowed for x, or for the node if `from` has no x; 0 for all. */
    bool needs_fast_math; /* It changes rounding, signed zeros or the spread of NaN. */
    /* In place of `to`. It returns NULL to decline. What it builds is simplified in turn. */
    const ir_node *(*build)(pass_simplifier *s, const ir_node *n);
} pass_identity;

/* Each ends with a row that has no name. */
extern const pass_identity pass_cse_rules[], pass_fold_rules[], pass_algebra_rules[],
    pass_pattern_rules[];

/* Earlier tables, and earlier rows, go first. */
const ir_graph *pass_apply_rules(const ir_graph *g, int count, const pass_identity *const *tables,
                                 bool fast_math);

/* Applies `last` and those of the four tables before it that the options allow. */
const ir_graph *pass_simplify(const ir_graph *g, const pass_identity *last,
                              const pass_options *options);

/* Whether the graph was seen to have more than one reader for n. This is an estimate, for rules
 * that are always right but pay only if n then dies. */
bool pass_is_shared(const pass_simplifier *s, const ir_node *n);

/* The constant of one element that n is, or is a broadcast of; or NULL. */
const ir_tensor *pass_uniform(const ir_node *n);

/* A broadcast of x, which has one element, to the shape of `like`. */
const ir_node *pass_spread(ir_graph *g, const ir_node *x, const ir_node *like);

#endif
