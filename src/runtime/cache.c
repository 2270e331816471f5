#include "runtime/cache.h"

#include <stdlib.h>
#include <string.h>

void *runtime_entry_new(size_t size)
{
    runtime_entry *entry = calloc(1, size);

    if (entry)
        atomic_init(&entry->references, 1);
    return entry;
}

void runtime_entry_hold(runtime_entry *entry)
{
    entry->references++;
}

void runtime_entry_drop(runtime_entry *entry)
{
    if (entry && --entry->references == 0) {
        mem_arena_free(&entry->arena);
        free(entry);
    }
}

static void put_first(runtime_cache *cache, int vacant, runtime_cached cached)
{
    memmove(cache->at + 1, cache->at, (size_t)vacant * sizeof *cache->at);
    cache->at[0] = cached;
    runtime_entry_hold(cached.entry);
}

void runtime_cache_add(runtime_cache *cache, runtime_entry *entry, uint64_t hash)
{
    if (cache->count == cache->capacity)
        runtime_entry_drop(cache->at[--cache->count].entry);
    put_first(cache, cache->count++, (runtime_cached){hash, entry});
}

void *runtime_cache_use(runtime_cache *cache, int i)
{
    put_first(cache, i, cache->at[i]);
    return cache->at[0].entry;
}

void runtime_cache_clear(runtime_cache *cache)
{
    while (cache->count)
        runtime_entry_drop(cache->at[--cache->count].entry);
}
