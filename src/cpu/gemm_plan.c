/* Chooses a GEMM's tiles, blocks and tasks, and what it packs. */
#include "cpu/winograd.h"

#include <stdlib.h>

enum {
    MAX_DOT_SLICE = 2048, /* Each lane sums only a part of these. */
    TLB_BYTES = 64 * 4096,
    MIN_BLOCK_COLUMNS = 64, /* So that an epilogue streams whole runs of cache lines. */
    MIN_STREAMED_COLUMNS = 256,
    SHORTEST_PREFETCHING_TILE = 64, /* Steps. */
    CACHED_L2S = 16,                /* About what the shared cache keeps for a run. */

    /* Times, as a number of vector multiply-adds. */
    FULL_TASK_TIME = 60000, /* Above this, more tasks cost nothing and can even out the threads. */
    BLOCK_TIME = 150,
    ROW_TIME = 40, /* To start on one row of a block's result, and of what an epilogue streams. */
    READ_TIME = 2, /* For each vector of an operand, from beyond L2. */
    FAR_TIME = 4,  /* And from memory, or from another core. */
    PACK_TIME = 7,
    PAIR_TIME = 16,
};

static bool a_wraps(const kernel_gemm *g)
{
    return g->a.row_wraps.count || g->a.column_wraps.count;
}

static bool wraps(const kernel_gemm *g)
{
    return a_wraps(g) || g->b.row_wraps.count;
}

/* Axes along which b stays and a's rows go on become part of m. */
static void fold_batch(cpu_gemm_layout *l, const kernel_gemm *g)
{
    int64_t row = g->a.row;
    int rank = g->batch_rank;

    for (l->m = g->m; rank > 0; rank--) {
        int64_t count = g->batch[rank - 1], stride = g->a.batch[rank - 1];
        if (count == 1)
            continue;
        if (g->b.batch[rank - 1] != 0 || g->a.row_wraps.count || (l->m > 1 && stride != l->m * row))
            break;
        row = l->m > 1 ? row : stride;
        l->m *= count;
    }
    l->batch_rank = (uint8_t)rank;
    l->a_row = row * l->a_size;
}

static void orient(cpu_gemm_layout *l, const kernel_gemm *g)
{
    l->swapped = g->n == 1 && l->m > 1 && !wraps(g) && !g->rounds_b && l->kernels->span == 1;
    l->a_step = (l->swapped ? g->b.row : g->a.column) * l->a_size;
    l->b_step = (l->swapped ? g->a.column : g->b.row) * l->b_size;
    l->b_column = l->swapped ? l->a_row : g->b.column * l->b_size;
    l->n = l->swapped ? l->m : g->n;
    l->m = l->swapped ? 1 : l->m;
    if (l->m == 1)
        l->a_row = 0;
    if (l->n == 1)
        l->b_column = l->b_size;
}

/* A kept b needs a width that follows from n alone. Otherwise a row or two take the widest tile
 * that there is, to have enough sums under way and to read b in long runs. */
static void choose_tile(cpu_gemm_layout *l, bool kept, bool winograd)
{
    const cpu_gemm_kernels *kernels = l->kernels;
    int64_t needed = cpu_parts(l->n, kernels->lanes);
    int64_t vectors = needed > kernels->max_vectors ? kernels->panel_vectors : needed;

    /* A wider and lower tile loads less for each multiply-add, which counts when a busy thread
     * shares the core. It would use too little of each line of a transposed a. */
    if (vectors < needed && needed % (vectors + 1) == 0 && kernels->packing_tile[vectors][0] &&
        (kept || (l->a_step == l->a_size && !winograd)))
        vectors++;

    while (!kept && 2 * vectors <= cpu_min(needed, CPU_TILE_VECTORS) &&
           kernels->rows[2 * vectors - 1] >= l->m)
        vectors *= 2;
    l->width = (int32_t)(vectors * kernels->lanes);
    l->height = (int32_t)cpu_parts(l->m, cpu_parts(l->m, kernels->rows[vectors - 1]));
}

