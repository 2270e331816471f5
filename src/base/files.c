#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A smaller file is copied, and may then change or go as it likes. */
enum { SMALLEST_MAPPED = 1 << 20 };

typedef struct mapping {
    struct mapping *next;
    const mem_arena *arena;
    const char *name;
    char *real_path, *data;
    struct stat status;
} mapping;

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static mapping *_Atomic mappings;

static void unmap(void *object)
{
    mapping *m = object;

    pthread_rwlock_wrlock(&lock);
    if (mappings == m)
        mappings = m->next;
    for (mapping *before = mappings; before; before = before->next)
        if (before->next == m)
            before->next = m->next;
    pthread_rwlock_unlock(&lock);
    if (m->data)
        munmap(m->data, (size_t)m->status.st_size);
    free(m->real_path);
}

void files_fail(const char *name)
{
    error_raise(errno == ENOMEM ? SW_OUT_OF_MEMORY : SW_IO_ERROR, "%s: %s", name, strerror(errno));
}

typedef struct {
    mem_arena *arena;
    const char *path, *name;
    int descriptor;
    files_contents contents;
} request;

static void map_whole(request *r, const struct stat *status)
{
    mapping *m = MEM_NEW(r->arena, mapping, 1);

    *m = (mapping){.arena = r->arena, .status = *status};
    m->name = mem_format(r->arena, "%s", r->name);
    mem_on_free(r->arena, unmap, m);
    m->real_path = realpath(r->path, NULL);
    if (!m->real_path && errno == ENOMEM)
        files_fail(r->name);

    void *data = mmap(NULL, r->contents.length, PROT_READ, MAP_PRIVATE, r->descriptor, 0);
    if (data == MAP_FAILED)
        files_fail(r->name);
    r->contents.data = m->data = data;
    pthread_rwlock_wrlock(&lock);
    m->next = mappings;
    mappings = m;
    pthread_rwlock_unlock(&lock);
}

static void copy_whole(request *r)
{
    char *data = mem_alloc(r->arena, r->contents.length, 1);
    size_t done = 0;

    while (done < r->contents.length) {
        ssize_t got = read(r->descriptor, data + done, r->contents.length - done);
        if (got < 0 && errno != EINTR)
            files_fail(r->name);
        if (got == 0)
            break;
        done += got > 0 ? (size_t)got : 0;
    }
    r->contents = (files_contents){data, done};
}

static void read_open_file(void *state)
{
    request *r = state;
    struct stat status;

    if (fstat(r->descriptor, &status) != 0)
        files_fail(r->name);
    if (!S_ISREG(status.st_mode))
        error_raise(SW_IO_ERROR, "%s: it is %s", r->name,
                    S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
    r->contents.length = (size_t)status.st_size;
    if (status.st_size < SMALLEST_MAPPED)
        copy_whole(r);
    else
        map_whole(r, &status);
}

files_contents files_read(mem_arena *arena, const char *path, const char *name)
{
    /* Opening a pipe would otherwise wait for its writer. */
    request r = {arena, path, name, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    sw_error error;

    if (r.descriptor < 0)
        files_fail(name);

    bool ok = error_catch(read_open_file, &r, &error);
    close(r.descriptor);
    if (!ok)
        error_raise(error.status, "%s", error.message);
    return r.contents;
}

void files_drop_pages(const void *data, size_t length)
{
    if (!mappings)
        return;

    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    pthread_rwlock_rdlock(&lock);
    for (const mapping *m = mappings; m; m = m->next) {
        size_t start = (uintptr_t)data - (uintptr_t)m->data, size = (size_t)m->status.st_size;
        if (start < size && length <= size - start)
            madvise(m->data + start / page * page, length + start % page, MADV_DONTNEED);
    }
    pthread_rwlock_unlock(&lock);
}

/* A file that was deleted, or replaced by another, leaves its mapping as it was. */
static bool has_changed(const mapping *m)
{
    const struct stat *then = &m->status;
    struct stat now;

    return m->real_path && stat(m->real_path, &now) == 0 && now.st_dev == then->st_dev &&
           now.st_ino == then->st_ino &&
           (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

const char *files_find_changed(const mem_arena *arena)
{
    const char *name = NULL;

    if (!mappings)
        return NULL;
    pthread_rwlock_rdlock(&lock);
    for (const mapping *m = mappings; m && !name; m = m->next)
        if (m->arena == arena && has_changed(m))
            name = m->name;
    pthread_rwlock_unlock(&lock);
    return name;
}
