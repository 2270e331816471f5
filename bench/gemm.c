/* The GEMM's share of this machine's peak, for each instruction set and on one thread and on all.
 *
 *     gemm [-b] [-i set] [-t threads] [-s seconds for each figure] [part of a shape's name]
 *
 * The peak and the product are timed by turns, and each figure compares the fastest run of each.
 * With -b the float32 products are in bfloat16, and still count against float32's peak.
 * Other load on the machine distorts both. Operands lie in the engine's own buffers, as most do.
 * Fails if the float32 product of size 1024 is under 85% with a vector instruction set. */
#include "base/pool.h"
#include "cpu/cpu.h"
#include "runtime/buffers.h"
#include "runtime/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    A_TRANSPOSED = 1 << 0,
    B_TRANSPOSED = 1 << 1,
    KEPT = 1 << 2,     /* b is packed beforehand, and is never in L2 when a run starts. */
    HEADS = 1 << 3,    /* b's matrices, and a's if b is transposed, are interleaved by rows. */
    EPILOGUE = 1 << 4, /* One that copies each tile out. */
    DOUBLE = 1 << 5,
    REQUIRED = 1 << 6,
    NARROW = 1 << 7,
};

typedef struct {
    const char *name;
    int64_t batch, m, k, n;
    unsigned flags;
} shape;

static const shape shapes[] = {
    {"square", 1, 1024, 1024, 1024, REQUIRED},
    {"square f64", 1, 768, 768, 768, DOUBLE},
    {"square small", 1, 128, 128, 128, 0},
    {"layer", 1, 1, 768, 3072, KEPT | EPILOGUE},
    {"layer", 1, 8, 384, 1536, KEPT | EPILOGUE},
    {"layer", 1, 32, 1536, 384, KEPT | EPILOGUE},
    {"layer", 1, 128, 384, 384, KEPT | EPILOGUE},
    {"layer", 1, 128, 384, 1536, KEPT | EPILOGUE},
    {"layer", 1, 128, 1536, 384, KEPT | EPILOGUE},
    {"forward", 1, 20, 256, 1024, EPILOGUE},
    {"forward", 1, 64, 1024, 1024, EPILOGUE},
    {"forward", 1, 128, 784, 512, EPILOGUE},
    {"forward", 1, 1024, 256, 256, EPILOGUE},
    {"forward", 1, 1024, 256, 2000, EPILOGUE},
    {"input gradient", 1, 128, 256, 512, B_TRANSPOSED},
    {"input gradient", 1, 1024, 1024, 256, B_TRANSPOSED},
    {"weight gradient", 1, 784, 128, 512, A_TRANSPOSED | EPILOGUE},
    {"weight gradient", 1, 256, 1024, 256, A_TRANSPOSED},
    {"weight gradient", 1, 1024, 1024, 256, A_TRANSPOSED},
    {"weight gradient", 1, 2048, 256, 512, A_TRANSPOSED},
    {"attention", 12, 128, 32, 128, B_TRANSPOSED | HEADS},
    {"attention", 12, 128, 128, 32, HEADS},
    {"attention", 32, 128, 128, 64, A_TRANSPOSED},
    {"attention", 24, 37, 32, 37, B_TRANSPOSED | HEADS},
    {"tall", 1, 25600, 256, 80, KEPT | EPILOGUE},
    {"tall", 1, 25600, 80, 40, KEPT | EPILOGUE},
    {"tall", 1, 25600, 40, 1, KEPT | EPILOGUE},
    {"tall", 1, 1024, 128, 10, 0},
    {"vector", 256, 1, 100, 64, 0},
    {"vector", 1, 1, 768, 3072, 0},
    {"vector", 1, 1, 4096, 4096, 0},
    {"tiny", 1, 4, 16, 16, 0},
};

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The peak: independent chains of multiply-adds on registers. */

enum { CHAINS = 12, PEAK_STEPS = 2000, MIN_PEAK_TASKS = 16 };

typedef float portable_vector __attribute__((vector_size(16)));

#define DEFINE_PEAK(name, vector, multiply_add)                                                    \
    static void name(void *context, int64_t task, int seat)                                        \
    {                                                                                              \
        volatile vector unknown = {0};                                                             \
        vector x = unknown, sums[CHAINS];                                                          \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] = unknown;               \
        for (int step = 0; step < PEAK_STEPS; step++) {                                            \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] =                    \
                multiply_add(sums[i], x, x);                                                       \
        }                                                                                          \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) unknown = sums[i];               \
    }