/* Whether a slice's steps, that far apart, fall into too few sets of a cache to stay in it. */
static bool crowds(const cpu_gemm_layout *l, int64_t step, int64_t cache_bytes)
{
    return (step & -step) * l->slice > cache_bytes;
}

static bool suits_dots(const cpu_gemm_layout *l, int64_t k)
{
    return l->m == 1 && l->a_size == l->size && l->a_step == l->size && l->b_step == l->size &&
           k >= 4;
}

static bool suits_sweep(const cpu_gemm_layout *l, const kernel_gemm *g)
{
    return l->m == 1 && !wraps(g) && l->a_size == l->size && l->a_step == l->size &&
           l->b_column == l->size && l->n >= MIN_STREAMED_COLUMNS;
}

/* Packing pays when many tiles read vectors that are far apart or straddle cache lines. */
static cpu_access choose_b_access(const cpu_gemm_layout *l, const kernel_target *target)
{
    int64_t panel_bytes = (int64_t)l->width * l->size, tiles = cpu_parts(l->m, l->height);

    if (l->a_size != l->size || l->b_column != l->size)
        return CPU_PACKED;
    if (l->b_step % ((int64_t)l->kernels->lanes * l->size) ||
        crowds(l, l->b_step, target->l2_bytes))
        return tiles <= 2 ? CPU_IN_PLACE : CPU_PACKED;
    return tiles <= 8 || llabs(l->b_step) <= 2 * panel_bytes ? CPU_IN_PLACE : CPU_PACKED;
}

static bool can_pack_in_passing(const cpu_gemm_layout *l, const kernel_gemm *g)
{
    return l->b_access == CPU_PACKED && !g->b.row_wraps.count && l->b_column == l->size &&
           l->a_size == l->size && l->kernels->packing_tile[l->width / l->kernels->lanes - 1][0];
}

static bool lies_in_pairs(const kernel_gemm *g)
{
    const kernel_wraps *runs = &g->a.column_wraps;

    return g->a.column == 1 && g->k % 2 == 0 && (!runs->count || runs->period[0] % 2 == 0);
}

/* Each step of a transposed a is on another cache line. A wide tile has the time to fetch it from
 * L2; many narrow ones would fetch it again and again, and from more pages than the TLB holds. */
static cpu_access choose_a_access(const cpu_gemm_layout *l, const kernel_target *target,
                                  const kernel_gemm *g)
{
    if (l->kernels->span == 2)
        return lies_in_pairs(g) ? CPU_IN_PLACE : CPU_PANELS;
    if (l->a_size != l->size)
        return a_wraps(g) ? CPU_PANELS : CPU_WIDENED;
    if (a_wraps(g) || l->a_row != l->size || l->n <= l->width)
        return CPU_IN_PLACE;
    bool narrow = l->width * l->size <= CPU_LINE && l->n >= 8LL * l->width;
    bool spread = llabs(l->a_step) * l->slice > TLB_BYTES;
    return (narrow && spread) || crowds(l, l->a_step, target->l2_bytes) ? CPU_PACKED : CPU_IN_PLACE;
}

static bool suits_skim(const cpu_gemm_layout *l)
{
    return l->m == 1 && l->b_access == CPU_KEPT && l->n >= MIN_STREAMED_COLUMNS &&
           l->kernels->skim[l->width / l->kernels->lanes - 1];
}

static int64_t batch_count(const cpu_gemm_layout *l, const kernel_gemm *g)
{
    int64_t count = 1;

    for (int d = 0; d < l->batch_rank; d++)
        count *= g->batch[d];
    return count;
}

/* Blocks are cut evenly, at whole tiles; these are the largest. */
static int64_t block_rows(const cpu_gemm_layout *l, int64_t row_blocks)
{
    return cpu_min(cpu_parts(cpu_parts(l->m, l->height), row_blocks) * l->height, l->m);
}

static int64_t block_columns(const cpu_gemm_layout *l, int64_t column_blocks)
{
    return cpu_min(cpu_parts(cpu_parts(l->n, l->width), column_blocks) * l->width,
                   cpu_round_up(l->n, l->kernels->lanes));
}

