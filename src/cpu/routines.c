/* Each element of a result belongs to one task, which makes it in the order that the op defines. */
#include "cpu/routines.h"

#include "cpu/scatter.h"

#include <string.h>

enum {
    BYTES_PER_CYCLE = 10,
    TASKS_PER_THREAD = 4,
    BANDS_IN_L1 = 32,
    SCATTER_BAND_BYTES = 1024, /* Of a row, for a task. Prefetchers would cross narrower ones. */
};

typedef struct {
    int64_t first, end;
} range;

static range share_of(int64_t count, int64_t parts, int64_t part)
{
    return (range){count * part / parts, count * (part + 1) / parts};
}

static int64_t task_count(const kernel_target *target, int64_t bytes, int64_t most)
{
    return cpu_max(cpu_min(bytes / BYTES_PER_CYCLE / target->shortest_task, most), 1);
}

static cpu_combiner combiner_of(const kernel_routine *r)
{
    switch (r->combine) {
    case OP_MUL: return CPU_MUL;
    case OP_MIN: return CPU_MIN;
    case OP_MAX: return CPU_MAX;
    case OP_SUB: return CPU_SUB;
    default: return CPU_ADD;
    }
}

/* Scan. */

static int64_t scan_bands(const kernel_routine *r)
{
    return cpu_parts(r->inner * ir_dtype_size(r->dtype), r->band_bytes);
}

static void scan(const cpu_routine_kernels *kernels, const kernel_routine *r, const char *in,
                 char *out, int64_t task)
{
    int64_t size = ir_dtype_size(r->dtype), step = r->inner * size, bands = scan_bands(r);
    int64_t start = r->reverse ? (r->length - 1) * step : 0, band = r->band_bytes / size;
    range part = share_of(r->outer * bands, r->tasks, task);
    cpu_scan s = {
        .length = r->length, .step = r->reverse ? -step : step, .exclusive = r->exclusive};

    while (part.first < part.end) {
        int64_t outer = part.first / bands, column = part.first % bands * band;
        int64_t offset = outer * r->length * step + column * size + start;
        s.in = in + offset;
        s.out = out + offset;
        if (r->inner == 1) {
            s.count = part.end - part.first;
            kernels->scan_rows[combiner_of(r)](&s);
            return;
        }
        part.first = cpu_min(part.end, (outer + 1) * bands);
        s.count = cpu_min((part.first - outer * bands) * band, r->inner) - column;
        kernels->scan_columns[combiner_of(r)](&s);
    }
}

/* Top k. */

typedef struct {
    uint64_t key;
    int32_t position;
} candidate;

static bool ranks_rows(const kernel_routine *r)
{
    return r->length <= CPU_SHORT_ROW && 8 * r->inner >= r->length;
}

/* A heap costs log k for each element that enters it; a radix sort has a cost of its own. */
static bool sorts_rows(const kernel_routine *r)
{
    return r->inner > 16 && r->inner > r->length / 24;
}

static bool ranks_below(candidate a, candidate b)
{
    return (a.key < b.key) | ((a.key == b.key) & (a.position > b.position));
}

/* Puts `entering` in the hole at `at` of a heap whose root ranks lowest, or further down. */
static void sift_down(candidate *heap, int64_t count, int64_t at, candidate entering)
{
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count)
            child += ranks_below(heap[child + 1], heap[child]);
        if (!ranks_below(heap[child], entering))
            break;
        heap[at] = heap[child];
    }
    heap[at] = entering;
}

static void select_by_heap(const cpu_routine_kernels *kernels, const void *row, int64_t length,
                           int64_t k, int32_t *out, candidate *heap)
{
    for (int64_t i = k - 1; i >= 0; i--)
        sift_down(heap, k, i, (candidate){kernels->key(row, i), (int32_t)i});
    for (int64_t i = k; (i = kernels->find_above(row, i, length, heap[0].key)) < length; i++)
        sift_down(heap, k, 0, (candidate){kernels->key(row, i), (int32_t)i});
    for (int64_t last = k - 1; last >= 0; last--) {
        out[last] = heap[0].position;
        sift_down(heap, last, 0, heap[last]);
    }
}

typedef struct {
    uint32_t key; /* Half of a longer one. */
    int32_t position;
} sorted_item;

