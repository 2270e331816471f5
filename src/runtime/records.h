/* Where dumps and traces go. */
#ifndef RUNTIME_RECORDS_H
#define RUNTIME_RECORDS_H

#include "base/arena.h"
#include "base/trace.h"

/* Makes a folder that did not exist, for one graph's dumps, under `parent`, which is made too if
 * need be. name may be any text. Returns the path, or raises SW_IO_ERROR. */
const char *runtime_dump_folder(mem_arena *arena, const char *parent, const char *name);

/* The process's trace at that path. It stays open, so that a later session adds to it instead of
 * starting it again. NULL on failure. */
trace *runtime_shared_trace(const char *path, sw_error *error);

#endif
