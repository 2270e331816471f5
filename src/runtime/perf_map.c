#include "runtime/perf_map.h"

#include "base/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Kernels that share their code share a line. */
static mem_text list_kernels(mem_arena *scratch, const kernel_program *program)
{
    mem_text lines = {.arena = scratch};
    map firsts = {.arena = scratch};
    int *sharers = MEM_NEW(scratch, int, program->nest_count);

    for (int i = 0; i < program->nest_count; i++) {
        const kernel_code *code = &program->nests[i].code;
        int **first = (int **)map_slot(&firsts, (const void *)&code->run, sizeof code->run);
        *first = *first ? *first : &sharers[i];
        **first += code->bytes > 0;
    }
    for (int i = 0; i < program->nest_count; i++) {
        const kernel_nest *nest = &program->nests[i];
        if (!sharers[i])
            continue;
        mem_text_format(&lines, "%" PRIxPTR " %zx spotweld %s", (uintptr_t)nest->code.run,
                        nest->code.bytes, utf8_escape(scratch, nest->name));
        if (sharers[i] > 1)
            mem_text_format(&lines, " (and %d like it)", sharers[i] - 1);
        mem_text_add(&lines, "\n", 1);
    }
    return lines;
}

void runtime_write_perf_map(mem_arena *scratch, const runtime_graph *graph,
                            const kernel_program *program)
{
    mem_text lines = list_kernels(scratch, program);
    const char *path = mem_format(scratch, "/tmp/perf-%d.map", (int)getpid());

    if (!lines.length)
        return;

    /* Anyone may have put a link there. One write keeps the lines of threads apart. */
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if ((file < 0 || write(file, lines.data, lines.length) < 0) && graph->warn)
        graph->warn("perf_map: cannot write %s: %s", path, strerror(errno));
    if (file >= 0)
        close(file);
}
