/* Runs the tasks of a planned GEMM. */
#include "cpu/gemm.h"

/* One block of the result. Blocks are numbered by batch position, then rows, then columns. */
typedef struct {
    int64_t position[IR_MAX_RANK], batch, row_block, column_block;
    int64_t row, rows, column, columns;
    const char *a, *b; /* The batch position's matrices; b's packed form if that is kept. */
} block;

typedef struct {
    cpu_gemm_layout l;
    const kernel_gemm *gemm;
    const kernel_gemm_data *data;
    char *scratch;
    cpu_block packed; /* The slice of b that the scratch holds, */
    int64_t packed_k; /* and its first step. */
    int64_t unpacked; /* Its first columns, which the first tile over each has yet to copy. */
    cpu_tile tile;
    bool finishes; /* The microkernels do the epilogue's work. */
    cpu_finish finish;
    int64_t rows[CPU_MAX_STRIP]; /* The offsets of the strip's rows in a. */
    cpu_run runs[CPU_MAX_SLICE]; /* Of the slice of a. */
} job;

/* Part `index` of `size` elements, which are cut evenly at multiples of `unit`. */
static void cut(int64_t size, int64_t unit, int64_t parts, int64_t index, int64_t *first,
                int64_t *count)
{
    *first = 0;
    *count = size;
    if (parts > 1) {
        int64_t units = cpu_parts(size, unit);
        *first = units * index / parts * unit;
        *count = cpu_min(units * (index + 1) / parts * unit, size) - *first;
    }
}

/* Fills in what follows from the first line of the block's fields. */
static void locate(const job *j, block *at)
{
    const cpu_gemm_layout *l = &j->l;
    const kernel_gemm *g = j->gemm;
    int64_t a = 0, b = 0, matrix = 0;

    for (int d = 0; d < l->batch_rank; d++) {
        a += at->position[d] * g->a.batch[d];
        b += at->position[d] * g->b.batch[d];
        if (g->b.batch[d])
            matrix = matrix * g->batch[d] + at->position[d];
    }
    const char *left = (const char *)j->data->a + a * l->a_size, *right;
    if (l->b_access == CPU_KEPT)
        right = (const char *)j->data->packed + matrix * cpu_kept_matrix_bytes(l, g->k);
    else
        right = (const char *)j->data->b + b * l->b_size;
    at->a = l->swapped ? right : left;
    at->b = l->swapped ? left : right;
    cut(l->m, l->height, l->row_blocks, at->row_block, &at->row, &at->rows);
    cut(l->n, l->width, l->column_blocks, at->column_block, &at->column, &at->columns);
}

static void seek(const job *j, block *at, int64_t index)
{
    at->column_block = index % j->l.column_blocks;
    index /= j->l.column_blocks;
    at->row_block = index % j->l.row_blocks;
    at->batch = index /= j->l.row_blocks;
    for (int d = j->l.batch_rank - 1; d >= 0; d--) {
        at->position[d] = index % j->gemm->batch[d];
        index /= j->gemm->batch[d];
    }
    locate(j, at);
}

/* The first or the last row of a block, counted through the batch. */
static int64_t edge_of_block(const cpu_gemm_layout *l, int64_t index, bool is_last)
{
    int64_t across = index / l->column_blocks, first, count;

    if (l->swapped)
        cut(l->n, l->width, l->column_blocks, index % l->column_blocks, &first, &count);
    else
        cut(l->m, l->height, l->row_blocks, across % l->row_blocks, &first, &count);
    return across / l->row_blocks * (l->swapped ? l->n : l->m) + first + (is_last ? count - 1 : 0);
}

void cpu_rows_of_gemm(const kernel_gemm_plan *plan, int64_t task, int64_t *first, int64_t *last)
{
    cpu_gemm_layout l = cpu_layout_of(plan);
    int64_t index, count;

    cut(l.blocks, 1, plan->tasks, task, &index, &count);
    *first = edge_of_block(&l, index, false);
    *last = edge_of_block(&l, index + count - 1, true);
}

/* Like seek, to the next block, without its divisions. */
static void advance(const job *j, block *at)
{
    if (++at->column_block == j->l.column_blocks) {
        at->column_block = 0;
        if (++at->row_block == j->l.row_blocks) {
            at->row_block = 0;
            at->batch++;
            for (int d = j->l.batch_rank - 1; d >= 0 && ++at->position[d] == j->gemm->batch[d]; d--)
                at->position[d] = 0;
        }
    }
    locate(j, at);
}

