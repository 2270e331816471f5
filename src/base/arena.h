/* Arenas own; everything else borrows. An arena serves one thread at a time. Allocation raises
 * SW_OUT_OF_MEMORY (see error.h), so it never returns NULL. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* All zeros is an empty arena. Whatever borrows an arena holds its address, so it must not move. */
typedef struct {
    struct mem_block *blocks;
    struct mem_cleanup *cleanups;
    char *next, *end;
    size_t bytes; /* Taken from the system. */
} mem_arena;

/* Zeroed and aligned to 16 bytes. */
void *mem_alloc(mem_arena *arena, size_t count, size_t size);
#define MEM_NEW(arena, type, count) ((type *)mem_alloc(arena, (size_t)(count), sizeof(type)))

/* Zeros that take memory only where they are written. */
void *mem_sparse(mem_arena *arena, size_t bytes);

void *mem_copy(mem_arena *arena, const void *data, size_t bytes);
char *mem_string(mem_arena *arena, const char *text, size_t length); /* Adds the final NUL. */
char *mem_format(mem_arena *arena, const char *format, ...) BASE_PRINTF(2);

/* Calls release(object) when the arena is freed, last first; or at once, if this call raises. */
void mem_on_free(mem_arena *arena, void (*release)(void *object), void *object);

/* An arena that may be freed early, and is at the latest with the outer one. */
mem_arena *mem_arena_within(mem_arena *outer);

/* Leaves the arena empty and usable. */
void mem_arena_free(mem_arena *arena);

/* For tests: the nth next request of this thread to the system fails. 0 switches that off.
 * Returns what was left of the previous count. */
size_t mem_fail_at(size_t nth);

/* A growing array in an arena. All zeros is empty. Pushing may move the items. */
#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *at;                                                                                  \
        int count, capacity;                                                                       \
    }
#define VEC_PUSH(arena, vec, ...)                                                                  \
    ((vec)->at = mem_grow(arena, (vec)->at, (vec)->count, &(vec)->capacity, sizeof *(vec)->at),    \
     (vec)->at[(vec)->count] = (__VA_ARGS__), (void)(vec)->count++)
void *mem_grow(mem_arena *arena, void *items, int count, int *capacity, size_t size);

/* Growing bytes or text, always followed by a NUL once anything was added. */
typedef struct {
    mem_arena *arena;
    char *data;
    size_t length, capacity;
} mem_text;

void mem_text_add(mem_text *text, const void *bytes, size_t length);
void mem_text_format(mem_text *text, const char *format, ...) BASE_PRINTF(2);

/* Gives the pages that the whole process's heap has free back to the system. It is slow. */
void mem_trim_heap(void);

#endif
