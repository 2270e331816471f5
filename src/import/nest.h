/* A loop or a branch in the making, in a graph without shapes. */
#ifndef IMPORT_NEST_H
#define IMPORT_NEST_H

#include "ops/build.h"

typedef struct {
    ir_graph *outer, *body;
    ir_graph *other; /* A branch's else; NULL for a loop. */
    ir_nodes operands;
    const ir_node *node; /* Once it is finished. */
} import_nest;

/* The first operand that is carried must be the condition. */
import_nest import_start_nest(ir_graph *outer, bool is_branch);

/* Adds an operand, and returns it as the body has it. In a loop it is a state, which keeps its
 * value unless import_next is called on it. */
const ir_node *import_carry(import_nest *nest, const ir_node *operand);
void import_next(const import_nest *nest, const ir_node *state, const ir_node *value);

/* An outer value that never changes, as g has it, which is `body` or `other`. NULL stays NULL. */
const ir_node *import_capture(import_nest *nest, ir_graph *g, const ir_node *x);

/* A branch's graphs must have their outputs by then. */
void import_finish_nest(import_nest *nest);

const ir_node *import_result(const import_nest *nest, int index);
const ir_node *import_final(const import_nest *nest, const ir_node *state);

#endif
