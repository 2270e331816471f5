/* The precompiled inner loops. They have one source, in gemm_kernels.inc and routine_kernels.inc,
 * which each of kernels_*.c compiles for its instruction set. Strides here count bytes. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include "kernel/target.h"

enum {
    CPU_LINE = 64,       /* Bytes in a cache line. */
    CPU_MAX_STRIP = 48,  /* Rows. */
    CPU_TILE_ROWS = 8,   /* No microkernel has more rows, */
    CPU_TILE_VECTORS = 8 /* or more vectors in a row. */
};

#ifdef __aarch64__
#define CPU_PORTABLE_REGISTERS 32
#else
#define CPU_PORTABLE_REGISTERS 16
#endif

enum {
    CPU_AHEAD_B,
    CPU_AHEAD_A,
    CPU_AHEAD_STREAMS,
    CPU_PREFETCHES = CPU_AHEAD_STREAMS + KERNEL_MAX_STREAMS
};

/* Runs of cache lines that will be read soon, and how far their prefetch has come. */
typedef struct {
    uintptr_t next, run_end;
    int64_t run_bytes, stride;
    int64_t turns, pace; /* Those left, and the lines to fetch in each. */
} cpu_prefetch;

/* Steps of depth that are evenly spaced in a. */
typedef struct {
    int64_t offset, steps;
} cpu_run;

/* A kernel_touch, for one strip of rows. */
typedef struct {
    vir_op op;
    float limit;
    const char *operand;
    int64_t row;
} cpu_touch;

/* A kernel_finish, likewise. */
typedef struct {
    cpu_touch touches[KERNEL_MAX_TOUCHES], *end;
    char *results[CPU_MAX_STRIP]; /* By row. */
} cpu_finish;

/* c = a b, or c += a b. Each element's products are summed from zero, in order of depth. */
typedef struct {
    const char *a, *b; /* Each step of b is whole vectors, whatever last_lanes is. */
    char *c;
    const int64_t *a_rows;          /* The offset of each. */
    const cpu_run *runs, *runs_end; /* At least one, and none is empty. */
    int64_t a_step, b_step, c_row;
    int last_lanes;     /* Of the last vector of each row of c. */
    bool add, c_is_far; /* From L1. */
    bool prefetches;    /* If so, these take a turn in each `stretch` steps of depth. */
    cpu_prefetch ahead[CPU_PREFETCHES];

    /* Only for float32 sums in whole vectors. If not NULL, they go through this instead of to c. */
    const cpu_finish *finish;
    int64_t row, column_bytes; /* The tile's place in the strip. */
} cpu_tile;

/* `depth` steps of `count` elements, which have the kernels' type or widen to it. */
typedef struct {
    const char *at;
    ir_dtype dtype;
    int64_t depth, count, step, stride;
} cpu_block;

enum { CPU_WINOGRAD_PLANES = 16, CPU_MAX_COLUMNS = 1024 /* Of a block. */ };

/* See winograd.h. Planes are `plane` bytes apart, and hold whole vectors. */
typedef struct {
    /* From the 4x4 pixels at rows[y] + columns[x]. */
    void (*spread_input)(char *to, int64_t plane, const char *const rows[4],
                         const int64_t columns[4], int64_t channels);

    /* In place, from the taps in the first 9 planes. */
    void (*spread_filter)(char *planes, int64_t plane, int64_t bytes);

    /* Writes two results of that many bytes to each row. True only if all are finite. */
    bool (*join_sums)(char *top, char *bottom, int64_t bytes, const char *sums, int64_t plane);
} cpu_winograd_kernels;