#define MULTIPLY_THEN_ADD(a, b, c) ((a) * (b) + (c))

DEFINE_PEAK(peak_portable, portable_vector, MULTIPLY_THEN_ADD)
#ifdef __x86_64__
__attribute__((target("avx2,fma"))) DEFINE_PEAK(peak_avx2, __m256, _mm256_fmadd_ps)
    __attribute__((target("avx512f")))
    DEFINE_PEAK(peak_avx512, __m512, _mm512_fmadd_ps) static pool_task *const peaks[] = {
        peak_portable, peak_avx2, peak_avx512};
#else
static pool_task *const peaks[] = {peak_portable};
#endif

/* The product. */

typedef struct {
    const kernel_target *target;
    kernel_gemm_plan plan;
    kernel_gemm_data data;
    char *scratch;
} product;

static void *random_array(runtime_owner *owner, ir_dtype dtype, int64_t bytes)
{
    void *memory = runtime_take(owner, bytes);
    unsigned state = 1;

    if (!memory)
        exit(2);
    for (int64_t i = 0; i < bytes / ir_dtype_size(dtype); i++) {
        state = state * 1664525 + 1013904223;
        ir_store_float(dtype, memory, i, (double)(state >> 8) / (1 << 23) - 1);
    }
    return memory;
}

static void copy_tile(const int64_t *args, const int64_t *tile, const void *self)
{
    const product *p = self;
    const kernel_gemm *g = &p->plan.gemm;
    float *out = (float *)p->data.c + (tile[0] * g->m + tile[2]) * g->n + tile[4];
    const char *in;
    int64_t rows = tile[3] - tile[2], bytes = (tile[5] - tile[4]) * (int64_t)sizeof *out;

    memcpy(&in, &tile[6], sizeof in);
    if (tile[7] == bytes && tile[5] - tile[4] == g->n)
        memcpy(out, in, (size_t)(rows * bytes));
    else
        for (int64_t i = 0; i < rows; i++)
            memcpy(out + i * g->n, in + i * tile[7], (size_t)bytes);
}

static void run_task(void *context, int64_t task, int seat)
{
    product *p = context;

    p->target->run_gemm(&p->plan, &p->data, task, p->scratch + seat * p->plan.scratch_bytes);
}

static kernel_strides strides_of(const shape *s, int64_t rows, int64_t columns, bool transposed,
                                 bool heads)
{
    int64_t line = transposed ? rows : columns, stride = heads ? s->batch * line : line;

    return (kernel_strides){
        {heads ? line : rows * columns}, transposed ? 1 : stride, transposed ? stride : 1};
}

static kernel_gemm describe(const shape *s)
{
    bool heads = s->flags & HEADS, b_transposed = s->flags & B_TRANSPOSED;

    return (kernel_gemm){
        .dtype = s->flags & DOUBLE   ? IR_F64
                 : s->flags & NARROW ? IR_BF16
                                     : IR_F32,
        .batch_rank = 1,
        .batch = {s->batch},
        .m = s->m,
        .n = s->n,
        .k = s->k,
        .a = strides_of(s, s->m, s->k, s->flags & A_TRANSPOSED, heads && b_transposed),
        .b = strides_of(s, s->k, s->n, b_transposed, heads),
        .b_is_kept = s->flags & KEPT,
        .has_epilogue = s->flags & EPILOGUE};
}

typedef struct {
    double product, peak; /* Floating-point operations each second. */
} speeds;

static double fastest(double best, double start, double operations)
{
    double speed = operations / (seconds() - start);

    return speed > best ? speed : best;
}

