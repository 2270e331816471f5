/* Chains: groups that can run one tile of rows after another, each reading only what the same tile
 * made. This works on the fused graph; a binding decides how much of a chain pays for its sizes.
 *
 * A group's steps, and a tensor's elements, are seen as R equal rows in memory order. An access has
 * `rows` if, for each R that divides them, row r of the steps touches only row r of the tensor. So
 * some groups can share tiles of as many rows as divide all accesses to the tensors between them.
 */
#ifndef PASSES_CHAINS_CHAINS_H
#define PASSES_CHAINS_CHAINS_H

#include "passes/passes.h"

typedef struct chain_link chain_link;
typedef VEC(chain_link *) chain_links;

/* What has a buffer of its own: a result, or an outermost concat. */
typedef struct {
    const ir_node *node;
    double bytes; /* At typical sizes. */
    chain_links writers, readers;
    bool is_kept; /* An output or a check reads it. */
} chain_tensor;

typedef struct {
    chain_tensor *tensor;
    const sym *rows;
    const sym *summed_rows; /* Of a contraction's operand: its rows if the steps run along k. */
} chain_access;

typedef struct {
    chain_links links;
    const sym *rows;
    double widest;        /* The bytes of the largest tensor between its links. */
    bool has_finer_parts; /* Runs of its links that have more rows on their own. */
    int place, visit;
} chain;

/* A fused node. */
struct chain_link {
    const ir_node *fused;
    const ir_graph *body;
    const ir_node *contract; /* Or NULL. */
    const sym *rows;         /* Into which its steps can be cut; 1 if it joins no chain. */
    chain_access *accesses;  /* The inputs, and then the results. */
    int access_count;
    const ir_node **results;
    bool sums; /* Its rows run along k, so each tile adds to the product. */
    chain *chain;
};

typedef struct {
    const ir_graph *g;
    const pass_options *options;
    mem_arena *arena;
    chain_links links;
    chain_tensor **tensors; /* By node id: where its value lies. */
    chain **order;          /* One place for each link. Merging leaves NULLs. */
} chain_plan;

/* A common divisor, as great as algebra shows. NULL stands for no constraint. */
const sym *chain_common_rows(const sym *a, const sym *b);

/* Makes each fused node a link, in a chain of its own. */
chain_plan chain_survey(const ir_graph *g, const pass_options *options);
void chain_merge(chain_plan *plan);

/* The graph in which later readers of a chain's widest tensors compute them again; or NULL, if that
 * pays nowhere. */
const ir_graph *chain_replay(const chain_plan *plan);

/* Builds a graph from the plan's, link by link. */
typedef struct {
    ir_graph *g;
    const ir_node **image; /* By old id. */
} chain_builder;

chain_builder chain_start_graph(const chain_plan *plan);

/* Adds the link's node and results. The attributes replace or join its own. Unless `keeps` is NULL,
 * only the results that it names remain. */
void chain_add_link(chain_builder *b, const chain_link *link, const bool *keeps, int attr_count,
                    const ir_attr *attrs);
const ir_graph *chain_finish_graph(chain_builder *b, const chain_plan *plan);

#endif
