/* Stands in for libFuzzer with any compiler: reads each file that is named, and says what became of
 * it. The status is 1 if one is refused. */
#include "base/files.h"
#include "harness.h"

#include <stdio.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity)
{
    return size;
}

static bool has_refused;

static void replay(void *path)
{
    mem_arena arena = {0};
    files_contents file = files_read(&arena, path, path);
    sw_error error;
    bool is_accepted = fuzz_try((wire_bytes){file.data, file.length}, &error);

    printf("%s: %s\n", (const char *)path, is_accepted ? "accepted" : error.message);
    has_refused |= !is_accepted;
    mem_arena_free(&arena);
}

int main(int count, char **arguments)
{
    sw_error error;

    for (int i = 1; i < count; i++)
        if (!error_catch(replay, arguments[i], &error))
            fuzz_report("%s", error.message);
    return has_refused;
}
