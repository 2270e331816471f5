/* What the passes and the runtime need from a machine. */
#ifndef KERNEL_TARGET_H
#define KERNEL_TARGET_H

#include "kernel/vir.h"
#include "ops/ops.h"

/* Call as run(args, tile, self), on any thread. */
typedef struct {
    void (*run)(const int64_t *args, const int64_t *tile, const void *self);
    const void *self;
    size_t bytes; /* Of the code at `run`, if that was generated. */
} kernel_code;

enum { KERNEL_MAX_WRAPS = 3 };

/* Index i of an axis lies at i * stride, plus i / period * jump for each wrap: so an axis can run
 * over the rows of a padded image, or over a window's taps. Each period divides the next. */
typedef struct {
    int64_t count, period[KERNEL_MAX_WRAPS], jump[KERNEL_MAX_WRAPS];
} kernel_wraps;

/* Strides count elements, and may have any value. b's columns never wrap. */
typedef struct {
    int64_t batch[IR_MAX_RANK], row, column;
    kernel_wraps row_wraps, column_wraps;
} kernel_strides;

/* For each batch position, [m, k] by [k, n]. No size is 0. */
typedef struct {
    ir_dtype dtype; /* Of both operands, a float type. The result has its accumulator. */
    int batch_rank;
    int64_t batch[IR_MAX_RANK], m, n, k;
    kernel_strides a, b;
    bool b_is_kept; /* The caller packs b once, for many runs. */
    bool b_stays;   /* In memory, beside its packed form: so that is not made unless it gains. */
    bool has_epilogue;
    bool in_parts; /* It runs by run_gemm_rows, and a's rows do not overlap. */
    bool rounds_b; /* b is float32, to be rounded to a narrow dtype as it is packed. */
} kernel_gemm;

static inline ir_dtype kernel_b_dtype(const kernel_gemm *gemm)
{
    return gemm->rounds_b ? IR_F32 : gemm->dtype;
}

/* How a target will run one kernel_gemm. The bits of the result depend on dtype, the sizes and
 * the strides alone: never on threads, on b_is_kept or on the epilogue. */
typedef struct {
    kernel_gemm gemm;
    int64_t tasks;
    int64_t scratch_bytes; /* For each seat. */
    /* If pack_tasks is not 0, the tasks read b's packed form, which those must have made. With
     * b_is_kept, that form depends only on the target, dtype, n, k, and b's own batch sizes. */
    int64_t pack_tasks, packed_bytes;
    int64_t detail[18]; /* The target's own. */
} kernel_gemm_plan;

enum { KERNEL_MAX_STREAMS = 3 };

/* A tensor that an epilogue reads or writes, one row for each row of the product: a hint, so that
 * its memory can be fetched meanwhile. All but size and wrap_count are numbers of the epilogue's
 * arguments, and all but the periods count bytes. */
typedef struct {
    int size, address, offset, row;
    int wrap_count, period[KERNEL_MAX_WRAPS], jump[KERNEL_MAX_WRAPS];
} kernel_stream;

typedef struct {
    int count;
    kernel_stream at[KERNEL_MAX_STREAMS];
} kernel_streams;

enum { KERNEL_MAX_TOUCHES = 8 };

/* x = x op operand, for VIR_ADD, VIR_SUB or VIR_MUL; or x = op(limit, x), for VIR_GREATER or
 * VIR_LESSER. The operand has no wraps, and with a `row` of 0 bytes it serves all rows. */
typedef struct {
    vir_op op;
    float limit;
    kernel_stream operand;
} kernel_touch;

/* All that a simple epilogue does, in float32. A target may do this in its place, while a tile of
 * the product is still in registers. */
typedef struct {
    int count;
    kernel_touch at[KERNEL_MAX_TOUCHES];
    kernel_stream result;
} kernel_finish;

/* scratch and packed are aligned to 64 bytes. */
typedef struct kernel_gemm_data {
    const void *a, *b;
    void *packed;
    /* Without an epilogue the result goes to c, dense. With one, it gets each finished tile while
     * that is in the cache: tile[2 * d] and tile[2 * d + 1] bound axis d of [batch..., m, n], and
     * a batch axis spans one position. The next two words are the address of the tile's first
     * element and the bytes from one of its rows to the next. */
    void *c;
    bool adds; /* To what c holds. Only without an epilogue. */
    kernel_code epilogue;
    const int64_t *args;
    const kernel_streams *streams; /* Or NULL. */
    const kernel_finish *finish;   /* Or NULL. */

    /* Unless NULL, a hint: the same threads will soon run this GEMM, whose b is complete. */
    const kernel_gemm_plan *next_plan;
    const struct kernel_gemm_data *next;
} kernel_gemm_data;

/* A scan, top_k, nonzero, first_equal or scatter (see ops/build.h) on dense tensors, with a result
 * that is not empty. */
typedef struct {
    ops_id op, combine;
    ir_dtype dtype, index_dtype;
    bool exclusive, reverse;
    bool fills, has_sources; /* Forms of a scatter that only legalize makes. */
    bool is_in_place;        /* A scatter's out is its target. Then it may combine by OP_SUB. */
    int64_t parts;           /* If not 0, the third: an update has that many factors. */
    /* scan: [outer, length, inner]. The next three: [outer, length] gives [outer, inner].
     * scatter: the target is [outer, inner], the updates [length, inner]; length may be 0. */
    int64_t outer, length, inner;
    int64_t tasks, scratch_bytes; /* Set by plan_routine; the scratch is for each seat. */
    int64_t band_bytes;           /* The target's own: of the columns that are scanned together. */
} kernel_routine;

enum { KERNEL_SQUARE = 64 };

typedef struct kernel_target {
    const char *name;
    int registers;              /* For vectors. */
    int lanes;                  /* Of f32 in one register. */
    int64_t l1_bytes, l2_bytes; /* Of one core. */
    int64_t shortest_task;      /* Cycles of work that pay for a hand-over to another core. */
    bool multiplies_bfloat16;   /* With instructions of their own. */

    /* Fills codes, which live as long as the lasting arena and need neither the programs nor the
     * scratch. Raises on failure; nothing below does. */
    void (*compile)(mem_arena *lasting, mem_arena *scratch, int count, const vir_program *programs,
                    kernel_code *codes);

    void (*plan_gemm)(kernel_gemm_plan *plan, const kernel_gemm *gemm, int threads);
    void (*pack_gemm)(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task);
    void (*run_gemm)(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task,
                     void *scratch);
    /* Bounds the rows of a and of the result that a task uses, counted through [batch..., m]. */
    void (*rows_of_gemm)(const kernel_gemm_plan *plan, int64_t task, int64_t *first, int64_t *last);

    /* In place of the tasks of a plan for one thread: makes those rows, counted through the batch,
     * and touches no others of a or of the result. */
    void (*run_gemm_rows)(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t first,
                          int64_t end, void *scratch);

    /* Copies [columns, rows] elements of 4 or 8 bytes, with `stride` bytes from one column to the
     * next, as [rows, columns]. Neither is above KERNEL_SQUARE. Returns the bytes from one row of
     * `to` to the next. */
    int64_t (*transpose)(void *to, const void *from, int64_t stride, int64_t rows, int64_t columns,
                         int size);

    /* in has the node's inputs. A scatter's out may be its target, which is then not copied. */
    void (*plan_routine)(kernel_routine *routine, int threads);
    void (*run_routine)(const kernel_routine *routine, const void *const *in, void *out,
                        int64_t task, void *scratch);
} kernel_target;

#endif
