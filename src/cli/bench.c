/* spotweld bench */
#include "api/tensors.h"
#include "base/trace.h"
#include "cli/cli.h"

#include <stdlib.h>
#include <sys/resource.h>

enum { FEWEST_RUNS = 5, MOST_RUNS = 1 << 20 };

/* Floats are spread from -1 to 1. Integers and bools are 1, which serves as a token and as a mask.
 */
static void fill(mem_arena *arena, sw_tensor *tensor)
{
    ir_tensor header = api_read_description(tensor, tensor->name);
    uint32_t state = 1;

    tensor->data = mem_alloc(arena, api_tensor_bytes(&header), 1);
    for (int64_t i = 0, count = ir_tensor_count(&header); i < count; i++) {
        state = state * 1664525 + 1013904223;
        ir_store_float(header.dtype, tensor->data, i,
                       ir_is_float(header.dtype) ? state * 0x1p-31 - 1 : 1);
    }
}

static void complete(cli_job *job, sw_tensor *tensor)
{
    bool is_known = tensor->rank >= 0;

    for (int d = 1; d < tensor->rank; d++)
        is_known &= tensor->shape[d] >= 0;
    if (!is_known)
        error_raise(SW_INVALID_ARGUMENT,
                    "the input '%.200s' is %s: give its shape, as in --shape %.200s=1x128",
                    tensor->name, cli_type_text(job->arena, tensor), tensor->name);
    if (tensor->rank && tensor->shape[0] < 0)
        tensor->shape[0] = 1;
    fill(job->arena, tensor);
}

static int64_t time_run(const cli_job *job, const cli_tensors *inputs, sw_tensor *outputs)
{
    int64_t start = trace_now();

    cli_run_once(job, inputs, outputs);
    for (int i = 0; i < sw_graph_output_count(job->graph); i++)
        sw_tensor_release(&outputs[i]);
    return trace_now() - start;
}

static int compare_times(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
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
    cli_tensors inputs = cli_read_inputs(job);
    cli_describe_inputs(job, &inputs);
    for (int i = 0; i < inputs.count; i++)
        if (!inputs.at[i].data)
            complete(job, &inputs.at[i]);

    cli_progress("compiling");
    int64_t first = time_run(job, &inputs, outputs);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage); /* Before the list of times counts too. */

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
    cli_print(stdout, "%-12s %10.1f MB", "peak memory", (double)usage.ru_maxrss * 1024 / 1e6);
}
