/* A scheduled segment: buffers, and the loop nests that fill them, in symbolic sizes. It lives in
 * the compilation's lasting arena and refers to no graph. */
#ifndef KERNEL_PROGRAM_H
#define KERNEL_PROGRAM_H

#include "kernel/target.h"
#include "ops/complaint.h"

enum { KERNEL_MAX_LOOPS = 16, KERNEL_NO_BUFFER = -1, KERNEL_MAX_LINKS = 24 };

typedef enum {
    KERNEL_INPUT,     /* The run's input number `index`. */
    KERNEL_CONSTANT,  /* At `data`. */
    KERNEL_SIZES,     /* An integer tensor that each binding makes from `values`. */
    KERNEL_TEMPORARY, /* Needed from the first bundle that names it to the last. */
    KERNEL_OUTPUT,    /* The run's output number `index`; nests may read it too. */
} kernel_buffer_kind;

typedef struct {
    kernel_buffer_kind kind;
    ir_dtype dtype;
    const sym *count; /* Of elements. */
    int index;
    bool stable; /* Of an input: see ops_input. */
    const void *data;
    const sym *const *values;
} kernel_buffer;

/* A buffer's address, or with KERNEL_NO_BUFFER a size's value. */
typedef struct {
    int buffer;
    const sym *size;
} kernel_arg;

/* See kernel_wraps. */
typedef struct {
    int count;
    const sym *period[KERNEL_MAX_WRAPS], *jump[KERNEL_MAX_WRAPS];
} kernel_symbolic_wraps;

/* A view of a buffer, in elements. */
typedef struct {
    int buffer;
    const sym *offset, *batch[IR_MAX_RANK], *row, *column;
    kernel_symbolic_wraps row_wraps, column_wraps;
} kernel_operand;

/* An operand that is contiguous along the transposed axis. Before the body runs, the target copies
 * its tile into the scratch, contiguous along the vector axis. All but the size are numbers of
 * arguments, and all count bytes. */
typedef struct {
    int size, address, offset, stride[KERNEL_MAX_LOOPS];
} kernel_turned;

enum { KERNEL_MAX_TURNED = 4, KERNEL_TURNED_BYTES = KERNEL_SQUARE * KERNEL_SQUARE * 8 };

/* A load or a store of a body. In the position, which counts elements of `size` bytes, variable d
 * is the index on axis d of the box; variables from the rank on may have any value in their range.
 */
typedef struct {
    int buffer, size;
    const sym *position;
} kernel_access;

typedef enum {
    KERNEL_LOOPS,   /* The body runs on each tile. */
    KERNEL_GEMM,    /* The target's GEMM makes each tile, and the body, if any, is its epilogue. */
    KERNEL_ROUTINE, /* The target's routine: `buffers` has its inputs and then its result. */
} kernel_nest_kind;

/* Independent tiles of a box. If an extent is 0, the nest does not run. */
typedef struct {
    kernel_nest_kind kind;
    const char *name; /* For traces. It starts with the kind of its group, and a blank. */

    /* For reports, if the passes were asked to describe it. */
    int origin_count;
    const ir_origin *origins; /* The user's nodes, starting with the one that sets the loops. */
    const char *apart;        /* Why it did not merge with a group that it reads, or NULL. */

    int id;     /* Its place in an order that is as valid, and better where no chain is taken. */
    int bundle; /* Nests of a bundle are independent. */
    bool follows_copies; /* The pass `recompute` has opened a stage at it, or before. */
    int rank;
    const sym *extent[KERNEL_MAX_LOOPS]; /* GEMM: [batch..., m, n]. Routine: [result's elements]. */
    int buffer_count, written_count;
    const int
        *buffers; /* All that it reads, then those that it writes. No element is written twice. */

    /* The body gets tile[2 * d] and tile[2 * d + 1], the bounds on axis d, for any partition of the
     * box, with the same results. In KERNEL_LOOPS, tile[2 * rank] is the address of local_bytes of
     * scratch, aligned to 64. */
    bool has_body;
    bool is_jammed; /* It sums several windows at once. */
    kernel_code code;
    int arg_count;
    const kernel_arg *args;
    int access_count;
    const kernel_access *accesses; /* All of the body's, in order. Tasks are ordered by them. */
    const sym *local_bytes;
    const sym *work; /* Of one point of the box, in rough eighths of a cycle. */
    int vector_axis; /* Best cut at multiples of 64; or -1, if the vectors run inside a point. */
    int transposed_axis; /* If not -1, tiles should be about square in this and the vector axis. */

    /* With any of these, a tile spans at most KERNEL_SQUARE on those two axes and 1 on the others.
     * Copy i starts i * KERNEL_TURNED_BYTES into the scratch, and tile[2 * rank + 1 + i] is the
     * bytes from one of its rows to the next. */
    int turned_count;
    const kernel_turned *turned;

    struct {
        ir_dtype dtype;
        bool rounds_b;
        const sym *k;
        kernel_operand a, b;
        int result; /* A buffer, if there is no body. */
        kernel_streams streams;
        const kernel_finish *finish; /* If the body is so simple. */
    } gemm;

    struct {
        kernel_routine call;                       /* Without its sizes, which are these. */
        const sym *outer, *length, *inner, *parts; /* The last may be NULL. */
    } routine;

    /* Nests with one number above 0 follow each other, and may run tile by tile. The rest is as in
     * passes/chains/chains.h. */
    struct {
        int number;
        bool sums, is_replay;
        const sym *rows, *const *buffer_rows;
    } chain;
} kernel_nest;

/* A dense tensor that starts where its buffer does. */
typedef struct {
    int buffer;
    ir_dtype dtype;
    ir_shape shape;
} kernel_value;

/* See ops_check. Checks are looked at in order, after the last nest, so their buffers last. */
typedef struct {
    ops_complaint complaint;
    int value_count;
    const kernel_value *values; /* The condition, then what is shown. */
} kernel_check;

typedef struct {
    int buffer_count, nest_count, output_count, check_count;
    const kernel_buffer *buffers;
    kernel_nest *nests;
    const kernel_value *outputs; /* Output i is in a KERNEL_OUTPUT buffer of its own. */
    const kernel_check *checks;
} kernel_program;

#endif
