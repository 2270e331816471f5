/* Runs a chain's tasks. */
#include "base/numbers.h"
#include "runtime/chains/chains.h"

#include <string.h>

enum { PHILOX_BLOCK_BYTES = 16, ADDED_AT_ONCE = 16 };

typedef struct {
    const runtime_chain *chain;
    const runtime_chain_run *run;
    char *scratch;
    int64_t task;
    int64_t first, end; /* The tile's rows. */
    bool starts_part, ends_period;
} tile;

/* Where row 0 of the local would be. Only the tile's own rows may be touched. */
static intptr_t origin_of(const tile *t, int local)
{
    const runtime_local *own = &t->chain->locals.at[local];

    return (intptr_t)t->scratch + own->offset - t->first * own->row_bytes;
}

/* The address that many bytes into a local; or if that is -1, the fallback. */
static void *address_in(const tile *t, int local, int64_t bytes, const void *fallback)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside any object. */
    return local < 0 ? (void *)fallback : (void *)(origin_of(t, local) + bytes);
}

static void *kernel_scratch(const tile *t)
{
    return t->scratch + t->chain->scratch_offset;
}

static const int64_t *args_of(const tile *t, const runtime_step *step)
{
    const runtime_member *m = step->member;
    int64_t *own = (int64_t *)(t->scratch + t->chain->args_offset);

    if (!m->patches.count)
        return t->run->args + step->first_arg;
    memcpy(own, t->run->args + step->first_arg, (size_t)step->nest->arg_count * sizeof *own);
    for (int i = 0; i < m->patches.count; i++)
        own[m->patches.at[i].arg] = origin_of(t, m->patches.at[i].buffer);
    return own;
}

/* A range of points, in row-major order, is a few boxes. Returns the points of the first. */
static int64_t first_box(const runtime_step *step, int64_t point, int64_t most, int64_t *bounds)
{
    int64_t points = 1;
    bool grows = true;

    for (ptrdiff_t d = step->nest->rank - 1; d >= 0; d--) {
        int64_t extent = step->axes[d].extent, at = point % extent;
        int64_t count = grows ? base_min(extent - at, most / points) : 1;
        bounds[2 * d] = at;
        bounds[2 * d + 1] = at + count;
        grows &= count == extent;
        points *= count;
        point /= extent;
    }
    return points;
}

static void run_loops(const tile *t, const runtime_step *step)
{
    const kernel_nest *nest = step->nest;
    const int64_t *args = args_of(t, step), points = step->member->points;
    int64_t bounds[2 * KERNEL_MAX_LOOPS + 1];

    bounds[2 * (ptrdiff_t)nest->rank] = (intptr_t)kernel_scratch(t);
    for (int64_t at = t->first * points, end = t->end * points; at < end;) {
        at += first_box(step, at, end - at, bounds);
        nest->code.run(args, bounds, nest->code.self);
    }
}

/* That many bytes of the step's random stream, from the start of a block. */
static void draw(const tile *t, const runtime_step *step, int64_t block, void *out, int64_t bytes)
{
    const int *buffers = step->nest->buffers;
    uint64_t start[2];
    memcpy(start, t->run->addresses[buffers[1]], sizeof start);

    uint64_t low = start[0] + (uint64_t)block, counter[] = {low, start[1] + (low < start[0])};
    kernel_routine part = *step->routine;

    part.inner = bytes / ir_dtype_size(part.dtype);
    t->run->target->run_routine(&part, (const void *[]){t->run->addresses[buffers[0]], counter},
                                out, 0, kernel_scratch(t));
}

static void run_draws(const tile *t, const runtime_step *step)
{
    int64_t row_bytes = step->member->points * ir_dtype_size(step->routine->dtype);
    int64_t at = t->first * row_bytes, bytes = (t->end - t->first) * row_bytes;
    int64_t block = at / PHILOX_BLOCK_BYTES, skipped = at % PHILOX_BLOCK_BYTES;
    int local = step->member->result;
    char *out =
        local < 0 ? t->run->addresses[step->nest->buffers[2]] + at : address_in(t, local, at, NULL);

    if (skipped) {
        uint64_t words[2];
        int64_t head = base_min(PHILOX_BLOCK_BYTES - skipped, bytes);
        draw(t, step, block++, words, sizeof words);
        memcpy(out, (char *)words + skipped, (size_t)head);
        out += head;
        bytes -= head;
    }
    if (bytes)
        draw(t, step, block, out, bytes);
}

static kernel_gemm_data data_of(const tile *t, const runtime_step *step)
{
    const runtime_member *m = step->member;
    kernel_gemm_data data = *t->run->gemms[step - t->chain->steps];

    data.a = address_in(t, m->a, step->gemm->a_offset, data.a);
    data.b = address_in(t, m->b, step->gemm->b_offset, data.b);
    data.c = address_in(t, m->result, 0, data.c);
    data.args = args_of(t, step);
    return data;
}

