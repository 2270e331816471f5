/* Mixed precision; docs/precision.md has the rules. All arithmetic stays in f32. The only change is
 * that some values are rounded to the narrow type, and may then be multiplied and stored in it. */
#ifndef PASSES_PRECISION_PRECISION_H
#define PASSES_PRECISION_PRECISION_H

#include "passes/passes.h"

typedef enum {
    PRECISION_WHITE, /* Its operands are rounded. */
    PRECISION_GRAY,  /* It may read and leave values that are stored narrow. */
    PRECISION_BLACK, /* It does neither. */
    PRECISION_KEPT,  /* In a scope that ignores the mode. */
} precision_list;

/* lists.c */

precision_list precision_list_of(const pass_options *options, ir_origin origin);

/* The first word of a pass_options.mixlist that is malformed, or NULL. */
const char *precision_bad_move(const char *mixlist);

/* operands.c: ir_emit for one of the user's nodes, at inference. If it is white, its inputs are
 * rounded and widened again. With check_overflow, it gets its check. */
const ir_node *precision_emit(ir_graph *g, const ir_node *draft, const pass_options *options);

/* overflow.c: adds the check that n is finite if its operands were, before any rounding. */
void precision_check_overflow(ir_graph *g, const ir_node *n, const ir_node *const *operands,
                              const pass_options *options);

/* The passes, in their order. */

/* stacks.c: before inference, narrows what loops keep for their gradients. */
const ir_graph *pass_narrow_stacks(const ir_graph *g, const pass_options *options);

/* operands.c: hands products their rounded operands in the narrow type, and moves each rounding to
 * where it costs no pass over memory. It changes no value, and serves a user's own casts too. */
const ir_graph *pass_casts(const ir_graph *g, const pass_options *options);

/* activations.c: lets gray nodes read the rounded copies that white ones need, and marks with
 * IR_MAY_ROUND the other values that could be stored narrow. */
const ir_graph *pass_narrow_activations(const ir_graph *g, const pass_options *options);

/* stores.c: after fusion, stores narrow those marked values that go from kernel to kernel. */
const ir_graph *pass_narrow_stores(const ir_graph *g, const pass_options *options);

/* activations.c: whether a kernel still reads whole vectors of a narrow tensor through the view. */
bool precision_keeps_rows(const ir_node *view);

static inline bool precision_is_narrow(ir_dtype dtype)
{
    return dtype == IR_BF16 || dtype == IR_F16;
}

static inline bool precision_is_rounding(const ir_node *n)
{
    return ops_is(n, OP_CAST) && precision_is_narrow(n->dtype) && n->in[0]->dtype == IR_F32;
}

#endif
