/* spotweld explain */
#include "cli/cli.h"
#include "report/report.h"

#include <errno.h>
#include <string.h>

typedef struct {
    const cli_job *job;
    cli_tensors inputs;
    sw_tensor *outputs;
} trial;

static void run_trial(void *state)
{
    const trial *t = state;

    cli_try_once(t->job, &t->inputs, t->outputs);
}

static void write_page(const cli_job *job, const report *r)
{
    mem_text page = {job->arena};

    report_html(&page, r);

    FILE *file = fopen(job->html, "w");
    bool is_whole = file && fwrite(page.data, 1, page.length, file) == page.length;
    if (!file || fclose(file) != 0 || !is_whole)
        error_raise(SW_IO_ERROR, "%s: %s", job->html, strerror(errno));
}

void cli_explain(cli_job *job)
{
    cli_load(job);

    trial t = {job, cli_make_up_inputs(job)};
    report *r = report_new(job->arena, job->model);
    mem_text text = {job->arena};

    t.outputs = MEM_NEW(job->arena, sw_tensor, sw_graph_output_count(job->graph));
    for (const sw_tensor *input = t.inputs.at; input < t.inputs.at + t.inputs.count; input++)
        report_add_fact(
            r, "input",
            mem_format(job->arena, "%s: %s", input->name, cli_type_text(job->arena, input)));
    for (const char **option = job->running.at; *option; option++)
        report_add_fact(r, "option", *option);
    cli_progress("measuring");
    report_measure(r, run_trial, &t);
    cli_progress(NULL);
    if (job->html)
        write_page(job, r);
    report_text(&text, r);
    fwrite(text.data, 1, text.length, stdout);
}