static void run_product(const tile *t, const runtime_step *step)
{
    const runtime_member *m = step->member;
    kernel_gemm_data data = data_of(t, step);

    if (m->sequel >= 0) {
        data.next_plan = &t->chain->steps[m->sequel].gemm->plan;
        data.next = t->run->gemms[m->sequel];
    }
    t->run->target->run_gemm_rows(&step->gemm->plan, &data, t->first * m->points,
                                  t->end * m->points, kernel_scratch(t));
}

static int64_t matrix_bytes(const kernel_gemm *g)
{
    return g->m * g->n * ir_dtype_size(ir_accumulator(g->dtype));
}

static void add_to_sum(const tile *t, const runtime_step *step)
{
    const runtime_member *m = step->member;
    const kernel_gemm *g = &step->gemm->plan.gemm;
    const kernel_gemm_plan *plan = &m->tile_sums[t->ends_period];
    int64_t matrix = t->first / t->chain->cut.period, k = t->first * m->points - matrix * g->k;
    int64_t a = k * g->a.column, b = k * g->b.row;
    kernel_gemm_data data = data_of(t, step);

    for (int d = g->batch_rank - 1; d >= 0; matrix /= g->batch[d--]) {
        a += matrix % g->batch[d] * g->a.batch[d];
        b += matrix % g->batch[d] * g->b.batch[d];
    }
    data.a = (const char *)data.a + a * ir_dtype_size(g->dtype);
    data.b = (const char *)data.b + b * ir_dtype_size(kernel_b_dtype(g));
    data.c = t->run->addresses[m->partials] + t->task * matrix_bytes(g);
    data.adds = !t->starts_part;
    for (int64_t task = 0; task < plan->tasks; task++)
        t->run->target->run_gemm(plan, &data, task, kernel_scratch(t));
}

/* The inner loop has a fixed length, so that the compiler makes vectors of it. */
#define DEFINE_ADD(name, type)                                                                     \
    static void name(type sum[restrict], const type part[restrict], int64_t count)                 \
    {                                                                                              \
        int64_t i = 0;                                                                             \
        for (; i + ADDED_AT_ONCE <= count; i += ADDED_AT_ONCE)                                     \
            for (int j = 0; j < ADDED_AT_ONCE; j++)                                                \
                sum[i + j] += part[i + j];                                                         \
        for (; i < count; i++)                                                                     \
            sum[i] += part[i];                                                                     \
    }

DEFINE_ADD(add_floats, float)
DEFINE_ADD(add_doubles, double)

static void finish_sum(const tile *t, const runtime_step *step, int64_t matrix)
{
    const kernel_gemm *g = &step->gemm->plan.gemm;
    const kernel_gemm_data *data = t->run->gemms[step - t->chain->steps];
    int64_t parts = t->chain->cut.parts, bytes = matrix_bytes(g);
    char *sum = t->run->addresses[step->member->partials] + matrix * parts * bytes;

    for (int64_t i = 1; i < parts; i++) {
        if (g->dtype == IR_F64)
            add_doubles((double *)sum, (const double *)(sum + i * bytes), g->m * g->n);
        else
            add_floats((float *)sum, (const float *)(sum + i * bytes), g->m * g->n);
    }
    if (!g->has_epilogue) {
        memcpy((char *)data->c + matrix * bytes, sum, (size_t)bytes);
        return;
    }

    int64_t bounds[2 * IR_MAX_RANK + 2];
    first_box(step, matrix * g->m * g->n, g->m * g->n, bounds);
    bounds[2 * (ptrdiff_t)step->nest->rank] = (intptr_t)sum;
    bounds[2 * (ptrdiff_t)step->nest->rank + 1] = bytes / g->m;
    data->epilogue.run(data->args, bounds, data->epilogue.self);
}

static void run_tile(tile *t, int64_t number)
{
    const runtime_cutting *cut = &t->chain->cut;

    t->first = runtime_first_row(cut, number);
    t->end = runtime_first_row(cut, number + 1);
    t->ends_period = t->end % cut->period == 0;
    for (const runtime_step *step = t->chain->steps; step < t->chain->steps + t->chain->count;
         step++) {
        if (step->nest->kind == KERNEL_LOOPS)
            run_loops(t, step);
        else if (step->nest->kind == KERNEL_ROUTINE)
            run_draws(t, step);
        else
            (step->member->sums ? add_to_sum : run_product)(t, step);
    }
}

void runtime_run_chain(const runtime_chain *chain, const runtime_chain_run *run, int64_t task,
                       char *scratch)
{
    const runtime_cutting *cut = &chain->cut;
    tile t = {chain, run, scratch, task};
    int64_t first = runtime_first_tile(cut, task), end = runtime_first_tile(cut, task + 1);

    for (int64_t number = first; number < end; number++) {
        t.starts_part = number == first;
        run_tile(&t, number);
    }
    if (!cut->parts)
        return;

    int64_t matrix = task / cut->parts;
    if (cut->parts > 1 &&
        __atomic_add_fetch(&run->args[chain->counters + matrix], 1, __ATOMIC_ACQ_REL) < cut->parts)
        return;
    for (int i = 0; i < chain->count; i++)
        if (chain->steps[i].member->sums)
            finish_sum(&t, &chain->steps[i], matrix);
}
