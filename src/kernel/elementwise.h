/* The elementwise primitives, for every dtype, in the vector IR.
 *
 * In a register a bool is VIR_BOOL, an integer of up to 32 bits is a VIR_I32 extended as its
 * signedness says, and a 16-bit float is the VIR_F32 of the same value. */
#ifndef KERNEL_ELEMENTWISE_H
#define KERNEL_ELEMENTWISE_H

#include "kernel/vir.h"
#include "ops/ops.h"

vir_type kernel_register_type(ir_dtype dtype);

/* A dtype is loaded and stored as this type and kind. Decoding gives its form in a register. */
vir_type kernel_stored_type(ir_dtype dtype);
vir_memory kernel_memory_kind(ir_dtype dtype);
vir_ref kernel_decode(vir_builder *b, ir_dtype dtype, vir_ref loaded);
vir_ref kernel_encode(vir_builder *b, ir_dtype dtype, vir_ref value);

/* From one element, as it lies in memory. */
vir_ref kernel_constant(vir_builder *b, ir_dtype dtype, const void *element);

/* Any op with OP_MAP. `from` is the dtype of its last input and `to` that of its result. Operands
 * that are VIR_CONST may get cheaper code: a division by 7, a power of 2. */
vir_ref kernel_elementwise(vir_builder *b, ops_id op, ir_dtype from, ir_dtype to,
                           const vir_ref *in);

#endif
