#include "cpu/winograd.h"

#include <math.h>

enum {
    PLANES = CPU_WINOGRAD_PLANES,
    TAPS = 9,
    SLICE = 64, /* Channels. It fixes the bits. */
    SLICE_BYTES = SLICE * sizeof(float),
    USUAL_COLUMNS = 64,
    USUAL_PATCHES = 48,
    MOST_PATCHES = 96,
    JOINED_PATCHES = 12, /* So many go to the epilogue at once, from L1. */
    FEWEST_CHANNELS = 32,

    /* Times, in multiply-adds: for a channel of a patch, a pair of channels, and a column. */
    INPUT_TIME = 50,
    FILTER_TIME = 120,
    JOIN_TIME = 100,
};

/* Sizes are of the result, and strides count elements of the input. */
typedef struct {
    int64_t channels, width, height, images;
    int64_t row, image;
    int64_t across, down; /* Patches. */
} picture;

static bool has_three_by_three_windows(const kernel_gemm *g)
{
    const kernel_wraps *taps = &g->a.column_wraps, *rows = &g->a.row_wraps;

    return g->a.column == 1 && g->k == TAPS * g->a.row && taps->count == 1 &&
           taps->period[0] == 3 * g->a.row && (rows->count == 1 || rows->count == 2);
}

static picture picture_of(const kernel_gemm *g)
{
    const kernel_wraps *taps = &g->a.column_wraps, *rows = &g->a.row_wraps;
    int64_t area = rows->count == 2 ? rows->period[1] : g->m;
    picture p = {g->a.row, rows->period[0], area / rows->period[0], g->m / area,
                 taps->period[0] + taps->jump[0]};

    p.image = p.height * p.row + (rows->count == 2 ? rows->jump[1] : 0);
    p.across = cpu_parts(p.width, 2);
    p.down = cpu_parts(p.height, 2);
    return p;
}

static int64_t count_patches(const picture *p)
{
    return p->images * p->down * p->across;
}

bool cpu_suits_winograd(const kernel_gemm *gemm)
{
    for (int d = 0; d < gemm->batch_rank; d++)
        if (gemm->batch[d] > 1)
            return false;
    if (gemm->dtype != IR_F32 || !has_three_by_three_windows(gemm))
        return false;

    picture p = picture_of(gemm);
    bool rows_adjoin = p.row == p.width * p.channels + gemm->a.row_wraps.jump[0];
    if (!rows_adjoin || p.images * p.height * p.width != gemm->m || p.channels < FEWEST_CHANNELS)
        return false;

    double patches = (double)count_patches(&p), channels = (double)p.channels, n = (double)gemm->n;
    double time = patches * (PLANES * channels * n + JOIN_TIME * n +
                             INPUT_TIME * channels * ceil(n / USUAL_COLUMNS)) +
                  FILTER_TIME * channels * n * ceil(patches / USUAL_PATCHES);
    return time < 0.8 * (double)gemm->m * (double)gemm->k * n;
}

/* A task's scratch, in bytes. A line between two planes keeps them in different sets of L1. */
typedef struct {
    int64_t filter_plane, input_plane, sum_plane;
    int64_t inputs, sums, joined, direct, end; /* The filter comes first. */
} regions;

static regions divide_scratch(const cpu_gemm_layout *l)
{
    int64_t row = cpu_round_up(l->winograd.columns * (int64_t)sizeof(float), CPU_LINE);
    regions r = {SLICE * row + CPU_LINE, (int64_t)l->winograd.patches * SLICE_BYTES + CPU_LINE,
                 l->winograd.patches * row + CPU_LINE};

    r.inputs = PLANES * r.filter_plane;
    r.sums = r.inputs + PLANES * r.input_plane;
    r.joined = r.sums + PLANES * r.sum_plane;
    r.direct = r.joined + row * 4 * JOINED_PATCHES;
    r.end = r.direct + row * 2 * JOINED_PATCHES;
    return r;
}

