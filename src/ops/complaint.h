/* What a check says if it fails. */
#ifndef OPS_COMPLAINT_H
#define OPS_COMPLAINT_H

#include "ir/graph.h"

typedef struct {
    sw_status status;
    const char *origin, *message;
    int summarize;
} ops_complaint;

ops_complaint ops_complaint_of(mem_arena *arena,
                               const ir_node *check); /* The arena has its text. */

/* Describes a failed check, as ops_check specifies: elements stand between spaces, without
 * brackets, and "..." marks those left out. A negative summarize shows all. Does not raise. */
void ops_check_failure(sw_error *error, const ops_complaint *complaint, int shown_count,
                       const ir_tensor *shown);

/* Raises the complaint of the check n if it fails on those operands. */
void ops_run_check(mem_arena *arena, const ir_node *n, const ir_tensor *in);

#endif
