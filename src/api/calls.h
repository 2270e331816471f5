/* What every public function goes through. */
#ifndef API_CALLS_H
#define API_CALLS_H

#include "base/arena.h"

/* Runs body, which may raise, with an arena that lasts for the call. A fork waits until all such
 * calls have ended, so that the child finds no lock taken. error may be NULL. Nests. */
sw_status api_call(void (*body)(mem_arena *temporary, void *state), void *state, sw_error *error);

/* The process's one lock for sessions' tables. It is only held briefly, and never over a fork. */
void api_lock(void);
void api_unlock(void);

/* Raises SW_INVALID_ARGUMENT if the pointer is NULL. */
void api_need(const void *pointer, const char *what);

/* Raises the error unless ok. */
void api_check(bool ok, const sw_error *error);

/* Splits "name=value", or raises. */
const char *api_option_name(mem_arena *arena, const char *option, const char **value);

#endif
