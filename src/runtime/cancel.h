/* Ending a run early. It looks between tasks or kernels, and at each step of a loop.
 */
#ifndef RUNTIME_CANCEL_H
#define RUNTIME_CANCEL_H

#include "base/error.h"

#include <stdatomic.h>

/* A run is cancelled once the counter no longer has that value. */
typedef struct {
    const atomic_uint *counter;
    unsigned value;
} runtime_watch;

/* For this thread's runs from now on; NULL for none. Returns the previous one. */
const runtime_watch *runtime_set_watch(const runtime_watch *watch);
const runtime_watch *runtime_get_watch(void);

static inline bool runtime_is_cancelled(const runtime_watch *watch)
{
    return watch && *watch->counter != watch->value;
}

/* These look at this thread's, and fail with SW_CANCELLED. */
bool runtime_may_go_on(sw_error *error);
void runtime_raise_if_cancelled(void);

#endif
