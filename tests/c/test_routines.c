#include "base/pool.h"
#include "check.h"
#include "cpu/cpu.h"
#include "ops/reference.h"
#include "pick.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static char *make_array(mem_arena *arena, ir_dtype dtype, int64_t count)
{
    return mem_alloc(arena, (size_t)count, (size_t)ir_dtype_size(dtype));
}

/* A copy at an odd address, where a weight may lie in its file. */
static char *askew(mem_arena *arena, const void *data, ir_dtype dtype, int64_t count)
{
    size_t bytes = (size_t)count * (size_t)ir_dtype_size(dtype);

    return memcpy((char *)mem_alloc(arena, bytes + 1, 1) + 1, data, bytes);
}

/* With many ties. One float in `rarity` is special. */
static char *random_array(mem_arena *arena, ir_dtype dtype, int64_t count, int64_t rarity)
{
    static const double specials[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0};
    char *data = make_array(arena, dtype, count);

    for (int64_t i = 0; i < count; i++) {
        int64_t value = pick(401) - 200;
        if (ir_is_float(dtype))
            ir_store_float(dtype, data, i,
                           pick(rarity) ? (double)value / 77 : specials[llabs(value) % 6]);
        else if (dtype == IR_BOOL)
            ir_store_integer(dtype, data, i, value & 1);
        else
            ir_store_integer(dtype, data, i, pick(4) ? value | 1 : (int64_t)pick_bits());
    }
    return askew(arena, data, dtype, count);
}

/* Bit for bit, except that NaNs are alike. */
static bool same(ir_dtype dtype, const char *x, const char *y, int64_t count)
{
    int64_t size = ir_dtype_size(dtype);

    if (memcmp(x, y, (size_t)(count * size)) == 0)
        return true;
    for (int64_t i = 0; i < count; i++)
        if (memcmp(x + i * size, y + i * size, (size_t)size) != 0 &&
            !(ir_is_float(dtype) && isnan(ir_load_float(dtype, x, i)) &&
              isnan(ir_load_float(dtype, y, i))))
            return false;
    return true;
}

typedef struct {
    const kernel_target *target;
    kernel_routine routine;
    const void *in[4];
    void *out, *scratch[2];
} run;

static void run_task(void *context, int64_t task, int seat)
{
    run *r = context;

    r->target->run_routine(&r->routine, r->in, r->out, task, r->scratch[seat]);
}

/* On each target, planned for one thread and for several; a scatter also in place. */
static void check_routine(mem_arena *arena, run given, const char *want, int64_t count)
{
    const kernel_routine *d = &given.routine;
    ir_dtype dtype = d->op == OP_SCAN || d->op == OP_SCATTER ? d->dtype : IR_I32;

    for (int way = 0; way < 2 * ((int)cpu_best_isa() + 1); way++) {
        run r = given;
        r.target = cpu_target(way / 2);
        r.target->plan_routine(&r.routine, way % 2 ? 3 : 1);
        r.out = make_array(arena, dtype, count);
        if (d->op == OP_SCATTER && !d->fills && pick(2))
            r.in[0] = memcpy(r.out, r.in[0], (size_t)(count * ir_dtype_size(dtype)));
        for (int seat = 0; seat < 2; seat++)
            r.scratch[seat] = make_array(arena, IR_U8, r.routine.scratch_bytes);
        pool_run(2, r.routine.tasks, run_task, &r);
        CHECK(same(dtype, r.out, want, count), "%s %s %s, %ld %ld %ld, %s, %ld tasks",
              ops_table[d->op].name, ops_table[d->combine].name, ir_dtype_name(d->dtype),
              (long)d->outer, (long)d->length, (long)d->inner, r.target->name,
              (long)r.routine.tasks);
    }
}

static void combine(const kernel_routine *r, void *running, const void *values)
{
    const void *in[] = {running, values};

    if (r->combine == OP_COPY)
        memcpy(running, values, (size_t)(r->inner * ir_dtype_size(r->dtype)));
    else
        ops_reference_map(r->combine, r->dtype, r->dtype, in, running, r->inner);
}

