/* Bounded caches of objects that live in arenas of their own. An object that falls out of its cache
 * lasts until its last user drops it. */
#ifndef RUNTIME_CACHE_H
#define RUNTIME_CACHE_H

#include "base/arena.h"

#include <stdatomic.h>

/* The first member of a cached object. */
typedef struct {
    mem_arena arena;
    atomic_int references;
} runtime_entry;

/* A zeroed object of that size, with one reference. NULL for lack of memory. */
void *runtime_entry_new(size_t size);
void runtime_entry_hold(runtime_entry *entry);
void runtime_entry_drop(runtime_entry *entry); /* Accepts NULL. */

typedef struct {
    uint64_t hash; /* For its user, who searches. */
    runtime_entry *entry;
} runtime_cached;

/* The most recently used comes first. Its user supplies `at`, and the lock. */
typedef struct {
    runtime_cached *at;
    int count, capacity;
} runtime_cache;

/* Takes a reference of its own. */
void runtime_cache_add(runtime_cache *cache, runtime_entry *entry, uint64_t hash);

/* Moves entry i to the front, and returns a new reference to it. */
void *runtime_cache_use(runtime_cache *cache, int i);
void runtime_cache_clear(runtime_cache *cache);

#endif
