/* The last passes, from primitives to machine code. */
#ifndef PASSES_FUSE_H
#define PASSES_FUSE_H

#include "passes/passes.h"

/* Required. Brings reductions and contractions into the forms that kernels have. */
const ir_graph *pass_legalize(const ir_graph *g, const pass_options *options);

/* Follows the option `recompute`, on a legalized graph. Each copy has the attribute `stage`. */
const ir_graph *pass_recompute(const ir_graph *g, const pass_options *options);

/* Required; where pass_fuses allows no kind, each group holds one op. The result has only input,
 * const, sizes, fused, result, reshape, concat and check nodes. */
const ir_graph *pass_fuse(const ir_graph *g, const pass_options *options);

/* Orders the groups so that those of a chain follow each other, and marks them. */
const ir_graph *pass_chain(const ir_graph *g, const pass_options *options);

/* Gives each fused node a loop nest. bodies gets a vector program for each nest, in the scratch
 * arena, empty where the nest has no body. */
kernel_program *pass_schedule(const ir_graph *g, const pass_options *options, vir_program **bodies);

/* Has the target compile the bodies, and sets each nest's code. */
void pass_emit(ir_context *context, kernel_program *program, const vir_program *bodies,
               const pass_options *options);

#endif
