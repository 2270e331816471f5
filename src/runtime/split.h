/* Cutting a graph in two, where a shape depends on data. */
#ifndef RUNTIME_SPLIT_H
#define RUNTIME_SPLIT_H

#include "ir/graph.h"

/* `first` has the inputs of the whole. `second` has those of them that `passed` lists, and then the
 * outputs of `first`. Its outputs are those of the whole. */
typedef struct {
    const ir_graph *first, *second;
    VEC(int) passed;
} runtime_halves;

/* The first half computes `wanted`, nodes of the graph, and no more than that takes. The second
 * gets the first `lasting` inputs, and those others that it reads. The halves have no shapes and
 * borrow from the whole. Raises SW_UNSUPPORTED if the first would be empty. */
runtime_halves runtime_split(ir_context *context, const ir_graph *whole, ir_nodes wanted,
                             int lasting);

/* Adds to `wanted` the earlier half of a large graph's nodes. Each cut copies the rest of the
 * graph, so a long chain of them takes linear time and little stack only if they also halve it. */
void runtime_want_half(mem_arena *arena, const ir_graph *whole, ir_nodes *wanted);

#endif