/* A stable radix sort, largest first. Returns whichever of the two arrays has the result. */
static sorted_item *sort_items(sorted_item *items, sorted_item *spare, int64_t length)
{
    int32_t places[4][256] = {0};

    for (int64_t i = 0; i < length; i++) {
        uint32_t key = items[i].key;
        places[0][key & 255]++;
        places[1][key >> 8 & 255]++;
        places[2][key >> 16 & 255]++;
        places[3][key >> 24]++;
    }
    for (int digit = 0, shift = 0; digit < 4; digit++, shift += 8) {
        int32_t *place = places[digit], total = 0;
        if (place[items[0].key >> shift & 255] == length)
            continue;
        for (int byte = 255; byte >= 0; byte--) {
            int32_t count = place[byte];
            place[byte] = total;
            total += count;
        }
        for (int64_t i = 0; i < length; i++) {
            sorted_item item = items[i];
            spare[place[item.key >> shift & 255]++] = item;
        }

        sorted_item *before = items;
        items = spare;
        spare = before;
    }
    return items;
}

static void select_by_sort(const cpu_routine_kernels *kernels, const kernel_routine *r,
                           const void *row, int32_t *out, sorted_item *scratch)
{
    sorted_item *items = scratch;

    for (int shift = 0; shift < 8 * ir_dtype_size(r->dtype); shift += 32) {
        for (int64_t i = 0; i < r->length; i++) {
            int32_t position = shift ? items[i].position : (int32_t)i;
            scratch[i] = (sorted_item){(uint32_t)(kernels->key(row, position) >> shift), position};
        }
        items = sort_items(scratch, scratch + r->length, r->length);
    }
    for (int64_t i = 0; i < r->inner; i++)
        out[i] = items[i].position;
}

static void top_k(const cpu_routine_kernels *kernels, const kernel_routine *r, const char *in,
                  int32_t *out, int64_t task, void *scratch)
{
    range rows = share_of(r->outer, r->tasks, task);
    int64_t row_bytes = r->length * ir_dtype_size(r->dtype), k = r->inner;

    for (int64_t i = rows.first; i < rows.end; i++) {
        if (ranks_rows(r))
            kernels->rank(in + i * row_bytes, r->length, k, out + i * k);
        else if (sorts_rows(r))
            select_by_sort(kernels, r, in + i * row_bytes, out + i * k, scratch);
        else
            select_by_heap(kernels, in + i * row_bytes, r->length, k, out + i * k, scratch);
    }
}

/* Scatter. */

/* Columns share out the updates evenly however the indices fall, but need wide rows. */
static bool scatters_by_columns(const kernel_routine *r)
{
    return r->tasks > 1 && !r->parts &&
           r->inner * ir_dtype_size(r->dtype) >= r->tasks * SCATTER_BAND_BYTES &&
           2 * r->length >= r->outer;
}

__attribute__((always_inline)) static inline void overwrite_rows(cpu_scatter s, size_t bytes)
{
    CPU_EACH_UPDATE(s, i, memcpy(cpu_scatter_row(&s, i), cpu_scatter_update(&s, i), bytes))
}

static void overwrite(const cpu_scatter *s, int64_t bytes)
{
    switch (bytes) {
    case 1: overwrite_rows(*s, 1); break;
    case 4: overwrite_rows(*s, 4); break;
    case 8: overwrite_rows(*s, 8); break;
    default: overwrite_rows(*s, (size_t)bytes);
    }
}

static void copy_part(const cpu_scatter *s, const char *from, int64_t bytes)
{
    int64_t start = s->first * s->row_bytes, end = s->end * s->row_bytes;

    if (bytes == s->row_bytes)
        memcpy(s->target + start, from + start, (size_t)(end - start));
    else
        for (int64_t at = start; at < end; at += s->row_bytes)
            memcpy(s->target + at, from + at, (size_t)bytes);
}

/* Doubles what is there, and then copies from a start that stays in the cache. */
static void fill(char *to, int64_t bytes, const char *element, int64_t size)
{
    enum { LONGEST_COPY = 8192 };
    static const char zero[8];

    if (bytes == 0 || memcmp(element, zero, (size_t)size) == 0) {
        memset(to, 0, (size_t)bytes);
        return;
    }
    memcpy(to, element, (size_t)size);
    for (int64_t done = size, run; done < bytes; done += run) {
        run = cpu_min(cpu_min(done, LONGEST_COPY), bytes - done);
        memcpy(to + done, to, (size_t)run);
    }
}

static void fill_part(const cpu_scatter *s, const char *element, int64_t size)
{
    int64_t start = s->first * s->row_bytes, end = s->end * s->row_bytes;

    if (s->width * size == s->row_bytes)
        fill(s->target + start, end - start, element, size);
    else
        for (int64_t at = start; at < end; at += s->row_bytes)
            fill(s->target + at, s->width * size, element, size);
}

