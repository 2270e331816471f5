/* Makes one of the engine's requests to the system fail, and counts what it holds. The linker puts
 * these wrappers in its way: see cmake/failing.cmake. */
#ifndef TESTS_FAILING_H
#define TESTS_FAILING_H

#include "spotweld.h"

#include <stdbool.h>

/* The nth request from now on fails, counted from 1. Of those that one place in the code makes,
 * the first few count, and then one in `stride`. With a stride over 1, one thread makes them all.
 */
SW_API void failing_start(int64_t nth, int stride);

/* Returns whether it has failed. */
SW_API bool failing_stop(void);

SW_API int64_t failing_mapped(void); /* Bytes. */
SW_API int64_t failing_held(void);   /* Those, and one for each block of the heap. */

#endif