void cpu_plan_winograd(const kernel_target *target, kernel_gemm_plan *plan, cpu_gemm_layout *l,
                       int threads)
{
    picture p = picture_of(&plan->gemm);

    /* The filter's planes take up to a quarter of L2, and the others most of the rest. */
    int64_t fit = cpu_min(target->l2_bytes / 4 / PLANES / SLICE_BYTES, USUAL_COLUMNS);
    int64_t columns = cpu_min(cpu_max(fit / l->width, 1), cpu_parts(l->n, l->width)) * l->width;
    int64_t patch_bytes = PLANES * (cpu_min(p.channels, SLICE) + columns) * (int64_t)sizeof(float);
    int64_t most =
        cpu_min(cpu_max(target->l2_bytes * 5 / 8 / patch_bytes, l->height), MOST_PATCHES);
    int64_t across = cpu_parts(l->n, columns), down = cpu_parts(count_patches(&p), most);

    if (across * down % threads && across * down < 4LL * threads)
        down = cpu_parts(cpu_round_up(across * down, threads), across);
    l->winograd.columns = (int32_t)columns;
    l->winograd.patches = (int32_t)cpu_round_up(cpu_parts(count_patches(&p), down), l->height);
    plan->tasks = across * cpu_parts(count_patches(&p), l->winograd.patches);
    plan->scratch_bytes = divide_scratch(l).end;
}

typedef struct {
    const kernel_gemm_plan *plan;
    const kernel_gemm_data *data;
    cpu_gemm_layout l;
    picture p;
    regions r;
    char *scratch;
    int64_t first, patches, column, columns;
    int64_t row_bytes; /* Of the sums, and of the joined results. */
} job;

/* Of a patch's first result. */
typedef struct {
    int64_t image, y, x;
} corner;

static corner corner_of(const picture *p, int64_t patch)
{
    int64_t row = patch / p->across;

    return (corner){row / p->down, row % p->down * 2, patch % p->across * 2};
}

static int64_t row_of(const picture *p, corner at)
{
    return (at.image * p->height + at.y) * p->width + at.x;
}

static void step_right(const picture *p, corner *at, int64_t patches)
{
    if ((at->x += 2 * patches) < p->width)
        return;
    at->x = 0;
    if ((at->y += 2) >= p->height)
        *at = (corner){at->image + 1};
}

static const float *input_at(const job *j, corner at)
{
    return (const float *)j->data->a + at.image * j->p.image + at.y * j->p.row +
           at.x * j->p.channels;
}

static void spread_inputs(const job *j, int64_t channel, int64_t channels)
{
    const picture *p = &j->p;
    const int64_t x_bytes = p->channels * (int64_t)sizeof(float),
                  y_bytes = p->row * (int64_t)sizeof(float);
    corner at = corner_of(p, j->first);

    for (int64_t i = 0; i < j->patches; i++, step_right(p, &at, 1)) {
        /* A patch that overhangs the result repeats an input, which only its dropped part reads. */
        const char *top = (const char *)(input_at(j, at) + channel);
        const char *rows[] = {top, top + y_bytes, top + 2 * y_bytes,
                              top + (at.y + 1 < p->height ? 3 : 2) * y_bytes};
        int64_t columns[] = {0, x_bytes, 2 * x_bytes, (at.x + 1 < p->width ? 3 : 2) * x_bytes};
        j->l.kernels->winograd->spread_input(j->scratch + j->r.inputs + i * SLICE_BYTES,
                                             j->r.input_plane, rows, columns, channels);
    }
}

/* The weights of one tap for a slice of the channels, before any jumps. */
static cpu_block tap_of(const job *j, int64_t tap, int64_t channel, int64_t column)
{
    const cpu_gemm_layout *l = &j->l;
    const char *at = (const char *)j->data->b + (tap * j->p.channels + channel) * l->b_step;

    return (cpu_block){at + column * l->b_column,
                       IR_F32,
                       cpu_min(j->p.channels - channel, SLICE),
                       cpu_min(l->n - column, l->winograd.columns),
                       l->b_step,
                       l->b_column};
}

/* Of a kept filter: the panels of a task's columns, from step k to the end of its slice at most.
 * Each panel is one step of the block. */
static cpu_block kept_panels(const job *j, int64_t k, int64_t steps, int64_t column)
{
    const cpu_gemm_layout *l = &j->l;
    int64_t first = k / l->slice * l->slice, depth = cpu_min(l->slice, j->plan->gemm.k - first);
    int64_t width = cpu_pad_to_vectors(l, cpu_min(l->n - column, l->width));
    int64_t offset = cpu_kept_offset(l, first, depth, column) + (k - first) * width * l->size;

    return (cpu_block){(const char *)j->data->packed + offset,
                       IR_F32,
                       cpu_parts(cpu_min(l->n - column, l->winograd.columns), l->width),
                       cpu_min(steps, first + depth - k) * width,
                       depth * l->width * l->size,
                       l->size};
}

