/* Finds what the CPU can run, and ties each instruction set's parts into a target. */
#include "cpu/cpu.h"

#include "cpu/caches.h"
#include "cpu/compile.h"
#include "cpu/gemm.h"
#include "cpu/routines.h"
#include "cpu/winograd.h"

#include <pthread.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { SHORTEST_TASK = 6000 }; /* A hand-over takes up to a sixth of that. */

static kernel_target targets[CPU_ISA_COUNT];
static cpu_isa best_isa;

#ifdef __x86_64__
static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

/* An instruction set counts only if the system also saves its registers. */
static cpu_isa detect_isa(void)
{
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };
    unsigned a, b, c, d, saved;

    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return CPU_PORTABLE;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
        !has_all(b, bit_AVX2 | bit_BMI | bit_BMI2))
        return CPU_PORTABLE;
    if (!has_all(saved, SAVES_ZMM) ||
        !has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL))
        return CPU_AVX2;
    return CPU_AVX512;
}

static bool detect_bfloat16(void)
{
    enum { AVX512_BF16 = 1 << 5 };
    unsigned a, b, c, d;

    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 &&
           __get_cpuid_count(7, 1, &a, &b, &c, &d) && has_all(a, AVX512_BF16);
}
#endif

static int64_t transpose(const cpu_kernels *kernels, void *to, const cpu_block *from)
{
    const cpu_gemm_kernels *typed = from->dtype == IR_F32 ? kernels->f32 : kernels->f64;

    typed->pack(to, from, KERNEL_SQUARE); /* It only moves bits, so it serves integers too. */
    return cpu_round_up(from->count, typed->lanes) * from->step;
}

static void run_gemm(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task,
                     void *scratch)
{
    (cpu_layout_of(plan).winograd.patches ? cpu_run_winograd : cpu_run_gemm)(plan, data, task,
                                                                             scratch);
}

static void rows_of_gemm(const kernel_gemm_plan *plan, int64_t task, int64_t *first, int64_t *last)
{
    (cpu_layout_of(plan).winograd.patches ? cpu_rows_of_winograd : cpu_rows_of_gemm)(plan, task,
                                                                                     first, last);
}

/* Defines describe_<set>, and the functions that bind shared code to that set's kernels. */
#define DEFINE_TARGET(isa, set, vector_registers)                                                  \
    static void plan_gemm_##set(kernel_gemm_plan *plan, const kernel_gemm *gemm, int threads)      \
    {                                                                                              \
        cpu_plan_gemm(&targets[isa], &cpu_kernels_##set, plan, gemm, threads);                     \
    }                                                                                              \
                                                                                                   \
    static void plan_routine_##set(kernel_routine *routine, int threads)                           \
    {                                                                                              \
        cpu_plan_routine(&targets[isa], routine, threads);                                         \
    }                                                                                              \
                                                                                                   \
    static void run_routine_##set(const kernel_routine *routine, const void *const *in, void *out, \
                                  int64_t task, void *scratch)                                     \
    {                                                                                              \
        cpu_run_routine(&cpu_kernels_##set, routine, in, out, task, scratch);                      \
    }                                                                                              \
                                                                                                   \
    static int64_t transpose_##set(void *to, const void *from, int64_t stride, int64_t rows,       \
                                   int64_t columns, int size)                                      \
    {                                                                                              \
        cpu_block block = {from, size == 4 ? IR_F32 : IR_F64, rows, columns, size, stride};        \
        return transpose(&cpu_kernels_##set, to, &block);                                          \
    }                                                                                              \
                                                                                                   \
    static void describe_##set(void)                                                               \
    {                                                                                              \
        targets[isa] = (kernel_target){.name = #set,                                               \
                                       .lanes = cpu_kernels_##set.f32->lanes,                      \
                                       .registers = (vector_registers),                            \
                                       .compile = cpu_compile_##set,                               \
                                       .plan_gemm = plan_gemm_##set,                               \
                                       .pack_gemm = cpu_pack_gemm,                                 \
                                       .rows_of_gemm = rows_of_gemm,                               \
                                       .run_gemm = run_gemm,                                       \
                                       .run_gemm_rows = cpu_run_gemm_rows,                         \
                                       .transpose = transpose_##set,                               \
                                       .plan_routine = plan_routine_##set,                         \
                                       .run_routine = run_routine_##set};                          \
    }

DEFINE_TARGET(CPU_PORTABLE, portable, CPU_PORTABLE_REGISTERS)
#ifdef __x86_64__
DEFINE_TARGET(CPU_AVX2, avx2, 16)
DEFINE_TARGET(CPU_AVX512, avx512, 32)
#endif

static void fit_targets(cpu_machine machine)
{
    for (kernel_target *target = targets; target < targets + CPU_ISA_COUNT; target++) {
        target->l1_bytes = machine.l1_bytes;
        target->l2_bytes = machine.l2_bytes;
        target->shortest_task = machine.shortest_task;
    }
}

static void detect(void)
{
    cpu_machine machine = {.shortest_task = SHORTEST_TASK};

    describe_portable();
#ifdef __x86_64__
    describe_avx2();
    describe_avx512();
    best_isa = detect_isa();
    targets[CPU_AVX512].multiplies_bfloat16 = detect_bfloat16();
#endif
    cpu_find_caches(&machine);
    fit_targets(machine);
}

cpu_isa cpu_best_isa(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, detect);
    return best_isa;
}

const kernel_target *cpu_target(cpu_isa isa)
{
    return (unsigned)isa <= (unsigned)cpu_best_isa() ? &targets[isa] : NULL;
}

cpu_machine cpu_imagine(cpu_machine machine)
{
    const kernel_target *target = cpu_target(CPU_PORTABLE);
    cpu_machine before = {target->l1_bytes, target->l2_bytes, target->shortest_task};

    fit_targets(machine);
    return before;
}

cpu_machine sw_internal_imagine(cpu_machine machine)
{
    return cpu_imagine(machine);
}
