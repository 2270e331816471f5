/* The process's recycled memory, and its budget. Fresh pages cost more than most kernels, so a
 * buffer that is given back (by runtime_release) waits for the next request of its size. Nothing
 * here raises, and any thread may call. */
#ifndef RUNTIME_BUFFERS_H
#define RUNTIME_BUFFERS_H

#include <stdbool.h>
#include <stdint.h>

enum { RUNTIME_ALIGNMENT = 64 };

/* No machine has more, and sums of many such sizes do not overflow. */
#define RUNTIME_MOST_BYTES (INT64_C(1) << 46)

static inline int64_t runtime_round_up(int64_t bytes, int64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* On whose behalf buffers are taken from the system. Others may reuse them, but when the owner ends
 * they go back: the idle ones at once, the rest on release. NULL for lack of memory. */
typedef struct runtime_owner runtime_owner;
runtime_owner *runtime_owner_new(void);
void runtime_owner_end(runtime_owner *owner);

/* Sets the handlers that hold the buffers' lock over a fork. The first owner does that too. */
void runtime_buffers_watch_forks(void);

/* Aligned, with at least RUNTIME_ALIGNMENT bytes, and not cleared. NULL for lack of memory. */
void *runtime_take(runtime_owner *owner, int64_t bytes);

/* The same, for the length of one run. Any larger idle workspace will do. */
void *runtime_take_workspace(runtime_owner *owner, int64_t bytes);

/* Counts a taken buffer against the budget until its release. False if there is no room. */
bool runtime_keep(void *data);

/* Frees idle buffers to fit. Kept ones are for their holders to release, while they overflow. */
void runtime_set_budget(int64_t bytes);
bool runtime_kept_overflows(void);

/* Idle and kept. */
int64_t runtime_bytes_held(void);

#endif