/* The slice of b that starts at step k. A kept one is described as one dense run. */
static cpu_block slice_of_b(const job *j, const block *at, int64_t k)
{
    const cpu_gemm_layout *l = &j->l;
    cpu_block b = {.dtype = kernel_b_dtype(j->gemm), .depth = cpu_min(l->slice, j->gemm->k - k)};

    b.count = at->columns;
    if (l->b_access == CPU_KEPT) {
        b.at = at->b + cpu_kept_offset(l, k, b.depth, at->column);
        b.step = cpu_pad_to_vectors(l, b.count) * l->size;
        b.stride = l->size;
    } else {
        b.at = at->b + k * l->b_step + at->column * l->b_column;
        b.step = l->b_step;
        b.stride = l->b_column;
    }
    return b;
}

/* How many of `left` rows to take next, of at most `most`, which is whole tiles. The last two tiles
 * share their rows evenly, since a very low tile waits for its few sums. */
static int64_t next_rows(const cpu_gemm_layout *l, int64_t left, int64_t most)
{
    if (left <= most || left >= most + l->height)
        return cpu_min(left, most);
    return most - (most + l->height - left) / 2;
}

/* The strip of a that starts at that row of the block. */
static cpu_block strip_of_a(const job *j, const block *at, int64_t k, int64_t row)
{
    const cpu_gemm_layout *l = &j->l;

    return (cpu_block){.at = at->a + (at->row + row) * l->a_row + k * l->a_step,
                       .dtype = j->gemm->dtype,
                       .depth = cpu_min(l->slice, j->gemm->k - k),
                       .count = next_rows(l, at->rows - row, l->strip),
                       .step = l->a_step,
                       .stride = l->a_row};
}

void cpu_aim_prefetch(cpu_prefetch *p, const cpu_gemm_layout *l, const cpu_block *next,
                      int64_t size, int64_t rows, const cpu_block *now)
{
    bool along_step = next->step == size && next->stride != size;
    int64_t runs = along_step ? next->count : next->depth;
    int64_t bytes = (along_step ? next->depth : next->count) * size;

    p->turns = 0;
    if (!along_step && next->stride != size)
        return;
    p->stride = along_step ? next->stride : next->step;
    if (p->stride >= 0 && p->stride < bytes + CPU_LINE) {
        bytes += (runs - 1) * p->stride;
        runs = 1;
    }
    p->next = (uintptr_t)next->at & -(uintptr_t)CPU_LINE;
    p->run_end = (uintptr_t)next->at + (uintptr_t)bytes;
    p->run_bytes = (int64_t)(p->run_end - p->next);
    int64_t lines = runs * cpu_parts(p->run_bytes, CPU_LINE);
    p->pace = cpu_parts(lines, cpu_parts(rows, l->height) * cpu_parts(now->count, l->width) *
                                   cpu_parts(cpu_steps(l, now->depth), l->kernels->stretch));
    p->turns = cpu_parts(lines, p->pace);
}

/* Of that row of the product, at the block's first column. */
static char *address_in(const job *j, const kernel_stream *s, const block *at, int64_t row)
{
    const int64_t *args = j->data->args;
    int64_t address = args[s->address] + args[s->offset] + row * args[s->row];

    for (int w = 0; w < s->wrap_count; w++)
        address += row / args[s->period[w]] * args[s->jump[w]];
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): kernels get their addresses as words. */
    return (char *)(intptr_t)(address + at->column * s->size);
}

/* Points the finish at those rows of the block. */
static void prepare_finish(job *j, const block *at, int64_t row, int64_t rows)
{
    const kernel_finish *finish = j->data->finish;
    const kernel_stream *result = &finish->result;
    const int64_t *args = j->data->args, pitch = args[result->row];
    cpu_touch *touch = j->finish.touches;

    row += at->row;
    for (const kernel_touch *own = finish->at; own < finish->at + finish->count; own++, touch++) {
        *touch = (cpu_touch){own->op, own->limit};
        if (own->operand.size) {
            touch->operand = address_in(j, &own->operand, at, row);
            touch->row = args[own->operand.row];
        }
    }
    j->finish.end = touch;
    for (int64_t i = 0; i < rows;) {
        char *first = address_in(j, result, at, row + i);
        int64_t run = rows - i;
        for (int w = 0; w < result->wrap_count; w++)
            run = cpu_min(run, args[result->period[w]] - (row + i) % args[result->period[w]]);
        for (int64_t done = 0; done < run; done++)
            j->finish.results[i++] = first + done * pitch;
    }
}

