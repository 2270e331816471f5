/* The parts of a kernel that maps arrays, whose addresses are its arguments. */
#ifndef TESTS_MAP_KERNEL_H
#define TESTS_MAP_KERNEL_H

#include "kernel/elementwise.h"

static inline vir_ref argument(vir_builder *b, int i)
{
    return vir_emit(b, VIR_ARG, VIR_INDEX, i, 0, NULL);
}

static inline vir_ref load(vir_builder *b, int array, ir_dtype dtype)
{
    vir_ref address = argument(b, array);

    return kernel_decode(
        b, dtype,
        vir_emit(b, VIR_LOAD, kernel_stored_type(dtype), kernel_memory_kind(dtype), 1, &address));
}

static inline void store(vir_builder *b, int array, ir_dtype dtype, vir_ref value)
{
    vir_ref in[] = {argument(b, array), VIR_NO_REF, VIR_NO_REF};

    in[2] = kernel_encode(b, dtype, value);
    vir_emit(b, VIR_STORE, VIR_VOID, kernel_memory_kind(dtype), 3, in);
}

#endif