static void copy_kept_tap(const job *j, char *to, int64_t k, int64_t channels)
{
    for (int64_t column = j->column; column < j->column + j->columns; column += j->l.width) {
        int64_t width = cpu_pad_to_vectors(&j->l, cpu_min(j->l.n - column, j->l.width));
        for (int64_t done = 0; done < channels;) {
            cpu_block run = kept_panels(j, k + done, channels - done, column);
            memcpy(to, run.at, (size_t)run.count * sizeof(float));
            to += run.count * (int64_t)sizeof(float);
            done += run.count / width;
        }
    }
}

static void spread_filter(const job *j, int64_t channel, int64_t channels)
{
    for (int64_t tap = 0; tap < TAPS; tap++) {
        cpu_block weights = tap_of(j, tap, channel, j->column);
        char *to = j->scratch + tap * j->r.filter_plane;
        int64_t k = tap * j->p.channels + channel;
        if (j->plan->pack_tasks)
            copy_kept_tap(j, to, k, channels);
        else
            cpu_pack_slice(&j->l, to, &weights, j->l.width, &j->plan->gemm.b.row_wraps, k);
    }
    j->l.kernels->winograd->spread_filter(j->scratch, j->r.filter_plane, channels * j->row_bytes);
}

/* At that tap of the slice after `channel`, which may be the next task's first. */
static void aim_at_tap(const job *j, cpu_tile *t, int64_t tap, int64_t channel,
                       const cpu_block *now)
{
    int64_t column = j->column;
    cpu_run run;

    if ((channel += SLICE) >= j->p.channels) {
        channel = 0;
        column = column + j->columns < j->l.n ? column + j->columns : 0;
    }

    cpu_block next = tap_of(j, tap, channel, column);
    int64_t k = tap * j->p.channels + channel;
    cpu_find_runs(&run, &j->plan->gemm.b.row_wraps, k, 1, next.step, sizeof(float));
    next.at += run.offset;
    if (j->plan->pack_tasks)
        next = kept_panels(j, k, next.depth, column);
    cpu_aim_prefetch(&t->ahead[CPU_AHEAD_B], &j->l, &next, sizeof(float), j->patches, now);
    t->prefetches = true;
}

static void multiply_planes(const job *j, int64_t channel, int64_t channels)
{
    const cpu_gemm_layout *l = &j->l;
    const int lanes = l->kernels->lanes;
    const cpu_run run = {0, channels};
    int64_t rows[CPU_TILE_ROWS];
    cpu_tile t = {.a_rows = rows,
                  .runs = &run,
                  .runs_end = &run + 1,
                  .a_step = sizeof(float),
                  .c_row = j->row_bytes,
                  .last_lanes = lanes,
                  .add = channel > 0,
                  .c_is_far = true};

    for (int64_t i = 0; i < CPU_TILE_ROWS; i++)
        rows[i] = i * SLICE_BYTES;
    for (int64_t plane = 0; plane < PLANES; plane++) {
        if (plane < TAPS && (channels < j->p.channels || j->columns < l->n))
            aim_at_tap(j, &t, plane, channel, &(cpu_block){.depth = channels, .count = j->columns});
        for (int64_t column = 0; column < j->columns; column += l->width) {
            int64_t vectors = cpu_parts(cpu_min(j->columns - column, l->width), lanes);
            int64_t skipped = column * (int64_t)sizeof(float);
            t.b = j->scratch + plane * j->r.filter_plane + skipped * channels;
            t.b_step = vectors * lanes * (int64_t)sizeof(float);
            for (int64_t i = 0; i < j->patches; i += l->height) {
                t.a = j->scratch + j->r.inputs + plane * j->r.input_plane + i * SLICE_BYTES;
                t.c = j->scratch + j->r.sums + plane * j->r.sum_plane + i * j->row_bytes + skipped;
                l->kernels->tile[vectors - 1][cpu_min(j->patches - i, l->height) - 1](&t);
            }
        }
    }
}

/* Replaces what is not finite among `count` results along a row. The direct product packs b where
 * the filter's planes were. */
