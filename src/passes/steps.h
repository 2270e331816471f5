/* The passes up to fuse.h's, one file each. A pass may return the graph that it was given. */
#ifndef PASSES_STEPS_H
#define PASSES_STEPS_H

#include "passes/passes.h"

/* Drops what no output or effect needs. */
const ir_graph *pass_prune(const ir_graph *g, const pass_options *options);

/* These four change only graphs with loops or branches, before inference. */
const ir_graph *pass_flow(const ir_graph *g, const pass_options *options);
const ir_graph *pass_unstack(const ir_graph *g, const pass_options *options);
const ir_graph *pass_sink(const ir_graph *g, const pass_options *options);
const ir_graph *pass_batch(const ir_graph *g, const pass_options *options);

/* Rebuilds a graph without shapes in the context of a variant, with shapes. */
const ir_graph *pass_infer(ir_context *context, const ir_graph *prepared,
                           const pass_options *options);

/* For a graph whose inference has failed: raises what the first of that many effects raises on the
 * context's inputs, but for those that would need a large tensor computed. */
void pass_run_small_checks(const ir_graph *inferred, int effect_count);

/* Leaves only primitives, no control edges, and only checks as effects. */
const ir_graph *pass_lower(const ir_graph *g, const pass_options *options);

/* Picks how tagged tensors are stored, and moves transposes until they cancel. */
const ir_graph *pass_formats(const ir_graph *g, const pass_options *options);

/* Each of these four also applies the rules of those before it, where the options allow, since one
 * rewrite makes room for another. Only cse takes a graph without shapes. */
const ir_graph *pass_cse(const ir_graph *g, const pass_options *options);
const ir_graph *pass_fold(const ir_graph *g, const pass_options *options);
const ir_graph *pass_algebra(const ir_graph *g, const pass_options *options);
const ir_graph *pass_patterns(const ir_graph *g, const pass_options *options);

#endif
