/* spotweld bench */
#include "base/trace.h"
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_RUNS = 5, MOST_RUNS = 1 << 20 };

static int64_t time_run(const cli_job *job, const cli_tensors *inputs, sw_tensor *outputs)
{
    int64_t start = trace_now();

    cli_try_once(job, inputs, outputs);
    return trace_now() - start;
}

static int compare_times(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

/* In bytes; 0 if it is unknown. getrusage would count the peak of the process that started this. */
static double peak_memory(void)
{
    static const char label[] = "VmHWM:";
    FILE *file = fopen("/proc/self/status", "re");
    double kibibytes = 0;

    if (!file)
        return 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (!strncmp(line, label, strlen(label)))
            kibibytes = strtod(line + strlen(label), NULL);
    (void)fclose(file);
    return kibibytes * 1024;
}

static void print_time(const char *label, int64_t nanoseconds)
{
    cli_print(stdout, "%-12s %10.3f ms", label, (double)nanoseconds / 1e6);
}

static void print_tensors(const cli_job *job, const char *label, int count, const sw_tensor *all)
{
    for (int i = 0; i < count; i++)
        cli_print(stdout, "%-12s %s: %s", label, all[i].name, cli_type_text(job->arena, &all[i]));
}

void cli_bench(cli_job *job)
{
    int64_t start = trace_now();

    cli_load(job);

    int64_t loading = trace_now() - start;
    int output_count = sw_graph_output_count(job->graph);
    sw_tensor *outputs = MEM_NEW(job->arena, sw_tensor, output_count);
    cli_tensors inputs = cli_make_up_inputs(job);

    cli_progress("compiling");
    int64_t first = time_run(job, &inputs, outputs);
    double peak = peak_memory(); /* Before the list of times counts too. */

    cli_progress("measuring");
    VEC(int64_t) times = {0};
    int64_t end = trace_now() + (int64_t)(job->seconds * 1e9);
    do {
        int64_t time = time_run(job, &inputs, outputs);
        VEC_PUSH(job->arena, &times, time);
    } while (job->runs
                 ? times.count < job->runs
                 : times.count < FEWEST_RUNS || (times.count < MOST_RUNS && trace_now() < end));
    qsort(times.at, (size_t)times.count, sizeof *times.at, compare_times);

    cli_progress(NULL);
    print_tensors(job, "input", inputs.count, inputs.at);
    print_tensors(job, "output", output_count, outputs);
    print_time("load", loading);
    print_time("first run", first);
    print_time("fastest", times.at[0]);
    print_time("median", times.at[times.count / 2]);
    print_time("90% within", times.at[(int64_t)times.count * 9 / 10]);
    cli_print(stdout, "%-12s %10d", "runs", times.count);
    if (peak > 0)
        cli_print(stdout, "%-12s %10.1f MB", "peak memory", peak / 1e6);
}
