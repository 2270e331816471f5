/* The walk over a scatter's updates, which its kernels share. */
#ifndef CPU_SCATTER_H
#define CPU_SCATTER_H

#include "cpu/kernels.h"

/* Element i of an input, which may be a weight at any address in a file. */
#define CPU_READ(type, data, i)                                                                    \
    (((const struct __attribute__((packed, may_alias)) { type value; } *)(data))[i].value)

/* Applies, to `width` elements of each row, the updates whose index is from `first` up to `end`. */
struct cpu_scatter {
    char *target;
    const char *updates;
    const void *indices;
    const void *sources; /* Which row each update is, as int64; NULL if they come in order. */
    const void *factors; /* `parts` for each update, or NULL. See ops/build.h. */
    bool wide_indices;
    int64_t count, first, end, width, row_bytes, parts;
};

static inline int64_t cpu_scatter_source(const cpu_scatter *s, int64_t i)
{
    return s->sources ? CPU_READ(int64_t, s->sources, i) : i;
}

static inline int64_t cpu_scatter_index(const cpu_scatter *s, int64_t i)
{
    return s->wide_indices ? CPU_READ(int64_t, s->indices, i) : CPU_READ(int32_t, s->indices, i);
}

static inline char *cpu_scatter_row(const cpu_scatter *s, int64_t i)
{
    return s->target + cpu_scatter_index(s, i) * s->row_bytes;
}

static inline const char *cpu_scatter_update(const cpu_scatter *s, int64_t i)
{
    return s->updates + cpu_scatter_source(s, i) * s->row_bytes;
}

enum { CPU_PICKED = 512, CPU_PICKED_AHEAD = 4 };

/* Lists those of up to CPU_PICKED updates, from `start` on, that have a row. Returns their count.
 * It has no branch on the indices, and lets the caller prefetch only what it will use. */
static inline int cpu_scatter_pick(const cpu_scatter *s, int64_t start, int64_t *picked)
{
    int count = 0;

    for (int64_t i = start; i < start + CPU_PICKED && i < s->count; i++) {
        picked[count] = i;
        count +=
            (uint64_t)cpu_scatter_index(s, i) - (uint64_t)s->first < (uint64_t)(s->end - s->first);
    }
    return count;
}

static inline void cpu_scatter_prefetch(const cpu_scatter *s, int64_t i)
{
    enum { MOST_BYTES = 512 };
    int64_t source = cpu_scatter_source(s, i);

    for (int64_t at = 0; source >= 0 && at < s->row_bytes && at < MOST_BYTES; at += CPU_LINE) {
        __builtin_prefetch(s->updates + source * s->row_bytes + at);
        __builtin_prefetch(s->target + cpu_scatter_index(s, i) * s->row_bytes + at, 1);
    }
}

/* Runs the statement for each update `i` of the scatter `s` that has a row, in order. */
#define CPU_EACH_UPDATE(s, i, statement)                                                           \
    for (int64_t start_ = 0, picked_[CPU_PICKED]; start_ < (s).count; start_ += CPU_PICKED) {      \
        for (int at_ = 0, count_ = cpu_scatter_pick(&(s), start_, picked_); at_ < count_; at_++) { \
            const int64_t i = picked_[at_];                                                        \
            if ((s).row_bytes >= CPU_LINE && at_ + CPU_PICKED_AHEAD < count_)                      \
                cpu_scatter_prefetch(&(s), picked_[at_ + CPU_PICKED_AHEAD]);                       \
            statement;                                                                             \
        }                                                                                          \
    }

#endif
