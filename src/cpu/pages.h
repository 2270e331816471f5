/* Executable memory. */
#ifndef CPU_PAGES_H
#define CPU_PAGES_H

#include "base/arena.h"

/* A copy of the bytes, on fresh pages that can be run but not written, until the arena is freed. */
const char *cpu_map_code(mem_arena *lasting, const void *bytes, size_t length);

#endif
