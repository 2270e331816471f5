#include "runtime/records.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LONGEST_NAME = 80 };

/* False if the path exists already. */
static bool make_folder(const char *path)
{
    if (mkdir(path, 0777) == 0)
        return true;
    if (errno != EEXIST)
        error_raise(SW_IO_ERROR, "dump_dir: cannot make the folder %s: %s", path, strerror(errno));
    return false;
}

static void make_folders(mem_arena *arena, const char *path)
{
    for (size_t i = 1; path[i - 1]; i++)
        if (path[i] == '/' || !path[i])
            make_folder(mem_string(arena, path, i));
}

static const char *file_name(mem_arena *arena, const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-";
    char *name = mem_string(arena, text, strnlen(text, LONGEST_NAME));

    for (char *c = name; *c; c++)
        if (!strchr(plain, *c))
            *c = '_';
    return name;
}

const char *runtime_dump_folder(mem_arena *arena, const char *parent, const char *name)
{
    static atomic_uint folders;
    const char *path;

    make_folders(arena, parent);
    name = file_name(arena, name);
    do
        path = mem_format(arena, "%s/%04u-%s", parent, ++folders, name);
    while (!make_folder(path));
    return path;
}

typedef struct open_trace {
    struct open_trace *next;
    trace *trace;
    char path[];
} open_trace;

static open_trace *find_or_open(const char *path, sw_error *error)
{
    static open_trace *all;
    size_t path_bytes = strlen(path) + 1;

    for (open_trace *t = all; t; t = t->next)
        if (!strcmp(t->path, path))
            return t;

    open_trace *t = malloc(sizeof *t + path_bytes);
    if (!t) {
        error_set(error, SW_OUT_OF_MEMORY, "out of memory");
        return NULL;
    }
    t->trace = trace_open(path, error);
    if (!t->trace) {
        free(t);
        return NULL;
    }
    memcpy(t->path, path, path_bytes);
    t->next = all;
    return all = t;
}

trace *runtime_shared_trace(const char *path, sw_error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    const open_trace *t = find_or_open(path, error);
    pthread_mutex_unlock(&lock);
    return t ? t->trace : NULL;
}
