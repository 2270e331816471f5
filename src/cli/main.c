#include "cli/cli.h"

#include <errno.h>
#include <string.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_MISUSED };

typedef struct {
    cli_job job;
    int count;
    char **arguments;
} program;

static void carry_out(void *state)
{
    program *p = state;
    const cli_command *command = cli_read_arguments(&p->job, p->count, p->arguments);

    if (command) {
        cli_start_session(&p->job);
        command->carry_out(&p->job);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        error_raise(SW_IO_ERROR, "standard output: %s", strerror(errno));
}

int main(int count, char **arguments)
{
    mem_arena arena = {0};
    program p = {{&arena}, count, arguments};
    sw_error error, warning;
    bool ok = error_catch(carry_out, &p, &error);

    cli_progress(NULL);
    while (sw_take_warning(&warning))
        cli_print(stderr, "spotweld: warning: %s", warning.message);
    if (!ok)
        cli_print(stderr, "spotweld: %s", error.message);
    if (p.job.was_misused)
        cli_print(stderr, "Try 'spotweld --help'.");
    sw_session_free(p.job.session);
    sw_graph_free(p.job.graph);
    mem_arena_free(&arena);
    return ok ? EXIT_DONE : p.job.was_misused ? EXIT_MISUSED : EXIT_FAILED;
}