static speeds measure(cpu_isa isa, const shape *s, int threads, double duration)
{
    enum { COLD_BYTES = 40 << 20 }; /* Of the copies of a kept b, which take turns. */
    kernel_gemm g = describe(s);
    int64_t size = ir_dtype_size(ir_accumulator(g.dtype)),
            operations = 2 * s->batch * s->m * s->n * s->k;
    product p = {.target = cpu_target(isa)};
    speeds best = {0, 0};
    runtime_owner *owner = runtime_owner_new();

    p.target->plan_gemm(&p.plan, &g, threads);
    int64_t copies = p.plan.pack_tasks ? COLD_BYTES / p.plan.packed_bytes + 1 : 1;
    void *a = random_array(owner, g.dtype, s->batch * s->m * s->k * size);
    void *b = random_array(owner, g.dtype, s->batch * s->k * s->n * size);
    void *c = random_array(owner, g.dtype, s->batch * s->m * s->n * size);
    char *packed = runtime_take(owner, copies * p.plan.packed_bytes);
    p.scratch = random_array(owner, g.dtype, threads * p.plan.scratch_bytes);
    p.data = (kernel_gemm_data){a, b, .c = c, .epilogue = {copy_tile, &p}};
    for (int64_t i = 0; i < copies * p.plan.pack_tasks; i++) {
        p.data.packed = packed + i / p.plan.pack_tasks * p.plan.packed_bytes;
        p.target->pack_gemm(&p.plan, &p.data, i % p.plan.pack_tasks);
    }

    int64_t repeats = 1 + 200000 / operations, turn = 0;
    double peak_operations = 8.0 * CHAINS * PEAK_STEPS * p.target->lanes / (double)size;
    /* As much work as the product, so that both meet the same clock speeds and interruptions. */
    int64_t tasks =
        (int64_t)((double)operations / peak_operations) + (int64_t)threads * MIN_PEAK_TASKS;
    pool_hold(threads);
    for (double end = seconds() + duration; seconds() < end || turn < 8;) {
        double start = seconds();
        pool_run(threads, tasks, peaks[isa], NULL);
        best.peak = fastest(best.peak, start, peak_operations * (double)tasks);
        for (int round = 0; round < 4; round++) {
            p.data.packed = packed + turn++ % copies * p.plan.packed_bytes;
            start = seconds();
            for (int64_t i = 0; i < repeats; i++)
                pool_run(threads, p.plan.tasks, run_task, &p);
            best.product = fastest(best.product, start, (double)(operations * repeats));
        }
    }
    pool_release(threads);
    runtime_release(a);
    runtime_release(b);
    runtime_release(c);
    runtime_release(packed);
    runtime_release(p.scratch);
    runtime_owner_end(owner);
    return best;
}

/* Prints one figure, and returns whether it meets the requirement. */
static bool report(cpu_isa isa, const shape *s, int threads, double duration)
{
    bool required = (s->flags & REQUIRED) && isa != CPU_PORTABLE;
    speeds best = measure(isa, s, threads, required ? 8 * duration : duration);
    double share = best.product / best.peak;

    printf(" | %d: %8.2f us %5.1f%% of %3.0f GFLOP/s", threads,
           2e6 * (double)(s->batch * s->m * s->n * s->k) / best.product, 100 * share,
           best.peak / 1e9);
    return !required || share >= 0.85;
}

int main(int argc, char **argv)
{
    const char *set = NULL;
    int threads = pool_default_threads();
    double duration = 0.1;
    bool fast_enough = true;
    unsigned flags = 0;

    for (int option; (option = getopt(argc, argv, "bi:t:s:")) != -1;) {
        switch (option) {
        case 'b': flags = NARROW; break;
        case 'i': set = optarg; break;
        case 't': threads = (int)strtol(optarg, NULL, 10); break;
        case 's': duration = strtod(optarg, NULL); break;
        default: return 2;
        }
    }
    pool_flush_subnormals();
    for (int isa = (int)cpu_best_isa(); isa >= 0; isa--) {
        if (set && strcmp(set, cpu_target(isa)->name) != 0)
            continue;
        printf("%s: batch x m x k x n | threads: time, share of the peak\n", cpu_target(isa)->name);
        for (const shape *s = shapes; s < shapes + sizeof shapes / sizeof *shapes; s++) {
            if (optind < argc && !strstr(s->name, argv[optind]))
                continue;
            printf("%-15s %3ld %5ld %4ld %4ld", s->name, (long)s->batch, (long)s->m, (long)s->k,
                   (long)s->n);
            shape typed = *s;
            typed.flags |= flags;
            fast_enough &= report(isa, &typed, 1, duration);
            if (threads > 1)
                fast_enough &= report(isa, &typed, threads, duration);
            printf("\n");
        }
    }
    if (!fast_enough)
        printf("The square product is under 85%% of the peak.\n");
    return !fast_enough;
}
