/* Copies a GEMM's operands into the panels that the microkernels read. */
#include "cpu/gemm.h"

enum { PAIRED_DEPTH = 32 }; /* So much of a strided panel passes through L1 as float32. */

/* What the wraps add to the place of that index, in elements. */
static int64_t jumps_before(const kernel_wraps *wraps, int64_t index)
{
    int64_t sum = 0;

    for (int i = 0; i < wraps->count; i++)
        sum += index / wraps->period[i] * wraps->jump[i];
    return sum;
}

int cpu_find_runs(cpu_run *runs, const kernel_wraps *wraps, int64_t first, int64_t count,
                  int64_t step, int64_t size)
{
    int found = 0;

    for (int64_t done = 0; done < count; done += runs[found++].steps) {
        int64_t steps = count - done, index = first + done;
        if (wraps->count)
            steps = cpu_min(steps, wraps->period[0] - (done ? 0 : index % wraps->period[0]));
        runs[found] = (cpu_run){done * step + jumps_before(wraps, index) * size, steps};
    }
    return found;
}

/* The part of a block that fills the panel at that place. */
static cpu_block panel_of(const cpu_block *b, int64_t first, int64_t width)
{
    cpu_block part = *b;

    part.at += first * b->stride;
    part.count = cpu_min(b->count - first, width);
    return part;
}

/* Writes one panel, with a lane for each element. Returns its end. */
static char *pack_runs(const cpu_gemm_layout *l, char *to, const cpu_block *panel,
                       const cpu_run *runs, int count)
{
    int64_t width = cpu_pad_to_vectors(l, panel->count);
    cpu_block part = *panel;

    for (const cpu_run *run = runs; run < runs + count; run++) {
        part.at = panel->at + run->offset;
        part.depth = run->steps;
        l->kernels->pack(to, &part, width);
        to += run->steps * width * l->size;
    }
    return to;
}

static void pack_pairs(const cpu_gemm_layout *l, char *to, const cpu_block *b, int64_t width,
                       const kernel_wraps *wraps, int64_t k)
{
    _Alignas(CPU_LINE) char wide[PAIRED_DEPTH * CPU_TILE_VECTORS * CPU_LINE];
    cpu_run runs[PAIRED_DEPTH];
    int64_t size = ir_dtype_size(b->dtype);

    for (int64_t done = 0; done < b->depth; done += PAIRED_DEPTH) {
        int64_t depth = cpu_min(b->depth - done, PAIRED_DEPTH);
        int count = cpu_find_runs(runs, wraps, k + done, depth, b->step, size);
        for (int64_t first = 0; first < b->count; first += width) {
            cpu_block panel = panel_of(b, first, width);
            int64_t padded = cpu_pad_to_vectors(l, panel.count);
            panel.at += done * b->step;
            if (b->stride == size && count == 1) {
                panel.at += runs->offset;
                panel.depth = depth;
            } else {
                pack_runs(l, wide, &panel, runs, count);
                panel = (cpu_block){wide, IR_F32, depth, padded, padded * l->size, l->size};
            }
            int64_t before = first * cpu_steps(l, b->depth) + cpu_steps(l, done) * padded;
            l->kernels->pair(to + before * l->size, &panel);
        }
    }
}

void cpu_pack_slice(const cpu_gemm_layout *l, char *to, const cpu_block *from, int64_t width,
                    const kernel_wraps *wraps, int64_t k)
{
    const cpu_block b = *from;

    if (l->kernels->span == 2) {
        bool has_pairs = b.dtype == IR_BF16 && b.step == 2 && b.depth % 2 == 0 && !wraps->count;
        if (has_pairs)
            l->kernels->pack(to, &(cpu_block){b.at, IR_F32, b.depth / 2, b.count, 4, b.stride},
                             width);
        else
            pack_pairs(l, to, &b, width, wraps, k);
    } else if (wraps->count) {
        cpu_run runs[CPU_MAX_SLICE];
        char *end = to;
        int count = cpu_find_runs(runs, wraps, k, b.depth, b.step, ir_dtype_size(b.dtype));
        for (int64_t first = 0; first < b.count; first += width) {
            cpu_block panel = panel_of(&b, first, width);
            end = pack_runs(l, end, &panel, runs, count);
        }
    } else {
        l->kernels->pack(to, &b, width);
    }
    if (l->kernels->round && b.dtype != l->dtype)
        l->kernels->round(to, b.depth * cpu_pad_to_vectors(l, b.count), l->dtype);
}

void cpu_pack_gemm(const kernel_gemm_plan *plan, const kernel_gemm_data *data, int64_t task)
{
    const kernel_gemm *g = &plan->gemm;
    cpu_gemm_layout l = cpu_layout_of(plan);
    int64_t columns = (int64_t)CPU_PANELS_PER_PACK * l.width;
    int64_t across = cpu_parts(l.n, columns), slices = cpu_parts(g->k, l.slice);
    int64_t column = task % across * columns, k = task / across % slices * l.slice;
    int64_t matrix = task / across / slices, offset = k * l.b_step + column * l.b_column;
    char *to = (char *)data->packed + matrix * cpu_kept_matrix_bytes(&l, g->k);

    for (int d = l.batch_rank - 1; d >= 0; d--) {
        if (g->b.batch[d]) {
            offset += matrix % g->batch[d] * g->b.batch[d] * l.b_size;
            matrix /= g->batch[d];
        }
    }
    cpu_block from = {.at = (const char *)data->b + offset,
                      .dtype = kernel_b_dtype(g),
                      .depth = cpu_min(l.slice, g->k - k),
                      .count = cpu_min(columns, l.n - column),
                      .step = l.b_step,
                      .stride = l.b_column};
    cpu_pack_slice(&l, to + cpu_kept_offset(&l, k, from.depth, column), &from, l.width,
                   &g->b.row_wraps, k);
}