static void check_scan(mem_arena *arena, kernel_routine r)
{
    int64_t count = r.outer * r.length * r.inner, bytes = r.inner * ir_dtype_size(r.dtype);
    char *x = random_array(arena, r.dtype, count, 200), *want = make_array(arena, r.dtype, count);
    char *running = make_array(arena, r.dtype, r.inner);

    for (int64_t outer = 0; outer < r.outer; outer++) {
        for (int64_t j = 0; j < r.inner; j++)
            ir_store_float(r.dtype, running, j, r.combine == OP_MUL);
        for (int64_t i = 0; i < r.length; i++) {
            int64_t at = (outer * r.length + (r.reverse ? r.length - 1 - i : i)) * bytes;
            memcpy(want + at, running, (size_t)bytes);
            combine(&r, running, x + at);
            if (!r.exclusive)
                memcpy(want + at, running, (size_t)bytes);
        }
    }
    check_routine(arena, (run){.routine = r, .in = {x}}, want, count);
}

static void scans(mem_arena *arena)
{
    static const int64_t shapes[][3] = {
        {1, 1, 1}, {6, 37, 1}, {3, 9, 5}, {2, 6, 131}, {2, 2, 1100}};
    static const int64_t large[][3] = {{1003, 50, 1}, {5, 20, 700}};

    for (ir_dtype dtype = IR_I8; dtype <= IR_F64; dtype++) {
        for (int flags = 0; flags < 8; flags++) {
            kernel_routine r = {OP_SCAN, flags & 1 ? OP_MUL : OP_ADD, dtype, .exclusive = flags & 2,
                                .reverse = flags & 4};
            for (int i = 0; i < (dtype == IR_F32 && flags % 6 == 0 ? 7 : 5); i++) {
                const int64_t *shape = i < 5 ? shapes[i] : large[i - 5];
                r.outer = shape[0];
                r.length = shape[1];
                r.inner = shape[2];
                check_scan(arena, r);
            }
        }
    }
}

static bool is_larger(ir_dtype dtype, const void *x, int64_t i, int64_t j)
{
    if (ir_is_float(dtype)) {
        double a = ir_load_float(dtype, x, i), b = ir_load_float(dtype, x, j);
        return isnan(a) ? !isnan(b) : a > b;
    }
    int64_t a = ir_load_integer(dtype, x, i), b = ir_load_integer(dtype, x, j);
    return dtype == IR_U64 ? (uint64_t)a > (uint64_t)b : a > b;
}

static void check_top_k(mem_arena *arena, ir_dtype dtype, int64_t outer, int64_t length, int64_t k)
{
    kernel_routine r = {OP_TOP_K, .dtype = dtype, .outer = outer, .length = length, .inner = k};
    char *x = random_array(arena, dtype, outer * length, length / 8 + 1);
    int32_t *want = MEM_NEW(arena, int32_t, outer * k + 1);

    /* An insertion sort, which keeps equals in their order. */
    for (int64_t row = 0; row < outer; row++) {
        int32_t *best = want + row * k;
        for (int64_t i = 0; i < length; i++) {
            int64_t at = i < k ? i : k;
            for (; at && is_larger(dtype, x, row * length + i, row * length + best[at - 1]); at--)
                best[at] = best[at - 1];
            best[at] = (int32_t)i;
        }
    }
    check_routine(arena, (run){.routine = r, .in = {x}}, (const char *)want, outer * k);
}

static void top_ks(mem_arena *arena)
{
    for (ir_dtype dtype = IR_BOOL; dtype <= IR_F64; dtype++) {
        check_top_k(arena, dtype, 2, 1, 1);
        check_top_k(arena, dtype, 5, 30, 30);
        check_top_k(arena, dtype, 3, 128, 100);
        check_top_k(arena, dtype, 3, 700, 1);
        check_top_k(arena, dtype, 41, 300, 12);
        check_top_k(arena, dtype, 2, 400, 70);
        check_top_k(arena, dtype, 3, 300, 300);
    }
}

static void check_scatter(mem_arena *arena, kernel_routine r)
{
    int64_t count = r.outer * r.inner, bytes = r.inner * ir_dtype_size(r.dtype);
    char *target = random_array(arena, r.dtype, count, 30);
    char *updates = random_array(arena, r.dtype, r.length * r.inner, 30);
    char *indices = make_array(arena, r.index_dtype, r.length);
    char *want = mem_copy(arena, target, (size_t)(r.outer * bytes));
    int64_t *sources = MEM_NEW(arena, int64_t, r.length), size = ir_dtype_size(r.dtype);

    r.fills = pick(2);
    r.has_sources = pick(2);
    for (int64_t i = 0; r.fills && i < count; i++)
        memcpy(want + i * size, target, (size_t)size);
    for (int64_t i = 0; i < r.length; i++) {
        sources[i] = r.has_sources ? pick(r.length) : i;
        int64_t row = pick(r.outer + 2) - 1;
        if (r.index_dtype == IR_I64 && !pick(10))
            row += INT64_C(1) << 32;
        ir_store_integer(r.index_dtype, indices, i, row);
        if (row >= 0 && row < r.outer)
            combine(&r, want + row * bytes, updates + sources[i] * bytes);
    }
    run given = {.routine = r,
                 .in = {target, askew(arena, indices, r.index_dtype, r.length), updates,
                        askew(arena, sources, IR_I64, r.length)}};
    check_routine(arena, given, want, count);
}

