/* Cutting a graph in two, where a shape depends on data. */
#ifndef RUNTIME_SPLIT_H
#define RUNTIME_SPLIT_H

#include "ir/graph.h"

/* Both have the inputs of the whole. The outputs of `first` are further inputs of `second`, whose
 * outputs are those of the whole. */
typedef struct {
    const ir_graph *first, *second;
} runtime_halves;

/* The first half computes `wanted`, nodes of the graph, and no more than that takes. The halves
 * have no shapes and borrow from the whole. Raises SW_UNSUPPORTED if the first would be empty. */
runtime_halves runtime_split(ir_context *context, const ir_graph *whole, ir_nodes wanted);

#endif
