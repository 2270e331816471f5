#include "base/pool.h"
#include "check.h"
#include "cpu/cpu.h"
#include "cpu/winograd.h"
#include "pick.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Exactly that many bytes, so that the sanitizer sees any access beyond. All bits are set, which
 * is a NaN in each float type. */
static void *poisoned(mem_arena *arena, int64_t bytes)
{
    void *memory = NULL;

    ERROR_ASSERT(posix_memalign(&memory, 64, (size_t)bytes) == 0);
    mem_on_free(arena, free, memory);
    return memset(memory, 0xff, (size_t)bytes);
}

static int64_t batch_count(const kernel_gemm *g)
{
    int64_t count = 1;

    for (int d = 0; d < g->batch_rank; d++)
        count *= g->batch[d];
    return count;
}

static int64_t batch_offset(const kernel_gemm *g, const kernel_strides *s, int64_t batch)
{
    int64_t offset = 0;

    for (int d = g->batch_rank - 1; d >= 0; batch /= g->batch[d--])
        offset += batch % g->batch[d] * s->batch[d];
    return offset;
}

typedef enum { DENSE, TRANSPOSED, PADDED, PADDED_TRANSPOSED, SPACED, REVERSED, REPEATED } form;
enum { FORM_COUNT = REPEATED + 1 };

/* The batch axes whose bits are set in `broadcast` get stride 0. */
static kernel_strides lay_out(const kernel_gemm *g, int64_t rows, int64_t columns, form f,
                              int64_t broadcast)
{
    kernel_strides s = {.row = columns, .column = 1};
    int64_t gap = f == PADDED || f == PADDED_TRANSPOSED ? 1 + pick(40) : 0;

    if (f == TRANSPOSED || f == PADDED_TRANSPOSED)
        s = (kernel_strides){.row = 1, .column = rows + gap};
    else if (f == SPACED)
        s = (kernel_strides){.row = 3 * columns, .column = 2};
    else
        s.row += gap;
    int64_t span = s.row == 1 ? columns * s.column * (s.column > 1 ? 1 : rows) : rows * s.row;
    for (int d = g->batch_rank - 1; d >= 0; d--) {
        s.batch[d] = broadcast >> d & 1 ? 0 : span;
        span *= broadcast >> d & 1 ? 1 : g->batch[d];
    }
    if (f == REVERSED || f == REPEATED)
        *(pick(2) ? &s.row : &s.column) *= f == REVERSED ? -1 : 0;
    return s;
}

static int64_t place_on_axis(int64_t index, int64_t stride, const kernel_wraps *wraps)
{
    int64_t place = index * stride;

    for (int i = 0; i < wraps->count; i++)
        place += index / wraps->period[i] * wraps->jump[i];
    return place;
}

/* Returns the distance from the lowest place to the highest, and adds that from the lowest to 0. */
static int64_t reach(int64_t size, int64_t stride, const kernel_wraps *wraps, int64_t *before)
{
    int64_t low = 0, high = 0;

    for (int64_t i = 0; i < size; i++) {
        int64_t place = place_on_axis(i, stride, wraps);
        low = place < low ? place : low;
        high = place > high ? place : high;
    }
    *before -= low;
    return high - low;
}

typedef struct {
    void *data;
    float *wide;    /* For 16 bits: float32 elements that round to the same, at the same places. */
    double *values; /* Dense, as [batch][row][column]. */
} operand;

/* Whatever lies between the elements is NaN. One element in `special` is not finite, or zero. */
static operand make_operand(mem_arena *arena, const kernel_gemm *g, const kernel_strides *s,
                            int64_t rows, int64_t columns, int64_t special)
{
    static const double specials[] = {INFINITY, -INFINITY, NAN, 0, 0, 0};
    int64_t batches = batch_count(g), size = ir_dtype_size(g->dtype);
    int64_t before = 0, span = batch_offset(g, s, batches - 1) + 1;

    span += reach(rows, s->row, &s->row_wraps, &before);
    span += reach(columns, s->column, &s->column_wraps, &before);

    operand x = {(char *)poisoned(arena, span * size) + before * size,
                 size == 2 ? (float *)poisoned(arena, span * 4) + before : NULL,
                 MEM_NEW(arena, double, batches *rows *columns)};

    for (int reading = 0; reading < 2; reading++) {
        double *value = x.values;
        for (int64_t row = 0; row < batches * rows; row++) {
            int64_t at =
                batch_offset(g, s, row / rows) + place_on_axis(row % rows, s->row, &s->row_wraps);
            for (int64_t j = 0; j < columns; j++) {
                int64_t place = at + place_on_axis(j, s->column, &s->column_wraps);
                if (reading) {
                    *value++ = ir_load_float(g->dtype, x.data, place);
                    continue;
                }

                double drawn = special && !pick(special) ? specials[pick(6)]
                                                         : (double)(pick(2001) - 1000) / 999;
                ir_store_float(g->dtype, x.data, place,
                               x.wide ? (x.wide[place] = (float)drawn) : drawn);
            }
        }
    }
    return x;
}

