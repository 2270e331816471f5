/* The process's worker threads. Nothing here raises or fails: without workers, the caller does all
 * the work. Any number of threads may call at once, and a forked child gets a new pool. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <stdint.h>

/* The CPUs that this process may use, by its affinity mask and its cgroup's quota. */
int pool_default_threads(void);

/* The tightest CPU quota, in whole CPUs rounded up, of the cgroups that the file `membership` lists
 * and of their ancestors in the hierarchies under `root`; 0 if there is none. */
int pool_cgroup_quota(const char *membership, const char *root);

/* seat is below the `threads` of the call, and no two tasks of one call hold it at once. */
typedef void pool_task(void *context, int64_t task, int seat);

/* Runs tasks 0 to count - 1 on the caller and at most threads - 1 workers, and returns when all
 * have ended. A seat starts on its own contiguous share of the tasks, then steals. Workers flush
 * subnormals; the caller does so by pool_flush_subnormals. */
void pool_run(int threads, int64_t count, pool_task *task, void *context);

/* Between these two, workers spin instead of parking, ready for the next pool_run. They
 * still park if none comes for some milliseconds. */
void pool_hold(int threads);
void pool_release(int threads);

/* Makes this thread treat subnormals as zero, and returns the mode to restore. */
uint64_t pool_flush_subnormals(void);
void pool_restore_float_mode(uint64_t mode);

#endif
