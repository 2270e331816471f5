/* A hash map from byte strings to pointers, in an arena. Entries are never removed. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include "base/arena.h"

/* Set the arena and leave the rest zero. */
typedef struct {
    mem_arena *arena;
    struct map_entry *entries;
    size_t count, capacity;
} map;

uint64_t map_hash(const void *bytes, size_t length, uint64_t seed);

/* NULL if the key is absent. Keys that are structs must have no padding. */
void *map_get(const map *m, const void *key, size_t length);

/* The place of the key's value, NULL inside if the key is new. The key is copied. The place is
 * valid until the next call of map_slot. */
void **map_slot(map *m, const void *key, size_t length);

#endif
