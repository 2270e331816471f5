/* The way from an imported graph to a program. All of it raises on failure. */
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "base/trace.h"
#include "kernel/program.h"

/* Kinds of fused group, which skip_passes names like passes. */
typedef enum {
    PASS_FUSE_MAP,
    PASS_FUSE_ROW,
    PASS_FUSE_COLUMN,
    PASS_FUSE_CONTRACTION,
    PASS_FUSE_BUNDLE,
    PASS_FUSE_KINDS,
} pass_fusion_kind;

typedef enum { PASS_ORIGIN, PASS_MIXED_BFLOAT16, PASS_MIXED_FLOAT16 } pass_precision;
typedef enum { PASS_RECOMPUTE_MANUAL, PASS_RECOMPUTE_AUTO, PASS_RECOMPUTE_OFF } pass_recomputing;

typedef struct {
    int level;
    uint64_t skipped; /* Bit i for pass_optional_name(i). */
    bool fast_math;
    const kernel_target *target;
    const char *dump_prefix; /* A folder and the start of a file name; NULL for no dumps. */
    trace *trace;
    pass_precision precision;
    const char *mixlist; /* NULL, or changes to the lists, such as "black+MatMul,black-Exp". */
    bool check_overflow;
    pass_recomputing recompute;
    int64_t memory_budget; /* Bytes of workspace, or 0 for no limit. */
    bool forces_chains;    /* For tests: wherever they can run, in tiny tiles. */
    bool describes;        /* Nests keep what a report says of them. */
} pass_options;

/* Under mixed precision. */
static inline ir_dtype pass_narrow_type(const pass_options *options)
{
    return options->precision == PASS_MIXED_FLOAT16 ? IR_F16 : IR_BF16;
}

/* What skip_passes accepts, and then NULL. The fusion kinds come first, in their order. */
const char *pass_optional_name(int i);

/* Whether the level and skip_passes allow groups of that kind. */
bool pass_fuses(const pass_options *options, pass_fusion_kind kind);

/* Whether the level and skip_passes allow the pass of that name, which must exist. */
bool pass_runs(const pass_options *options, const char *name);

/* For tests: runs one pass that takes a graph and gives one, whatever the level. `infer` builds in
 * the context, and any other pass in the graph's own. */
const ir_graph *pass_run_named(ir_context *context, const char *name, const ir_graph *g,
                               const pass_options *options);

/* The passes that need no shapes. They run once for each graph, in its own context. */
const ir_graph *pass_prepare(const ir_graph *imported, const pass_options *options);

/* The passes for one variant, in a new context whose `inputs` are set. `prepared` is only read, so
 * several threads may compile it at once. The result holds only primitives.
 *
 * If a shape depends on data, this raises with context->wanted set to that node of `prepared`. */
const ir_graph *pass_specialize(ir_context *context, const ir_graph *prepared,
                                const pass_options *options);

/* Fuses, schedules and emits the result of pass_specialize, in its context. */
const kernel_program *pass_generate(const ir_graph *primitives, const pass_options *options);

/* The nodes whose elements some shape needs, and which depend on no such node themselves. One
 * earlier segment can compute them all. The context has the inputs, and is of no use afterwards. */
ir_nodes pass_find_wanted(ir_context *context, const ir_graph *prepared);

#endif