typedef struct {
    const kernel_target *target;
    kernel_gemm_plan plan;
    kernel_gemm_data data;
    char *result, *scratch[2];
    unsigned char *visits;
} run;

static _Thread_local int64_t first_row, last_row; /* That the running task is said to use. */

/* An epilogue that copies its tile to the result. */
static void copy_tile(const int64_t *args, const int64_t *tile, const void *self)
{
    const run *r = self;
    const kernel_gemm *g = &r->plan.gemm;
    int64_t size = ir_dtype_size(ir_accumulator(g->dtype)), batch = 0;
    const char *first;

    for (int d = 0; d < g->batch_rank; d++, tile += 2) {
        CHECK(tile[0] < g->batch[d] && tile[1] == tile[0] + 1, "batch axis %d", d);
        batch = batch * g->batch[d] + tile[0];
    }
    memcpy(&first, &tile[4], sizeof first);
    CHECK(args == &r->plan.tasks, "wrong arguments");
    CHECK(tile[0] < tile[1] && tile[1] <= g->m && tile[2] < tile[3] && tile[3] <= g->n, "bounds");
    CHECK(batch * g->m + tile[0] >= first_row && batch * g->m + tile[1] - 1 <= last_row, "rows");
    for (int64_t i = tile[0]; i < tile[1]; i++) {
        int64_t at = (batch * g->m + i) * g->n;
        memcpy(r->result + (at + tile[2]) * size, first + (i - tile[0]) * tile[5],
               (size_t)((tile[3] - tile[2]) * size));
        for (int64_t j = tile[2]; j < tile[3]; j++)
            r->visits[at + j]++;
    }
}

static void run_task(void *context, int64_t task, int seat)
{
    run *r = context;

    r->target->rows_of_gemm(&r->plan, task, &first_row, &last_row);
    r->target->run_gemm(&r->plan, &r->data, task, r->scratch[seat]);
}

/* Packs b by the plan of a product with other rows and threads, which must make no difference. */
static void *keep_b(mem_arena *arena, const run *r)
{
    kernel_gemm other = r->plan.gemm;
    kernel_gemm_plan plan;
    kernel_gemm_data data = {.b = r->data.b, .packed = poisoned(arena, r->plan.packed_bytes)};

    other.m += other.n > 1 ? 7 : 0;
    r->target->plan_gemm(&plan, &other, 5);
    CHECK(plan.pack_tasks > 0 && plan.packed_bytes == r->plan.packed_bytes, "another packed form");
    for (int64_t task = 0; task < plan.pack_tasks; task++)
        r->target->pack_gemm(&plan, &data, task);
    return data.packed;
}

static char *multiply(mem_arena *arena, const kernel_target *target, const kernel_gemm *g,
                      const operand *a, const operand *b, int threads)
{
    int64_t count = batch_count(g) * g->m * g->n, missed = 0;
    run r = {.target = target,
             .result = poisoned(arena, count * ir_dtype_size(ir_accumulator(g->dtype))),
             .visits = MEM_NEW(arena, unsigned char, count)};

    target->plan_gemm(&r.plan, g, threads);
    r.data = (kernel_gemm_data){a->data, g->rounds_b ? b->wide : b->data,
                                .c = g->has_epilogue ? NULL : r.result, .epilogue = {copy_tile, &r},
                                .args = &r.plan.tasks};
    if (r.plan.pack_tasks)
        r.data.packed = keep_b(arena, &r);
    for (int seat = 0; seat < 2; seat++)
        r.scratch[seat] = poisoned(arena, r.plan.scratch_bytes);
    pool_run(2, r.plan.tasks, run_task, &r);
    for (int64_t i = 0; i < count; i++)
        missed += r.visits[i] != g->has_epilogue;
    CHECK(missed == 0, "%ld elements did not get one epilogue", (long)missed);
    return r.result;
}

