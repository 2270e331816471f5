/* Lets a scatter absorb what makes its operands, in the forms that ops/build.h describes. */
#ifndef PASSES_SCATTERS_H
#define PASSES_SCATTERS_H

#include "ir/graph.h"

/* A draft for the same value. Its inputs may still be views. */
const ir_node *pass_absorb_into_scatter(ir_graph *g, const ir_node *draft);

#endif
