#include "runtime/cancel.h"

static _Thread_local const runtime_watch *current;

const runtime_watch *runtime_set_watch(const runtime_watch *watch)
{
    const runtime_watch *previous = current;

    current = watch;
    return previous;
}

const runtime_watch *runtime_get_watch(void)
{
    return current;
}

bool runtime_may_go_on(sw_error *error)
{
    return !runtime_is_cancelled(current) ||
           error_set(error, SW_CANCELLED, "the run was cancelled");
}

void runtime_raise_if_cancelled(void)
{
    sw_error error;

    if (!runtime_may_go_on(&error))
        error_raise(error.status, "%s", error.message);
}
