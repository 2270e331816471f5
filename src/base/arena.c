#include "base/arena.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Checked builds give each allocation its own block, so that sanitizers see overruns. */
#ifdef SPOTWELD_CHECKED
enum { SHARE_BLOCKS = 0 };
#else
enum { SHARE_BLOCKS = 1 };
#endif
enum { ALIGNMENT = 16, FIRST_BLOCK = 4096, LARGEST_BLOCK = 256 * 1024 };

/* Freed blocks stay resident if anything lies above them in the heap, as what a compilation keeps
 * does. */
enum { MOST_LEFT_IN_HEAP = 64 << 20 };

typedef struct mem_block {
    _Alignas(ALIGNMENT) struct mem_block *previous;
} mem_block;

typedef struct mem_cleanup {
    void (*release)(void *object);
    void *object;
    struct mem_cleanup *previous;
} mem_cleanup;

static _Thread_local size_t requests_until_failure;

size_t mem_fail_at(size_t nth)
{
    size_t left = requests_until_failure;

    requests_until_failure = nth;
    return left;
}

static char *new_block(mem_arena *arena, size_t bytes)
{
    if (requests_until_failure && --requests_until_failure == 0)
        return NULL;

    mem_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        return NULL;
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->bytes += bytes;
    return (char *)(block + 1);
}

static void *try_alloc(mem_arena *arena, size_t bytes)
{
    size_t block = arena->bytes < FIRST_BLOCK ? FIRST_BLOCK : arena->bytes;

    block = block < LARGEST_BLOCK ? block : LARGEST_BLOCK;
    if (bytes > block / 4 || !SHARE_BLOCKS)
        return new_block(arena, bytes);

    bytes = (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (!arena->next || (size_t)(arena->end - arena->next) < bytes) {
        char *fresh = new_block(arena, block);
        if (!fresh)
            return NULL;
        arena->next = fresh;
        arena->end = fresh + block;
    }
    arena->next += bytes;
    return arena->next - bytes;
}

void *mem_alloc(mem_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2;
    void *memory = fits ? try_alloc(arena, bytes) : NULL;

    if (!memory)
        error_raise(SW_OUT_OF_MEMORY, "out of memory for %zu items of %zu bytes", count, size);
    return memory;
}

static void unmap(void *start)
{
    munmap(start, *(const size_t *)start);
}

void *mem_sparse(mem_arena *arena, size_t bytes)
{
    size_t length = ALIGNMENT + bytes;
    size_t *start = mmap(NULL, length, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (start == MAP_FAILED)
        error_raise(SW_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
    *start = length;
    mem_on_free(arena, unmap, start);
    return (char *)start + ALIGNMENT;
}

void *mem_copy(mem_arena *arena, const void *data, size_t bytes)
{
    void *copy = mem_alloc(arena, bytes, 1);

    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *mem_string(mem_arena *arena, const char *text, size_t length)
{
    char *copy = mem_alloc(arena, length + 1, 1);

    return length ? memcpy(copy, text, length) : copy;
}

void mem_on_free(mem_arena *arena, void (*release)(void *object), void *object)
{
    mem_cleanup *cleanup = try_alloc(arena, sizeof *cleanup);

    if (!cleanup) {
        release(object);
        error_raise(SW_OUT_OF_MEMORY, "out of memory");
    }
    *cleanup = (mem_cleanup){release, object, arena->cleanups};
    arena->cleanups = cleanup;
}

void mem_arena_free(mem_arena *arena)
{
    mem_arena owned = *arena; /* The arena may live inside one of its own blocks. */

    *arena = (mem_arena){0};
    for (mem_cleanup *c = owned.cleanups; c; c = c->previous)
        c->release(c->object);
    while (owned.blocks) {
        mem_block *previous = owned.blocks->previous;
        free(owned.blocks);
        owned.blocks = previous;
    }
    if (owned.bytes > MOST_LEFT_IN_HEAP)
        mem_trim_heap();
}

static void free_inner(void *arena)
{
    mem_arena_free(arena);
}

mem_arena *mem_arena_within(mem_arena *outer)
{
    mem_arena *inner = MEM_NEW(outer, mem_arena, 1);

    mem_on_free(outer, free_inner, inner);
    return inner;
}

void *mem_grow(mem_arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    if (count > INT32_MAX / 2)
        error_raise(SW_OUT_OF_MEMORY, "out of memory: a list has over %d items", count);

    int larger = count ? 2 * count : 4;
    void *moved = mem_alloc(arena, (size_t)larger, size);
    *capacity = larger;
    return count ? memcpy(moved, items, (size_t)count * size) : moved;
}

/* Makes the text longer, and returns where the new part starts. */
static char *extend(mem_text *text, size_t length)
{
    if (text->length + length >= text->capacity) {
        size_t capacity = 2 * text->capacity + length + 1;
        char *moved = mem_alloc(text->arena, capacity, 1);
        text->data = text->length ? memcpy(moved, text->data, text->length) : moved;
        text->capacity = capacity;
    }
    text->length += length;
    text->data[text->length] = '\0';
    return text->data + text->length - length;
}

void mem_text_add(mem_text *text, const void *bytes, size_t length)
{
    char *end = extend(text, length);

    if (length)
        memcpy(end, bytes, length);
}

static void add_formatted(mem_text *text, const char *format, va_list args)
{
    va_list again;

    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    ERROR_ASSERT(length >= 0);
    vsnprintf(extend(text, (size_t)length), (size_t)length + 1, format, args);
}

void mem_text_format(mem_text *text, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_formatted(text, format, args);
    va_end(args);
}

char *mem_format(mem_arena *arena, const char *format, ...)
{
    mem_text text = {.arena = arena};
    va_list args;

    va_start(args, format);
    add_formatted(&text, format, args);
    va_end(args);
    return text.data;
}

void mem_trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