static double block_time(const cpu_gemm_layout *l, int64_t k, int64_t rows, int64_t columns)
{
    double pack_time = l->kernels->span == 1 ? PACK_TIME : PAIR_TIME;
    double a_time = l->a_access == CPU_IN_PLACE ? READ_TIME : pack_time;
    double b_time = l->b_access == CPU_PACKED ? pack_time : READ_TIME;
    double r = (double)rows, c = (double)columns;

    return (r * c + a_time * r + b_time * c) * (double)cpu_steps(l, k) / l->kernels->lanes +
           r * (c / l->kernels->lanes + ROW_TIME) + BLOCK_TIME;
}

/* What a thread fetches from afar. Weights come from memory, once for each thread that needs them.
 * Other kernels give each thread an equal share of the rows, so any rows beyond that come from
 * another core, and go back to one. */
static double sharing_time(const cpu_gemm_layout *l, int64_t k, int64_t batches, int64_t row_blocks,
                           int64_t column_blocks, int threads)
{
    if (threads == 1 || batches > 1 || l->b_access != CPU_KEPT)
        return 0;

    int64_t blocks = cpu_parts(row_blocks * column_blocks, threads);
    double columns = (double)l->n * (double)cpu_min(blocks, column_blocks) / (double)column_blocks;
    double down = (double)cpu_parts(blocks, column_blocks) / (double)row_blocks;
    double foreign = (down - 1.0 / threads) * (double)l->m, steps = (double)cpu_steps(l, k);

    return FAR_TIME * (columns * steps + foreign * (steps + columns)) / l->kernels->lanes;
}

/* The time of the slowest thread. Threads never run quite alike, so small blocks count as better.
 */
static double run_time(const cpu_gemm_layout *l, int64_t k, int64_t batches, int64_t row_blocks,
                       int64_t column_blocks, int threads)
{
    int64_t rounds = cpu_parts(batches * row_blocks * column_blocks, threads);
    double time = block_time(l, k, block_rows(l, row_blocks), block_columns(l, column_blocks));

    return time * ((double)rounds + (threads > 1 ? 0.5 : 0)) +
           sharing_time(l, k, batches, row_blocks, column_blocks, threads);
}

/* The fewest for which a slice of b takes a quarter of L2, beside the next slice, a and c. */
static int64_t fewest_column_blocks(const cpu_gemm_layout *l, const kernel_target *target)
{
    int64_t fit = target->l2_bytes / 4 / cpu_steps(l, l->slice) / l->size;
    int64_t columns = cpu_streams_b(l) ? CPU_MAX_COLUMNS : cpu_min(fit, CPU_MAX_COLUMNS);

    return cpu_parts(cpu_parts(l->n, l->width), cpu_max(columns / l->width, 1));
}

/* With several slices a block's partial sums should stay in L2. */
static int64_t fewest_row_blocks(const cpu_gemm_layout *l, const kernel_target *target, int64_t k,
                                 int64_t column_blocks)
{
    int64_t rows = target->l2_bytes / 2 / block_columns(l, column_blocks) / l->size;

    return k > l->slice ? cpu_parts(cpu_parts(l->m, l->height), cpu_max(rows / l->height, 1)) : 1;
}

/* Tries a few finer cuts than the caches need, for the one that the threads finish first. */
static void refine_blocks(cpu_gemm_layout *l, const kernel_target *target, int64_t k,
                          int64_t batches, int threads)
{
    int64_t tiles = cpu_parts(l->m, l->height);
    int64_t fewest =
        l->skims || l->b_access == CPU_SWEPT ? MIN_STREAMED_COLUMNS : MIN_BLOCK_COLUMNS;
    int64_t most = cpu_max(l->column_blocks, cpu_parts(l->n, cpu_max(l->width, fewest)));
    double best = run_time(l, k, batches, l->row_blocks, l->column_blocks, threads);

    for (int64_t columns = l->column_blocks; columns <= most; columns += 1 + columns / 6) {
        int64_t rows = fewest_row_blocks(l, target, k, columns), across = batches * columns;
        for (int64_t rounds = 1; rounds <= 16; rounds *= 2) {
            int64_t cut = rounds * threads / across;
            if (cut > threads && batches == 1) /* Each thread keeps to its own rows. */
                cut -= cut % threads;
            cut = cpu_min(cpu_max(cut, rows), tiles);
            double time = run_time(l, k, batches, cut, columns, threads);
            if (time < best) {
                best = time;
                l->row_blocks = cut;
                l->column_blocks = columns;
            }
        }
        if (across >= 16LL * threads)
            break;
    }
}

