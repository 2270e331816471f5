/* The contents of files, read-only. Large ones are mapped, so their pages are shared between
 * processes, and the system may take them back. Any thread may call. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include "base/arena.h"

typedef struct {
    const char *data; /* Aligned to 16 bytes. */
    size_t length;
} files_contents;

/* They last as long as the arena. Raises SW_IO_ERROR, as "name: cause". */
files_contents files_read(mem_arena *arena, const char *path, const char *name);

/* Raises what errno says, as "name: cause". */
_Noreturn void files_fail(const char *name);

/* Gives the pages of these bytes back to the system, if they are part of a mapped file. They stay
 * readable. */
void files_drop_pages(const void *data, size_t length);

/* The name of a file that is mapped for that arena and has been written to since, or NULL. */
const char *files_find_changed(const mem_arena *arena);

#endif