/* What the epilogue of those rows of the block will touch. Jumps among them are left out. */
static void aim_at_streams(job *j, const block *at, int64_t row, int64_t rows, const cpu_block *b)
{
    const kernel_streams *streams = j->data->streams;
    const int64_t *args = j->data->args;

    row += at->row;
    for (int i = 0; streams && i < streams->count; i++) {
        const kernel_stream *s = &streams->at[i];
        cpu_block lines = {.at = address_in(j, s, at, row),
                           .depth = rows,
                           .count = at->columns,
                           .step = args[s->row],
                           .stride = s->size};
        cpu_aim_prefetch(&j->tile.ahead[CPU_AHEAD_STREAMS + i], &j->l, &lines, s->size, rows, b);
    }
}

/* Packs what the microkernels cannot read where it is, and returns the first such column. */
static int64_t prepare_b(job *j, const cpu_block *b, int64_t k)
{
    const cpu_gemm_layout *l = &j->l;
    int64_t first = 0;

    if (l->b_access != CPU_PACKED) {
        if (l->b_access != CPU_IN_PLACE || cpu_pad_to_vectors(l, b->count) == b->count)
            return b->count;
        first = b->count / l->width * l->width;
    }
    cpu_block rest = *b;
    rest.at += first * b->stride;
    rest.count -= first;
    if (rest.at != j->packed.at || rest.count != j->packed.count || k != j->packed_k) {
        j->packed = rest;
        j->packed_k = k;
        j->unpacked = l->packs_in_passing ? rest.count / l->width * l->width : 0;
        rest.at += j->unpacked * b->stride;
        rest.count -= j->unpacked;
        cpu_pack_slice(l, j->scratch + j->unpacked * b->depth * l->size, &rest, l->width,
                       &j->gemm->b.row_wraps, k);
    }
    return first;
}

/* One panel; or if the rows wrap, panels of one vector, none of which spans a wrap. */
static void pack_a_in_panels(job *j, const cpu_block *a, int64_t first, int64_t k)
{
    const cpu_gemm_layout *l = &j->l;
    const kernel_strides *strides = &j->gemm->a;
    cpu_run runs[CPU_MAX_STRIP];
    int count = cpu_find_runs(runs, &strides->row_wraps, first, a->count, a->stride, l->a_size);
    int64_t width = count > 1 ? l->kernels->lanes : cpu_pad_to_vectors(l, a->count);
    int64_t *offset = j->rows, panel = 0, panel_bytes = cpu_steps(l, a->depth) * width * l->size;

    for (const cpu_run *run = runs; run < runs + count; run++) {
        cpu_block part = *a;
        part.at += run->offset;
        part.count = run->steps;
        cpu_pack_slice(l, j->scratch + l->a_scratch + panel, &part, width, &strides->column_wraps,
                       k);
        for (int64_t done = 0; done < part.count; done += width, panel += panel_bytes)
            for (int64_t i = 0; i < cpu_min(part.count - done, width); i++)
                *offset++ = panel + i * l->size;
    }
    j->tile.a_step = width * l->size;
}

/* Points the tile at a strip that starts at that row of a, and at depth k. */
static void prepare_a(job *j, const cpu_block *a, int64_t first, int64_t k)
{
    const cpu_gemm_layout *l = &j->l;
    char *to = j->scratch + l->a_scratch;
    cpu_tile *t = &j->tile;
    int64_t *offset = j->rows;

    t->a = to;
    if (l->a_access == CPU_IN_PLACE) {
        cpu_run runs[CPU_MAX_STRIP];
        int count =
            cpu_find_runs(runs, &j->gemm->a.row_wraps, first, a->count, a->stride, l->a_size);
        for (const cpu_run *run = runs; run < runs + count; run++)
            for (int64_t i = 0; i < run->steps; i++)
                *offset++ = run->offset + i * a->stride;
        t->a = a->at;
        t->a_step = a->step * l->kernels->span;
    } else if (l->a_access == CPU_PANELS) {
        pack_a_in_panels(j, a, first, k);
    } else if (l->a_access == CPU_PACKED) {
        l->kernels->pack_rows(to, a, l->height);
        t->a_step = (int64_t)CPU_TILE_ROWS * l->size;
        for (int64_t tile = 0; offset < j->rows + a->count; tile++)
            for (int64_t i = 0; i < l->height; i++)
                *offset++ = tile * a->depth * t->a_step + i * l->size;
    } else {
        /* Rows are the steps of one panel of the transpose. */
        cpu_block turned = {a->at, a->dtype, a->count, a->depth, a->stride, a->step};
        int64_t width = cpu_pad_to_vectors(l, a->depth);
        l->kernels->pack(to, &turned, width);
        t->a_step = l->size;
        for (int64_t i = 0; i < a->count; i++)
            *offset++ = i * width * l->size;
    }
}

