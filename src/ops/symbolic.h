/* The elementwise primitives on one element that is a size. A bool is 0 or 1. */
#ifndef OPS_SYMBOLIC_H
#define OPS_SYMBOLIC_H

#include "ops/ops.h"

/* `from` is the dtype of the last operand and `to` that of the result; neither is a float type.
 * NULL if no expression of a reasonable length is equal to the result. The only guards that it adds
 * are that a value fits its type; without may_guard, only for i32 and i64. */
const sym *ops_symbolic(ops_id op, ir_dtype from, ir_dtype to, const sym *const *in,
                        bool may_guard);

/* The limits of an integer or bool type. Those of u64 stop at INT64_MAX. */
int64_t ops_lowest(ir_dtype dtype);
int64_t ops_highest(ir_dtype dtype);

#endif