typedef struct {
    int lanes, stretch;
    int span; /* Elements of depth in a step: 2 where each lane holds a pair of bfloat16. */
    int panel_vectors, max_vectors; /* Of the best tile, and of the widest that is tall too. */
    int rows[CPU_TILE_VECTORS];     /* Of the tallest tile, by vectors - 1; or 0. */
    void (*tile[CPU_TILE_VECTORS][CPU_TILE_ROWS])(cpu_tile *tile); /* By vectors - 1, rows - 1. */

    /* Likewise for the widths that suit wide products, and a panel that is not packed yet: it reads
     * steps that far apart from `from`, and writes them to the tile's b, which the multiply-adds
     * leave time for. */
    void (*packing_tile[CPU_TILE_VECTORS][CPU_TILE_ROWS])(cpu_tile *tile, const char *from,
                                                          int64_t step);

    /* Cuts the block into panels of `width` elements, a multiple of lanes, and writes each as
     * [depth][width]. The last is only as many vectors wide as it needs, and is padded with 0. */
    void (*pack)(void *to, const cpu_block *from, int64_t width);

    /* Likewise for a dense block that needs no widening, with `rows` elements in each panel, which
     * is [depth][CPU_TILE_ROWS]. */
    void (*pack_rows)(void *to, const cpu_block *from, int rows);

    /* c[i] = a . (element i of each step of b), or c[i] += that. a and b's steps are dense. */
    void (*dots)(void *c, const void *a, const cpu_block *b, bool add);

    /* The same for a b that is dense along its count, of at most CPU_MAX_COLUMNS, with a tile's
     * bits. Its sums stay in L1, so that b streams in long runs. */
    void (*sweep)(void *c, const void *a, const cpu_block *b, bool add);

    /* Like tiles of one row, over that many adjacent packed panels.
     * It reads several at once. By vectors - 1, for the widths that suit wide products. */
    void (*skim[CPU_TILE_VECTORS])(const cpu_tile *tile, int64_t panels, int64_t depth);

    /* Only for float32. Rounds whole vectors, in place, to the values of a narrow type. */
    void (*round)(void *panels, int64_t count, ir_dtype dtype);

    /* Only with a span of 2, which has nothing else but `pack` for float32. Writes a block that is
     * dense along its count as one panel of pairs, rounding it if it is float32. */
    void (*pair)(void *to, const cpu_block *from);

    const cpu_winograd_kernels *winograd; /* Only for float32. */
} cpu_gemm_kernels;

/* Scans `count` adjacent lines of `length` elements. `step` leads to a line's next element.
 * in and out do not overlap. */
typedef struct {
    const char *in;
    char *out;
    int64_t count, length, step;
    bool exclusive;
} cpu_scan;

typedef struct cpu_scatter cpu_scatter; /* See scatter.h. */

typedef enum { CPU_ADD, CPU_MUL, CPU_MIN, CPU_MAX, CPU_SUB, CPU_COMBINER_COUNT } cpu_combiner;

enum { CPU_SHORT_ROW = 128 };

/* For one dtype. What ops/build.h does not allow is NULL. */
typedef struct {
    void (*scan_columns[2])(const cpu_scan *scan); /* By combiner. The lines are interleaved. */
    void (*scan_rows[2])(const cpu_scan *scan);    /* Each line is dense. */
    void (*scatter[CPU_COMBINER_COUNT])(const cpu_scatter *scatter);
    void (*scatter_scaled)(const cpu_scatter *scatter); /* A sum with factors, of floats. */

    /* Keys order as top_k orders the elements, and differ only in their dtype's low bytes. */
    uint64_t (*key)(const void *row, int64_t i);

    /* The first position from `from` on whose key is above `key`, or else `length`. */
    int64_t (*find_above)(const void *row, int64_t from, int64_t length, uint64_t key);

    /* top_k of a row of up to CPU_SHORT_ROW elements: each counts those that go before it. */
    void (*rank)(const void *row, int64_t length, int64_t k, int32_t *out);
} cpu_routine_kernels;

typedef struct {
    const cpu_gemm_kernels *f32, *f64;
    const cpu_gemm_kernels *bf16;        /* Or NULL. It needs the target's multiplies_bfloat16. */
    const cpu_routine_kernels *routines; /* By dtype. */

    /* Writes the stream that starts `skip` blocks of 16 bytes after the counter. */
    void (*philox)(char *out, int64_t bytes, uint64_t key, const uint64_t counter[2], int64_t skip);
} cpu_kernels;

/* The last two exist only on x86-64. */
extern const cpu_kernels cpu_kernels_portable, cpu_kernels_avx2, cpu_kernels_avx512;

static inline int64_t cpu_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t cpu_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* How many parts of `size` cover `count`. */
static inline int64_t cpu_parts(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

static inline int64_t cpu_round_up(int64_t count, int64_t size)
{
    return cpu_parts(count, size) * size;
}

#endif
