/* The pass moved kernels together for chains that a binding may not take. The fuser's own order
 * keeps more in the caches. */
#include "runtime/chains/chains.h"

#include <string.h>

/* A chain, or any other step. */
typedef struct {
    const runtime_step *steps;
    int lowest, highest; /* Ids. */
} unit;

static unit unit_at(const runtime_step *steps)
{
    unit u = {steps, INT32_MAX, -1};

    for (int i = 0; i < runtime_span(steps); i++) {
        u.lowest = (int)base_min(u.lowest, steps[i].nest->id);
        u.highest = (int)base_max(u.highest, steps[i].nest->id);
    }
    return u;
}

void runtime_restore_order(const runtime_chainer *c)
{
    runtime_step *steps = c->binding->steps;
    int step_count = c->binding->step_count, count = 0;

    if (!c->usages) /* No step belongs to a chain. */
        return;

    const runtime_step *old = mem_copy(c->scratch, steps, (size_t)step_count * sizeof *steps);
    unit *units = MEM_NEW(c->scratch, unit, step_count);

    /* Two that have stood in either order do not depend on each other. */
    for (int i = 0; i < step_count; i += runtime_span(&old[i])) {
        unit own = unit_at(&old[i]);
        int at = count++;
        for (; at > 0 && own.highest < units[at - 1].lowest; at--)
            units[at] = units[at - 1];
        units[at] = own;
    }
    for (int i = 0; i < count; i++) {
        int span = runtime_span(units[i].steps);
        memcpy(steps, units[i].steps, (size_t)span * sizeof *steps);
        if (steps->member)
            steps->member->chain->steps = steps;
        steps += span;
    }
}
