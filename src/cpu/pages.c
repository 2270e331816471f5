#include "cpu/pages.h"
#include "cpu/compile.h"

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

const char *cpu_map_code(mem_arena *lasting, const void *bytes, size_t length)
{
    mapping *m = MEM_NEW(lasting, mapping, 1);

    *m = (mapping){map_writable(length), length};
    if (!m->start)
        error_raise(SW_OUT_OF_MEMORY, "out of memory for %zu bytes of machine code", length);
    mem_on_free(lasting, unmap, m);
    memcpy(m->start, bytes, length);
    if (mprotect(m->start, length, PROT_READ | PROT_EXEC) != 0)
        error_raise(SW_UNSUPPORTED, "the system refuses to make machine code executable");
    __builtin___clear_cache(m->start, m->start + length);
    return m->start;
}

bool cpu_can_map_code(void)
{
    mapping m = {map_writable(1), 1};

    if (!m.start)
        return false;
    bool allowed = mprotect(m.start, m.length, PROT_READ | PROT_EXEC) == 0;
    unmap(&m);
    return allowed;
}