/* Columns of b from `packed_from` on are in the scratch. */
static void multiply_strip(job *j, const cpu_block *a, const cpu_block *b, int64_t packed_from,
                           char *c)
{
    const cpu_gemm_layout *l = &j->l;
    const int lanes = l->kernels->lanes, lane_bits = __builtin_ctz((unsigned)lanes);
    const int64_t column_bytes = cpu_steps(l, b->depth) * l->size;
    cpu_tile *t = &j->tile;

    for (int64_t column = 0; column < b->count; column += l->width) {
        int64_t count = cpu_min(l->width, b->count - column), last = (count - 1) >> lane_bits;
        t->last_lanes = (int)(count - last * lanes);
        t->column_bytes = column * l->size;
        t->b_step = (last + 1) * lanes * l->size;
        if (column >= packed_from) {
            t->b = j->scratch + (column - packed_from) * column_bytes;
        } else if (l->b_access == CPU_KEPT) {
            t->b = b->at + column * column_bytes;
        } else {
            t->b = b->at + column * l->size;
            t->b_step = b->step;
        }
        for (int64_t row = 0, rows; row < a->count; row += rows) {
            rows = next_rows(l, a->count - row, l->height);
            t->a_rows = j->rows + row;
            t->row = row;
            t->c = c + row * t->c_row + column * l->size;
            if (row == 0 && column < j->unpacked)
                l->kernels->packing_tile[last][rows - 1](t, b->at + column * l->size, b->step);
            else
                l->kernels->tile[last][rows - 1](t);
        }
    }
    j->unpacked = 0;
}

/* The whole panels of a kept b; then the rest, as any strip. */
static void skim_strip(job *j, const cpu_block *a, const cpu_block *b, char *c)
{
    const cpu_gemm_layout *l = &j->l;
    int64_t panels = b->count / l->width, done = panels * l->width;
    cpu_block rest = *b;

    j->tile.a_rows = j->rows;
    j->tile.b = b->at;
    j->tile.c = c;
    l->kernels->skim[l->width / l->kernels->lanes - 1](&j->tile, panels, b->depth);
    rest.at += done * b->depth * l->size;
    rest.count -= done;
    multiply_strip(j, a, &rest, rest.count, c + done * l->size);
}

/* Hands finished rows to the epilogue, in the caller's axes: a call for each batch position. */
static void emit(const job *j, const block *at, int64_t row, int64_t rows, const char *c)
{
    const kernel_gemm *g = j->gemm;
    int64_t tile[2 * IR_MAX_RANK + 6], *tail = tile + 2L * g->batch_rank;
    int64_t c_row = j->tile.c_row;

    tail[2] = at->column;
    tail[3] = at->column + at->columns;
    if (j->l.swapped) {
        row = at->column;
        rows = at->columns;
        c_row = j->l.size;
        tail[2] = 0;
        tail[3] = 1;
    }
    tail[5] = c_row;
    while (rows > 0) {
        int64_t folded = row < g->m ? 0 : row / g->m;
        tail[0] = row - folded * g->m;
        int64_t count = cpu_min(rows, g->m - tail[0]);
        tail[1] = tail[0] + count;
        tail[4] = (int64_t)(intptr_t)c;
        for (int64_t d = g->batch_rank - 1; d >= 0; d--) {
            bool is_folded = d >= j->l.batch_rank;
            tile[2 * d] = is_folded ? folded % g->batch[d] : at->position[d];
            tile[2 * d + 1] = tile[2 * d] + 1;
            if (is_folded)
                folded /= g->batch[d];
        }
        j->data->epilogue.run(j->data->args, tile, j->data->epilogue.self);
        row += count;
        rows -= count;
        c += count * c_row;
    }
}

/* Where the sums of that row of the block are. With one slice, all strips use the same rows. */
static char *result_at(const job *j, const block *at, int64_t row)
{
    const cpu_gemm_layout *l = &j->l;

    if (j->gemm->has_epilogue)
        return j->scratch + l->c_scratch + (j->gemm->k > l->slice ? row * l->c_row : 0);
    return (char *)j->data->c + ((at->batch * l->m + at->row + row) * l->n + at->column) * l->size;
}

