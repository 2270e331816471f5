/* Ctrl-C in a loop. Python acts on a signal only once its main thread is back from a call, which an
 * endless loop never lets it be. So during such a call a handler stands before Python's, and the
 * loops that the thread waits for end. */
#ifndef RUNTIME_INTERRUPT_H
#define RUNTIME_INTERRUPT_H

#include "base/error.h"

#include <stdint.h>

/* For the Python package, around each call that may run a loop. is_heeded says that Ctrl-C will
 * raise on this thread, which one thread at most may say. is_handed_on says that other threads do
 * the work. Calls do not nest: leaving the inner one ends both. */
SW_API void sw_internal_enter_call(bool is_heeded, bool is_handed_on);
SW_API bool sw_internal_leave_call(void); /* Whether it was heeded, and Ctrl-C has come. */

/* The heeded call that a run serves if it starts on this thread now; or 0, also if that is unsure.
 */
uint64_t runtime_find_call(void);

/* Raises SW_CANCELLED if it is time for the loops of that call to end. */
void runtime_raise_if_interrupted(uint64_t call);

#endif