/* Returns the number of tasks. */
static int64_t choose_blocks(cpu_gemm_layout *l, const kernel_target *target, const kernel_gemm *g,
                             int threads)
{
    int64_t batches = batch_count(l, g);

    l->column_blocks = fewest_column_blocks(l, target);
    l->row_blocks = fewest_row_blocks(l, target, g->k, l->column_blocks);
    double time = run_time(l, g->k, batches, l->row_blocks, l->column_blocks, 1);
    double shortest = 2 * (double)target->shortest_task; /* Two multiply-adds in a cycle. */
    if (time < threads * shortest)
        threads = (int)(time / shortest);
    if (threads > 1)
        refine_blocks(l, target, g->k, batches, threads);
    l->blocks = batches * l->row_blocks * l->column_blocks;
    if (threads <= 1)
        return 1;
    double each = time / threads / FULL_TASK_TIME;
    if (each >= 32 || l->blocks <= 4LL * threads)
        return cpu_min(l->blocks, 32LL * threads);
    /* Tasks of few blocks would differ much in length. */
    int64_t tasks = threads * ((int64_t)each + 1);
    return l->blocks < 4 * tasks ? l->blocks : tasks;
}

/* A strip of the result takes half of L1. A packed a is read in runs as long as a strip. */
static void choose_strip(cpu_gemm_layout *l, const kernel_target *target)
{
    int64_t rows = target->l1_bytes / 2 / block_columns(l, l->column_blocks) / l->size;

    if (rows > CPU_MAX_STRIP || l->a_access == CPU_PACKED || l->a_access == CPU_PANELS)
        rows = CPU_MAX_STRIP;
    rows = cpu_max(rows / l->height, 1) * l->height;
    l->strip = (int32_t)cpu_min(rows, cpu_round_up(l->m, l->height));
}

/* Of a strip in panels, with the padding after each run of its rows. */
static int64_t most_panel_rows(const cpu_gemm_layout *l, const kernel_wraps *wraps)
{
    int64_t runs = wraps->count ? cpu_min(l->strip / wraps->period[0] + 2, l->strip) : 1;

    return l->strip + runs * l->kernels->lanes;
}

/* Returns its bytes. */
static int64_t divide_scratch(cpu_gemm_layout *l, const kernel_gemm *g)
{
    int64_t columns = block_columns(l, l->column_blocks), a_elements = 0, b_columns = 0;

    if (l->b_access == CPU_PACKED)
        b_columns = columns;
    else if (l->b_access == CPU_IN_PLACE && (l->n % l->kernels->lanes || g->in_parts))
        b_columns = l->width;
    if (l->a_access == CPU_PACKED)
        a_elements = (int64_t)l->strip / l->height * CPU_TILE_ROWS * l->slice;
    else if (l->a_access == CPU_WIDENED)
        a_elements = l->strip * cpu_round_up(l->slice, l->kernels->lanes);
    else if (l->a_access == CPU_PANELS)
        a_elements = most_panel_rows(l, &g->a.row_wraps) * cpu_steps(l, l->slice);
    l->a_scratch = (int32_t)cpu_round_up(b_columns * cpu_steps(l, l->slice) * l->size, CPU_LINE);
    l->c_scratch = l->a_scratch + (int32_t)cpu_round_up(a_elements * l->size, CPU_LINE);
    l->c_row = (int32_t)(columns * l->size);
    int64_t c_rows = g->k > l->slice ? block_rows(l, l->row_blocks) : l->strip;
    return l->c_scratch + (g->has_epilogue ? cpu_round_up(c_rows * l->c_row, CPU_LINE) : 0);
}