static void find_runs_of_a(job *j, int64_t k, int64_t depth)
{
    const cpu_gemm_layout *l = &j->l;
    int count = 1;

    j->runs[0] = (cpu_run){0, depth};
    if (l->a_access == CPU_IN_PLACE)
        count = cpu_find_runs(j->runs, &j->gemm->a.column_wraps, k, depth, l->a_step, l->a_size);
    for (int i = 0; i < count; i++)
        j->runs[i].steps = cpu_steps(l, j->runs[i].steps);
    j->tile.runs = j->runs;
    j->tile.runs_end = j->runs + count;
}

/* A slice that is to be prefetched, if `at` is not NULL. It may be of another GEMM. */
typedef struct {
    const job *j;
    const block *at;
    int64_t k;
} coming_slice;

static void aim_at_b(job *j, const block *at, const cpu_block *b, coming_slice next)
{
    const cpu_gemm_layout *l = &next.j->l;
    bool is_kept = l->b_access == CPU_KEPT;

    if (cpu_streams_b(l) || (!is_kept && next.j->gemm->b.row_wraps.count))
        return;

    cpu_block coming = slice_of_b(next.j, next.at, next.k);
    if (is_kept)
        coming.depth = cpu_steps(l, coming.depth);

    /* A single pass over one dense run is a job for the hardware's prefetcher. */
    bool dense = is_kept || coming.step == coming.count * l->size;
    if (coming.at != b->at && !(dense && at->rows <= j->l.height))
        cpu_aim_prefetch(&j->tile.ahead[CPU_AHEAD_B], &j->l, &coming, is_kept ? l->size : l->b_size,
                         at->rows, b);
}

static void run_slice(job *j, const block *at, int64_t k, coming_slice next)
{
    const cpu_gemm_layout *l = &j->l;
    cpu_block b = slice_of_b(j, at, k);
    cpu_tile *t = &j->tile;
    int64_t packed_from = prepare_b(j, &b, k);
    const kernel_strides *left = &j->gemm->a;
    bool is_last = k + b.depth == j->gemm->k, has_next = next.at && next.j == j;
    bool prefetches_a =
        l->prefetches && l->m > 1 && !left->row_wraps.count && !left->column_wraps.count;

    find_runs_of_a(j, k, b.depth);
    t->add = k > 0 || j->data->adds;
    t->finish = is_last && j->finishes ? &j->finish : NULL;
    for (int i = 0; i < CPU_PREFETCHES; i++)
        t->ahead[i].turns = 0;
    if (next.at)
        aim_at_b(j, at, &b, next);
    for (int64_t row = 0, end; row < at->rows; row = end) {
        cpu_block a = strip_of_a(j, at, k, row);
        end = row + a.count;
        char *c = result_at(j, at, row);
        bool more = end < at->rows;
        if (prefetches_a && (more || has_next)) {
            cpu_block coming = more ? strip_of_a(j, at, k, end) : strip_of_a(j, next.at, next.k, 0);
            cpu_aim_prefetch(&t->ahead[CPU_AHEAD_A], l, &coming, l->a_size, a.count, &b);
        }
        if (t->finish)
            prepare_finish(j, at, row, a.count);
        if (l->streams_are_far && is_last && !t->finish)
            aim_at_streams(j, at, row, a.count, &b);
        else if (l->prefetches_finish && t->finish && (more || has_next))
            aim_at_streams(j, more ? at : next.at, more ? end : 0, a.count, &b);
        t->prefetches = l->prefetches || l->streams_are_far || next.at;
        if (l->b_access == CPU_DOTS) {
            l->kernels->dots(c, a.at, &b, t->add);
        } else if (l->b_access == CPU_SWEPT) {
            l->kernels->sweep(c, a.at, &b, t->add);
        } else {
            prepare_a(j, &a, at->row + row, k);
            if (l->skims)
                skim_strip(j, &a, &b, c);
            else
                multiply_strip(j, &a, &b, packed_from, c);
        }
        if (j->gemm->has_epilogue && is_last && !t->finish)
            emit(j, at, at->row + row, a.count, c);
    }
}

static void start_job(job *j, const kernel_gemm_plan *plan, const kernel_gemm_data *data)
{
    j->l = cpu_layout_of(plan);
    j->gemm = &plan->gemm;
    j->data = data;
}

