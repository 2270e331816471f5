/* spotweld run */
#include "base/utf8.h"
#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_STEM = 200 };

static _Noreturn void fail(const char *path)
{
    error_raise(SW_IO_ERROR, "%s: %s", path, strerror(errno));
}

static void make_folders(mem_arena *arena, const char *folder)
{
    char *path = mem_format(arena, "%s/", folder);
    struct stat status;

    for (char *slash = path + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST && stat(path, &status) != 0)
            fail(path);
    }
    if (access(path, W_OK | X_OK) != 0)
        fail(folder);
}

/* A name is the model's word, so it must not act as a path. No two outputs get one file. */
static const char *file_name(mem_arena *arena, const char *name, int number)
{
    mem_text text = {arena};

    mem_text_add(&text, "", 0);
    while (*name && text.length < LONGEST_STEM) {
        size_t length = strchr("/%", *name) ? 0 : utf8_printable(name);
        if (length)
            mem_text_add(&text, name, length);
        else
            mem_text_format(&text, "%%%02X", (unsigned char)*name);
        name += length ? length : 1;
    }
    if (*name)
        mem_text_format(&text, "%%~%d", number);
    mem_text_format(&text, ".npy");
    return text.data;
}

/* Renaming leaves no half-written file, and follows no link that has the output's name. */
static void write_output(const cli_job *job, const sw_tensor *tensor, const char *path)
{
    const char *draft = mem_format(job->arena, "%s.%d.part", path, (int)getpid());
    FILE *file = fopen(draft, "wbx");

    if (!file)
        fail(path);

    bool ok = cli_write_npy(job->arena, file, tensor);
    if (fclose(file) != 0 || !ok || rename(draft, path) != 0) {
        int cause = errno;
        unlink(draft);
        errno = cause;
        fail(path);
    }
}

static void release(void *tensor)
{
    sw_tensor_release(tensor);
}

void cli_run(cli_job *job)
{
    if (!job->output || !*job->output)
        cli_misuse(job, "run needs --output DIR");
    cli_load(job);

    int count = sw_graph_output_count(job->graph);
    sw_tensor *outputs = MEM_NEW(job->arena, sw_tensor, count);
    cli_tensors inputs = cli_read_inputs(job);
    for (int i = 0; i < count; i++)
        mem_on_free(job->arena, release, &outputs[i]);
    make_folders(job->arena, job->output);
    cli_progress("running");
    cli_run_once(job, &inputs, outputs);

    const char *slash = job->output[strlen(job->output) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        const char *path = mem_format(job->arena, "%s%s%s", job->output, slash,
                                      file_name(job->arena, outputs[i].name, i));
        cli_progress("writing");
        write_output(job, &outputs[i], path);
        cli_progress(NULL);
        cli_print(stdout, "%s: %s", path, cli_type_text(job->arena, &outputs[i]));
    }
}
