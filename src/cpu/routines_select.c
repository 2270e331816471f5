/* The routines that pick elements: nonzero and first_equal. */
#include "cpu/routines.h"

#include <string.h>

enum {
    SHARED_MASK = 1 << 16, /* Elements from which a task pays. */
    SHARED_KEYS = 1 << 15,
    LOOK_AHEAD = 16, /* Keys whose slots are fetched together. */
};

/* Nonzero. A task counts the true elements before its share, to know where to write. */

typedef int32_t quad __attribute__((vector_size(16)));

/* For four bools as bits: the positions of the true ones. */
static const quad true_places[16] = {{0},    {0},       {1},       {0, 1},      {2},    {0, 2},
                                     {1, 2}, {0, 1, 2}, {3},       {0, 3},      {1, 3}, {0, 1, 3},
                                     {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};

#define EACH_BYTE UINT64_C(0x0101010101010101)

static uint64_t eight_bools(const uint8_t *mask)
{
    uint64_t word;

    memcpy(&word, mask, sizeof word);
    return word & EACH_BYTE;
}

static bool any_of_32(const uint8_t *mask)
{
    return eight_bools(mask) | eight_bools(mask + 8) | eight_bools(mask + 16) |
           eight_bools(mask + 24);
}

static int64_t sum_of_bytes(uint64_t word)
{
    return (int64_t)(word * EACH_BYTE >> 56);
}

static int64_t count_true(const uint8_t *mask, int64_t length)
{
    enum { RUN = 16 * 8 }; /* Its sum fits a byte. */
    int64_t count = 0, i = 0;

    for (; i + RUN <= length; i += RUN) {
        uint64_t sums = 0;
        for (int j = 0; j < RUN; j += 8)
            sums += eight_bools(mask + i + j);
        count += sum_of_bytes(sums);
    }
    for (; i < length; i++)
        count += mask[i] & 1;
    return count;
}

/* Writes eight positions, of which those of the true elements come first. */
static void compact_eight(uint64_t bools, int32_t first, int32_t *out)
{
    uint64_t bits = bools * UINT64_C(0x0102040810204080) >> 56;
    quad low = true_places[bits & 15] + first, high = true_places[bits >> 4] + (first + 4);

    memcpy(out, &low, sizeof low);
    memcpy(out + sum_of_bytes(bools & UINT32_MAX), &high, sizeof high);
}

static void nonzero(const kernel_routine *r, const uint8_t *mask, int32_t *out, int64_t task)
{
    int64_t i = r->length * task / r->tasks, end = r->length * (task + 1) / r->tasks;
    int64_t at = count_true(mask, i), full = r->inner;
    bool is_rare =
        r->inner < r->length / 128; /* Otherwise the test for a gap is hard to predict. */

    if (task + 1 < r->tasks)
        full = cpu_min(full, at + count_true(mask + i, end - i));
    for (; i + 8 <= end && at < full; i += 8) {
        while (is_rare && i + 40 <= end && !any_of_32(mask + i))
            i += 32;

        uint64_t bools = eight_bools(mask + i);
        if (at + 8 <= full) {
            compact_eight(bools, (int32_t)i, out + at);
        } else if (bools) {
            int32_t last[8];
            compact_eight(bools, (int32_t)i, last);
            memcpy(out + at, last, (size_t)cpu_min(sum_of_bytes(bools), full - at) * sizeof *out);
        }
        at += sum_of_bytes(bools);
    }
    for (; i < end && at < full; i++)
        if (mask[i] & 1)
            out[at++] = (int32_t)i;
    for (; at < full; at++)
        out[at] = 0;
}

/* First equal. Each task keeps the rows of some hashes in a table of its own, whose slots hold a
 * position plus 1. Equal rows meet in one task, in order, however many tasks there are. */

static int table_bits(const kernel_routine *r)
{
    int bits = 4;

    while (INT64_C(1) << bits < 2 * r->outer)
        bits++;
    return bits;
}

static inline uint64_t hash_row(const char *row, int64_t bytes)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = 0;

    for (int64_t i = 0; i < bytes; i += 8) {
        uint64_t word = 0;
        if (bytes - i >= 8)
            memcpy(&word, row + i, 8);
        else
            memcpy(&word, row + i, 4);
        hash = (hash ^ word) * odd;
        hash ^= hash >> 32;
    }
    return hash * odd;
}

__attribute__((always_inline)) static inline void find_firsts(const kernel_routine *r,
                                                              const char *rows, int64_t bytes,
                                                              int32_t *out, int64_t task,
                                                              int32_t *table)
{
    int bits = table_bits(r);
    uint64_t last = (UINT64_C(1) << bits) - 1, tasks = (uint64_t)r->tasks;

    memset(table, 0, (last + 1) * sizeof *table);
    for (int64_t next = 0, length = r->outer; next < length;) {
        uint64_t slots[LOOK_AHEAD];
        int64_t positions[LOOK_AHEAD], count = 0;
        for (; count < LOOK_AHEAD && next < length; next++) {
            uint64_t hash = hash_row(rows + next * bytes, bytes);
            slots[count] = hash >> (64 - bits);
            positions[count] = next;
            __builtin_prefetch(table + slots[count]);
            count += (hash >> 16 & UINT16_MAX) * tasks >> 16 == (uint64_t)task;
        }
        for (int64_t i = 0; i < count; i++) {
            const char *row = rows + positions[i] * bytes;
            uint64_t slot = slots[i];
            while (table[slot] && memcmp(rows + (table[slot] - 1) * bytes, row, (size_t)bytes) != 0)
                slot = (slot + 1) & last;
            table[slot] = table[slot] ? table[slot] : (int32_t)positions[i] + 1;
            out[positions[i]] = table[slot] - 1;
        }
    }
}

static void first_equal(const kernel_routine *r, const char *rows, int32_t *out, int64_t task,
                        int32_t *table)
{
    int64_t bytes = r->length * ir_dtype_size(r->dtype);

    if (bytes == 0)
        memset(out, 0, (size_t)r->outer * sizeof *out);
    else if (bytes == 4)
        find_firsts(r, rows, 4, out, task, table);
    else if (bytes == 8)
        find_firsts(r, rows, 8, out, task, table);
    else
        find_firsts(r, rows, bytes, out, task, table);
}

void cpu_plan_selection(kernel_routine *r, int threads)
{
    enum { MOST_TASKS = 8 }; /* Each reads much of the input. */
    int64_t tasks = r->op == OP_NONZERO ? r->length / SHARED_MASK : r->outer / SHARED_KEYS;

    r->tasks = r->length ? cpu_max(cpu_min(tasks, cpu_min(threads, MOST_TASKS)), 1) : 1;
    r->scratch_bytes = r->op == OP_NONZERO ? 0 : (int64_t)sizeof(int32_t) << table_bits(r);
}

void cpu_run_selection(const kernel_routine *r, const void *in, void *out, int64_t task,
                       void *scratch)
{
    if (r->op == OP_NONZERO)
        nonzero(r, in, out, task);
    else
        first_equal(r, in, out, task, scratch);
}
