/* The process's worker threads. Nothing here raises or fails: without workers, the caller does all
 * the work. Any number of threads may call at once, and a forked child gets a new pool. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <stdint.h>

enum { POOL_MOST_SEATS = 256, POOL_LINE = 64 };

/* The CPUs that this process may use, by its affinity mask and its cgroup's quota. */
int pool_default_threads(void);

typedef enum { POOL_WORKED, POOL_BLOCKED, POOL_FINISHED } pool_progress;

/* Does some of a job, if it can, and never waits. It may only stay blocked while another seat is at
 * work. No two threads hold one seat at once. */
typedef pool_progress pool_turn(void *context, int seat);

/* The caller, in seat 0, and at most threads - 1 workers take turns until the job is finished. */
void pool_share(int threads, pool_turn *turn, void *context);

/* seat is below the `threads` of the call, and no two tasks of one call hold it at once. */
typedef void pool_task(void *context, int64_t task, int seat);

/* Runs tasks 0 to count - 1 on the caller and at most threads - 1 workers, and returns when all
 * have ended. A seat starts on its own contiguous share of the tasks, then steals. Workers flush
 * subnormals; the caller does so by pool_flush_subnormals. */
void pool_run(int threads, int64_t count, pool_task *task, void *context);

/* Between these two, workers spin instead of parking, ready for the next job. They
 * still park if none comes for some milliseconds. */
void pool_hold(int threads);
void pool_release(int threads);

/* Makes this thread treat subnormals as zero, and returns the mode to restore. */
uint64_t pool_flush_subnormals(void);
void pool_restore_float_mode(uint64_t mode);

#endif
