/* What the lowerings that index by data share. n is the composite being lowered. */
#ifndef OPS_INDEXING_H
#define OPS_INDEXING_H

#include "ops/lower.h"

/* A gather whose indices are checked. The table may be empty if the result is. */
const ir_node *ops_checked_gather(ir_graph *g, const ir_node *n, const ir_node *table,
                                  const ir_node *indices, int axis, int batch_dims);

/* The last axis of the indices holds `depth` coordinates, which are checked. They become one index
 * into the first `depth` axes of `shape`, merged. */
const ir_node *ops_merge_coordinates(ir_graph *g, const ir_node *indices, const ir_shape *shape,
                                     int depth);

/* Combines each slice of data into the row that its id names, if there is one. `initial` is a
 * scalar, or has the result's elements. The shape of the ids must start that of the data. */
const ir_node *ops_scatter_rows(ir_graph *g, ops_id combine, const ir_node *initial,
                                const sym *rows, const ir_node *ids, const ir_node *data);

/* For each of `rows` numbers, how often it occurs among the ids, as i32. */
const ir_node *ops_count_ids(ir_graph *g, const sym *rows, const ir_node *ids);

/* Requires that the shape of the ids starts that of the data. */
void ops_need_prefix(ir_graph *g, const ir_node *n, const ir_node *ids, const ir_node *data);

/* Whether each element of a vector stands in that order, LT or LE, to the next: a bool scalar. */
const ir_node *ops_is_ordered(ir_graph *g, ops_id order, const ir_node *x);

/* Distinct values, from `first`, the result of first_equal as a vector, and their count. */
typedef struct {
    const ir_node *positions; /* Where each first occurs. */
    const ir_node *ids;       /* For each element, the number of its value. */
} ops_distinct;

ops_distinct ops_number_distinct(ir_graph *g, const ir_node *first, const sym *count);

#endif
