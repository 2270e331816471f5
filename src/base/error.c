#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct trap {
    jmp_buf landing;
    sw_error *error;
    struct trap *outer;
} trap;

static _Thread_local trap *innermost;

bool error_catch(void (*body)(void *context), void *context, sw_error *error)
{
    trap here = {.error = error, .outer = innermost};

    error->status = SW_OK;
    error->message[0] = '\0';
    innermost = &here;
    if (setjmp(here.landing) == 0)
        body(context);
    innermost = here.outer;
    return error->status == SW_OK;
}

void error_raise(sw_status status, const char *format, ...)
{
    sw_error raised = {.status = status}; /* The arguments may point into the trap's own error. */
    va_list args;

    va_start(args, format);
    vsnprintf(raised.message, sizeof raised.message, format, args);
    va_end(args);
    *innermost->error = raised;
    longjmp(innermost->landing, 1);
}

bool error_set(sw_error *error, sw_status status, const char *format, ...)
{
    va_list args;

    error->status = status;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    return false;
}

void error_append(sw_error *error, const char *format, ...)
{
    size_t used = strlen(error->message);
    va_list args;

    va_start(args, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, args);
    va_end(args);
}
