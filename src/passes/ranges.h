/* Bounds on the elements of integer and bool tensors, which show many checks to be needless. */
#ifndef PASSES_RANGES_H
#define PASSES_RANGES_H

#include "passes/simplify.h"

/* A u64 is described by its bits, read as an i64. */
typedef struct pass_range {
    int64_t low, high;
    const sym *ceiling; /* If not NULL, another upper bound. */
} pass_range;

/* n is a node of the graph being built. Any other dtype has the widest range. */
pass_range pass_range_of(pass_simplifier *s, const ir_node *n);

/* Whether each element of a is at most that of b plus `offset`, which is 0 or -1. */
bool pass_always_le(pass_simplifier *s, const ir_node *a, const ir_node *b, int offset);

/* Whether the elements of n, in order, are 0, 1, 2 and so on. */
bool pass_is_run(pass_simplifier *s, const ir_node *n);

#endif
