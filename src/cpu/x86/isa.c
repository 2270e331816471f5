/* The two instruction sets. They compile on any machine, and their code runs on x86-64 with the
 * System V calling convention. */
#include "cpu/compile.h"
#include "cpu/x86/x86.h"

#define SHARED                                                                                     \
    .parameters = {X86_RDI, X86_RSI}, .operate = x86_operate, .shorten = x86_shorten,              \
    .first_lanes = x86_first_lanes, .lane_bits = x86_lane_bits, .splat = x86_splat,                \
    .first = x86_first, .spread = x86_spread, .second = x86_second,                                \
    .load_uniform = x86_load_uniform, .can_access = x86_can_access, .load = x86_load,              \
    .store = x86_store, .load_lane = x86_load_lane, .store_lane = x86_store_lane,                  \
    .join = x86_join, .split = x86_split, .encode = x86_encode, .enter = x86_enter,                \
    .leave = x86_leave, .call_stub = x86_call_stub, .skip_unless = x86_skip_unless,                \
    .land = x86_land, .repeat = x86_repeat

enum { GENERAL_REGISTERS = 0xffff & ~(1 << X86_RSP) };

const mir_isa x86_avx2 = {
    .lanes = 8,
    .bool_class = MIR_VECTOR,
    .registers = {GENERAL_REGISTERS, 0xffff, 0},
    SHARED,
};

const mir_isa x86_avx512 = {
    .lanes = 16,
    .bool_class = MIR_MASK,
    .broadcasts = true,
    .registers = {GENERAL_REGISTERS, 0xffffffff, 0xfe}, /* k0 cannot mask. */
    SHARED,
};

void cpu_compile_avx2(mem_arena *lasting, mem_arena *scratch, int count,
                      const vir_program *programs, kernel_code *codes)
{
    mir_compile(&x86_avx2, lasting, scratch, count, programs, codes);
}

void cpu_compile_avx512(mem_arena *lasting, mem_arena *scratch, int count,
                        const vir_program *programs, kernel_code *codes)
{
    mir_compile(&x86_avx512, lasting, scratch, count, programs, codes);
}