typedef struct {
    double sum, scale; /* The scale sums the squares of the products. */
} expected;

static expected *plain_product(mem_arena *arena, const kernel_gemm *g, const double *a,
                               const double *b)
{
    int64_t rows = batch_count(g) * g->m;
    expected *c = MEM_NEW(arena, expected, rows * g->n);

    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < g->n; j++) {
            const double *column = b + i / g->m * g->k * g->n + j;
            expected e = {0, 0};
            for (int64_t k = 0, depth = g->k, n = g->n; k < depth; k++) {
                double product = a[i * depth + k] * column[k * n];
                e = (expected){e.sum + product, e.scale + product * product};
            }
            c[i * g->n + j] = e;
        }
    }
    return c;
}

static int64_t count_wrong(const kernel_gemm *g, const expected *want, const void *result)
{
    int64_t wrong = 0, count = batch_count(g) * g->m * g->n;
    double tolerance = g->dtype == IR_F64 ? 1e-13 : 1e-5;

    for (int64_t i = 0; i < count; i++) {
        double got = ir_load_float(ir_accumulator(g->dtype), result, i), sum = want[i].sum;
        if (isfinite(sum))
            wrong += !(fabs(got - sum) <= tolerance * sqrt(want[i].scale));
        else
            wrong += isnan(sum) ? !isnan(got) : got != sum;
    }
    return wrong;
}

/* NaNs are alike, whatever their sign and payload. */
static bool same_bits(const kernel_gemm *g, const char *x, const char *y)
{
    ir_dtype dtype = ir_accumulator(g->dtype);
    int64_t size = ir_dtype_size(dtype), count = batch_count(g) * g->m * g->n;

    if (memcmp(x, y, (size_t)(count * size)) == 0)
        return true;
    for (int64_t i = 0; i < count; i++)
        if (memcmp(x + i * size, y + i * size, (size_t)size) != 0 &&
            !(isnan(ir_load_float(dtype, x, i)) && isnan(ir_load_float(dtype, y, i))))
            return false;
    return true;
}

static void check_product(kernel_gemm g, int64_t special)
{
    static const int threads[] = {1, 2, 3, 64};
    static const cpu_machine machines[] = {{32 << 10, 512 << 10, 6000},
                                           {16 << 10, 128 << 10, 6000},
                                           {48 << 10, 2 << 20, 50},
                                           {128 << 10, 4 << 20, 6000},
                                           {64 << 10, 1 << 20, 6000}};
    static int plans;
    mem_arena arena = {0};
    operand a = make_operand(&arena, &g, &g.a, g.m, g.k, special);
    operand b = make_operand(&arena, &g, &g.b, g.k, g.n, special);
    const expected *want = plain_product(&arena, &g, a.values, b.values);
    const char *name =
        mem_format(&arena, "%s %ld x %ldx%ldx%ld, a %ld %ld, b %ld %ld", ir_dtype_name(g.dtype),
                   (long)batch_count(&g), (long)g.m, (long)g.k, (long)g.n, (long)g.a.row,
                   (long)g.a.column, (long)g.b.row, (long)g.b.column);

    for (int isa = 0; isa <= (int)cpu_best_isa(); isa++) {
        const kernel_target *target = cpu_target((cpu_isa)isa);
        const char *first = NULL;
        for (int way = 0, turn = (int)pick(4); way < 4; way++) {
            g.b_is_kept = way & 1;
            g.has_epilogue = way & 2;
            g.rounds_b = b.wide && pick(2);
            cpu_machine real = cpu_imagine(machines[plans++ % BASE_COUNT(machines)]);
            const char *got = multiply(&arena, target, &g, &a, &b, threads[(way + turn) % 4]);
            cpu_imagine(real);
            if (first)
                CHECK(same_bits(&g, first, got), "%s, %s, way %d", target->name, name, way);
            else
                CHECK(count_wrong(&g, want, first = got) == 0, "%s, %s", target->name, name);
        }
    }
    mem_arena_free(&arena);
}

static void check_matrices(ir_dtype dtype, int64_t m, int64_t k, int64_t n, form a, form b)
{
    kernel_gemm g = {.dtype = dtype, .m = m, .k = k, .n = n};

    g.a = lay_out(&g, m, k, a, 0);
    g.b = lay_out(&g, k, n, b, 0);
    check_product(g, 0);
}

