/* Executable memory. */
#ifndef CPU_PAGES_H
#define CPU_PAGES_H

#include "base/arena.h"

/* A copy of the bytes, on fresh pages that can be run but not written, until the arena is freed.
 * NULL if the system forbids that, as it may begin to at any time. */
const char *cpu_map_code(mem_arena *lasting, const void *bytes, size_t length);

/* Whether it does now. This does not raise. */
bool cpu_forbids_code(void);

#endif
