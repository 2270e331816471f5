/* The back ends of the vector IR. Each is a kernel_target's `compile`. Where the system forbids
 * executable memory, each does as the first. */
#ifndef CPU_COMPILE_H
#define CPU_COMPILE_H

#include "kernel/target.h"

void cpu_compile_portable(mem_arena *lasting, mem_arena *scratch, int count,
                          const vir_program *programs, kernel_code *codes);
void cpu_compile_avx2(mem_arena *lasting, mem_arena *scratch, int count,
                      const vir_program *programs, kernel_code *codes);
void cpu_compile_avx512(mem_arena *lasting, mem_arena *scratch, int count,
                        const vir_program *programs, kernel_code *codes);

#endif
