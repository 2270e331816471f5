/* The GEMM of the CPU targets.
 *
 * The result is cut into blocks, and a task is a run of them. A block takes k one slice at a time:
 * the slice of b stays in L2 as panels, and strips of a few rows of a pass over it, a microkernel
 * call for each tile. After the last slice each strip goes to the epilogue. Meanwhile the
 * microkernels prefetch the next strip of a, the next slice of b, which may be the next GEMM's, and
 * the epilogue's streams. If the epilogue is a kernel_finish, the microkernels do it themselves.
 *
 * An a whose axes wrap, such as a convolution's windows, is read in place: a microkernel takes an
 * offset for each row, and its depth as a list of runs.
 *
 * With bfloat16 instructions a step is a pair of neighbours along k. An a that has its pairs side
 * by side is read in place, and anything else is rounded and paired as it is packed.
 *
 * Slices depend on k alone. An element is the sum, in order, of its slices' sums, so no choice of
 * blocks, tiles or packing changes its bits. Some convolutions run otherwise: see winograd.h. */
#ifndef CPU_GEMM_H
#define CPU_GEMM_H

#include "cpu/kernels.h"

#include <string.h>

enum { CPU_MAX_SLICE = 256 }; /* Steps. It fixes the bits, so it follows no cache size. */

/* How the microkernels get at an operand. */
typedef enum {
    CPU_IN_PLACE, /* But a ragged last panel of b is packed. */
    CPU_PACKED,   /* By each task, into its scratch. */
    CPU_WIDENED,  /* Only a: into the scratch, as rows. */
    CPU_PANELS,   /* Only a: into the scratch, as b's panels are. */
    CPU_KEPT,     /* Only b: by pack_gemm. */
    CPU_DOTS,     /* Only b: in place, by dot products with a's one row. */
    CPU_SWEPT,    /* Only b: in place, a few long rows at a time, times a's one row. */
} cpu_access;

/* The `detail` of a plan. Batch axes that only continue a's rows have become part of m. Then, if n
 * was 1, the operands are `swapped` and transposed, so that the vectors lie along the result. */
typedef struct {
    const cpu_gemm_kernels *kernels;
    int64_t m, n;
    int64_t a_row, a_step, b_step, b_column; /* Bytes. A step is along k. */
    int64_t blocks, row_blocks, column_blocks;
    int32_t slice, strip, width, height; /* Depth, rows, and a tile's columns and rows. */
    int32_t a_scratch, c_scratch;        /* Offsets. b's part comes first. */
    int32_t c_row;                       /* Bytes, in the scratch. */
    int32_t seats;                       /* Each starts with an even share of the tasks. */
    struct {
        int32_t patches, columns; /* Of a task; 0 if the product is direct. See winograd.h. */
    } winograd;
    uint8_t a_access, b_access;
    uint8_t batch_rank;           /* The axes that are left. */
    uint8_t size, a_size, b_size; /* Bytes in a lane, and in an element of each operand. */
    uint8_t dtype;                /* Of the product, to which a wider b is rounded. */
    bool swapped, prefetches, streams_are_far, prefetches_finish, packs_in_passing;
    bool skims; /* One row meets a kept b. */
} cpu_gemm_layout;

_Static_assert(sizeof(cpu_gemm_layout) <= sizeof((kernel_gemm_plan){0}.detail), "it must fit");

static inline cpu_gemm_layout cpu_layout_of(const kernel_gemm_plan *plan)
{
    cpu_gemm_layout layout;

    memcpy(&layout, plan->detail, sizeof layout);
    return layout;
}

/* The microkernels' steps for that much of k. */
static inline int64_t cpu_steps(const cpu_gemm_layout *l, int64_t depth)
{
    return l->kernels->span == 1 ? depth : (depth + 1) / 2;
}

static inline int64_t cpu_pad_to_vectors(const cpu_gemm_layout *l, int64_t count)
{
    return (count + l->kernels->lanes - 1) & -(int64_t)l->kernels->lanes;
}

/* Then b passes through the caches just once, and wide blocks give it long runs. */
static inline bool cpu_streams_b(const cpu_gemm_layout *l)
{
    return l->skims || l->b_access == CPU_SWEPT || l->b_access == CPU_DOTS;
}

/* Whether the microkernels can do a kernel_finish, which then takes the epilogue's place. */
static inline bool cpu_can_finish(const cpu_gemm_layout *l, const kernel_gemm *g)
{
    return g->has_epilogue && l->m > 1 && cpu_pad_to_vectors(l, l->n) == l->n;
}

/* Cuts `count` indices from `first` on where they wrap, and returns the number of runs. Offsets
 * count from first * step, for a step in bytes and elements of that size. */
int cpu_find_runs(cpu_run *runs, const kernel_wraps *wraps, int64_t first, int64_t count,
                  int64_t step, int64_t size);

/* Spreads the fetching of `next` over the microkernel calls for that many rows of `now`. */
void cpu_aim_prefetch(cpu_prefetch *p, const cpu_gemm_layout *l, const cpu_block *next,
                      int64_t size, int64_t rows, const cpu_block *now);

/* As the kernels' pack, for a slice that starts at depth k of an axis with those wraps. */
void cpu_pack_slice(const cpu_gemm_layout *l, char *to, const cpu_block *from, int64_t width,
                    const kernel_wraps *wraps, int64_t k);

/* A kept b is, for each of its own batch positions and then each slice, the slice's panels. One
 * task packs this many panels of a slice. */
enum { CPU_PANELS_PER_PACK = 8 };

static inline int64_t cpu_kept_matrix_bytes(const cpu_gemm_layout *l, int64_t k)
{
    return cpu_round_up(cpu_steps(l, k) * cpu_pad_to_vectors(l, l->n) * l->size, CPU_LINE);
}

/* Of that column's panel in the slice of that depth that starts at k. */
static inline int64_t cpu_kept_offset(const cpu_gemm_layout *l, int64_t k, int64_t depth,
                                      int64_t column)
{
    return (cpu_steps(l, k) * cpu_pad_to_vectors(l, l->n) + column * cpu_steps(l, depth)) * l->size;
}

/* As in kernel_target. */
void cpu_plan_gemm(const kernel_target *target, const cpu_kernels *kernels, kernel_gemm_plan *plan,
                   const kernel_gemm *gemm, int threads);
void cpu_pack_gemm(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task);
void cpu_run_gemm(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task,
                  void *scratch);
void cpu_rows_of_gemm(const kernel_gemm_plan *plan, int64_t task, int64_t *first, int64_t *last);
void cpu_run_gemm_rows(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t first,
                       int64_t end, void *scratch);

#endif