static void scatters(mem_arena *arena)
{
    static const ops_id combiners[] = {OP_COPY, OP_ADD, OP_MUL, OP_MIN, OP_MAX};
    static const int64_t shapes[][3] = {{4, 0, 3},   {9, 50, 1},     {7, 30, 37},
                                        {1, 5, 100}, {900, 900, 33}, {20, 60, 701}};

    for (ir_dtype dtype = IR_BOOL; dtype <= IR_F64; dtype++) {
        for (int c = 0; c < (ir_dtype_size(dtype) < 4 ? 1 : 5); c++) {
            for (int i = 0; i < (dtype == IR_F32 ? 6 : 4); i++) {
                kernel_routine r = {OP_SCATTER, combiners[c], dtype, pick(2) ? IR_I32 : IR_I64};
                r.outer = shapes[i][0];
                r.length = shapes[i][1];
                r.inner = shapes[i][2];
                check_scatter(arena, r);
            }
        }
    }
}

/* One element in `rarity` is true, and `extra` more positions are asked for than there are. */
static void check_nonzero(mem_arena *arena, int64_t length, int64_t rarity, int64_t extra)
{
    char *mask = make_array(arena, IR_BOOL, length);
    int32_t *want = MEM_NEW(arena, int32_t, length + 9);
    int64_t count = 0;

    for (int32_t i = 0; i < length; i++) {
        mask[i] = (char)(pick(rarity) == 0);
        if (mask[i])
            want[count++] = i;
    }

    kernel_routine r = {OP_NONZERO, .dtype = IR_BOOL, .outer = 1, .length = length,
                        .inner = count + extra};
    if (r.inner > 0)
        check_routine(arena, (run){.routine = r, .in = {mask}}, (const char *)want, r.inner);
}

static void nonzeros(mem_arena *arena)
{
    static const int64_t lengths[] = {0, 1, 7, 8, 37, 300, 200003};

    for (int i = 0; i < BASE_COUNT(lengths); i++)
        for (int64_t rarity = 1; rarity < 1000; rarity *= 4)
            check_nonzero(arena, lengths[i], rarity, rarity == 4 ? -3 : rarity == 16 ? 9 : 0);
}

/* Rows differ in their last element alone, and there in its high bits. */
static void check_first_equal(mem_arena *arena, ir_dtype dtype, int64_t rows, int64_t width,
                              int64_t kinds)
{
    kernel_routine r = {OP_FIRST_EQUAL, .dtype = dtype, .outer = rows, .length = width, .inner = 1};
    char *x = make_array(arena, dtype, rows * width);
    int32_t *want = MEM_NEW(arena, int32_t, rows), *seen = MEM_NEW(arena, int32_t, kinds);

    for (int32_t i = 0; width && i < rows; i++) {
        int64_t kind = pick(kinds);
        ir_store_integer(dtype, x, (i + 1) * width - 1, kind << (8 * ir_dtype_size(dtype) - 20));
        seen[kind] = seen[kind] ? seen[kind] : i + 1;
        want[i] = seen[kind] - 1;
    }
    x = askew(arena, x, dtype, rows * width);
    check_routine(arena, (run){.routine = r, .in = {x}}, (const char *)want, rows);
}

static void first_equals(mem_arena *arena)
{
    for (ir_dtype dtype = IR_I32; dtype <= IR_I64; dtype++) {
        for (int64_t width = 0; width < 4; width++)
            check_first_equal(arena, dtype, 64, width, 50);
        check_first_equal(arena, dtype, 100003, 1, 3);
        check_first_equal(arena, dtype, 100003, 1, 200000);
    }
}

int main(void)
{
    pool_flush_subnormals();
    RUN(scans);
    RUN(top_ks);
    RUN(scatters);
    RUN(nonzeros);
    RUN(first_equals);
    return DONE;
}
