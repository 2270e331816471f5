/* Failures. Code that builds or compiles raises, and the entry point that owns its arenas catches.
 * Since arenas own everything in between, nothing needs unwinding. Never raise while holding a
 * lock or an unowned allocation that was taken inside the innermost error_catch. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "spotweld.h"

#include <stdbool.h>

#define BASE_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#define BASE_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* An op failed on its values, and TensorFlow's kernel gives that no kind. Outside TensorFlow it is
 * SW_INVALID_ARGUMENT. */
#define ERROR_UNCLASSIFIED ((sw_status)-1)

/* Runs body on this thread. Returns true, with error->status SW_OK, unless it raised. Nests. */
bool error_catch(void (*body)(void *context), void *context, sw_error *error);

/* Leaves the innermost error_catch of this thread, which must exist. */
_Noreturn void error_raise(sw_status status, const char *format, ...) BASE_PRINTF(2);

/* For code that returns its failures. Always returns false. */
bool error_set(sw_error *error, sw_status status, const char *format, ...) BASE_PRINTF(3);
void error_append(sw_error *error, const char *format, ...) BASE_PRINTF(2);

/* An invariant of ours. A broken one is reported as SW_INTERNAL; it never aborts. */
#define ERROR_ASSERT(condition)                                                                    \
    ((condition) ? (void)0                                                                         \
                 : error_raise(SW_INTERNAL, "internal error in %s: %s", __func__, #condition))

#endif