static void scatter(const cpu_routine_kernels *kernels, const kernel_routine *r,
                    const void *const *in, char *out, int64_t task)
{
    int64_t size = ir_dtype_size(r->dtype), row_bytes = r->inner * size;
    range rows = {0, r->outer}, bytes = {0, row_bytes};

    if (scatters_by_columns(r)) {
        range lines = share_of(cpu_parts(row_bytes, CPU_LINE), r->tasks, task);
        bytes = (range){lines.first * CPU_LINE, cpu_min(lines.end * CPU_LINE, row_bytes)};
    } else {
        rows = share_of(r->outer, r->tasks, task);
    }
    cpu_scatter s = {.target = out + bytes.first,
                     .updates = r->length ? (const char *)in[2] + bytes.first : NULL,
                     .indices = in[1],
                     .sources = r->has_sources ? in[3] : NULL,
                     .factors = r->parts ? in[4] : NULL,
                     .parts = r->parts,
                     .wide_indices = r->index_dtype == IR_I64,
                     .count = r->length,
                     .first = rows.first,
                     .end = rows.end,
                     .width = (bytes.end - bytes.first) / size,
                     .row_bytes = row_bytes};
    if (r->fills)
        fill_part(&s, in[0], size);
    else if (in[0] != out)
        copy_part(&s, (const char *)in[0] + bytes.first, s.width * size);
    if (r->combine == OP_COPY)
        overwrite(&s, s.width * size);
    else if (r->parts)
        kernels->scatter_scaled(&s);
    else
        kernels->scatter[combiner_of(r)](&s);
}

/* Philox. */

static void draw(const cpu_kernels *kernels, const kernel_routine *r, const void *const *in,
                 char *out, int64_t task)
{
    enum { BLOCK_BYTES = 16 };
    int64_t bytes = r->inner * ir_dtype_size(r->dtype);
    range lines = share_of(cpu_parts(bytes, CPU_LINE), r->tasks, task);
    int64_t first = lines.first * CPU_LINE, end = cpu_min(lines.end * CPU_LINE, bytes);

    uint64_t counter[] = {CPU_READ(uint64_t, in[1], 0), CPU_READ(uint64_t, in[1], 1)};
    kernels->philox(out + first, end - first, CPU_READ(uint64_t, in[0], 0), counter,
                    first / BLOCK_BYTES);
}

void cpu_plan_routine(const kernel_target *target, kernel_routine *r, int threads)
{
    int64_t size = ir_dtype_size(r->dtype);
    int64_t most = threads > 1 ? (int64_t)threads * TASKS_PER_THREAD : 1;

    r->scratch_bytes = 0;
    r->band_bytes = cpu_round_up(target->l1_bytes / BANDS_IN_L1, CPU_LINE);
    if (r->op == OP_SCAN) {
        r->tasks = task_count(target, r->outer * r->length * r->inner * size,
                              cpu_min(most, r->outer * scan_bands(r)));
    } else if (r->op == OP_PHILOX) {
        r->tasks = task_count(target, 2 * r->inner * size, most);
    } else if (r->op == OP_TOP_K) {
        int64_t row_work = r->length * size + 256 * r->inner; /* Ranking is far from streaming. */
        r->tasks = task_count(target, r->outer * row_work, cpu_min(most, r->outer));
        r->scratch_bytes = sorts_rows(r) ? 2 * r->length * (int64_t)sizeof(sorted_item)
                                         : r->inner * (int64_t)sizeof(candidate);
    } else if (r->op != OP_SCATTER) {
        cpu_plan_selection(r, threads);
    } else {
        /* Every task reads all indices, so that with narrow rows only the copy gains by tasks. */
        int64_t row_bytes = r->inner * size;
        int64_t rows = (r->is_in_place ? 0 : r->outer) + (row_bytes >= CPU_LINE ? r->length : 0);
        r->tasks = task_count(target, rows * row_bytes,
                              cpu_min(threads, cpu_max(r->outer, row_bytes / SCATTER_BAND_BYTES)));
    }
}

void cpu_run_routine(const cpu_kernels *kernels, const kernel_routine *routine,
                     const void *const *in, void *out, int64_t task, void *scratch)
{
    const cpu_routine_kernels *typed = &kernels->routines[routine->dtype];

    if (routine->op == OP_SCAN)
        scan(typed, routine, in[0], out, task);
    else if (routine->op == OP_PHILOX)
        draw(kernels, routine, in, out, task);
    else if (routine->op == OP_TOP_K)
        top_k(typed, routine, in[0], out, task, scratch);
    else if (routine->op == OP_SCATTER)
        scatter(typed, routine, in, out, task);
    else
        cpu_run_selection(routine, in[0], out, task, scratch);
}
