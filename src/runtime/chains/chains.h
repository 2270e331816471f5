/* Steps that run tile by tile. See passes/chains/chains.h for rows.
 *
 * A task takes a range of rows through all the steps, in turn. A temporary that no other step names
 * is local: its rows lie in the task's scratch, and kernels get the address at which its row 0
 * would be. Kernels give the same bits for any cut, so neither the cut nor the choice shows in a
 * result.
 *
 * The exception is a product that sums over the rows. Its tiles add up in order, in a few parts,
 * which the last task to finish adds in order too. Such chains are chosen and cut by shapes alone.
 */
#ifndef RUNTIME_CHAINS_CHAINS_H
#define RUNTIME_CHAINS_CHAINS_H

#include "base/numbers.h"
#include "runtime/binding.h"

/* The rows form periods. Each is cut into `pieces` tiles of whole units, as equal as can be. */
typedef struct {
    int64_t rows, period, unit, pieces;
    int64_t parts; /* If a period is one matrix of a sum: the tasks for each. Otherwise 0. */
} runtime_cutting;

static inline int64_t runtime_tile_rows(const runtime_cutting *cut)
{
    int64_t units = (cut->period - 1) / cut->unit + 1;
    int64_t rows = ((units - 1) / cut->pieces + 1) * cut->unit;

    return rows < cut->period ? rows : cut->period;
}

/* These two also take the number after the last. */
static inline int64_t runtime_first_tile(const runtime_cutting *cut, int64_t task)
{
    if (!cut->parts)
        return task;
    return task / cut->parts * cut->pieces + base_share(cut->pieces, cut->parts, task % cut->parts);
}

static inline int64_t runtime_first_row(const runtime_cutting *cut, int64_t tile)
{
    int64_t units = (cut->period - 1) / cut->unit + 1;

    return tile / cut->pieces * cut->period +
           cut->unit * base_share(units, cut->pieces, tile % cut->pieces);
}

typedef struct {
    int buffer;
    int64_t row_bytes, offset; /* In the scratch. */
} runtime_local;

/* A step of a chain. */
typedef struct runtime_member {
    struct runtime_chain *chain;
    int64_t points; /* Of its box, or rows of its product, or steps of its sum: for each row. */
    VEC(runtime_patch) patches; /* Its arguments that are locals, by their numbers. */
    int a, b, result;           /* Such numbers, or -1. */
    bool packs_b;               /* Once, for all tiles. */
    int sequel;                 /* The member whose weights it prefetches, or -1. */

    bool sums;
    int partials;                /* A place. */
    kernel_gemm_plan *tile_sums; /* For a whole tile, and for the last of a matrix. */
} runtime_member;

typedef struct runtime_chain {
    const char *name;
    runtime_step *steps;
    int count;
    runtime_cutting cut;
    int64_t tasks;
    VEC(runtime_local) locals;
    int64_t args_offset, scratch_offset; /* In a task's scratch, after the locals. */
    int counters; /* The first of some arguments: the finished parts of each matrix. */
} runtime_chain;

/* How many steps, from this one on, run as one. It must not be a chain's later member. */
static inline int runtime_span(const runtime_step *step)
{
    return step->member ? step->member->chain->count : 1;
}

static inline const char *runtime_step_name(const runtime_step *step)
{
    return step->member ? step->member->chain->name : step->nest->name;
}

/* Products of one left operand, neither of which waits for the other. */
static inline bool runtime_are_siblings(const runtime_step *a, const runtime_step *b)
{
    return a->nest->kind == KERNEL_GEMM && b->nest->kind == KERNEL_GEMM &&
           a->nest->bundle == b->nest->bundle && a->nest->gemm.a.buffer == b->nest->gemm.a.buffer;
}

/* A binding in the making. Its steps have their extents and cycles. */
typedef struct {
    const runtime_graph *graph;
    const kernel_program *program;
    runtime_binding *binding;
    mem_arena *arena, *scratch;
    struct runtime_usage {
        int first, last; /* The steps that name a buffer. A check comes after all. */
        int64_t bytes;
        int written, read; /* Marks. */
    } * usages;
    int mark;
} runtime_chainer;

/* Gives the steps that gain by it their `member`. */
void runtime_choose_chains(runtime_chainer *c);

/* Moves steps back into the order of their ids, as far as the chosen chains let them. */
void runtime_restore_order(const runtime_chainer *c);

/* Marks what those steps write and read, for the two questions below. */
void runtime_mark_usages(runtime_chainer *c, int first, int end);

static inline bool runtime_is_between(const runtime_chainer *c, int buffer)
{
    return c->usages[buffer].written == c->mark && c->usages[buffer].read == c->mark;
}

static inline bool runtime_is_local(const runtime_chainer *c, int buffer, int first, int end)
{
    return runtime_is_between(c, buffer) && c->program->buffers[buffer].kind == KERNEL_TEMPORARY &&
           c->usages[buffer].first >= first && c->usages[buffer].last < end;
}

/* The product of the step's first extents. */
int64_t runtime_points(const runtime_step *step, int rank);

/* How many rows of a GEMM step's product meet the same b. */
int64_t runtime_rows_per_b(const runtime_chainer *c, const runtime_step *step);

void runtime_make_chain(runtime_chainer *c, int first, int end, runtime_cutting cut);

/* Once the step's GEMM is planned. Returns the bytes of its partial sums. */
int64_t runtime_plan_sums(const runtime_chainer *c, const runtime_step *step, int64_t *scratch);

/* What a chain needs of a run. */
typedef struct {
    const kernel_target *target;
    char *const *addresses;
    int64_t *args;
    const kernel_gemm_data *gemms[KERNEL_MAX_LINKS]; /* By member. */
} runtime_chain_run;

void runtime_run_chain(const runtime_chain *chain, const runtime_chain_run *run, int64_t task,
                       char *scratch);

#endif