static void plan_packing(kernel_gemm_plan *plan, const cpu_gemm_layout *l)
{
    const kernel_gemm *g = &plan->gemm;
    int64_t matrices = 1;

    for (int d = 0; d < l->batch_rank; d++)
        matrices *= g->b.batch[d] ? g->batch[d] : 1;
    plan->packed_bytes = matrices * cpu_kept_matrix_bytes(l, g->k);
    plan->pack_tasks = matrices * cpu_parts(g->k, l->slice) *
                       cpu_parts(l->n, (int64_t)CPU_PANELS_PER_PACK * l->width);
}

void cpu_plan_gemm(const kernel_target *target, const cpu_kernels *kernels, kernel_gemm_plan *plan,
                   const kernel_gemm *gemm, int threads)
{
    bool wide = gemm->dtype == IR_F64;
    bool pairs = gemm->dtype == IR_BF16 && target->multiplies_bfloat16;
    cpu_gemm_layout l = {.kernels = wide    ? kernels->f64
                                    : pairs ? kernels->bf16
                                            : kernels->f32,
                         .size = wide ? 8 : 4,
                         .dtype = (uint8_t)gemm->dtype,
                         .a_size = (uint8_t)ir_dtype_size(gemm->dtype),
                         .b_size = (uint8_t)ir_dtype_size(kernel_b_dtype(gemm))};

    *plan = (kernel_gemm_plan){.gemm = *gemm};
    gemm = &plan->gemm;
    fold_batch(&l, gemm);
    orient(&l, gemm);
    bool dots = !wraps(gemm) && suits_dots(&l, gemm->k);
    bool winograd = cpu_suits_winograd(gemm);
    bool sweeps = suits_sweep(&l, gemm);
    bool kept = gemm->b_is_kept && !l.swapped && !winograd && !(sweeps && gemm->b_stays);
    /* Winograd's form copies its filter anyway, which is as fast from one with dense rows. */
    bool keeps_filter = winograd && gemm->b_is_kept && !(gemm->b_stays && l.b_column == l.b_size);
    choose_tile(&l, kept || keeps_filter, winograd);
    /* Even slices, which start on cache lines. */
    int64_t slices = cpu_parts(gemm->k, dots ? MAX_DOT_SLICE : CPU_MAX_SLICE * l.kernels->span);
    l.slice = (int32_t)cpu_min(cpu_round_up(cpu_parts(gemm->k, slices), 16), gemm->k);
    l.b_access = dots                      ? CPU_DOTS
                 : kept                    ? CPU_KEPT
                 : sweeps                  ? CPU_SWEPT
                 : gemm->b.row_wraps.count ? CPU_PACKED
                                           : choose_b_access(&l, target);
    l.packs_in_passing = can_pack_in_passing(&l, gemm);
    l.a_access = choose_a_access(&l, target, gemm);
    l.skims = suits_skim(&l);
    plan->tasks = choose_blocks(&l, target, gemm, threads);
    l.seats = (int32_t)cpu_min(threads, plan->tasks);
    choose_strip(&l, target);
    plan->scratch_bytes = divide_scratch(&l, gemm);
    l.prefetches =
        (double)batch_count(&l, gemm) * (double)(l.m + l.n) * (double)gemm->k * l.b_size >
        (double)target->l2_bytes / 8;
    double result_l2s = (double)l.m * (double)l.n * l.size / (double)target->l2_bytes;
    l.streams_are_far = gemm->has_epilogue && !l.swapped && result_l2s > 0.25;
    /* Short tiles lose more by it than they would wait for the shared cache. */
    l.prefetches_finish =
        l.streams_are_far && (gemm->k >= SHORTEST_PREFETCHING_TILE || result_l2s > CACHED_L2S);
    if (l.b_access == CPU_KEPT || keeps_filter)
        plan_packing(plan, &l);
    if (winograd)
        cpu_plan_winograd(target, plan, &l, threads);
    memcpy(plan->detail, &l, sizeof l);
}
