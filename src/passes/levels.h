/* Views whose axes are each a few nested, evenly strided levels, as the rows and the columns of a
 * matrix of windows are. */
#ifndef PASSES_LEVELS_H
#define PASSES_LEVELS_H

#include "kernel/program.h"

/* Describes operand 0 or 1 of a contract, a chain of views on `base`, as the targets' GEMMs take
 * it: all but its buffer. False if they cannot. */
bool pass_find_operand(const ir_graph *g, const ir_node *view, const ir_node *base, int which,
                       kernel_operand *operand);

#endif