static void repair(const job *j, corner at, int64_t count, char *results)
{
    kernel_gemm_plan plan = {.gemm = j->plan->gemm, .tasks = 1};
    cpu_gemm_layout l = j->l;
    float *direct = (float *)(j->scratch + j->r.direct);
    kernel_gemm_data data = {input_at(j, at), tap_of(j, 0, 0, j->column).at, .c = direct};

    plan.gemm.m = l.m = count;
    plan.gemm.n = l.n = j->columns;
    plan.gemm.a.row_wraps.count = 0;
    plan.gemm.has_epilogue = l.streams_are_far = false;
    l.blocks = l.row_blocks = l.column_blocks = l.seats = 1;
    l.winograd.patches = 0;
    memcpy(plan.detail, &l, sizeof l);
    cpu_run_gemm(&plan, &data, 0, j->scratch);
    for (int64_t i = 0; i < count; i++) {
        float *row = (float *)(results + i * j->row_bytes);
        for (int64_t column = 0; column < j->columns; column++)
            row[column] = isfinite(row[column]) ? row[column] : direct[i * j->columns + column];
    }
}

static void emit(const job *j, corner at, int64_t count, const char *results)
{
    const kernel_gemm *g = &j->plan->gemm;
    int64_t row = row_of(&j->p, at);

    if (!g->has_epilogue) {
        for (int64_t i = 0; i < count; i++)
            memcpy((float *)j->data->c + (row + i) * g->n + j->column, results + i * j->row_bytes,
                   (size_t)j->columns * sizeof(float));
        return;
    }

    int64_t tile[2 * IR_MAX_RANK + 6];
    int64_t tail[] = {
        row, row + count, j->column, j->column + j->columns, (intptr_t)results, j->row_bytes};
    for (int i = 0; i < 2 * g->batch_rank; i++)
        tile[i] = i % 2;
    memcpy(tile + 2L * g->batch_rank, tail, sizeof tail);
    j->data->epilogue.run(j->data->args, tile, j->data->epilogue.self);
}

static void join_patches(const job *j)
{
    const picture *p = &j->p;
    const int64_t pair_bytes = 2 * j->row_bytes;
    char *rows[] = {j->scratch + j->r.joined,
                    j->scratch + j->r.joined + JOINED_PATCHES * pair_bytes};
    corner at = corner_of(p, j->first);

    for (int64_t done = 0, count; done < j->patches; done += count, step_right(p, &at, count)) {
        bool is_finite = true;
        count = cpu_min(cpu_min(j->patches - done, p->across - at.x / 2), JOINED_PATCHES);
        for (int64_t i = 0; i < count; i++)
            is_finite &= j->l.kernels->winograd->join_sums(
                rows[0] + i * pair_bytes, rows[1] + i * pair_bytes, j->row_bytes,
                j->scratch + j->r.sums + (done + i) * j->row_bytes, j->r.sum_plane);

        int64_t results = cpu_min(2 * count, p->width - at.x);
        for (corner row = at; row.y < cpu_min(at.y + 2, p->height); row.y++) {
            if (!is_finite)
                repair(j, row, results, rows[row.y - at.y]);
            emit(j, row, results, rows[row.y - at.y]);
        }
    }
}

static job job_of(const kernel_gemm_plan *plan, int64_t task)
{
    job j = {plan, .l = cpu_layout_of(plan), picture_of(&plan->gemm)};
    int64_t across = cpu_parts(j.l.n, j.l.winograd.columns);

    j.r = divide_scratch(&j.l);
    j.first = task / across * j.l.winograd.patches;
    j.patches = cpu_min(count_patches(&j.p) - j.first, j.l.winograd.patches);
    j.column = task % across * j.l.winograd.columns;
    j.columns = cpu_min(j.l.n - j.column, j.l.winograd.columns);
    j.row_bytes = cpu_pad_to_vectors(&j.l, j.columns) * (int64_t)sizeof(float);
    return j;
}

void cpu_rows_of_winograd(const kernel_gemm_plan *plan, int64_t task, int64_t *first, int64_t *last)
{
    job j = job_of(plan, task);
    corner end = corner_of(&j.p, j.first + j.patches - 1);

    end.y = cpu_min(end.y + 1, j.p.height - 1);
    end.x = cpu_min(end.x + 1, j.p.width - 1);
    *first = row_of(&j.p, corner_of(&j.p, j.first));
    *last = row_of(&j.p, end);
}

void cpu_run_winograd(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task,
                      void *scratch)
{
    job j = job_of(plan, task);

    j.data = data;
    j.scratch = scratch;
    for (int64_t channel = 0; channel < j.p.channels; channel += SLICE) {
        int64_t channels = cpu_min(j.p.channels - channel, SLICE);
        spread_filter(&j, channel, channels);
        spread_inputs(&j, channel, channels);
        multiply_planes(&j, channel, channels);
    }
    join_patches(&j);
}