static void every_tile(mem_arena *arena)
{
    for (int64_t m = 1; m <= 9; m++) {
        for (int64_t n = 1; n <= 84; n += m == 7 ? 1 : 3) {
            check_matrices(IR_F32, m, 3, n, DENSE, DENSE);
            check_matrices(IR_F64, m, 3, (n + 1) / 2, DENSE, DENSE);
            check_matrices(IR_BF16, m, 3 + n % 2, n, DENSE, DENSE);
        }
    }
}

static int64_t pick_size(void)
{
    static const int64_t limits[] = {1, 8, 40, 150, 600};
    int64_t size = 1 + pick(limits[pick(5)]);

    return size > 16 && !pick(3) ? size / 16 * 16 : size;
}

static form pick_form(void)
{
    return (form)(pick(2) ? pick(2) : pick(FORM_COUNT));
}

static ir_dtype pick_dtype(void)
{
    static const ir_dtype dtypes[] = {IR_F32, IR_F32, IR_F32,  IR_F64,
                                      IR_F64, IR_F16, IR_BF16, IR_BF16};

    return dtypes[pick(BASE_COUNT(dtypes))];
}

static void random_products(mem_arena *arena)
{
    for (int done = 0; done < 570;) {
        kernel_gemm g = {.dtype = pick_dtype()};
        g.m = pick_size();
        g.n = pick_size();
        g.k = pick_size();
        g.batch_rank = pick(2) ? 0 : (int)pick(4);
        for (int d = 0; d < g.batch_rank; d++)
            g.batch[d] = 1 + pick(4);
        if (batch_count(&g) * (g.m + 8) * (g.n + 8) * (g.k + 8) > 600000)
            continue;
        int64_t broadcast = pick(3) ? 0 : pick(8);
        g.a = lay_out(&g, g.m, g.k, pick_form(), broadcast);
        broadcast = pick(2) ? 7 : pick(8);
        g.b = lay_out(&g, g.k, g.n, pick_form(), broadcast);
        check_product(g, pick(4) ? 0 : 2 * g.k);
        done++;
    }
}

/* Jumps go either way, so elements may repeat as those of windows do. */
static kernel_wraps pick_wraps(void)
{
    kernel_wraps wraps = {pick(KERNEL_MAX_WRAPS + 1)};

    for (int i = 0; i < wraps.count; i++) {
        wraps.period[i] = i ? wraps.period[i - 1] * (1 + pick(4)) : 1 + pick(pick(2) ? 5 : 70);
        wraps.jump[i] = pick(200) - 100;
    }
    return wraps;
}

static void wrapping_operands(mem_arena *arena)
{
    for (int done = 0; done < 240;) {
        kernel_gemm g = {.dtype = pick_dtype(), .batch = {2}};
        g.m = pick_size();
        g.n = pick_size();
        g.k = pick_size();
        g.batch_rank = !pick(3);
        if (batch_count(&g) * (g.m + 8) * (g.n + 8) * (g.k + 8) > 900000)
            continue;
        g.a = lay_out(&g, g.m, g.k, pick_form(), 0);
        g.b = lay_out(&g, g.k, g.n, pick_form(), done % 2);
        g.a.row_wraps = pick_wraps();
        g.a.column_wraps = pick_wraps();
        g.b.row_wraps = pick_wraps();
        check_product(g, 0);
        done++;
    }
}

/* 3x3 windows at stride 1. A turned filter is that of an input's gradient. */
static kernel_gemm convolution(int64_t images, int64_t height, int64_t width, int64_t channels,
                               int64_t n, bool is_turned)
{
    int64_t row = (width + 2 + pick(2)) * channels;
    kernel_gemm g = {IR_F32,
                     .m = images * height * width,
                     .n = n,
                     .k = 9 * channels,
                     .a = {.row = channels, .column = 1},
                     .b = {.row = n, .column = 1}};

    g.a.column_wraps = (kernel_wraps){1, {3 * channels}, {row - 3 * channels}};
    g.a.row_wraps = (kernel_wraps){
        images > 1 ? 2 : 1, {width, height * width}, {row - width * channels, 2 * row}};
    if (is_turned)
        g.b = (kernel_strides){
            .row = 1, .column = channels, .row_wraps = {1, {channels}, {-(n + 1) * channels}}};
    return g;
}

