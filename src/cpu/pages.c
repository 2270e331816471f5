#include "cpu/pages.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    char *start;
    size_t length;
} mapping;

static char *map_writable(size_t length)
{
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return start == MAP_FAILED ? NULL : start;
}

static void unmap(void *object)
{
    const mapping *m = object;

    munmap(m->start, m->length);
}

/* 0, or the error's number. Then nothing stays mapped. */
static int map_code(mapping *m, const void *bytes, size_t length)
{
    *m = (mapping){map_writable(length), length};
    if (!m->start)
        return ENOMEM;
    memcpy(m->start, bytes, length);
    if (mprotect(m->start, length, PROT_READ | PROT_EXEC) == 0)
        return 0;

    int failure = errno;
    unmap(m);
    return failure;
}

const char *cpu_map_code(mem_arena *lasting, const void *bytes, size_t length)
{
    mapping *m = MEM_NEW(lasting, mapping, 1);
    int failure = map_code(m, bytes, length);

    if (failure == ENOMEM)
        error_raise(SW_OUT_OF_MEMORY, "out of memory for %zu bytes of machine code", length);
    if (failure)
        return NULL;
    mem_on_free(lasting, unmap, m);
    __builtin___clear_cache(m->start, m->start + length);
    return m->start;
}

bool cpu_forbids_code(void)
{
    mapping m;
    int failure = map_code(&m, "", 1);

    if (!failure)
        unmap(&m);
    return failure && failure != ENOMEM;
}
