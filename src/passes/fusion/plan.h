/* The fuser's picture of a legalized graph.
 *
 * An anchor is a node that is computed once for each of its elements, in a place of its own. Any
 * other node is a view, or is inlined into each anchor that needs it. Anchors then merge into
 * groups that share a loop nest; one that nothing outside its group reads never reaches memory.
 *
 * A node with the attribute `stage` opens that stage, and the nodes after it belong there too. No
 * group spans two stages, and they run in order. */
#ifndef PASSES_FUSION_PLAN_H
#define PASSES_FUSION_PLAN_H

#include "passes/passes.h"

/* Positions seen as [outer, length, inner]. */
typedef struct {
    const sym *outer, *length, *inner;
} fusion_box;

typedef enum {
    FUSION_ALIGNED, /* Each step reads the element at its own position. */
    FUSION_SPREAD,  /* Each step reads the one at [outer, inner] of the box. */
    FUSION_ANYWHERE,
} fusion_access;

typedef struct {
    const ir_node *source; /* An anchor, or a node that is given: an input, a constant or sizes. */
    fusion_access access;
    fusion_box box;
} fusion_read;

typedef enum {
    FUSION_MAP,
    FUSION_REDUCE,
    FUSION_CONTRACTION,
    FUSION_ROUTINE,
    FUSION_CONCAT, /* Runs nothing: its parts are written in place. */
} fusion_kind;

typedef struct fusion_group {
    fusion_kind kind;
    const ir_node *leader; /* The anchor that sets the loops. */
    const sym *steps;      /* Of the whole loop nest. */
    ir_nodes members;
    int cost, streams;
    int place; /* In the plan's order. */
    int stage, bundle;
    int visit;           /* For searches. */
    const char *refusal; /* Why it last failed to merge with a group that it reads. */
} fusion_group;

typedef struct {
    int stage;
    bool is_anchor;
    bool is_kept; /* An output or a check reads it from memory. */
    int cost;     /* Of it and what it inlines, in simple vector instructions. */
    int streams;  /* How many tensors that reads, */
    double bytes; /* and their typical size. */

    /* Of an anchor. */
    fusion_group *group;
    bool is_outer; /* In a reducing group, it has one element for each sum. */
    VEC(fusion_read) reads;
    VEC(const sym *) runs; /* Lengths over which its addresses advance evenly. */
} fusion_node;

typedef struct {
    const ir_graph *g;
    const pass_options *options;
    mem_arena *arena;
    fusion_node *nodes;        /* By id. */
    VEC(fusion_group *) order; /* Each follows those that it reads. Merging leaves NULLs. */
} fusion_plan;

/* Limits of one kernel, beyond which registers run out. */
enum { FUSION_MAX_COST = 600, FUSION_MAX_STREAMS = 20 };

/* The steps, in order. The first gives each anchor a group of its own. */
void fusion_find_anchors(fusion_plan *plan);
void fusion_merge_groups(fusion_plan *plan);
void fusion_order_bundles(fusion_plan *plan);
void fusion_delay_sources(fusion_plan *plan);

/* All those steps. The order then has no NULLs, and each group's members stand by id. */
fusion_plan fusion_plan_of(const ir_graph *g, const pass_options *options);
const ir_graph *fusion_outline(const fusion_plan *plan);

/* Of a reduce: its input's shape, and the kind of group that it leads. */
fusion_box fusion_box_of(const ir_node *reduce);
pass_fusion_kind fusion_reduce_kind(const ir_node *reduce);

/* Whether a scope of the user's keeps the node in a kernel of its own. */
static inline bool fusion_is_barred(const ir_node *n)
{
    return n->origin.marks & IR_UNFUSED;
}

/* Whether vectors along that many elements would be mostly empty. */
bool fusion_is_narrow(const fusion_plan *plan, const sym *length);

#endif
