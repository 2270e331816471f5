/* Expands all kernels for one instruction set. The including file defines:
 *
 *   KERNELS                     the name of the cpu_kernels to define
 *   VECTOR_BYTES, vec_f32, vec_f64, F32_LANES(f, x), F64_LANES(f, x)
 *                               the vectors, and lists of f(lane, x)
 *   EACH_TILE(f)                f(vectors, rows) for the tallest tile of each width
 *   PANEL_VECTORS, MAX_VECTORS, STRETCH     see cpu_gemm_kernels
 *   EACH_PANEL(f)               likewise for those that suit wide products
 *   widen_f16, widen_bf16       load a whole vec_f32
 *   greater, lesser             of vec_f32, as in the vector IR
 *   multiply_halves             the 64-bit products of the low halves of 64-bit lanes
 *   and, ending in _f32 and _f64: splat, multiply_add, and load_first and store_first, which touch
 *   only that many elements.
 *
 * With MULTIPLIES_PAIRS it also has multiply_add_pairs and round_to_pairs, for bfloat16. */

/* A sanitizer would take most of a minute to instrument all the specialized copies. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__((a) < (b))){__VA_ARGS__})
#endif

/* f(vectors, rows) for all rows up to the number in the name. */
#define ROWS_1(f, v) f(v, 1)
#define ROWS_2(f, v) ROWS_1(f, v) f(v, 2)
#define ROWS_4(f, v) ROWS_2(f, v) f(v, 3) f(v, 4)
#define ROWS_5(f, v) ROWS_4(f, v) f(v, 5)
#define ROWS_6(f, v) ROWS_5(f, v) f(v, 6)
#define ROWS_8(f, v) ROWS_6(f, v) f(v, 7) f(v, 8)

/* Hides a pointer's value. Compilers otherwise work out all of a tile's addresses beforehand, and
 * keep them in the vector registers that the sums need. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

INLINE void prefetch_some(cpu_prefetch *p)
{
    if (!p->turns)
        return;
    uintptr_t next = p->next;
    int64_t lines = p->pace;
    p->turns--;
    do {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the operand. */
        __builtin_prefetch((const void *)next, 0, 2);
        next += CPU_LINE;
        if (next >= p->run_end) {
            p->run_end += (uintptr_t)p->stride;
            next = p->run_end - (uintptr_t)p->run_bytes;
        }
    } while (--lines);
    p->next = next;
}

INLINE void prefetch_turn(cpu_tile *t)
{
    int64_t turns = 0;

    UNROLLED
    for (int i = 0; i < CPU_PREFETCHES; i++) {
        prefetch_some(&t->ahead[i]);
        turns |= t->ahead[i].turns;
    }
    t->prefetches = turns != 0;
}

INLINE void prefetch_result(const cpu_tile *t, const int vectors, const int rows)
{
    const char *c = t->c;

    for (int i = 0; i < rows; i++, c += t->c_row) {
        OPAQUE(c);
        UNROLLED
        for (int at = 0; at < vectors * VECTOR_BYTES; at += CPU_LINE)
            __builtin_prefetch(c + at, 1, 3);
    }
}

#include "cpu/gemm_round.inc"

#define TYPED(name) name##_f32
#define ELEMENT float
#define ELEMENT_BYTES 4
#define EACH_LANE F32_LANES
#include "cpu/gemm_kernels.inc"

#define TYPED(name) name##_f64
#define ELEMENT double
#define ELEMENT_BYTES 8
#define EACH_LANE F64_LANES
#include "cpu/gemm_kernels.inc"

#ifdef MULTIPLIES_PAIRS
#include "cpu/gemm_pairs.inc"
#define BF16_KERNELS (&gemm_kernels_pairs)
#else
#define BF16_KERNELS NULL
#endif

#include "cpu/philox.inc"
#include "cpu/routine_kernels.inc"

const cpu_kernels KERNELS = {&gemm_kernels_f32, &gemm_kernels_f64, BF16_KERNELS, routine_kernels, philox};
