#include "runtime/observer.h"

#include "runtime/chains/chains.h"

static _Thread_local const runtime_observer *observing;

const runtime_observer *runtime_set_observer(const runtime_observer *observer)
{
    const runtime_observer *outer = observing;

    observing = observer;
    return outer;
}

const runtime_observer *runtime_get_observer(void)
{
    return observing;
}

void runtime_add_time(int64_t *times, const kernel_program *program, const runtime_step *step,
                      int64_t nanoseconds)
{
    const runtime_step *end = step + runtime_span(step);
    double cycles = 0;

    for (const runtime_step *own = step; own < end; own++)
        cycles += own->cycles + 1;
    for (const runtime_step *own = step; own < end; own++)
        times[own->nest - program->nests] +=
            (int64_t)((double)nanoseconds * (own->cycles + 1) / cycles);
}