static void winograd_convolutions(mem_arena *arena)
{
    static const int64_t sizes[][5] = {
        {1, 12, 12, 32, 32}, {3, 7, 9, 70, 48},    {1, 4, 47, 32, 81},
        {2, 13, 13, 33, 40}, {1, 12, 10, 130, 70},
    };

    for (int i = 0; i < 2 * BASE_COUNT(sizes); i++) {
        const int64_t *s = sizes[i / 2];
        kernel_gemm g = convolution(s[0], s[1], s[2], s[3], s[4], i % 2);
        CHECK(cpu_suits_winograd(&g), "case %d is direct", i);
        check_product(g, i % 4 == 1 || i % 4 == 2 ? 2 * g.k : 0);
    }

    kernel_gemm strided = convolution(1, 12, 12, 32, 32, false);
    strided.a.row_wraps.jump[0] += strided.a.column_wraps.jump[0] + 96;
    CHECK(!cpu_suits_winograd(&strided), "rows at stride 2");
}

/* Large enough for several blocks, slices and tasks. */
static void large_products(mem_arena *arena)
{
    check_matrices(IR_F32, 1, 301, 2101, DENSE, DENSE);
    check_matrices(IR_F64, 1, 7, 259, DENSE, DENSE);
    check_matrices(IR_F32, 1, 270, 384, SPACED, DENSE);
    check_matrices(IR_F32, 101, 270, 330, DENSE, DENSE);
    check_matrices(IR_F32, 130, 300, 90, TRANSPOSED, TRANSPOSED);
    check_matrices(IR_F64, 61, 260, 150, PADDED_TRANSPOSED, PADDED);
    check_matrices(IR_BF16, 110, 260, 70, TRANSPOSED, DENSE);
    check_matrices(IR_BF16, 50, 1100, 130, DENSE, TRANSPOSED);
    check_matrices(IR_BF16, 50, 531, 128, DENSE, DENSE);
    check_matrices(IR_F32, 2100, 20, 40, DENSE, DENSE);
    check_matrices(IR_F32, 3, 40, 2500, DENSE, DENSE);
    check_matrices(IR_F32, 5000, 40, 1, DENSE, DENSE);
    check_matrices(IR_F32, 700, 300, 1, TRANSPOSED, DENSE);
    check_matrices(IR_F32, 1, 2100, 90, DENSE, TRANSPOSED);
}

/* Steps that are a large power of two apart make every target pack a transposed a. */
static void crowded_strides(mem_arena *arena)
{
    static const int64_t sizes[][4] = {{61, 21, 96, 1 << 15}, {7, 259, 100, 1 << 12}};

    for (int i = 0; i < 4; i++) {
        const int64_t *s = sizes[i / 2];
        check_product((kernel_gemm){.dtype = i % 2 ? IR_F64 : IR_F32,
                                    .m = s[0],
                                    .k = s[1],
                                    .n = s[2],
                                    .a = {.row = 1, .column = s[3]},
                                    .b = {.row = s[3], .column = 1}},
                      0);
    }
}

/* [sentence, token, head, feature] viewed as a batch of heads. */
static void strided_heads(mem_arena *arena)
{
    enum { HEADS = 6, TOKENS = 37, FEATURES = 32, ROW = HEADS * FEATURES, SPAN = TOKENS * ROW };

    check_product((kernel_gemm){.dtype = IR_F32,
                                .batch_rank = 2,
                                .batch = {3, HEADS},
                                .m = TOKENS,
                                .n = TOKENS,
                                .k = FEATURES,
                                .a = {{SPAN, FEATURES}, ROW, 1},
                                .b = {{SPAN, FEATURES}, 1, ROW}},
                  0);
}

