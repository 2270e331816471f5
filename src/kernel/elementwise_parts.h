/* What the files behind elementwise.h ask of each other. */
#ifndef KERNEL_ELEMENTWISE_PARTS_H
#define KERNEL_ELEMENTWISE_PARTS_H

#include "kernel/elementwise.h"

/* elementwise_cast.c */
vir_ref kernel_cast(vir_builder *b, ir_dtype from, ir_dtype to, vir_ref x);
vir_ref kernel_bitcast(vir_builder *b, ir_dtype from, ir_dtype to, vir_ref x);

/* Wraps or rounds x, of the dtype's register type, to a value of the dtype. */
vir_ref kernel_narrow(vir_builder *b, ir_dtype dtype, vir_ref x);

/* Cheaper, for the result of one instruction on values of the dtype. */
vir_ref kernel_narrow_result(vir_builder *b, ir_dtype dtype, vir_ref x);

/* elementwise_integer.c. An op of one input ignores y. */
vir_ref kernel_on_integers(vir_builder *b, ops_id op, ir_dtype dtype, vir_ref x, vir_ref y);

#endif