static int64_t first_task(const kernel_gemm_plan *plan, int64_t seats, int64_t seat)
{
    return plan->tasks * seat / seats;
}

/* If the task is the last of a seat's share, finds that seat's first block of the next GEMM. */
static bool find_sequel(const job *j, const kernel_gemm_plan *plan, int64_t task, job *sequel,
                        block *at)
{
    const kernel_gemm_plan *next = j->data->next_plan;
    int64_t seat = ((task + 1) * j->l.seats - 1) / plan->tasks, first, count;

    if (!next || task + 1 != first_task(plan, j->l.seats, seat + 1))
        return false;
    start_job(sequel, next, j->data->next);
    if (seat >= sequel->l.seats || sequel->l.swapped || sequel->l.winograd.patches)
        return false;
    cut(sequel->l.blocks, 1, next->tasks, first_task(next, sequel->l.seats, seat), &first, &count);
    seek(sequel, at, first);
    return true;
}

static void start_work(job *j, const kernel_gemm_plan *plan, const kernel_gemm_data *data,
                       void *scratch)
{
    start_job(j, plan, data);
    j->scratch = scratch;
    j->finishes = data->finish && cpu_can_finish(&j->l, &plan->gemm);
    j->packed = (cpu_block){0};
    j->packed_k = j->unpacked = 0;
    j->tile.c_row = plan->gemm.has_epilogue ? j->l.c_row : j->l.n * j->l.size;
    j->tile.c_is_far = !plan->gemm.has_epilogue || plan->gemm.k > j->l.slice;
}

static void run_block(job *j, const block *at, coming_slice after)
{
    for (int64_t k = 0; k < j->gemm->k; k += j->l.slice) {
        coming_slice deeper = {j, j->l.prefetches ? at : NULL, k + j->l.slice};
        run_slice(j, at, k, deeper.k < j->gemm->k ? deeper : after);
    }
}

void cpu_run_gemm(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task,
                  void *scratch)
{
    job j, sequel;
    block at, next;
    int64_t first, count;

    start_work(&j, plan, data, scratch);
    cut(j.l.blocks, 1, plan->tasks, task, &first, &count);
    seek(&j, &next, first);
    for (int64_t index = first; index < first + count; index++) {
        coming_slice after = {&j};
        at = next;
        if (index + 1 == first + count && find_sequel(&j, plan, task, &sequel, &next)) {
            after = (coming_slice){&sequel, &next};
        } else if (index + 1 < j.l.blocks) { /* Even if another task's, it is likely this seat's. */
            advance(&j, &next);
            after.at = j.l.prefetches ? &next : NULL;
        }
        run_block(&j, &at, after);
    }
}

/* The block that has those columns, and starts at that row of the caller's. It is no larger than
 * the plan's. Returns the row after it. */
static int64_t seek_rows(const job *j, block *at, int64_t row, int64_t end, int64_t column_block)
{
    const cpu_gemm_layout *l = &j->l;
    int64_t all = l->swapped ? l->n : l->m, first = row % all;
    int64_t count = cpu_min(all - first, end - row);
    int64_t most = l->swapped ? l->c_row / l->size
                              : cpu_parts(cpu_parts(l->m, l->height), l->row_blocks) * l->height;

    seek(j, at, row / all * l->row_blocks * l->column_blocks + column_block);
    *(l->swapped ? &at->column : &at->row) = first;
    *(l->swapped ? &at->columns : &at->rows) = cpu_min(count, most);
    return row + cpu_min(count, most);
}

void cpu_run_gemm_rows(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t first,
                       int64_t end, void *scratch)
{
    job j, sequel;
    block at, next;

    start_work(&j, plan, data, scratch);

    int64_t across = j.l.swapped ? 1 : j.l.column_blocks;
    int64_t later = seek_rows(&j, &next, first, end, 0);
    for (int64_t column_block = 1; first < end; column_block++) {
        coming_slice after = {&j};
        at = next;
        if (column_block == across) {
            column_block = 0;
            first = later;
        }
        if (first < end) {
            later = seek_rows(&j, &next, first, end, column_block);
            after.at = j.l.prefetches ? &next : NULL;
        } else if (data->next_plan) {
            start_job(&sequel, data->next_plan, data->next);
            seek(&sequel, &next, 0);
            after = (coming_slice){&sequel, sequel.l.swapped ? NULL : &next};
        }
        run_block(&j, &at, after);
    }
}
