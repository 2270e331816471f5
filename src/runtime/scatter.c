#include "runtime/scatter.h"

#include "base/pool.h"

typedef struct {
    const kernel_target *target;
    const kernel_routine *routine;
    const void *const *in;
} job;

static void run_task(void *context, int64_t task, int seat)
{
    const job *j = context;

    j->target->run_routine(j->routine, j->in, (void *)j->in[0], task, NULL);
}

void runtime_scatter_in_place(const kernel_target *target, int threads, kernel_routine routine,
                              const void *const *in)
{
    uint64_t mode = pool_flush_subnormals();

    routine.is_in_place = true;
    target->plan_routine(&routine, threads);
    pool_run(threads, routine.tasks, run_task, &(job){target, &routine, in});
    pool_restore_float_mode(mode);
}
