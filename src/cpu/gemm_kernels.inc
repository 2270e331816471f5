/* A cpu_gemm_kernels for one element type. See kernels.inc. */

#include "cpu/gemm_tiles.inc"

#define GROUP (16 / ELEMENT_BYTES) /* Shuffles within 16 bytes are the cheap ones. */

#define DEFINE_PACKING_TILE(vectors, rows)                                                         \
    static void TYPED(packing_tile_##vectors##_##rows)(cpu_tile * t, const char *from, int64_t step) \
    {                                                                                              \
        TYPED(tile)(t, vectors, rows, from, step, true);                                           \
    }
#define DEFINE_PACKING_TILES(vectors, rows) ROWS_##rows(DEFINE_PACKING_TILE, vectors)
EACH_PANEL(DEFINE_PACKING_TILES)

/* Packing. */

/* Any `lanes` elements, widened, and then zeros. */
static VECTOR TYPED(gather)(const char *from, int64_t stride, ir_dtype dtype, int64_t lanes)
{
#if ELEMENT_BYTES == 4
    if (dtype != IR_F32) {
        uint16_t halves[LANES] = {0};
        for (int64_t i = 0; i < lanes; i++)
            __builtin_memcpy(&halves[i], from + i * stride, sizeof *halves);
        return dtype == IR_F16 ? widen_f16(halves) : widen_bf16(halves);
    }
#endif
    ELEMENT elements[LANES] = {0};
    for (int64_t i = 0; i < lanes; i++)
        __builtin_memcpy(&elements[i], from + i * stride, sizeof *elements);
    return TYPED(load)(elements);
}

/* Likewise for adjacent elements. `half` says whether the dtype takes two bytes. */
INLINE VECTOR TYPED(fetch)(const char *from, bool half, ir_dtype dtype, int64_t lanes)
{
#if ELEMENT_BYTES == 4
    if (half && lanes < LANES)
        return TYPED(gather)(from, 2, dtype, lanes);
    if (half)
        return dtype == IR_F16 ? widen_f16(from) : widen_bf16(from);
#endif
    return lanes < LANES ? TYPED(load_first)(from, (int)lanes) : TYPED(load)(from);
}

/* Lane j of the results of the shuffles. ZIP interleaves the low or the high halves of each group
 * of two vectors; SWAP_LOW and SWAP_HIGH together exchange their runs of `size` lanes. */
#define ZIP(j, high) ((j) / GROUP * GROUP + (high)*GROUP / 2 + (j) % GROUP / 2 + (j) % 2 * LANES)
#define SWAP_LOW(j, size) ((j) & (size) ? LANES + (j) - (size) : (j))
#define SWAP_HIGH(j, size) ((j) & (size) ? LANES + (j) : (j) + (size))
#define SWAP_RUNS(v, size)                                                                         \
    UNROLLED                                                                                       \
    for (int pair = 0; pair < LANES / 2; pair++) {                                                 \
        int i = pair / (size)*2 * (size) + pair % (size);                                          \
        VECTOR x = (v)[i], y = (v)[i + (size)];                                                    \
        (v)[i] = SHUFFLE(x, y, EACH_LANE(SWAP_LOW, size));                                         \
        (v)[i + (size)] = SHUFFLE(x, y, EACH_LANE(SWAP_HIGH, size));                               \
    }

INLINE void TYPED(transpose)(VECTOR v[LANES])
{
    UNROLLED
    for (int round = 0; round < GROUP / 2; round++) {
        VECTOR zipped[LANES];
        UNROLLED
        for (int i = 0; i < LANES; i += 2) {
            int from = i / GROUP * GROUP + i % GROUP / 2;
            zipped[i] = SHUFFLE(v[from], v[from + GROUP / 2], EACH_LANE(ZIP, 0));
            zipped[i + 1] = SHUFFLE(v[from], v[from + GROUP / 2], EACH_LANE(ZIP, 1));
        }
        UNROLLED
        for (int i = 0; i < LANES; i++)
            v[i] = zipped[i];
    }
#if VECTOR_BYTES >= 32
    SWAP_RUNS(v, GROUP)
#endif
#if VECTOR_BYTES >= 64
    SWAP_RUNS(v, 2 * GROUP)
#endif
}

/* Writes `steps` vectors from `lanes` lines of adjacent elements. */
INLINE void TYPED(pack_square)(ELEMENT *to, int64_t width, const char *from, const cpu_block *b,
                               bool half, int64_t steps, int64_t lanes)
{
    VECTOR v[LANES];

    UNROLLED
    for (int64_t i = 0; i < LANES; i++)
        v[i] = i < lanes ? TYPED(fetch)(from + i * b->stride, half, b->dtype, steps) : (VECTOR){0};
    TYPED(transpose)(v);
    UNROLLED
    for (int64_t i = 0; i < LANES; i++)
        if (i < steps)
            TYPED(store)(to + i * width, v[i]);
}

/* Writes one column of vectors of a panel, from a block whose steps are adjacent. */
static void TYPED(pack_transposed)(ELEMENT *to, int64_t width, const char *from, cpu_block b,
                                   int64_t lanes)
{
    bool half = b.step != ELEMENT_BYTES;
    int64_t k = 0;

    if (!half && lanes == LANES)
        for (; k + LANES <= b.depth; k += LANES)
            TYPED(pack_square)(to + k * width, width, from + k * b.step, &b, false, LANES, LANES);
    for (; k < b.depth; k += LANES)
        TYPED(pack_square)
    (to + k * width, width, from + k * b.step, &b, half, cpu_min(b.depth - k, LANES), lanes);
}

/* A few steps at a time across all panels, so that both sides move in long runs. */
INLINE void TYPED(pack_dense)(ELEMENT *to, cpu_block b, int64_t width, bool half)
{
    enum { STEPS = 8 };
    const int64_t size = half ? 2 : ELEMENT_BYTES;

    for (int64_t k = 0; k < b.depth; k += STEPS) {
        int64_t steps = cpu_min(b.depth - k, STEPS);
        for (int64_t x = 0; x < b.count; x += width) {
            int64_t count = cpu_min(b.count - x, width), whole = count / LANES * LANES;
            int64_t padded = cpu_round_up(count, LANES);
            ELEMENT *out = to + x * b.depth + k * padded;
            const char *in = b.at + k * b.step + x * size;
            for (int64_t s = 0; s < steps; s++, out += padded, in += b.step) {
                for (int64_t j = 0; j < whole; j += LANES)
                    TYPED(store)(out + j, TYPED(fetch)(in + j * size, half, b.dtype, LANES));
                if (whole < count)
                    TYPED(store)
                (out + whole, TYPED(fetch)(in + whole * size, half, b.dtype, count - whole));
            }
        }
    }
}

static void TYPED(pack)(void *to, const cpu_block *b, int64_t width)
{
    int64_t size = b->dtype == IR_F16 || b->dtype == IR_BF16 ? 2 : ELEMENT_BYTES;

    if (b->stride == size) {
        if (size == ELEMENT_BYTES)
            TYPED(pack_dense)(to, *b, width, false);
        else
            TYPED(pack_dense)(to, *b, width, true);
        return;
    }
    for (int64_t x = 0; x < b->count; x += width) {
        int64_t count = cpu_min(b->count - x, width), padded = cpu_round_up(count, LANES);
        for (int64_t j = 0; j < count; j += LANES) {
            ELEMENT *out = (ELEMENT *)to + x * b->depth + j;
            const char *in = b->at + (x + j) * b->stride;
            int64_t lanes = cpu_min(count - j, LANES);
            if (b->step == size) {
                TYPED(pack_transposed)(out, padded, in, *b, lanes);
                continue;
            }
            for (int64_t k = 0; k < b->depth; k++)
                TYPED(store)
            (out + k * padded, TYPED(gather)(in + k * b->step, b->stride, b->dtype, lanes));
        }
    }
}

static void TYPED(pack_rows)(void *to, const cpu_block *from, int rows)
{
    enum { STEPS = 4, SLOT = CPU_TILE_ROWS * ELEMENT_BYTES };
    const cpu_block b = *from;

    for (int64_t k = 0; k < b.depth; k += STEPS) {
        int64_t steps = cpu_min(b.depth - k, STEPS);
        char *out = (char *)to + k * SLOT;
        for (int64_t x = 0; x < b.count; x += rows, out += b.depth * SLOT) {
            const char *in = b.at + k * b.step + x * ELEMENT_BYTES;
            int64_t count = b.count - x;
            if (count >= CPU_TILE_ROWS && steps == STEPS) {
                UNROLLED
                for (int64_t s = 0; s < STEPS; s++)
                    memcpy(out + s * SLOT, in + s * b.step, SLOT);
                continue;
            }
            for (int64_t s = 0; s < steps; s++)
                for (int64_t j = 0; j < cpu_min(count, rows); j += LANES)
                    TYPED(store_first)
            (out + s * SLOT + j * ELEMENT_BYTES,
             TYPED(load_first)(in + s * b.step + j * ELEMENT_BYTES, (int)cpu_min(count - j, LANES)),
             LANES < CPU_TILE_ROWS ? LANES : CPU_TILE_ROWS);
        }
    }
}

/* Products of one row. They wait for memory, which gives a core half as much again in a few runs
 * that lie far apart as in one. */

#define SWEPT_STEPS 4
#define SKIMMED_PANELS 4

#define FLIP(j, size) ((j) ^ (size))

/* The first GROUP lanes of the result are the sums of the lanes of each vector. */
INLINE VECTOR TYPED(sum_lanes)(VECTOR v[GROUP])
{
    UNROLLED
    for (int half = GROUP / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            v[i] = SHUFFLE(v[i], v[i + half], EACH_LANE(ZIP, 0)) +
                   SHUFFLE(v[i], v[i + half], EACH_LANE(ZIP, 1));
    }
#if VECTOR_BYTES >= 32
    v[0] += SHUFFLE(v[0], v[0], EACH_LANE(FLIP, GROUP));
#endif
#if VECTOR_BYTES >= 64
    v[0] += SHUFFLE(v[0], v[0], EACH_LANE(FLIP, 2 * GROUP));
#endif
    return v[0];
}

static void TYPED(dots)(void *c, const void *a, const cpu_block *from, bool add)
{
    const cpu_block b = *from;
    const int64_t whole = b.depth / LANES * LANES;
    const int rest = (int)(b.depth - whole);
    const ELEMENT *x = a;
    const VECTOR x_rest = rest ? TYPED(load_first)(x + whole, rest) : (VECTOR){0};

    for (int64_t first = 0, spacing = cpu_parts(b.count, GROUP); first < spacing; first++) {
        const ELEMENT *lines[GROUP];
        VECTOR sums[GROUP];
        UNROLLED
        for (int i = 0; i < GROUP; i++) {
            lines[i] = (const ELEMENT *)(b.at + cpu_min(first + i * spacing, b.count - 1) * b.stride);
            sums[i] = (VECTOR){0};
        }
        for (int64_t k = 0; k < whole; k += LANES) {
            UNROLLED
            for (int i = 0; i < GROUP; i++)
                sums[i] =
                    TYPED(multiply_add)(TYPED(load)(x + k), TYPED(load)(lines[i] + k), sums[i]);
        }
        if (rest) {
            UNROLLED
            for (int i = 0; i < GROUP; i++)
                sums[i] =
                    TYPED(multiply_add)(x_rest, TYPED(load_first)(lines[i] + whole, rest), sums[i]);
        }

        VECTOR totals = TYPED(sum_lanes)(sums);
        UNROLLED
        for (int i = 0; i < GROUP; i++) {
            int64_t at = first + i * spacing;
            if (at < b.count)
                ((ELEMENT *)c)[at] = add ? ((ELEMENT *)c)[at] + totals[i] : totals[i];
        }
    }
}

INLINE void TYPED(skim_run)(VECTOR sums[][CPU_TILE_VECTORS], const char **panels, const cpu_tile *t,
                            const cpu_run *run, const int vectors)
{
    const char *a = t->a + (t->a_rows[0] + run->offset);

    for (int64_t steps = run->steps; steps; steps--, a += t->a_step) {
        ELEMENT element;
        memcpy(&element, a, sizeof element);
        VECTOR x = TYPED(splat)(element);
        UNROLLED
        for (int i = 0; i < SKIMMED_PANELS; i++) {
            UNROLLED
            for (int j = 0; j < vectors; j++, panels[i] += VECTOR_BYTES)
                sums[i][j] = TYPED(multiply_add)(x, TYPED(load)(panels[i]), sums[i][j]);
        }
    }
}

INLINE void TYPED(skim)(const cpu_tile *t, int64_t count, int64_t depth, const int vectors)
{
    const int64_t width = (int64_t)vectors * VECTOR_BYTES;

    for (int64_t first = 0, spacing = cpu_parts(count, SKIMMED_PANELS); first < spacing; first++) {
        VECTOR sums[SKIMMED_PANELS][CPU_TILE_VECTORS];
        const char *panels[SKIMMED_PANELS];
        UNROLLED
        for (int i = 0; i < SKIMMED_PANELS; i++) {
            panels[i] = t->b + cpu_min(first + i * spacing, count - 1) * depth * width;
            UNROLLED
            for (int j = 0; j < vectors; j++)
                sums[i][j] = (VECTOR){0};
        }
        for (const cpu_run *run = t->runs; run < t->runs_end; run++)
            TYPED(skim_run)(sums, panels, t, run, vectors);
        UNROLLED
        for (int i = 0; i < SKIMMED_PANELS; i++) {
            int64_t panel = first + i * spacing;
            UNROLLED
            for (int64_t j = 0; j < vectors; j++)
                if (panel < count)
                    TYPED(finish_vector)(t->c + panel * width + j * VECTOR_BYTES, sums[i][j], t->add, LANES);
        }
    }
}

#define DEFINE_SKIM(vectors, rows)                                                                 \
    static void TYPED(skim_##vectors)(const cpu_tile *t, int64_t count, int64_t depth)             \
    {                                                                                              \
        TYPED(skim)(t, count, depth, vectors);                                                     \
    }
EACH_PANEL(DEFINE_SKIM)
#define LIST_SKIM(vectors, rows) [(vectors)-1] = TYPED(skim_##vectors),

INLINE void TYPED(sweep_steps)(VECTOR *sums, const ELEMENT *a, const char *b, int64_t step,
                               int64_t count, const int steps)
{
    VECTOR x[SWEPT_STEPS];

    UNROLLED
    for (int s = 0; s < steps; s++)
        x[s] = TYPED(splat)(a[s]);
    for (; count >= LANES; count -= LANES, b += VECTOR_BYTES, sums++) {
        VECTOR sum = *sums;
        UNROLLED
        for (int s = 0; s < steps; s++)
            sum = TYPED(multiply_add)(x[s], TYPED(load)(b + s * step), sum);
        *sums = sum;
    }
    for (int s = 0; count && s < steps; s++)
        *sums = TYPED(multiply_add)(x[s], TYPED(load_first)(b + s * step, (int)count), *sums);
}

static void TYPED(sweep)(void *c, const void *a, const cpu_block *from, bool add)
{
    const cpu_block b = *from;
    const ELEMENT *x = a;
    VECTOR sums[CPU_MAX_COLUMNS / LANES];
    int64_t k = 0;

    memset(sums, 0, (size_t)cpu_parts(b.count, LANES) * sizeof *sums);
    for (; k + SWEPT_STEPS <= b.depth; k += SWEPT_STEPS)
        TYPED(sweep_steps)(sums, x + k, b.at + k * b.step, b.step, b.count, SWEPT_STEPS);
    for (; k < b.depth; k++)
        TYPED(sweep_steps)(sums, x + k, b.at + k * b.step, b.step, b.count, 1);
    for (int64_t i = 0; i < b.count; i += LANES)
        TYPED(finish_vector)((char *)c + i * ELEMENT_BYTES, sums[i / LANES], add,
                             (int)cpu_min(b.count - i, LANES));
}

#define LIST_PACKING_TILE(vectors, rows)                                                           \
    [(vectors)-1][(rows)-1] = TYPED(packing_tile_##vectors##_##rows),
#define LIST_PACKING_TILES(vectors, rows) ROWS_##rows(LIST_PACKING_TILE, vectors)

#if ELEMENT_BYTES == 4
#include "cpu/winograd_kernels.inc"
#endif

static const cpu_gemm_kernels TYPED(gemm_kernels) = {
    TILE_FIELDS,
    .span = 1,
    .packing_tile = {EACH_PANEL(LIST_PACKING_TILES)},
    .pack = TYPED(pack),
    .pack_rows = TYPED(pack_rows),
    .dots = TYPED(dots),
    .sweep = TYPED(sweep),
    .skim = {EACH_PANEL(LIST_SKIM)},
#if ELEMENT_BYTES == 4
    .round = round_panels,
    .winograd = &winograd_kernels,
#endif
};

#undef TYPED
#undef ELEMENT
#undef ELEMENT_BYTES
#undef EACH_LANE
