#include "failing.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PLACES = 4093, FIRST_FEW = 12 };

static _Atomic int64_t left, held, mapped;
static int every, requests[PLACES];

void failing_start(int64_t nth, int stride)
{
    memset(requests, 0, sizeof requests);
    every = stride;
    left = nth;
}

bool failing_stop(void)
{
    return atomic_exchange(&left, 0) <= 0;
}

int64_t failing_mapped(void)
{
    return mapped * sysconf(_SC_PAGESIZE);
}

int64_t failing_held(void)
{
    return held + failing_mapped();
}

static bool fails(const void *place)
{
    if (left <= 0)
        return false;
    if (every > 1) {
        int number = requests[(uintptr_t)place % PLACES]++;
        if (number >= FIRST_FEW && number % every)
            return false;
    }
    if (--left != 0)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    held += block != NULL;
    return block;
}

static int64_t pages(size_t bytes)
{
    return ((int64_t)bytes - 1) / sysconf(_SC_PAGESIZE) + 1;
}

#define FAILS fails(__builtin_return_address(0))
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t bytes)
{
    return FAILS ? NULL : counted(__real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return FAILS ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    return FAILS ? NULL : counted(__real_aligned_alloc(alignment, bytes));
}

WRAP(void *, realloc, void *old, size_t bytes)
{
    void *block = FAILS ? NULL : __real_realloc(old, bytes);

    return old ? block : counted(block);
}

WRAP(char *, strdup, const char *text)
{
    return FAILS ? NULL : counted(__real_strdup(text));
}

WRAP(char *, realpath, const char *path, char *room)
{
    char *real = FAILS ? NULL : __real_realpath(path, room);

    return room ? real : counted(real);
}

WRAP(void, free, void *block)
{
    held -= block != NULL;
    __real_free(block);
}

WRAP(void *, mmap, void *hint, size_t bytes, int access, int flags, int file, off_t offset)
{
    void *start = FAILS ? MAP_FAILED : __real_mmap(hint, bytes, access, flags, file, offset);

    mapped += start == MAP_FAILED ? 0 : pages(bytes);
    return start;
}

WRAP(int, munmap, void *start, size_t bytes)
{
    mapped -= pages(bytes);
    return __real_munmap(start, bytes);
}

WRAP(int, mprotect, void *start, size_t bytes, int access)
{
    return FAILS ? -1 : __real_mprotect(start, bytes, access);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*body)(void *), void *state)
{
    return FAILS ? EAGAIN : __real_pthread_create(thread, attributes, body, state);
}
