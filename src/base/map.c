#include "base/map.h"

#include <string.h>

typedef struct map_entry {
    uint64_t hash;
    const void *key;
    size_t length;
    void *value;
} map_entry;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

uint64_t map_hash(const void *bytes, size_t length, uint64_t seed)
{
    const char *at = bytes;
    uint64_t hash = mix(seed, length), word;

    for (; length >= sizeof word; length -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash, word);
    }
    word = 0;
    if (length)
        memcpy(&word, at, length);
    return mix(mix(hash, word), 0);
}

/* The key's entry, or the free one where it belongs. */
static map_entry *find(const map *m, uint64_t hash, const void *key, size_t length)
{
    for (size_t i = hash;; i++) {
        map_entry *e = &m->entries[i & (m->capacity - 1)];
        if (!e->key)
            return e;
        if (e->hash == hash && e->length == length && (!length || !memcmp(e->key, key, length)))
            return e;
    }
}

void *map_get(const map *m, const void *key, size_t length)
{
    return m->count ? find(m, map_hash(key, length, 0), key, length)->value : NULL;
}

static void grow(map *m)
{
    map larger = {.arena = m->arena, .count = m->count};

    larger.capacity = m->capacity ? 2 * m->capacity : 16;
    larger.entries = MEM_NEW(m->arena, map_entry, larger.capacity);
    for (size_t i = 0; i < m->capacity; i++) {
        const map_entry *e = &m->entries[i];
        if (e->key)
            *find(&larger, e->hash, e->key, e->length) = *e;
    }
    *m = larger;
}

void **map_slot(map *m, const void *key, size_t length)
{
    if (3 * m->count >= 2 * m->capacity)
        grow(m);

    uint64_t hash = map_hash(key, length, 0);
    map_entry *e = find(m, hash, key, length);
    if (!e->key) {
        *e = (map_entry){hash, mem_copy(m->arena, key, length), length, NULL};
        m->count++;
    }
    return &e->value;
}
