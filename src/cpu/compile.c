#include "cpu/compile.h"

/* Until the emitters exist, the evaluator serves both instruction sets. */
void cpu_compile_avx2(mem_arena *lasting, mem_arena *scratch, int count,
                      const vir_program *programs, kernel_code *codes)
{
    cpu_compile_portable(lasting, scratch, count, programs, codes);
}

void cpu_compile_avx512(mem_arena *lasting, mem_arena *scratch, int count,
                        const vir_program *programs, kernel_code *codes)
{
    cpu_compile_portable(lasting, scratch, count, programs, codes);
}