/* min(0.5, max(-0.5, (c - column) * column + whole)), into rows with a gap after every fifth. */
static void check_finish(mem_arena *arena, const kernel_target *target, kernel_gemm g)
{
    enum { COLUMN, WHOLE, RESULT, ZERO, ROW, PERIOD };
    operand a = make_operand(arena, &g, &g.a, g.m, g.k, 9 * g.k);
    operand b = make_operand(arena, &g, &g.b, g.k, g.n, 0);
    const float *sums = (const float *)multiply(arena, target, &g, &a, &b, 1);
    int64_t count = g.m * g.n, row = g.n * (int64_t)sizeof(float), wrong = 0;
    float *others = MEM_NEW(arena, float, g.n + count);
    float *result = poisoned(arena, (g.m + (g.m - 1) / 5) * row);
    const int64_t args[] = {
        (intptr_t)others, (intptr_t)(others + g.n), (intptr_t)result, 0, row, 5};
    const kernel_stream column = {sizeof(float), COLUMN, ZERO, ZERO};
    const kernel_finish finish = {5,
                                  {{VIR_SUB, .operand = column},
                                   {VIR_MUL, .operand = column},
                                   {VIR_ADD, .operand = {sizeof(float), WHOLE, ZERO, ROW}},
                                   {VIR_GREATER, -0.5F},
                                   {VIR_LESSER, 0.5F}},
                                  {sizeof(float), RESULT, ZERO, ROW, 1, {PERIOD}, {ROW}}};
    run r = {target, .data = {a.data, b.data, .args = args, .finish = &finish}};

    for (int64_t i = 0; i < g.n + count; i++)
        others[i] = (float)(pick(201) - 100) / 199;
    g.has_epilogue = true;
    g.b_is_kept = pick(2);
    target->plan_gemm(&r.plan, &g, 3);
    r.data.packed = r.plan.pack_tasks ? keep_b(arena, &r) : NULL;
    r.scratch[0] = poisoned(arena, r.plan.scratch_bytes);
    pool_run(1, r.plan.tasks, run_task, &r);
    for (int64_t i = 0; i < count; i++) {
        float want = (sums[i] - others[i % g.n]) * others[i % g.n] + others[g.n + i];
        float got = result[i + i / g.n / 5 * g.n];
        wrong += isnan(want) ? !isnan(got) : got != fminf(0.5F, fmaxf(-0.5F, want));
    }
    CHECK(wrong == 0, "%s, %ldx%ldx%ld", target->name, (long)g.m, (long)g.k, (long)g.n);
}

static void finishes_keep_the_bits(mem_arena *arena)
{
    static const int64_t heights[] = {2, 3, 4, 5, 6, 7, 8, 49, 101};

    for (int isa = 0; isa <= (int)cpu_best_isa(); isa++) {
        const kernel_target *target = cpu_target(isa);
        for (int i = 0; i < 9 * BASE_COUNT(heights); i++) {
            kernel_gemm g = {pick(4) ? IR_F32 : IR_BF16, .m = heights[i / 9],
                             .n = target->lanes * (1 + i % 9L), .k = pick(6) ? 5 : 530};
            g.a = lay_out(&g, g.m, g.k, pick_form(), 0);
            g.b = lay_out(&g, g.k, g.n, pick_form(), 0);
            check_finish(arena, target, g);
            mem_arena_free(arena);
        }
    }
}

/* A single running sum of these would be off by about one percent. */
static void long_sums_stay_accurate(mem_arena *arena)
{
    float tenth = 0.1F, one = 1;
    operand a = {&tenth}, b = {&one};
    kernel_gemm g = {.dtype = IR_F32, .m = 1, .n = 1, .k = 1000000};

    for (int isa = 0; isa <= (int)cpu_best_isa(); isa++) {
        double sum = ir_load_float(IR_F32, multiply(arena, cpu_target(isa), &g, &a, &b, 1), 0);
        CHECK(fabs(sum / 100000 - 1) < 1e-4, "%.9g", sum);
    }
}

static void tasks_follow_the_work(mem_arena *arena)
{
    for (int isa = 0; isa <= (int)cpu_best_isa(); isa++) {
        kernel_gemm_plan plan;
        kernel_gemm small = {IR_F32, .m = 8, .n = 32, .k = 32, .a = {.row = 32, 1}, {.row = 32, 1}};
        kernel_gemm large = small;
        large.m = large.n = large.k = large.a.row = large.b.row = 1024;
        cpu_target(isa)->plan_gemm(&plan, &small, 64);
        CHECK(plan.tasks == 1, "%ld tasks", (long)plan.tasks);
        cpu_target(isa)->plan_gemm(&plan, &large, 64);
        CHECK(plan.tasks >= 64, "%ld tasks", (long)plan.tasks);
    }
    CHECK(!cpu_target(CPU_ISA_COUNT), "a target that does not exist");
}

int main(void)
{
    RUN(every_tile);
    RUN(random_products);
    RUN(wrapping_operands);
    RUN(winograd_convolutions);
    RUN(large_products);
    RUN(crowded_strides);
    RUN(strided_heads);
    RUN(finishes_keep_the_bits);
    RUN(long_sums_stay_accurate);
    RUN(tasks_follow_the_work);
    return DONE;
}
